"""Writes segments to the history, in batches that spare an SD card."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from .. import history
from ..errors import GenrestreamError
from ..events import Event, Segment
from ..settings import Settings, Text
from .board import Board
from .output import Output

BATCH_S = 20  # with the age of the board's open segments, a crash loses less than 30 s
MOST_WAITING = 100_000  # while the disk is full; beyond this, the oldest is dropped


class HistorySettings(Settings, frozen=True):
    enabled: bool = True
    path: Text | None = None
    keep_days: Annotated[int, Meta(ge=0, le=36_500)] = 400  # 0 is for ever

    @property
    def file(self) -> Path:
        return Path(self.path) if self.path else history.default_path()


class Recorder(Output):
    def __init__(self, settings: HistorySettings, board: Board) -> None:
        super().__init__(board)
        self._settings = settings
        self._waiting: dict[tuple[str, datetime], Segment] = {}
        self._thread = ThreadPoolExecutor(1, "history")  # one, so that batches stay in order

    def publish(self, event: Event) -> None:
        if isinstance(event, Segment) and self.board.stations[event.source].on_air:
            self._queue(event)

    async def run(self) -> None:
        try:
            while True:
                await self._write()
                await asyncio.sleep(BATCH_S)
        finally:
            await self._write()
            self._thread.shutdown()

    def _queue(self, segment: Segment) -> None:
        self._waiting[segment.source, segment.started] = segment
        if len(self._waiting) > MOST_WAITING:
            del self._waiting[next(iter(self._waiting))]
            self.board.losses["history"] += 1

    async def _write(self) -> None:
        stations = {name: s for name, s in self.board.stations.items() if s.on_air}
        for station in stations.values():
            if station.open_segment:
                self._queue(station.open_segment)
        if not (batch := dict(self._waiting)) and not stations:
            return None
        # Only our own sources' past: another daemon may share the file, and keep more.
        oldest = datetime.now(UTC) - timedelta(self._settings.keep_days)
        forget = dict.fromkeys(stations if self._settings.keep_days else (), oldest)
        save = partial(history.save, self._settings.file, batch.values(), forget=forget)
        try:
            await asyncio.get_running_loop().run_in_executor(self._thread, save)
        except GenrestreamError as error:
            return self.report(f"{error}; analysis goes on, and segments wait in memory")
        self._waiting = {key: s for key, s in self._waiting.items() if batch.get(key) is not s}
        return self.report(None)
