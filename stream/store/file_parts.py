"""Times the numbered parts of a recording, whose names all give the time of the first part."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from ..common.timing import GAP_S
from ..errors import GenrestreamError
from .file_times import FileTime
from .stamps import RENAME

_NAMED = re.compile(
    r"[-_. (]*(?<![a-rt-z])(?:part|pt|teil|chunk|segment|seg|split)[-_. ]*(?P<number>\d{1,5})"
    r"(?: ?of ?\d+)?\)?$",
    re.IGNORECASE,
)
# After words, a number needs leading zeros: studio_2 is no part. Nor is _128, a bit rate.
_BARE = re.compile(r"(?:^|~|(?=.0\d\d))[-_. ](?P<number>0*\d\d?|0\d+)$")

# Gives the seconds of an earlier part, from its path and its `FileTime.name`, or None if there is
# no such file. It raises GenrestreamError if the file does not play to its end.
Measure = Callable[[Path, str], float | None]


class _Part(NamedTuple):
    prefix: str  # of the file's name, before the number and any word for "part"
    label: str  # between the prefix and the number
    digits: str
    ending: str  # after the number, without the extension

    @property
    def is_named(self) -> bool:
        return any(map(str.isalpha, self.label))

    def stem(self, number: int) -> str:
        width = len(self.digits) if self.digits.startswith("0") else 1
        return f"{self.prefix}{self.label}{number:0{width}}{self.ending}"

    def stems_before(self, number: int) -> list[str]:
        """The ways in which the part before that number may be named."""
        padded = self._replace(digits="0" * len(self.digits)).stem(number - 1)
        return [self.stem(number - 1), padded] * (number > 0) + [self.prefix] * (number <= 2)


def place_parts(
    times: Mapping[Path, FileTime], measure: Measure
) -> dict[Path, FileTime | GenrestreamError]:
    """Move each later part to the end of the part before it.

    Bare numbers may also count channels that were recorded together. They are taken for that if,
    as parts, one of them would begin after the next recording.
    """
    parts = {file: part for file, time in times.items() if (part := _part(file, time))}
    placed = _place(times, parts, measure)
    starts = sorted({time.started for time in times.values()})
    for file, part in parts.items():
        moved, following = placed[file], bisect_right(starts, times[file].started)
        if part.is_named or following == len(starts) or not isinstance(moved, FileTime):
            continue
        if moved != times[file] and moved.started > starts[following] - GAP_S:
            return _place(times, {f: own for f, own in parts.items() if own.is_named}, measure)
    return placed


def _part(file: Path, time: FileTime) -> _Part | None:
    if not (found := _NAMED.search(time.rest) or _BARE.search(time.rest)):
        return None
    ending = found.string[found.end("number") :]
    label = found.string[found.start() : found.start("number")].lstrip("~")
    end = len(file.stem) - len(ending)
    start = end - len(found["number"])
    prefix = file.stem[: start - len(label)]
    return _Part(prefix, file.stem[len(prefix) : start], found["number"], file.stem[end:])


def _place(
    times: Mapping[Path, FileTime], parts: dict[Path, _Part], measure: Measure
) -> dict[Path, FileTime | GenrestreamError]:
    in_run = {time.name: file for file, time in times.items()}
    sizes = Counter((part.prefix, file.suffix) for file, part in parts.items())
    # Where a first part has no second of its own time, each part is named for its own start.
    self_timed = {
        _layout(part)
        for file, part in parts.items()
        if int(part.digits) == 1 and sizes[part.prefix, file.suffix] == 1
    }

    offsets_s: dict[Path, float] = {}

    def earlier(file: Path, stems: list[str]) -> tuple[Path, float] | None:
        for stem in stems:
            beside = file.with_stem(stem)
            name = times[file].name.removesuffix(file.name) + beside.name
            seconds = measure(beside if beside in times else in_run.get(name, beside), name)
            if seconds is not None:
                return beside, seconds
        return None

    def offset_s(file: Path, part: _Part) -> float:
        total_s = 0.0
        for number in range(int(part.digits), -1, -1):
            if not (found := earlier(file, part.stems_before(number))):
                break
            previous, seconds = found
            total_s += seconds
            if previous in offsets_s or previous.stem == part.prefix:
                return total_s + offsets_s.get(previous, 0.0)
        is_alone = number == int(part.digits) and sizes[part.prefix, file.suffix] == 1
        if number <= 1 or (is_alone and (not part.is_named or _layout(part) in self_timed)):
            return total_s
        raise GenrestreamError(
            f"it begins where part {number - 1} ends, which is missing: add that part, or {RENAME}"
        )

    placed: dict[Path, FileTime | GenrestreamError] = dict(times)
    for file, part in sorted(parts.items(), key=lambda pair: int(pair[1].digits)):
        try:
            offsets_s[file] = offset_s(file, part)
            # Rounded, a part has the same start in whichever order the lengths were added up.
            started = times[file].started + round(offsets_s[file], 7)
            placed[file] = times[file]._replace(started=started)
        except GenrestreamError as error:
            placed[file] = GenrestreamError(f"{file} has no known start: {error}")
    return placed


def _layout(part: _Part) -> str:
    return re.sub(r"\d+", "#", part.prefix + part.label)
