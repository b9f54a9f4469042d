"""Shows a running daemon in the terminal: as a live display, as lines of events, and as a log.

All three are written from threads, so that a frozen terminal or a full pipe never blocks the
daemon's event loop.
"""

import asyncio
import errno
import logging
import os
import queue
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from rich.console import Group, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from ..common.text import format_duration
from ..events import Event, Prediction, Segment, long_label, with_camelot
from ..outputs import Output
from ..outputs.live_state import LiveState, SourceState
from .console import is_closed_pipe

REFRESHES_PER_S = 4
SHOWN_GENRES = 5
METER_FLOOR_DB = 60
CLIPPING_DB = -0.1
MOST_QUEUED_EVENTS, MOST_QUEUED_LOG_LINES = 20_000, 2_000  # beyond these, new lines are dropped
EVENTS_TIMEOUT_S, LOG_TIMEOUT_S = 3, 1  # how long to wait at exit for a reader that reads nothing
SYSLOG_PRIORITIES = {logging.WARNING: 4, logging.INFO: 6}


class LiveView(Output):
    """A display that is redrawn in place: a panel for one source, or a table for several."""

    def __init__(self, live_state: LiveState, addresses: list[str]) -> None:
        super().__init__(live_state)
        self._header = Text("\n".join([*addresses, "Ctrl-C stops"]), "dim")

    async def run(self) -> None:
        with Live(get_renderable=self.render, refresh_per_second=REFRESHES_PER_S):
            await asyncio.Event().wait()

    def render(self) -> RenderableType:
        stations = list(self.live_state.stations.values())
        if not stations:
            return Group(self._header, Text("No sources yet"))
        body = _source_panel(stations[0]) if len(stations) == 1 else _sources_table(stations)
        return Group(self._header, body)


def _source_panel(station: SourceState) -> RenderableType:
    rows = Table.grid(
        Column(width=14, no_wrap=True),
        Column(ratio=1),
        Column(width=8, justify="right"),
        padding=(0, 1),
        expand=True,
    )
    latest = station.prediction
    ranked = (
        sorted(latest.scores.items(), key=lambda item: -item[1]) if latest and latest.genre else []
    )
    for genre, score in ranked[:SHOWN_GENRES]:
        colour = "green" if latest and latest.sure and genre == latest.genre else "blue"
        rows.add_row(Text(genre), _bar(score, colour), f"{score:.0%}")
    while rows.row_count <= min(SHOWN_GENRES, len(station.model.genres)):
        rows.add_row(" ")
    if latest:
        rows.add_row("level", _meter(latest), f"{latest.level_db:.0f} dB")
    bpm = f"   {latest.bpm:.1f} BPM" if latest and latest.bpm else ""
    facts = Text.assemble(
        _headline(station), bpm, f"   {with_camelot(latest.key) if latest else ''}"
    )
    body = Group(facts, Text(_detail(station), "italic", no_wrap=bool(latest)), "", rows)
    return Panel(body, title=Text(station.status.source), title_align="left", width=78)


def _sources_table(stations: list[SourceState]) -> RenderableType:
    table = Table("source", "now", "BPM", Column("level", width=12), "", box=None)
    for station in stations:
        latest = station.prediction
        table.add_row(
            Text(station.status.source),
            _headline(station),
            f"{latest.bpm:.0f}" if latest and latest.bpm else "",
            _meter(latest) if latest else "",
            Text(_detail(station)[:60], "italic", no_wrap=True),
        )
    return table


def _headline(station: SourceState) -> Text:
    latest = station.prediction
    if not latest:
        return Text(station.status.status, "bold red")
    if not latest.genre:
        return Text(latest.state, "bold")
    return Text(
        f"{long_label(latest)} {latest.confidence:.0%}",
        "bold green" if latest.sure else "bold yellow",
    )


def _detail(station: SourceState) -> str:
    """Return the title that a live source is playing, or else the reason for its status."""
    if station.prediction and station.status.status == "live":
        return station.prediction.title or ""
    return station.status.reason or ""


def _meter(latest: Prediction) -> ProgressBar:
    return _bar(
        1 + latest.level_db / METER_FLOOR_DB, "red" if latest.peak_db >= CLIPPING_DB else "cyan"
    )


def _bar(share: float, colour: str) -> ProgressBar:
    return ProgressBar(1, share, complete_style=colour, finished_style=colour)


class EventPrinter(Output):
    """An output that prints events on standard output, one line each.

    `render` returns an event's line, or None to skip the event. `on_closed` is called when the
    reader of the pipe has exited.
    """

    def __init__(
        self,
        live_state: LiveState,
        render: Callable[[Event], str | None],
        on_closed: Callable[[], None],
    ) -> None:
        super().__init__(live_state)
        self._render, self._on_closed = render, on_closed
        self._queue = queue.SimpleQueue[bytes]()

    def publish(self, event: Event) -> None:
        if self._queue.qsize() >= MOST_QUEUED_EVENTS:
            self._count_dropped_line("is not being read")
        elif line := self._render(event):
            self._queue.put(f"{line}\n".encode())

    async def run(self) -> None:
        writer = threading.Thread(
            target=self._write, args=[asyncio.get_running_loop()], daemon=True
        )
        writer.start()
        try:
            await super().run()
        finally:
            self._queue.put(b"")
            left = -1  # keep waiting as long as the queue gets shorter
            while writer.is_alive() and left != (left := self._queue.qsize()):
                await asyncio.to_thread(writer.join, EVENTS_TIMEOUT_S)

    def _write(self, loop: asyncio.AbstractEventLoop) -> None:
        # An unbuffered file holds no lock at exit, and accepts UTF-8 on Windows' console too.
        stdout = open(1, "wb", buffering=0, closefd=False)  # noqa: SIM115
        while line := self._queue.get():
            try:
                while line:
                    if (written := stdout.write(line)) is None:
                        raise BlockingIOError(errno.EAGAIN, "it is full")
                    line = line[written:]
            except OSError as error:
                if is_closed_pipe(error):
                    loop.call_soon_threadsafe(self._on_closed)
                    return
                loop.call_soon_threadsafe(
                    self._count_dropped_line, f"cannot be written ({error.strerror})"
                )

    def _count_dropped_line(self, why: str) -> None:
        self.live_state.losses["stdout"] += 1
        self.report(f"standard output {why}: lines are dropped")


def prediction_line(event: Event) -> str | None:
    """Return a line of text for a prediction, or None for any other event."""
    if not isinstance(event, Prediction):
        return None
    bpm = f"{event.bpm:5.1f} BPM" if event.bpm else ""
    return (
        f"{event.source}  {format_duration(event.position, tenths=True):>9}  "
        f"{long_label(event):<26}"
        f"{event.confidence:4.0%}  {bpm:9}  {with_camelot(event.key):14}"
        f"  {event.level_db:6.1f} dB  {event.title or ''}"
    ).rstrip()


def segment_line(event: Event) -> str | None:
    """Return a line of text for a segment, or None for any other event. This suits a log."""
    if not isinstance(event, Segment):
        return None
    length = format_duration(event.end - event.start)
    return f"{event.source}: {long_label(event)} for {length}  {event.title or ''}".rstrip()


class LogHandler(logging.Handler):
    """A logging handler that writes each record as one line on standard error."""

    def __init__(self, *, journal: bool) -> None:
        """With `journal`, start each line with a priority and no time, as journald expects."""
        super().__init__()
        self._journal = journal
        self.formatter = logging.Formatter("%(asctime)s " * (not journal) + "%(message)s", "%F %T")
        self._queue = queue.SimpleQueue[str]()
        self._writer = threading.Thread(target=self._write, name="log", daemon=True)
        self._writer.start()

    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"<{SYSLOG_PRIORITIES.get(record.levelno, 3)}>" if self._journal else ""
        if self._queue.qsize() < MOST_QUEUED_LOG_LINES:
            self._queue.put(f"{prefix}{self.format(record)}\n")

    def close(self) -> None:
        self._queue.put("")
        self._writer.join(LOG_TIMEOUT_S)
        super().close()

    def _write(self) -> None:
        while line := self._queue.get():
            with suppress(OSError):
                if sys.stderr is sys.__stderr__:  # bypass its buffer, whose lock could hang exit
                    os.write(2, line.encode(errors="replace"))
                else:  # the live view has redirected standard error
                    sys.stderr.write(line)
