"""How a source's time divides, for the command line and the web alike."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import compress, islice
from sqlite3 import Connection
from typing import NamedTuple

import numpy as np

from ..audio import Doubles
from .calendars import Division, Period
from .days import CODE, NOT_MONITORED, TIME, UNSEEN, Kind, days_between
from .rows import is_placeholder

LEAST_S = 1e-3


class Report(NamedTuple):
    """One period. Shares are of the time that was monitored."""

    seconds: dict[str, float]  # of each label, longest first
    styles: dict[str, float]  # the same of those that were sure
    music_s: float  # sure or not
    talk_s: float
    not_monitored_s: float

    @classmethod
    def of(cls, kinds: list[Kind], seconds: Doubles) -> "Report":
        states, labels, styles = (defaultdict[str, float](float) for _ in range(3))
        for (state, label, style), own in zip(kinds, seconds.tolist(), strict=True):
            if own > LEAST_S:
                states[state] += own
                labels[label] += own * (state != NOT_MONITORED)
                styles[style or ""] += own * bool(style)
        music_s, talk_s, unseen_s = (states[s] for s in ("music", "speech", NOT_MONITORED))
        return cls(_longest_first(labels), _longest_first(styles), music_s, talk_s, unseen_s)

    @property
    def monitored_s(self) -> float:
        return sum(self.seconds.values())


@dataclass
class Sheet:
    periods: list[Period]
    kinds: list[Kind]
    seconds: Doubles  # shaped (periods, kinds)

    def __iter__(self) -> Iterator[tuple[Period, Report]]:
        for period, seconds in zip(self.periods, self.seconds, strict=True):
            yield period, Report.of(self.kinds, seconds)

    def total(self) -> Report:
        return Report.of(self.kinds, self.seconds.sum(axis=0))


def tally(
    connection: Connection, source: str, division: Division, plays: Counter[str] | None = None
) -> Sheet:
    """It also counts the source's songs into `plays`."""
    since, until = division.starts[0], division.periods[-1].until
    kinds = {UNSEEN: 0}
    starts, codes = [np.array([-np.inf])], [np.zeros(1, np.intp)]
    for day in days_between(connection, source, since, until):
        columns = np.array([kinds.setdefault(kind, len(kinds)) for kind in day.kinds])
        starts.append(np.frombuffer(day.starts, TIME))
        codes.append(columns[np.frombuffer(day.codes, CODE)])
        if plays is not None:
            times = np.frombuffer(day.play_times, TIME)
            plays.update(compress(day.titles, ((times >= since) & (times < until)).tolist()))
    # Cut the stretches where a piece starts, so that each part lies in one of each.
    all_starts, all_codes = np.concatenate(starts), np.concatenate(codes)
    after = all_starts.searchsorted(division.starts, "right")
    parts = np.insert(all_starts, after, division.starts).clip(since, until)
    part_codes = np.insert(all_codes, after, all_codes[after - 1])
    pieces = np.insert(np.zeros(len(all_starts), np.intp), after, 1).cumsum() - 1
    cells = np.array(division.places)[pieces] * len(kinds) + part_codes
    shape = (len(division.periods), len(kinds))
    seconds = np.bincount(cells, np.diff(parts, append=until), shape[0] * shape[1])
    return Sheet(division.periods, [*kinds], seconds.reshape(shape).astype(float))


def together(sheets: Iterable[Sheet]) -> Sheet:
    """Periods of one name are added up, so each station counts by its own clock."""
    sheets = sorted(sheets, key=lambda sheet: -len(sheet.periods))
    periods = {period.name: period for sheet in sheets for period in sheet.periods}
    rows = {name: row for row, name in enumerate(periods)}
    kinds = list(dict.fromkeys(kind for sheet in sheets for kind in sheet.kinds))
    seconds = np.zeros((len(rows), len(kinds)))
    for sheet in sheets:
        places = np.ix_([rows[p.name] for p in sheet.periods], [*map(kinds.index, sheet.kinds)])
        seconds[places] += sheet.seconds
    return Sheet([*periods.values()], kinds, seconds)


def most_played(connection: Connection, plays: Counter[str], count: int) -> list[tuple[str, int]]:
    """Spellings that differ only in case are one title, and placeholders are left out."""
    merged, spelling = Counter[str](), dict[str, str]()
    for title, times in plays.items():
        merged[spelling.setdefault(title.casefold(), title)] += times
    songs = (entry for entry in merged.most_common() if not is_placeholder(connection, entry[0]))
    return list(islice(songs, count))


def _longest_first(seconds: dict[str, float]) -> dict[str, float]:
    return {name: own for name, own in sorted(seconds.items(), key=lambda x: -x[1]) if own}
