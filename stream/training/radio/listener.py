"""Listens to the stations, and notes each track that is new.

Takes the descriptors of each track that a station plays.
"""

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
from ...store.records import Window
from ...store.songs import artist_in
from ...tagging import Tagger
from ...worker import messages
from ...worker.channel import Channel
from ...worker.clips import SETTLED_S, window_of
from ...worker.scheduler import Scheduler
from ..dataset import holds, values_of
from .fitting import SAME_TRACK, Likeness
from .stations import TrainingStation

EVERY_S = 4.0
LONG_STEPS, SHORT_STEPS = 24, (6, 10)  # listening starts from nothing at each track
LEAST_S = 25.0  # any less music is a jingle, an advert's, or a scrap of a track
LONGEST_S = 300.0  # a mix without a break counts as a track for each such stretch
MARGIN_S = 3.0  # at a track's ends, which may hold some of its neighbours
MOST_LONG_WINDOWS = 8


class SampledPlay(NamedTuple):
    title: str | None
    windows: list[Window]  # none for music that is too short


class Sampler(Tagger):
    """Of 16 kHz mono audio."""

    def __init__(self, model: Model, source: str, on_play: Callable[[SampledPlay], None]) -> None:
        super().__init__(model, source=source, defer_encoder=True)
        self._on_play = on_play
        self._windows: deque[tuple[float, Window, Window]] = deque()  # an end, a long, a short
        self._due = self._taken_until = 0.0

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
        for segment in (event for event in events if isinstance(event, Segment)):
            self._take(segment, segment.end)
        if self.position < self._due:
            return
        self._due, settled = self.position + EVERY_S, self.position - SETTLED_S
        if self.texture.heard >= LONG_STEPS:
            short = SHORT_STEPS[int(self.position / EVERY_S) % len(SHORT_STEPS)]
            windows = window_of(self.texture, LONG_STEPS), window_of(self.texture, short)
            self._windows.append((self.position, *windows))
        if settled - self._taken_until >= LONGEST_S and (endless := self.open_segment):
            self._take(endless, settled)

    def _take(self, segment: Segment, end: float) -> None:
        start, self._taken_until = max(segment.start, self._taken_until), end
        inside = []
        while self._windows and self._windows[0][0] <= end - MARGIN_S:
            position, *windows = self._windows.popleft()
            if position - LONG_STEPS * STEP_S >= start + MARGIN_S:
                inside.append(windows)
        if segment.state == "music" and not segment.advert:
            spread = inside[:: -(-len(inside) // MOST_LONG_WINDOWS) or 1]
            kept = [window for pair in spread for window in pair] if end - start >= LEAST_S else []
            self._on_play(SampledPlay(segment.title, kept))


TICK_S, SAVING_S = 0.5, 30.0
MOST_TRACKS = 10_000  # in all: their windows are as many as fitting takes


class Listener:
    def __init__(
        self, stations: Sequence[TrainingStation], model: Model, notebook: Notebook
    ) -> None:
        self.stations = {station.id: station for station in stations}
        self._model, self._notebook = model, notebook
        self._likeness = Likeness(model)
        self._directions = np.zeros((MOST_TRACKS, self._likeness.size), np.float32)
        self._count = 0
        self._failure: GenrestreamError | None = None
        for entry in self.entries():
            self._remember(entry, self._direction(entry.windows))

    def entries(self) -> list[NotedTrack]:
        """Of these stations."""
        own = (entry for entry in self._notebook.entries() if entry.station in self.stations)
        return [entry for entry in own if holds(entry.windows[0], self._model.families)][
            :MOST_TRACKS
        ]

    def waiting(self, seconds: float) -> list[TrainingStation]:
        """Stations, until it has listened for so long in all, and recordings until they end."""
        notes = self._notebook.notes
        return [
            station
            for station in self.stations.values()
            if (station.id not in notes.played if station.is_recording else notes.seconds < seconds)
        ]

    async def run(self, seconds: float, on_tick: Callable[[], None]) -> None:
        notes, scheduler = self._notebook.notes, Scheduler(lambda: asyncio.sleep(0))
        scheduling = asyncio.create_task(scheduler.run())
        playing = {s: asyncio.create_task(self._play(s, scheduler)) for s in self.waiting(seconds)}
        ticked = saved = time.monotonic()
        try:
            while self._count < MOST_TRACKS and not self._failure:
                if all(playing[station].done() for station in self.waiting(seconds)):
                    break
                await asyncio.sleep(TICK_S)
                # A computer that has slept has not listened.
                notes.seconds += min(-ticked + (ticked := time.monotonic()), SAVING_S)
                if ticked - saved >= SAVING_S:
                    self._notebook.save_notes()
                    saved = ticked
                on_tick()
        finally:
            for task in (*playing.values(), scheduling):
                task.cancel()  # which ends each open track
            await asyncio.wait([*playing.values(), scheduling])
            self._notebook.save_notes()
        if self._failure:
            raise self._failure

    async def _play(self, station: TrainingStation, scheduler: Scheduler) -> None:
        order = messages.Start(station.id, station.settings, "")
        sampler = Sampler(self._model, station.id, partial(self._note, station))
        try:
            await Channel(order, sampler, scheduler, self._take).run()
            station.status = "ended"
            self._notebook.notes.played.add(station.id)
        except GenrestreamError as error:
            station.status = str(error)

    def _take(self, news: messages.News) -> None:
        match news:
            case messages.Changed(status):
                words = status.status.replace("_", " ")
                self.stations[status.source].status = ": ".join(
                    filter(None, (words, status.reason))
                )
            case messages.Finished(segment) if segment.state == "speech":
                self.stations[segment.source].talk_s += segment.end - segment.start

    def _note(self, station: TrainingStation, play: SampledPlay) -> None:
        if not play.windows:
            station.short += 1
            return
        direction = self._direction(play.windows)
        if (self._directions[: self._count] @ direction > SAME_TRACK).any():
            station.repeats += 1
        elif self._count < MOST_TRACKS:
            entry = NotedTrack(station.id, artist_in(play.title), play.windows)
            try:
                self._notebook.add(entry)
                self._remember(entry, direction)
            except GenrestreamError as error:  # it is not the station's fault
                self._failure = error

    def _remember(self, entry: NotedTrack, direction: Floats) -> None:
        self._directions[self._count] = direction
        self._count += 1
        self.stations[entry.station].tracks += 1

    def _direction(self, windows: list[Window]) -> Floats:
        long = [values_of(w, self._model.families) for w in windows if w.steps == LONG_STEPS]
        columns = columns_of(self._model.descriptors, self._model.families)
        return np.asarray(self._likeness.directions(np.mean(long, axis=0)[None, columns])[0])
