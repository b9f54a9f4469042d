"""Finds the title in the text of a now-playing file."""

import re

from ..common.text import LONGEST_TITLE, tidy_title

TIME = r"\d{1,2}:\d\d(?::\d\d)?(?: ?[ap]m)?"
# When a track was played. A time with a dash and only one more part may be a name: 4:44 - Jay-Z.
PLAYED_AT = re.compile(rf"(?:\[{TIME}\]|{TIME}(?: ?:(?!\S)|\t| - (?=.* - )))\s*", re.IGNORECASE)
HEADING = re.compile(r"VirtualDJ History\b.*|[-=_*]{3,}")
# What tools write in place of a title, or what is left of their template.
NOTHING_PLAYS = re.compile(
    r"""[-–—|:\s\[(]*+ (?:
        (?: no\ (?:track|song|music|media)s? | nothing | not )
        (?:\ is)? (?:\ currently)? \ (?:playing|loaded) (?:\ (?:right\ )?now)?
      | [\w ]{1,20}\ is\ not\ (?:running|playing)
    )?+ [-–—|:\s\]).!]*+""",
    re.IGNORECASE | re.VERBOSE,
)
SEPARATOR = re.compile(" [-–—] ")  # between an artist and a title


def title_in(text: str, previous_text: str = "") -> str | None:
    """Return the title of the playing track, or None if the text names no track.

    The text is one title, an artist above a title, or a list that grows. The file's previous text
    tells a list of two entries from an artist and a title, and shows at which end a list grows.
    """
    import ftfy  # slow to load, and seldom needed

    lines, previous = _lines(text), _lines(previous_text)
    has_grown = 0 < len(previous) < len(lines)
    if has_grown and lines[: len(previous)] == previous:
        lines = lines[-1:]
    elif has_grown and lines[-len(previous) :] == previous and _is_list(lines):
        lines = lines[:1]
    elif _is_list(lines):
        lines = lines[-1:]
    names = (ftfy.fix_text(line[: 2 * LONGEST_TITLE], uncurl_quotes=False) for line in lines)
    names = (name[time.end() :] if (time := PLAYED_AT.match(name)) else name for name in names)
    kept = (n for n in names if not (HEADING.fullmatch(n) or NOTHING_PLAYS.fullmatch(n)))
    return tidy_title(" - ".join(kept))


def _lines(text: str) -> list[str]:
    lines = text.strip("\0\N{BYTE ORDER MARK}").splitlines()
    return [*filter(None, map(str.strip, lines))]


def _is_list(lines: list[str]) -> bool:
    """Two lines are an artist and a title, unless each of them is a whole entry."""
    is_timed = any(PLAYED_AT.match(line) for line in lines[-1:])
    return len(lines) > 2 or is_timed or all(SEPARATOR.search(line) for line in lines)
