"""Numbers and other people's text, made fit to show.

CSV in which other people's text stays text.
"""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import TextIO

LONGEST_TITLE = 500  # characters; the rest is cut


def clock(seconds: float, *, tenths: bool = False) -> str:
    """A duration as m:ss or h:mm:ss."""
    whole, tenth = divmod(round(seconds * 10), 10) if tenths else (round(seconds), 0)
    minutes, second = divmod(whole, 60)
    start = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else str(minutes)
    return f"{start}:{second:02}" + (f".{tenth}" if tenths else "")


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.0%}"


def printable(text: object) -> str:
    """On one line, and without anything that a terminal would obey or could not encode."""
    return re.sub("[\0-\x1f\x7f-\x9f\ud800-\udfff]", "\N{REPLACEMENT CHARACTER}", str(text))


def tidy_title(text: str | None) -> str | None:
    return printable(" ".join((text or "").split()))[:LONGEST_TITLE] or None


def write_csv(file: TextIO, rows: Iterable[Sequence[object]]) -> None:
    csv.writer(file, lineterminator="\n").writerows(map(_inert, row) for row in rows)


def _inert(cell: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe stands before it."""
    if not isinstance(cell, str):
        return cell
    # Where the separator is a semicolon, what follows one starts a cell too.
    return re.sub(r'(^|;)(?=[\s"]*[=+@-])', r"\1'", printable(cell))
