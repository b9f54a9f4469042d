"""Formats numbers and untrusted text for terminals, logs and CSV files."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import TextIO

LONGEST_TITLE = 500  # characters; the rest is cut


def format_duration(seconds: float, *, tenths: bool = False) -> str:
    """Format a duration as m:ss or h:mm:ss, optionally with tenths of a second."""
    whole, tenth = divmod(round(seconds * 10), 10) if tenths else (round(seconds), 0)
    minutes, second = divmod(whole, 60)
    start = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else str(minutes)
    return f"{start}:{second:02}" + (f".{tenth}" if tenths else "")


def format_percent(share: float | None) -> str:
    """Format a share from 0 to 1 as a whole percentage, or None as a dash."""
    return "–" if share is None else f"{share:.0%}"


def printable(text: object) -> str:
    """Return the text with control characters and surrogates replaced by U+FFFD.

    The result is one line, holds no terminal escape sequence, and can be encoded as UTF-8.
    """
    return re.sub("[\0-\x1f\x7f-\x9f\ud800-\udfff]", "\N{REPLACEMENT CHARACTER}", str(text))


def tidy_title(text: str | None) -> str | None:
    """Return a title as one printable line of up to 500 characters, or None if it is blank."""
    return printable(" ".join((text or "").split()))[:LONGEST_TITLE] or None


def write_csv(file: TextIO, rows: Iterable[Sequence[object]]) -> None:
    """Write rows as CSV, escaping any text that a spreadsheet would run as a formula."""
    csv.writer(file, lineterminator="\n").writerows(map(_escape_formula, row) for row in rows)


def _escape_formula(cell: object) -> object:
    """Put an apostrophe before text that starts like a formula, so spreadsheets do not run it."""
    if not isinstance(cell, str):
        return cell
    # Some spreadsheets split cells at semicolons, so text after a semicolon is escaped too.
    return re.sub(r'(^|;)(?=[\s"]*[=+@-])', r"\1'", printable(cell))
