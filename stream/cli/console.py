"""How commands speak to people."""

import sys


def report(problem: Exception | str) -> None:
    """Tell the user of a problem, in one line on standard error."""
    print(f"genrestream: {problem}", file=sys.stderr)
