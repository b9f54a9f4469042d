"""Computes reports of how a source's time divides among labels, and formats them as JSON and CSV.

The command `history` and the web serve the same reports. A month of hundreds of stations has
millions of rows, so each finished day is packed into one value and cached in the table `days`.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, compress, islice
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ..audio import Doubles
from ..common.calendars import Calendar, Division, Period
from ..events import label, label_with_guess, sure_style
from .history import History
from .records import SegmentRow
from .rows import is_placeholder, next_day_with_rows, outages_between, rows_of_day
from .schema import DAY_S
from .songs import LEAST_PLAY_S, plays_by_title

OFF_AIR = "off air"
NOT_MONITORED = "not monitored"
TIME, CODE = np.dtype("<f8"), np.dtype("<u4")
LEAST_S = 1e-3  # a smaller total is only a rounding error
SEGMENT_COLUMNS = (
    *("source", "started", "ended", "seconds", "label", "state", "genre", "confidence", "sure"),
    *("title", "id", "model", "style", "style_sure", "bpm", "key"),
    *("corrected", "original", "original_confidence"),
)
SHARE_COLUMNS = ("source", "label", "seconds", "share")
PERIOD_COLUMNS = (*SHARE_COLUMNS, "period", "since", "until", "music", "talk", "monitored")
TITLE_COLUMNS = ("title", "plays")

Kind = tuple[str, str, str | None]  # a state, a label and any style that is sure
UNMONITORED: Kind = (NOT_MONITORED, NOT_MONITORED, None)
DOWN: Kind = (OFF_AIR, OFF_AIR, None)


class _PackedDay(NamedTuple):
    """One UTC day of one source, as intervals that follow each other without a gap.

    The last interval stands for time that was not monitored, and has no end.
    """

    starts: bytes  # an array of TIME
    codes: bytes  # an array of CODE: each interval's index in `kinds`
    kinds: list[Kind]
    play_times: bytes  # an array of TIME: the start of each play of a song
    titles: list[str]  # one for each of those plays


_decode = msgspec.msgpack.Decoder(_PackedDay).decode


def pack_days(history: History, now: float, budget_s: float) -> bool:
    """Cache the report data of past days that have changed, newest first, for about `budget_s`.

    Call this within a transaction. Returns whether any such days are left.
    """
    deadline = time.monotonic() + budget_s
    query = "SELECT source, day FROM days WHERE packed IS NULL AND day < ? ORDER BY day DESC"
    while stale := history.execute(f"{query} LIMIT 1", [now // DAY_S]).fetchone():
        if time.monotonic() > deadline:
            return True
        if any((day := _compute_day(history, *stale)).codes):
            packed = msgspec.msgpack.encode(day)
            history.execute("REPLACE INTO days VALUES (?, ?, ?)", (*stale, packed))
        else:
            history.execute("DELETE FROM days WHERE source = ? AND day = ?", stale)
    return False


class Report(NamedTuple):
    """The seconds that each label and style took in one period."""

    seconds: dict[str, float]  # for each label, longest first
    styles: dict[str, float]  # for each style that was sure, longest first
    music_s: float  # sure or not
    talk_s: float
    not_monitored_s: float

    @classmethod
    def of(cls, kinds: list[Kind], seconds: Doubles) -> "Report":
        """Add up a report from the seconds of each (state, label, style) in `kinds`."""
        states, labels, styles = (defaultdict[str, float](float) for _ in range(3))
        for (state, name, style), kind_s in zip(kinds, seconds.tolist(), strict=True):
            if kind_s > LEAST_S:
                states[state] += kind_s
                labels[name] += kind_s * (state != NOT_MONITORED)
                styles[style or ""] += kind_s * bool(style)
        music_s, talk_s, unmonitored_s = (states[s] for s in ("music", "speech", NOT_MONITORED))
        return cls(_longest_first(labels), _longest_first(styles), music_s, talk_s, unmonitored_s)

    @property
    def monitored_s(self) -> float:
        """Return the seconds for which the source was listened to, including its outages."""
        return sum(self.seconds.values())


@dataclass
class ReportTable:
    """A table of seconds, with a row for each period and a column for each kind of content."""

    periods: list[Period]
    kinds: list[Kind]
    seconds: Doubles  # shaped (periods, kinds)

    def __iter__(self) -> Iterator[tuple[Period, Report]]:
        for period, seconds in zip(self.periods, self.seconds, strict=True):
            yield period, Report.of(self.kinds, seconds)

    def total(self) -> Report:
        """Return the report of all periods together."""
        return Report.of(self.kinds, self.seconds.sum(axis=0))


def compute_report_table(
    history: History, source: str, division: Division, plays: Counter[str] | None = None
) -> ReportTable:
    """Return the seconds that a source spent on each kind of content, in each period of `division`.

    If `plays` is given, each play of a song is also counted there under its title.
    """
    since, until = division.starts[0], division.periods[-1].until
    kinds = {UNMONITORED: 0}
    starts, codes = [np.array([-np.inf])], [np.zeros(1, np.intp)]
    for day in _days_between(history, source, since, until):
        columns = np.array([kinds.setdefault(kind, len(kinds)) for kind in day.kinds])
        starts.append(np.frombuffer(day.starts, TIME))
        codes.append(columns[np.frombuffer(day.codes, CODE)])
        if plays is not None:
            times = np.frombuffer(day.play_times, TIME)
            plays.update(compress(day.titles, ((times >= since) & (times < until)).tolist()))
    # Cut the intervals where a piece of the division starts, so that no part spans two pieces.
    all_starts, all_codes = np.concatenate(starts), np.concatenate(codes)
    after = all_starts.searchsorted(division.starts, "right")
    parts = np.insert(all_starts, after, division.starts).clip(since, until)
    part_codes = np.insert(all_codes, after, all_codes[after - 1])
    pieces = np.insert(np.zeros(len(all_starts), np.intp), after, 1).cumsum() - 1
    cells = np.array(division.places)[pieces] * len(kinds) + part_codes
    shape = (len(division.periods), len(kinds))
    seconds = np.bincount(cells, np.diff(parts, append=until), shape[0] * shape[1])
    return ReportTable(division.periods, [*kinds], seconds.reshape(shape).astype(float))


def merge_report_tables(sheets: Iterable[ReportTable]) -> ReportTable:
    """Add up the report tables of several sources into one table.

    Periods are matched by name, so each station counts in its own time zone.
    """
    sheets = sorted(sheets, key=lambda sheet: -len(sheet.periods))
    periods = {period.name: period for sheet in sheets for period in sheet.periods}
    rows = {name: row for row, name in enumerate(periods)}
    kinds = list(dict.fromkeys(kind for sheet in sheets for kind in sheet.kinds))
    seconds = np.zeros((len(rows), len(kinds)))
    for sheet in sheets:
        places = np.ix_([rows[p.name] for p in sheet.periods], [*map(kinds.index, sheet.kinds)])
        seconds[places] += sheet.seconds
    return ReportTable([*periods.values()], kinds, seconds)


def most_played(history: History, plays: Counter[str], count: int) -> list[tuple[str, int]]:
    """Return the `count` most played songs' titles, each with its number of plays.

    Spellings that differ only in case are one title. A title under which different songs have
    played, such as a station's slogan, is left out.
    """
    merged, spelling = Counter[str](), dict[str, str]()
    for title, times in plays.items():
        merged[spelling.setdefault(title.casefold(), title)] += times
    songs = (entry for entry in merged.most_common() if not is_placeholder(history, entry[0]))
    return list(islice(songs, count))


def segment_object(row: SegmentRow, calendar: Calendar) -> dict[str, Any]:
    """Return a segment as a JSON object, with its times in the calendar's time zone."""
    cells = row._asdict() | {
        "started": calendar.iso(row.started),
        "ended": calendar.iso(row.ended),
        "seconds": round(row.seconds, 1),
        "label": label(row),
        "sure": bool(row.sure),
        "style_sure": bool(row.style_sure),
        "original": row.original and label_with_guess(row.original),
        "original_confidence": row.original and row.original.confidence,
    }
    return {name: cells[name] for name in SEGMENT_COLUMNS}


def report_figures(report: Report) -> dict[str, Any]:
    """Return a report's seconds and shares as a JSON object. Shares are of the monitored time."""
    monitored_s = report.monitored_s
    monitored = monitored_s / (monitored_s + report.not_monitored_s or 1)

    def part(seconds: float) -> dict[str, float]:
        return {"seconds": round(seconds, 1), "share": round(seconds / (monitored_s or 1), 4)}

    return {
        "shares": {name: part(seconds) for name, seconds in report.seconds.items()},
        "styles": {name: part(seconds) for name, seconds in report.styles.items()},
        "music": part(report.music_s),
        "talk": part(report.talk_s),
        "monitored": max(round(monitored, 4), 0.0001 * bool(monitored)),  # 0 only if none was
        "not_monitored_seconds": round(report.not_monitored_s, 1),
    }


def report_object(
    source: str, period: Period, report: Report, calendar: Calendar
) -> dict[str, Any]:
    """Return one source's report for one period as a JSON object."""
    return {
        "source": source,
        **({"period": period.name} if period.name else {}),
        "since": calendar.iso(period.since),
        "until": calendar.iso(period.until),
        **report_figures(report),
    }


def share_rows(report: dict[str, Any]) -> Iterator[tuple[object, ...]]:
    """Yield a CSV row (source, label, seconds, share) for each label in a `report_object`."""
    for name, part in report["shares"].items():
        yield report["source"], name, part["seconds"], part["share"]


def period_rows(report: dict[str, Any]) -> Iterator[tuple[object, ...]]:
    """Return the CSV rows of `share_rows`, each with the period's name, times and totals added.

    Time that was not monitored gets a row too, so that no period is missing.
    """
    unmonitored_s = report["not_monitored_seconds"]
    unmonitored = [(report["source"], NOT_MONITORED, unmonitored_s, None)] * bool(unmonitored_s)
    period = (report.get("period", ""), report["since"], report["until"])
    overall = (report["music"]["share"], report["talk"]["share"], report["monitored"])
    return ((*row, *period, *overall) for row in [*share_rows(report), *unmonitored])


def _days_between(
    history: History, source: str, since: float, until: float
) -> Iterator[_PackedDay]:
    """Yield each day of a period that has rows. A day that is not cached is computed."""
    query = "SELECT packed FROM days WHERE source = ? AND day = ? AND packed IS NOT NULL"
    day = int(since // DAY_S)
    while day * DAY_S < until:
        if packed := history.execute(query, (source, day)).fetchone():
            yield _decode(packed[0])
        elif (filled := next_day_with_rows(history, source, day * DAY_S, until)) == day:
            yield _compute_day(history, source, day)
        elif filled is None:
            return
        else:
            day = filled - 1
        day += 1


def _compute_day(history: History, source: str, day: int) -> _PackedDay:
    opens, closes = day * DAY_S, (day + 1) * DAY_S
    rows = rows_of_day(history, source, day)
    # Where spans overlap, the last in this list counts. So a segment counts instead of an outage
    # or of a superseded segment, and otherwise the earlier of two segments counts.
    by_priority = sorted(rows, key=lambda row: (not row.superseded, -row.started))
    spans = [(o.started, o.ended, DOWN) for o in outages_between(history, source, opens, closes)]
    spans += [(r.started, r.ended, (r.state, label(r), sure_style(r))) for r in by_priority]
    times = np.array([span[:2] for span in spans], TIME).clip(opens, closes)
    starts = np.unique(np.append(times, [opens, closes]))
    codes, kinds = np.zeros(len(starts), CODE), {UNMONITORED: 0}
    for (first, last), (_, _, kind) in zip(starts.searchsorted(times).tolist(), spans, strict=True):
        codes[first:last] = kinds.setdefault(kind, len(kinds))
    songs = plays_by_title(row._replace(title=None) if row.slogan else row for row in rows)
    played = [
        play
        for play in chain.from_iterable(songs.values())
        if play.started >= opens and play.music_s >= LEAST_PLAY_S
    ]
    play_times = np.array([play.started for play in played], TIME).tobytes()
    return _PackedDay(
        starts.tobytes(), codes.tobytes(), [*kinds], play_times, [p.title for p in played]
    )


def _longest_first(seconds: dict[str, float]) -> dict[str, float]:
    return {
        name: total for name, total in sorted(seconds.items(), key=lambda item: -item[1]) if total
    }
