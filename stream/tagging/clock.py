"""Converts positions in a stream's audio to clock times."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from ..common.timing import GAP_S, drift_factor

LONG_AGO = datetime.min.replace(tzinfo=UTC)


class Moment(NamedTuple):
    """A position in the audio, in seconds, and the clock time at that position."""

    position: float
    time: datetime

    def at(self, position: float, pace: float = 1.0) -> datetime:
        """Return the time at another position, given the clock seconds per second of audio."""
        return self.time + timedelta(seconds=(position - self.position) * pace)


class Clock:
    """A mapping from audio positions to clock times, in which a segment lasts as long as its audio.

    Time advances with the audio. Small differences from the reported times are corrected gradually,
    and a gap or a change of the system clock makes the time jump.
    """

    def __init__(self, start: datetime) -> None:
        self._anchor = self._reported = Moment(0.0, start)
        self._pace = 1.0
        self._running = False
        self._last_arrival = LONG_AGO

    def report(self, position: float, end: Moment) -> bool:
        """Record that the audio from `position` to `end.position` had arrived at `end.time`.

        Return whether the time has jumped.
        """
        now, start = self.time_at(position), end.at(position)
        lag_s = (start - now).total_seconds()
        # Early audio may only be a burst, so compare two reports to see if the clock was set back.
        set_back = (self._reported.time - end.time).total_seconds() > GAP_S
        jumped = set_back or lag_s > GAP_S or not self._running
        if jumped:
            start = start if set_back or not position else max(start, now)
            self._anchor, self._pace = Moment(position, start), 1.0
        elif (new_pace := drift_factor(lag_s)) != self._pace:
            self._anchor, self._pace = Moment(position, now), new_pace
        self._reported, self._running = end, True
        self._last_arrival = LONG_AGO if set_back else self._last_arrival
        return jumped

    def stop(self) -> None:
        """Mark a break in the audio: the next `report` sets the time, however small the gap."""
        self._running = False

    def time_at(self, position: float) -> datetime:
        """Return the smoothed clock time of a position, as segments use it."""
        return self._anchor.at(position, self._pace)

    def arrival_of(self, position: float) -> datetime:
        """Return when the audio at a position arrived, according to the latest report.

        The results never decrease, unless the system clock was set back.
        """
        self._last_arrival = max(self._last_arrival, self._reported.at(position))
        return self._last_arrival
