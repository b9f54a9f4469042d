"""Turns troubles into alerts: one for each, however often it comes and goes.

Whether a station plays what is expected of it.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from ..common.timing import new_id
from ..errors import GenrestreamError
from ..events import SOUND_IS_BACK, Alert, Event, Status, Trouble, label, sure_style
from ..outputs import Output
from ..outputs.live_state import LiveState, SourceState
from ..sources.source import SourceSettings
from ..store.records import Forgotten, Row
from ..worker.messages import ModelFacts
from .history_reader import HistoryReader

LEAST_HEARD, LEAST_SURE = 0.75, 0.25  # shares of the period, without which nothing is judged
MARGIN = 0.1  # by which a station must be back on its format


class Compliance(NamedTuple):
    off: bool
    back: bool
    words: str


def check_expected(name: str, settings: SourceSettings, model: ModelFacts) -> None:
    """A misspelt genre would raise an alert that never ends."""
    styles = [style for own in model.styles.values() for style in own]
    known = [*model.genres, *styles, "speech"]
    for expected in settings.expect if model.genres else ():
        if expected.casefold() not in map(str.casefold, known):
            raise GenrestreamError(
                f"the model of {name!r} does not know {expected!r}: `expect` takes any of "
                f"{', '.join(known)}"
            )


def compliance(rows: list[Row], settings: SourceSettings, now: float) -> Compliance | None:
    """Only what is sure counts, for it or against it. Talk counts only where it is expected."""
    period_s, expected = 60 * settings.expect_minutes, {*map(str.casefold, settings.expect)}
    heard_s, fitting_s, others = 0.0, 0.0, defaultdict[str, float](float)
    for row in (row.within(now - period_s, now) for row in rows):
        heard_s += row.seconds
        if expected & {label(row).casefold(), (sure_style(row) or "").casefold()}:
            fitting_s += row.seconds
        elif row.genre and row.sure and not _may_fit(row, expected):
            others[sure_style(row) or row.genre] += row.seconds
    judged_s = fitting_s + sum(others.values())
    if heard_s < LEAST_HEARD * period_s or judged_s < LEAST_SURE * period_s:
        return None
    share, least = fitting_s / judged_s, settings.expect_share
    words = (
        f"{share:.0%} {' or '.join(settings.expect)} in {settings.expect_minutes:g} min, "
        f"where {least:.0%} is expected"
    )
    if others:
        words += f"; the rest is mostly {max(others, key=others.__getitem__)}"
    return Compliance(share < least, share >= min(least + MARGIN, (1 + least) / 2), words)


def _may_fit(row: Row, expected: set[str]) -> bool:
    """Its likeliest style is expected, but not sure."""
    return (row.style or "").casefold() in expected


# How long a source must stay well for an alert to end: its first of that kind, its second...
CALM_S = (0, 300, 1800, 3600)
MEMORY_S = 6 * 3600  # an alert is a first one again after this long without any
LOOKS_PER_PERIOD, LONGEST_LOOK_S = 30, 120  # at a source's format

log = logging.getLogger("genrestream")


@dataclass
class Case:
    """One source's latest alert of one kind."""

    alert: Alert
    earlier: int = 0  # alerts that came shortly before it
    well_since: tuple[float, datetime] | None = None  # monotonic, and the time of day


class Alerts(Output):
    def __init__(
        self,
        live_state: LiveState,
        archive: HistoryReader,
        on_change: Callable[[Alert, bool], None],
    ) -> None:
        """`on_change` is also told whether it is news: a start or an end."""
        super().__init__(live_state)
        self._archive, self._on_change = archive, on_change
        self._cases: dict[tuple[str, Trouble], Case] = {}
        self._looked: dict[str, float] = {}  # by source, at its own time

    def restore(self, alerts: Iterable[Alert]) -> None:
        """From an earlier run, oldest first, so that a restart repeats nothing."""
        known = set(self._cases)
        for alert in (a for a in alerts if (a.source, a.kind) not in known):
            self._open(alert)
            self.live_state.note_alert(alert)

    def publish(self, event: Event) -> None:
        if not isinstance(event, Status):
            return
        source, reason, time = event.source, event.reason or "", event.time
        station = self.live_state.stations[source]
        if event.status == "stalled" or station.failed:
            self.begin(source, "down", reason, time)
        elif event.status == "ended" and reason != "stopped":  # a reload or a restart ends none
            self._close(source)
        elif station.flowing:
            self.recover(source, "down", time)
            if event.status == "dead_air":
                since = time - timedelta(seconds=station.settings.dead_air_s)
                self.begin(source, "dead_air", reason, since)
        self._check_sound(station)

    def dismiss(self, sources: Collection[str]) -> None:
        """They are about to leave the live state."""
        for source in sources:
            self._close(source)
        self._cases = {key: case for key, case in self._cases.items() if key[0] not in sources}

    def forget(self, period: Forgotten) -> None:
        """Drop the period's alerts. Trouble that still lasts gets a new one, which is not sent."""
        for key, case in list(self._cases.items()):
            old = case.alert
            if period.holds(old.source, old.started.timestamp()):
                del self._cases[key]
                if not old.ended:
                    since = period.until + 1e-3  # an id holds its time in whole milliseconds
                    started = datetime.fromtimestamp(since, UTC)
                    alert = replace(old, id=new_id(since), started=started, times=1)
                    self._cases[key] = case
                    self._change(case, alert, news=False)

    def sources_changed(self) -> None:
        for station in self.live_state.stations.values():
            if not station.settings.expect:
                self._close(station.name, "off_format")
        self._looked.clear()

    async def run(self) -> None:
        while True:
            await asyncio.sleep(1)
            for station in list(self.live_state.stations.values()):
                self._check_sound(station)
                with suppress(GenrestreamError):  # the recorder reports a history that fails
                    await self._check_format(station)
            self.settle(time.monotonic())

    def begin(self, source: str, kind: Trouble, reason: str, since: datetime) -> None:
        case = self._cases.get((source, kind))
        if not case or case.alert.ended:
            alert = Alert(new_id(since.timestamp()), source, kind, since, None, reason)
            self._change(self._open(alert), alert, news=True)
        elif case.well_since:
            case.well_since, again = None, case.alert.times + 1
            self._change(case, replace(case.alert, reason=reason, times=again), news=False)

    def recover(self, source: str, kind: Trouble, at: datetime) -> None:
        case = self._cases.get((source, kind))
        if case and not case.alert.ended and not case.well_since:
            case.well_since = (time.monotonic(), at)
            self.settle(time.monotonic())

    def settle(self, now: float) -> None:
        """End the alerts whose sources have been well for long enough."""
        for case in self._cases.values():
            calm_s = CALM_S[min(case.earlier, len(CALM_S) - 1)]
            if case.well_since and now - case.well_since[0] >= calm_s:
                self._end(case)

    def _check_sound(self, station: SourceState) -> None:
        """A station that reconnects is `live` for a while, however silent."""
        heard = station.prediction and station.prediction.state in ("music", "speech")
        if heard or station.status.reason == SOUND_IS_BACK:
            self.recover(station.name, "dead_air", datetime.now(UTC))

    async def _check_format(self, station: SourceState) -> None:
        period_s, now = 60 * station.settings.expect_minutes, station.present
        pause_s = min(period_s / LOOKS_PER_PERIOD, LONGEST_LOOK_S)
        due = abs(now - self._looked.get(station.name, 0)) >= pause_s
        if not (station.settings.expect and station.flowing and due):
            return
        self._looked[station.name] = now
        rows, _ = await self._archive.latest(station, period_s)
        found = compliance(rows, station.settings, now)
        if found and station is self.live_state.stations.get(station.name) and station.flowing:
            if found.off:
                self.begin(station.name, "off_format", found.words, datetime.now(UTC))
            elif found.back:
                self.recover(station.name, "off_format", datetime.now(UTC))

    def _open(self, alert: Alert) -> Case:
        last = self._cases.get(key := (alert.source, alert.kind))
        ended = last and last.alert.ended
        soon = ended and (alert.started - ended).total_seconds() < MEMORY_S
        self._cases[key] = Case(alert, last.earlier + 1 if last and soon else 0)
        return self._cases[key]

    def _close(self, source: str, *kinds: Trouble) -> None:
        """It is no longer watched."""
        for kind in kinds or ("down", "dead_air", "off_format"):
            if (case := self._cases.get((source, kind))) and not case.alert.ended:
                self._end(case)

    def _end(self, case: Case) -> None:
        well, case.well_since = case.well_since, None
        ended = max(well[1] if well else datetime.now(UTC), case.alert.started)
        self._change(case, replace(case.alert, ended=ended, recovered=bool(well)), news=True)

    def _change(self, case: Case, alert: Alert, *, news: bool) -> None:
        case.alert = alert
        self.live_state.note_alert(alert)
        if news and alert.kind == "off_format" and (alert.recovered or not alert.ended):
            words = "back on format" if alert.ended else f"off format: {alert.reason}"
            log.log(logging.INFO if alert.ended else logging.WARNING, "%s: %s", alert.source, words)
        self._on_change(alert, news)
