"""Listens to the stations, and notes each track that is new."""

import asyncio
import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ..audio import Floats
from ..errors import GenrestreamError
from ..manifold.model import Model
from ..manifold.storage import columns_of
from ..store.records import Window
from ..store.songs import artist_in
from ..training.windows import holds, values_of
from ..worker import messages
from ..worker.channel import Channel
from ..worker.scheduler import Scheduler
from .likeness import SAME_TRACK, Likeness
from .notebook import Entry, Notebook
from .sampling import LONG_STEPS, Play, Sampler
from .stations import Station

TICK_S, SAVING_S = 0.5, 30.0
MOST_TRACKS = 10_000  # in all: their windows are as many as fitting takes


class Listener:
    def __init__(self, stations: Sequence[Station], model: Model, notebook: Notebook) -> None:
        self.stations = {station.id: station for station in stations}
        self._model, self._notebook = model, notebook
        self._likeness = Likeness(model)
        self._directions = np.zeros((MOST_TRACKS, self._likeness.size), np.float32)
        self._count = 0
        self._failure: GenrestreamError | None = None
        for entry in self.entries():
            self._remember(entry, self._direction(entry.windows))

    def entries(self) -> list[Entry]:
        """Of these stations."""
        own = (entry for entry in self._notebook.entries() if entry.station in self.stations)
        return [entry for entry in own if holds(entry.windows[0], self._model.families)][
            :MOST_TRACKS
        ]

    def waiting(self, seconds: float) -> list[Station]:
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

    async def _play(self, station: Station, scheduler: Scheduler) -> None:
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

    def _note(self, station: Station, play: Play) -> None:
        if not play.windows:
            station.short += 1
            return
        direction = self._direction(play.windows)
        if (self._directions[: self._count] @ direction > SAME_TRACK).any():
            station.repeats += 1
        elif self._count < MOST_TRACKS:
            entry = Entry(station.id, artist_in(play.title), play.windows)
            try:
                self._notebook.add(entry)
                self._remember(entry, direction)
            except GenrestreamError as error:  # it is not the station's fault
                self._failure = error

    def _remember(self, entry: Entry, direction: Floats) -> None:
        self._directions[self._count] = direction
        self._count += 1
        self.stations[entry.station].tracks += 1

    def _direction(self, windows: list[Window]) -> Floats:
        long = [values_of(w, self._model.families) for w in windows if w.steps == LONG_STEPS]
        columns = columns_of(self._model.descriptors, self._model.families)
        return np.asarray(self._likeness.directions(np.mean(long, axis=0)[None, columns])[0])
