"""How a source's time divides, for the command line and the web alike.

A source's day, packed into one value: a month of hundreds of stations has millions of rows.

Rows and reports as JSON and as CSV. `history` prints the same ones that the web serves.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import compress, islice
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ..audio import Doubles
from ..common.calendars import Calendar, Division, Period
from ..events import guess, label, sure_style
from .history import History
from .records import Row
from .rows import is_placeholder, next_day_with_rows, outages_between, rows_of_day
from .schema import DAY_S
from .songs import LEAST_PLAY_S, plays

OFF_AIR = "off air"
NOT_MONITORED = "not monitored"
TIME, CODE = np.dtype("<f8"), np.dtype("<u4")

Kind = tuple[str, str, str | None]  # a state, a label and any style that is sure
UNSEEN: Kind = (NOT_MONITORED, NOT_MONITORED, None)
DOWN: Kind = (OFF_AIR, OFF_AIR, None)


class Day(NamedTuple):
    """Stretches that follow each other without a gap. The last is UNSEEN, and never ends."""

    starts: bytes  # of TIME
    codes: bytes  # of CODE: each stretch's place in `kinds`
    kinds: list[Kind]
    play_times: bytes  # of TIME
    titles: list[str]


_decode = msgspec.msgpack.Decoder(Day).decode


def days_between(history: History, source: str, since: float, until: float) -> Iterator[Day]:
    query = "SELECT packed FROM days WHERE source = ? AND day = ? AND packed IS NOT NULL"
    day = int(since // DAY_S)
    while day * DAY_S < until:
        if packed := history.execute(query, (source, day)).fetchone():
            yield _decode(packed[0])
        elif (filled := next_day_with_rows(history, source, day * DAY_S, until)) == day:
            yield _summarise(history, source, day)
        elif filled is None:
            return
        else:
            day = filled - 1
        day += 1


def pack_days(history: History, now: float, budget_s: float) -> bool:
    """Pack the newest of the finished days that need it. Returns whether any are left."""
    deadline = time.monotonic() + budget_s
    query = "SELECT source, day FROM days WHERE packed IS NULL AND day < ? ORDER BY day DESC"
    while stale := history.execute(f"{query} LIMIT 1", [now // DAY_S]).fetchone():
        if time.monotonic() > deadline:
            return True
        if any((day := _summarise(history, *stale)).codes):
            packed = msgspec.msgpack.encode(day)
            history.execute("REPLACE INTO days VALUES (?, ?, ?)", (*stale, packed))
        else:
            history.execute("DELETE FROM days WHERE source = ? AND day = ?", stale)
    return False


def _summarise(history: History, source: str, day: int) -> Day:
    opens, closes = day * DAY_S, (day + 1) * DAY_S
    rows = rows_of_day(history, source, day)
    # Each span is painted over those before it. Audio covers an outage, a row covers one that it
    # has superseded, and otherwise the first of two overlapping rows covers the second.
    painted = sorted(rows, key=lambda row: (not row.superseded, -row.started))
    spans = [(o.started, o.ended, DOWN) for o in outages_between(history, source, opens, closes)]
    spans += [(r.started, r.ended, (r.state, label(r), sure_style(r))) for r in painted]
    times = np.array([span[:2] for span in spans], TIME).clip(opens, closes)
    starts = np.unique(np.append(times, [opens, closes]))
    codes, kinds = np.zeros(len(starts), CODE), {UNSEEN: 0}
    for (first, last), (_, _, kind) in zip(starts.searchsorted(times).tolist(), spans, strict=True):
        codes[first:last] = kinds.setdefault(kind, len(kinds))
    played = [
        play
        for own in plays(row._replace(title=None) if row.slogan else row for row in rows).values()
        for play in own
        if play.started >= opens and play.music_s >= LEAST_PLAY_S
    ]
    play_times = np.array([play.started for play in played], TIME).tobytes()
    return Day(starts.tobytes(), codes.tobytes(), [*kinds], play_times, [p.title for p in played])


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
        for (state, name, style), own in zip(kinds, seconds.tolist(), strict=True):
            if own > LEAST_S:
                states[state] += own
                labels[name] += own * (state != NOT_MONITORED)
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
    history: History, source: str, division: Division, plays: Counter[str] | None = None
) -> Sheet:
    """It also counts the source's songs into `plays`."""
    since, until = division.starts[0], division.periods[-1].until
    kinds = {UNSEEN: 0}
    starts, codes = [np.array([-np.inf])], [np.zeros(1, np.intp)]
    for day in days_between(history, source, since, until):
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


def most_played(history: History, plays: Counter[str], count: int) -> list[tuple[str, int]]:
    """Spellings that differ only in case are one title, and placeholders are left out."""
    merged, spelling = Counter[str](), dict[str, str]()
    for title, times in plays.items():
        merged[spelling.setdefault(title.casefold(), title)] += times
    songs = (entry for entry in merged.most_common() if not is_placeholder(history, entry[0]))
    return list(islice(songs, count))


def _longest_first(seconds: dict[str, float]) -> dict[str, float]:
    return {name: own for name, own in sorted(seconds.items(), key=lambda x: -x[1]) if own}


SEGMENT_COLUMNS = (
    *("source", "started", "ended", "seconds", "label", "state", "genre", "confidence", "sure"),
    *("title", "id", "model", "style", "style_sure", "bpm", "key"),
    *("corrected", "original", "original_confidence"),
)
SHARE_COLUMNS = ("source", "label", "seconds", "share")
PERIOD_COLUMNS = (*SHARE_COLUMNS, "period", "since", "until", "music", "talk", "monitored")
TITLE_COLUMNS = ("title", "plays")


def segment_object(row: Row, calendar: Calendar) -> dict[str, Any]:
    cells = row._asdict() | {
        "started": calendar.iso(row.started),
        "ended": calendar.iso(row.ended),
        "seconds": round(row.seconds, 1),
        "label": label(row),
        "sure": bool(row.sure),
        "style_sure": bool(row.style_sure),
        "original": row.original and guess(row.original),
        "original_confidence": row.original and row.original.confidence,
    }
    return {name: cells[name] for name in SEGMENT_COLUMNS}


def figures(report: Report) -> dict[str, Any]:
    monitored_s = report.monitored_s
    monitored = monitored_s / (monitored_s + report.not_monitored_s or 1)

    def part(seconds: float) -> dict[str, float]:
        return {"seconds": round(seconds, 1), "share": round(seconds / (monitored_s or 1), 4)}

    return {
        "shares": {name: part(seconds) for name, seconds in report.seconds.items()},
        "styles": {name: part(seconds) for name, seconds in report.styles.items()},
        "music": part(report.music_s),
        "talk": part(report.talk_s),
        "monitored": max(round(monitored, 4), 0.0001 * bool(monitored)),  # 0 is none at all
        "not_monitored_seconds": round(report.not_monitored_s, 1),
    }


def report_object(
    source: str, period: Period, report: Report, calendar: Calendar
) -> dict[str, Any]:
    return {
        "source": source,
        **({"period": period.name} if period.name else {}),
        "since": calendar.iso(period.since),
        "until": calendar.iso(period.until),
        **figures(report),
    }


def share_rows(report: dict[str, Any]) -> Iterator[tuple[object, ...]]:
    """Of a `report_object`."""
    for name, own in report["shares"].items():
        yield report["source"], name, own["seconds"], own["share"]


def period_rows(report: dict[str, Any]) -> Iterator[tuple[object, ...]]:
    """The same with its period, which has a row even if none of it was monitored."""
    unseen_s = report["not_monitored_seconds"]
    unseen = [(report["source"], NOT_MONITORED, unseen_s, None)] * bool(unseen_s)
    period = (report.get("period", ""), report["since"], report["until"])
    overall = (report["music"]["share"], report["talk"]["share"], report["monitored"])
    return ((*row, *period, *overall) for row in [*share_rows(report), *unseen])
