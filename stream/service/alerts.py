"""Raises and ends alerts for sources that are down, silent or playing unexpected genres.

A problem that keeps coming back is one alert, so that an unstable station floods nobody.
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
from ..events import SOUND_IS_BACK, Alert, AlertKind, Event, Status, label, sure_style
from ..outputs import Output
from ..outputs.live_state import LiveState, SourceState
from ..sources.source import SourceSettings
from ..store.records import ForgottenPeriod, SegmentRow
from ..worker.messages import ModelFacts
from .history_reader import HistoryReader

# How long a source must stay healthy before an alert ends, by the number of recent repeats.
RECOVERY_S = (0, 300, 1800, 3600)
MEMORY_S = 6 * 3600  # after this long without an alert, the next one is not a repeat
CHECKS_PER_PERIOD, MAX_CHECK_INTERVAL_S = 30, 120  # how often a station's format is checked
MIN_HEARD_SHARE, MIN_SURE_SHARE = 0.75, 0.25  # of the period; with less, the format is not judged
RECOVERY_MARGIN = 0.1  # an off-format alert ends only this far above the expected share

log = logging.getLogger("genrestream")


class FormatVerdict(NamedTuple):
    """The result of comparing what a station played with its `expect` setting.

    `off` starts an alert about unexpected genres, and `back` ends it. Both are false when the share
    of expected music is only just above the `expect_share` setting.
    """

    off: bool
    back: bool
    summary: str


def check_expected_labels(name: str, settings: SourceSettings, model: ModelFacts) -> None:
    """Raise GenrestreamError if a source's `expect` names a label that its model does not know.

    A misspelt genre would otherwise raise an alert that never ends.
    """
    styles = [style for genre_styles in model.styles.values() for style in genre_styles]
    known = [*model.genres, *styles, "speech"]
    for expected in settings.expect if model.genres else ():
        if expected.casefold() not in map(str.casefold, known):
            raise GenrestreamError(
                f"the model of {name!r} does not know {expected!r}: `expect` takes any of "
                f"{', '.join(known)}"
            )


def judge_format(
    rows: list[SegmentRow], settings: SourceSettings, now: float
) -> FormatVerdict | None:
    """Compare a station's recent segments with the genres and styles that it should play.

    Music counts only if the model was sure of its label, and speech only if it is expected. Returns
    None if too little of the last `expect_minutes` minutes was heard, or could be counted.
    """
    period_s, expected = 60 * settings.expect_minutes, {*map(str.casefold, settings.expect)}
    heard_s, fitting_s, others = 0.0, 0.0, defaultdict[str, float](float)
    for row in (row.within(now - period_s, now) for row in rows):
        heard_s += row.seconds
        if expected & {label(row).casefold(), (sure_style(row) or "").casefold()}:
            fitting_s += row.seconds
        elif row.genre and row.sure and not _may_fit(row, expected):
            others[sure_style(row) or row.genre] += row.seconds
    judged_s = fitting_s + sum(others.values())
    if heard_s < MIN_HEARD_SHARE * period_s or judged_s < MIN_SURE_SHARE * period_s:
        return None
    share, target = fitting_s / judged_s, settings.expect_share
    summary = (
        f"{share:.0%} {' or '.join(settings.expect)} in {settings.expect_minutes:g} min, "
        f"where {target:.0%} is expected"
    )
    if others:
        summary += f"; the rest is mostly {max(others, key=others.__getitem__)}"
    recovery_share = min(target + RECOVERY_MARGIN, (1 + target) / 2)
    return FormatVerdict(share < target, share >= recovery_share, summary)


def _may_fit(row: SegmentRow, expected: set[str]) -> bool:
    """Return whether the row's most likely style is an expected one, even if it is not sure."""
    return (row.style or "").casefold() in expected


@dataclass
class _Incident:
    """The latest alert of one kind for one source, and the state that decides when it ends."""

    alert: Alert
    repeats: int = 0  # how many alerts of this kind came shortly before this one
    healthy_since: tuple[float, datetime] | None = None  # on the monotonic and wall clocks


class Alerts(Output):
    """An output that watches every source, and starts, updates and ends its alerts.

    `on_change(alert, announce)` is called for every change. `announce` is true when the alert
    starts or ends, which is when users are notified.
    """

    def __init__(
        self,
        live_state: LiveState,
        history_reader: HistoryReader,
        on_change: Callable[[Alert, bool], None],
    ) -> None:
        super().__init__(live_state)
        self._history_reader, self._on_change = history_reader, on_change
        self._incidents: dict[tuple[str, AlertKind], _Incident] = {}
        self._checked_at: dict[str, float] = {}  # by source, in `SourceState.present` time

    def restore(self, alerts: Iterable[Alert]) -> None:
        """Take over an earlier run's alerts, oldest first, so that none is sent twice."""
        known = set(self._incidents)
        for alert in (a for a in alerts if (a.source, a.kind) not in known):
            self._new_incident(alert)
            self.live_state.note_alert(alert)

    def publish(self, event: Event) -> None:
        if not isinstance(event, Status):
            return
        source, reason, time = event.source, event.reason or "", event.time
        station = self.live_state.stations[source]
        if event.status == "stalled" or station.failed:
            self.begin(source, "down", reason, time)
        elif event.status == "ended" and reason != "stopped":  # reloads and restarts end no alert
            self._end_alerts(source)
        elif station.flowing:
            self.recover(source, "down", time)
            if event.status == "dead_air":
                since = time - timedelta(seconds=station.settings.dead_air_s)
                self.begin(source, "dead_air", reason, since)
        self._check_sound(station)

    def dismiss(self, sources: Collection[str]) -> None:
        """End and drop the alerts of sources that are about to be removed from the live state."""
        for source in sources:
            self._end_alerts(source)
        self._incidents = {
            key: incident for key, incident in self._incidents.items() if key[0] not in sources
        }

    def forget(self, period: ForgottenPeriod) -> None:
        """Drop the alerts that started in a period that was deleted from the history.

        An alert that has not ended is replaced by one that starts just after the period. Users are
        not notified again.
        """
        since = period.until + 1e-3  # an id holds its time in whole milliseconds
        for key, incident in list(self._incidents.items()):
            old = incident.alert
            if not period.holds(old.source, old.started.timestamp()):
                continue
            if old.ended:
                del self._incidents[key]
            else:
                started = datetime.fromtimestamp(since, UTC)
                alert = replace(old, id=new_id(since), started=started, times=1)
                self._update(incident, alert, announce=False)

    def sources_changed(self) -> None:
        for station in self.live_state.stations.values():
            if not station.settings.expect:
                self._end_alerts(station.name, "off_format")
        self._checked_at.clear()

    async def run(self) -> None:
        while True:
            await asyncio.sleep(1)
            for station in list(self.live_state.stations.values()):
                self._check_sound(station)
                with suppress(GenrestreamError):  # the recorder logs the history's errors
                    await self._check_format(station)
            self.settle(time.monotonic())

    def begin(self, source: str, kind: AlertKind, reason: str, since: datetime) -> None:
        """Start an alert, or count a repeat if the source's last alert of this kind is open."""
        incident = self._incidents.get((source, kind))
        if not incident or incident.alert.ended:
            alert = Alert(new_id(since.timestamp()), source, kind, since, None, reason)
            self._update(self._new_incident(alert), alert, announce=True)
        elif incident.healthy_since:
            incident.healthy_since = None
            alert = replace(incident.alert, reason=reason, times=incident.alert.times + 1)
            self._update(incident, alert, announce=False)

    def recover(self, source: str, kind: AlertKind, at: datetime) -> None:
        """Note that a problem ended at the time `at`. `settle` decides when its alert ends."""
        incident = self._incidents.get((source, kind))
        if incident and not incident.alert.ended and not incident.healthy_since:
            incident.healthy_since = (time.monotonic(), at)
            self.settle(time.monotonic())

    def settle(self, now: float) -> None:
        """End the alerts whose sources have stayed healthy: up to an hour, for repeated problems.

        `now` is the time on the monotonic clock.
        """
        for incident in self._incidents.values():
            recovery_s = RECOVERY_S[min(incident.repeats, len(RECOVERY_S) - 1)]
            if incident.healthy_since and now - incident.healthy_since[0] >= recovery_s:
                self._end(incident)

    def _check_sound(self, station: SourceState) -> None:
        """Note the end of dead air if music or speech is heard, or the worker reports sound.

        The status `live` is not enough: a silent station is also `live` just after it reconnects.
        """
        heard = station.prediction and station.prediction.state in ("music", "speech")
        if heard or station.status.reason == SOUND_IS_BACK:
            self.recover(station.name, "dead_air", datetime.now(UTC))

    async def _check_format(self, station: SourceState) -> None:
        """Start or end the station's alert about unexpected genres, if the next check is due."""
        period_s, now = 60 * station.settings.expect_minutes, station.present
        interval_s = min(period_s / CHECKS_PER_PERIOD, MAX_CHECK_INTERVAL_S)
        due = abs(now - self._checked_at.get(station.name, 0)) >= interval_s
        if not (station.settings.expect and station.flowing and due):
            return
        self._checked_at[station.name] = now
        rows, _ = await self._history_reader.latest(station, period_s)
        verdict = judge_format(rows, station.settings, now)
        if verdict and station is self.live_state.stations.get(station.name) and station.flowing:
            if verdict.off:
                self.begin(station.name, "off_format", verdict.summary, datetime.now(UTC))
            elif verdict.back:
                self.recover(station.name, "off_format", datetime.now(UTC))

    def _new_incident(self, alert: Alert) -> _Incident:
        """Track a new alert, as a repeat if the previous one of its kind ended in the last 6 h."""
        last = self._incidents.get(key := (alert.source, alert.kind))
        ended = last and last.alert.ended
        soon = ended and (alert.started - ended).total_seconds() < MEMORY_S
        self._incidents[key] = _Incident(alert, last.repeats + 1 if last and soon else 0)
        return self._incidents[key]

    def _end_alerts(self, source: str, *kinds: AlertKind) -> None:
        """End a source's open alerts of these kinds, or of all kinds if none is given."""
        for kind in kinds or ("down", "dead_air", "off_format"):
            if (incident := self._incidents.get((source, kind))) and not incident.alert.ended:
                self._end(incident)

    def _end(self, incident: _Incident) -> None:
        healthy, incident.healthy_since = incident.healthy_since, None
        ended = max(healthy[1] if healthy else datetime.now(UTC), incident.alert.started)
        alert = replace(incident.alert, ended=ended, recovered=bool(healthy))
        self._update(incident, alert, announce=True)

    def _update(self, incident: _Incident, alert: Alert, *, announce: bool) -> None:
        """Store an alert's new state, and pass it to the live state and to `on_change`."""
        incident.alert = alert
        self.live_state.note_alert(alert)
        if announce and alert.kind == "off_format" and (alert.recovered or not alert.ended):
            summary = "back on format" if alert.ended else f"off format: {alert.reason}"
            level = logging.INFO if alert.ended else logging.WARNING
            log.log(level, "%s: %s", alert.source, summary)
        self._on_change(alert, announce)
