"""The live view in a terminal.

Events as lines on standard output.
"""

import asyncio
import errno
import queue
import threading
from collections.abc import Callable

from rich.console import Group, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from ..common.text import clock
from ..events import Event, Prediction, Segment, long_label, with_camelot
from ..outputs import Output
from ..outputs.live_state import LiveState, SourceState
from .console import is_closed_pipe

REFRESHES_PER_S = 4
SHOWN_GENRES = 5
METER_FLOOR_DB = 60
CLIPPING_DB = -0.1


class View(Output):
    def __init__(self, live_state: LiveState, addresses: list[str]) -> None:
        super().__init__(live_state)
        self._footer = Text("\n".join([*addresses, "Ctrl-C stops"]), "dim")

    async def run(self) -> None:
        # Rich draws from a thread of its own, so a frozen terminal holds nothing else up.
        with Live(get_renderable=self.render, refresh_per_second=REFRESHES_PER_S):
            await asyncio.Event().wait()

    def render(self) -> RenderableType:
        stations = list(self.live_state.stations.values())
        if not stations:
            return Group(self._footer, Text("No sources yet"))
        return Group(self._footer, _one(stations[0]) if len(stations) == 1 else _many(stations))


def _one(station: SourceState) -> RenderableType:
    rows = Table.grid(
        Column(width=14, no_wrap=True),
        Column(ratio=1),
        Column(width=8, justify="right"),
        padding=(0, 1),
        expand=True,
    )
    now = station.prediction
    ranked = sorted(now.scores.items(), key=lambda item: -item[1]) if now and now.genre else []
    for genre, score in ranked[:SHOWN_GENRES]:
        colour = "green" if now and now.sure and genre == now.genre else "blue"
        rows.add_row(Text(genre), _bar(score, colour), f"{score:.0%}")
    while rows.row_count <= min(SHOWN_GENRES, len(station.model.genres)):
        rows.add_row(" ")
    if now:
        rows.add_row("level", _meter(now), f"{now.level_db:.0f} dB")
    bpm = f"   {now.bpm:.1f} BPM" if now and now.bpm else ""
    facts = Text.assemble(_headline(station), bpm, f"   {with_camelot(now.key) if now else ''}")
    body = Group(facts, Text(_detail(station), "italic", no_wrap=bool(now)), "", rows)
    return Panel(body, title=Text(station.status.source), title_align="left", width=78)


def _many(stations: list[SourceState]) -> RenderableType:
    table = Table("source", "now", "BPM", Column("level", width=12), "", box=None)
    for station in stations:
        now = station.prediction
        table.add_row(
            Text(station.status.source),
            _headline(station),
            f"{now.bpm:.0f}" if now and now.bpm else "",
            _meter(now) if now else "",
            Text(_detail(station)[:60], "italic", no_wrap=True),
        )
    return table


def _headline(station: SourceState) -> Text:
    now = station.prediction
    if not now:
        return Text(station.status.status, "bold red")
    if not now.genre:
        return Text(now.state, "bold")
    return Text(
        f"{long_label(now)} {now.confidence:.0%}", "bold green" if now.sure else "bold yellow"
    )


def _detail(station: SourceState) -> str:
    if station.prediction and station.status.status == "live":
        return station.prediction.title or ""
    return station.status.reason or ""


def _meter(now: Prediction) -> ProgressBar:
    return _bar(1 + now.level_db / METER_FLOOR_DB, "red" if now.peak_db >= CLIPPING_DB else "cyan")


def _bar(share: float, colour: str) -> ProgressBar:
    return ProgressBar(1, share, complete_style=colour, finished_style=colour)


MOST_WAITING = 20_000  # lines; beyond this, new ones are dropped
PATIENCE_S = 3  # at the end, with a reader that takes nothing


class Lines(Output):
    """Writes from a thread, since a pipe that nobody reads would block the event loop."""

    def __init__(
        self,
        live_state: LiveState,
        render: Callable[[Event], str | None],
        on_closed: Callable[[], None],
    ) -> None:
        super().__init__(live_state)
        self._render, self._on_closed = render, on_closed
        self._waiting = queue.SimpleQueue[bytes]()

    def publish(self, event: Event) -> None:
        if self._waiting.qsize() >= MOST_WAITING:
            self._lose("is not being read")
        elif line := self._render(event):
            self._waiting.put(f"{line}\n".encode())

    async def run(self) -> None:
        writer = threading.Thread(
            target=self._write, args=[asyncio.get_running_loop()], daemon=True
        )
        writer.start()
        try:
            await super().run()
        finally:
            self._waiting.put(b"")
            left = -1
            while writer.is_alive() and left != (left := self._waiting.qsize()):
                await asyncio.to_thread(writer.join, PATIENCE_S)

    def _write(self, loop: asyncio.AbstractEventLoop) -> None:
        # Unbuffered, so that it holds no lock at exit. It takes UTF-8 on Windows' console too.
        stdout = open(1, "wb", buffering=0, closefd=False)  # noqa: SIM115
        while line := self._waiting.get():
            try:
                while line:
                    if (written := stdout.write(line)) is None:
                        raise BlockingIOError(errno.EAGAIN, "it is full")
                    line = line[written:]
            except OSError as error:
                if is_closed_pipe(error):
                    loop.call_soon_threadsafe(self._on_closed)
                    return
                loop.call_soon_threadsafe(self._lose, f"cannot be written ({error.strerror})")

    def _lose(self, why: str) -> None:
        self.live_state.losses["stdout"] += 1
        self.report(f"standard output {why}: lines are dropped")


def every_prediction(event: Event) -> str | None:
    if not isinstance(event, Prediction):
        return None
    bpm = f"{event.bpm:5.1f} BPM" if event.bpm else ""
    return (
        f"{event.source}  {clock(event.position, tenths=True):>9}  {long_label(event):<26}"
        f"{event.confidence:4.0%}  {bpm:9}  {with_camelot(event.key):14}"
        f"  {event.level_db:6.1f} dB  {event.title or ''}"
    ).rstrip()


def segments_only(event: Event) -> str | None:
    """Few enough lines for a journal."""
    if not isinstance(event, Segment):
        return None
    length = clock(event.end - event.start)
    return f"{event.source}: {long_label(event)} for {length}  {event.title or ''}".rstrip()
