"""Listens to the stations, and saves each new track's descriptors in a file (`Notebook`)."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...audio import SAMPLE_RATE_HZ, STEP_S, Floats
from ...errors import GenrestreamError
from ...events import Prediction, Segment
from ...model.genre_model import Model
from ...model.storage import columns_of
from ...store.notebook import Notebook, NotedTrack
from ...store.records import StoredWindow
from ...store.songs import artist_in
from ...tagging import Tagger
from ...worker import messages
from ...worker.channel import SourceRunner
from ...worker.clips import SETTLED_S, stored_window
from ...worker.scheduler import Scheduler
from ..dataset import is_trainable, window_descriptors
from .fitting import TrackSimilarity
from .stations import TrainingStation

SAMPLE_EVERY_S = 4.0
LONG_STEPS, SHORT_STEPS = 24, (6, 10)  # live analysis has only short windows as a track starts
SHORTEST_TRACK_S = 25.0  # shorter music is a jingle, an advert, or a fragment of a track
LONGEST_TRACK_S = 300.0  # a mix without breaks is divided into tracks of this length
MARGIN_S = 3.0  # skipped at both ends of a track, where its neighbours may be audible
MOST_LONG_WINDOWS = 8  # for each track
SAME_TRACK = 0.7  # above this cosine similarity, a track is a repeat
TICK_S, SAVE_EVERY_S = 0.5, 30.0
MOST_TRACKS = 10_000  # from all stations together; fitting cannot take more windows


class SampledPlay(NamedTuple):
    """One play of a track, with the descriptors of a few windows of it, or none if under 25 s."""

    title: str | None
    windows: list[StoredWindow]


class Sampler(Tagger):
    """A Tagger for 16 kHz mono audio that also keeps the descriptors of windows of each track.

    It calls `on_play` with those windows when a track has ended. Adverts are skipped.
    """

    def __init__(self, model: Model, source: str, on_play: Callable[[SampledPlay], None]) -> None:
        super().__init__(model, source=source, defer_encoder=True)
        self._on_play = on_play
        self._windows: deque[tuple[float, StoredWindow, StoredWindow]] = deque()  # end, long, short
        self._next_sample = self._reported_until = 0.0

    def feed(
        self, samples: ArrayLike, *, time: datetime | None = None
    ) -> list[Prediction | Segment]:
        events, rest = [], np.asarray(samples)
        while len(rest):
            second, rest = rest[:SAMPLE_RATE_HZ], rest[SAMPLE_RATE_HZ:]
            end = time and time - timedelta(seconds=len(rest) / SAMPLE_RATE_HZ)
            events += (new := super().feed(second, time=end))
            self._sample(new)
        return events

    def set_title(self, title: str | None) -> list[Segment]:
        self._sample(segments := super().set_title(title))
        return segments

    def set_advert(self, advert: bool) -> list[Segment]:
        if segments := super().set_advert(advert):
            self._sample(segments)
        return segments

    def flush(self) -> list[Segment]:
        self._sample(segments := super().flush())
        return segments

    def _sample(self, events: Iterable[Prediction | Segment]) -> None:
        """Report the plays that these events have ended, and take new windows if they are due."""
        for segment in (event for event in events if isinstance(event, Segment)):
            self._end_play(segment, segment.end)
        if self.position < self._next_sample:
            return
        self._next_sample, settled = self.position + SAMPLE_EVERY_S, self.position - SETTLED_S
        if self.texture.heard >= LONG_STEPS:
            short = SHORT_STEPS[int(self.position / SAMPLE_EVERY_S) % len(SHORT_STEPS)]
            windows = stored_window(self.texture, LONG_STEPS), stored_window(self.texture, short)
            self._windows.append((self.position, *windows))
        if settled - self._reported_until >= LONGEST_TRACK_S and (long_mix := self.open_segment):
            self._end_play(long_mix, settled)

    def _end_play(self, segment: Segment, end: float) -> None:
        """Pass the segment's windows up to `end` to `on_play`, if the segment is music."""
        start, self._reported_until = max(segment.start, self._reported_until), end
        inside = []
        while self._windows and self._windows[0][0] <= end - MARGIN_S:
            position, *windows = self._windows.popleft()
            if position - LONG_STEPS * STEP_S >= start + MARGIN_S:
                inside.append(windows)
        if segment.state == "music" and not segment.advert:
            spread = inside[:: -(-len(inside) // MOST_LONG_WINDOWS) or 1]
            kept = [window for pair in spread for window in pair]
            self._on_play(
                SampledPlay(segment.title, kept if end - start >= SHORTEST_TRACK_S else [])
            )


class Listener:
    """A session that listens to all the stations at once, and saves new tracks' descriptors."""

    def __init__(
        self, stations: Sequence[TrainingStation], model: Model, notebook: Notebook
    ) -> None:
        self.stations = {station.id: station for station in stations}
        self._model, self.notebook = model, notebook
        self._similarity = TrackSimilarity(model)
        self._directions = np.zeros((MOST_TRACKS, self._similarity.size), np.float32)
        self._count = 0
        self._failure: GenrestreamError | None = None
        for entry in self.entries():
            self._count_track(entry, self._direction(entry.windows))

    def entries(self) -> list[NotedTrack]:
        """Return the saved tracks that came from these stations and suit the model."""
        ours = (entry for entry in self.notebook.entries() if entry.station in self.stations)
        usable = [entry for entry in ours if is_trainable(entry.windows[0], self._model.families)]
        return usable[:MOST_TRACKS]

    def unfinished_stations(self, seconds: float) -> list[TrainingStation]:
        """Return the stations that still have to be heard.

        A live station is finished when all runs together have lasted `seconds`. A recording is
        finished when it has been played to its end.
        """
        notes = self.notebook.notes
        return [
            station
            for station in self.stations.values()
            if (station.id not in notes.played if station.is_recording else notes.seconds < seconds)
        ]

    async def run(self, seconds: float, on_tick: Callable[[], None]) -> None:
        """Listen until every station is finished, and call `on_tick` twice a second.

        A live station is finished when all runs together have lasted `seconds`, and a recording
        when it ends. Raises GenrestreamError if the tracks or the progress cannot be saved.
        """
        notes, scheduler = self.notebook.notes, Scheduler(lambda: asyncio.sleep(0))
        scheduling = asyncio.create_task(scheduler.run())
        unfinished = self.unfinished_stations(seconds)
        playing = {s: asyncio.create_task(self._play(s, scheduler)) for s in unfinished}
        ticked = saved = time.monotonic()
        try:
            while self._count < MOST_TRACKS and not self._failure:
                if all(playing[station].done() for station in self.unfinished_stations(seconds)):
                    break
                await asyncio.sleep(TICK_S)
                # The limit keeps the time that a computer spent asleep from being counted.
                notes.seconds += min(-ticked + (ticked := time.monotonic()), SAVE_EVERY_S)
                if ticked - saved >= SAVE_EVERY_S:
                    self.notebook.save_notes()
                    saved = ticked
                on_tick()
        finally:
            for task in (*playing.values(), scheduling):
                task.cancel()  # this also ends each unfinished track
            await asyncio.wait([*playing.values(), scheduling])
            self.notebook.save_notes()
        if self._failure:
            raise self._failure

    async def _play(self, station: TrainingStation, scheduler: Scheduler) -> None:
        order = messages.StartSource(station.id, station.settings, "")
        sampler = Sampler(self._model, station.id, partial(self._on_play, station))
        try:
            await SourceRunner(order, sampler, scheduler, self._on_report).run()
            station.status = "ended"
            self.notebook.notes.played.add(station.id)
        except GenrestreamError as error:
            station.status = str(error)

    def _on_report(self, news: messages.SourceReport) -> None:
        match news:
            case messages.StatusChanged(status):
                parts = (status.status.replace("_", " "), status.reason)
                self.stations[status.source].status = ": ".join(filter(None, parts))
            case messages.SegmentEnded(segment) if segment.state == "speech":
                self.stations[segment.source].talk_s += segment.end - segment.start

    def _on_play(self, station: TrainingStation, play: SampledPlay) -> None:
        """Store a finished play as a new track, or count it as a jingle or a repeat."""
        if not play.windows:
            station.jingles += 1
            return
        direction = self._direction(play.windows)
        if (self._directions[: self._count] @ direction > SAME_TRACK).any():
            station.repeats += 1
        elif self._count < MOST_TRACKS:
            entry = NotedTrack(station.id, artist_in(play.title), play.windows)
            try:
                self.notebook.add(entry)
                self._count_track(entry, direction)
            except GenrestreamError as error:  # stop the whole run, and not just this station
                self._failure = error

    def _count_track(self, entry: NotedTrack, direction: Floats) -> None:
        self._directions[self._count] = direction
        self._count += 1
        self.stations[entry.station].tracks += 1

    def _direction(self, windows: list[StoredWindow]) -> Floats:
        """Return a track's similarity vector, computed from the mean of its long windows."""
        long = [
            window_descriptors(w, self._model.families) for w in windows if w.steps == LONG_STEPS
        ]
        columns = columns_of(self._model.descriptors, self._model.families)
        return np.asarray(self._similarity.directions(np.mean(long, axis=0)[None, columns])[0])
