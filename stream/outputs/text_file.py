"""Keeps one source's genre in a text file, for OBS text sources and chat bots."""

import asyncio
import os
import re
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ..common.files import replacing
from ..defaults import Settings, Text
from ..errors import GenrestreamError
from ..events import RESERVED, Event, camelot
from . import Output, follows
from .live_state import LiveState

FIELD = re.compile(r"\{(\w*)\}")
FIELDS = ("label", "title", "bpm", "confidence", "source", "style", "key", "camelot")
RETRY_S = 2
LARGEST_BYTES = 65_536


class TextFileSettings(Settings, frozen=True):
    path: Text
    source: Text | None = None
    template: Text = "{label}"

    def __post_init__(self) -> None:
        if not set(FIELD.findall(self.template)) <= set(FIELDS):
            fields = ", ".join(f"{{{name}}}" for name in FIELDS)
            raise GenrestreamError(f"`template` may hold only {fields}")

    @property
    def marker(self) -> Path:
        """It stands beside the file while that is in use, and so after a crash."""
        return Path(self.path).with_name(f".{Path(self.path).name}.genrestream")

    def check_own(self, genres: Iterable[str]) -> None:
        """Refuse a file that holds anything but what a run that was killed could have left."""
        labels = "|".join(map(re.escape, (*genres, *RESERVED)))
        title = ".{0,500}" * os.path.exists(self.marker)  # any line could pass for one
        shapes: tuple[str, ...] = (
            f"(?:{labels}|{title})",
            title,
            r"\d{0,3}",
            r"\d{1,3}%",
            r"[\w .-]{1,64}",
            title,
        )
        shapes += (r"(?:[A-G][#b]? m..or)?", r"(?:\d\d?[AB])?")
        words = FIELD.split(self.template)  # plain text and fields take turns
        pattern = "".join(
            shapes[FIELDS.index(word)] if at % 2 else re.escape(word)
            for at, word in enumerate(words)
        )
        if os.path.exists(self.path) and not _fits(Path(self.path), pattern):
            raise GenrestreamError(
                f"{self.path} holds something else, and the text file would replace it: "
                f"choose another name, or empty it"
            )


def _fits(path: Path, pattern: str) -> bool:
    try:
        if not path.is_file() or path.stat().st_size > LARGEST_BYTES:
            return False
        text = path.read_bytes().decode("utf-8-sig")
    except (OSError, ValueError):
        return False
    return not text.strip() or bool(re.fullmatch(pattern, text))


class TextFile(Output):
    """The file is empty while there is no audio, so that it never shows a stale genre."""

    def __init__(self, settings: TextFileSettings, live_state: LiveState) -> None:
        super().__init__(live_state)
        self._settings = settings
        self._text = ""
        self._genres: frozenset[str] = frozenset()  # that the file may hold
        self.sources_changed()
        self._changed = asyncio.Event()
        self._lock = threading.Lock()  # the last write must not overtake one that is under way

    def publish(self, event: Event) -> None:
        if not follows(self.live_state, self._settings.source, event.source):
            return
        station, text = self.live_state.stations[event.source], ""
        if now := station.prediction:
            bpm, confidence = f"{now.bpm:.0f}" if now.bpm else "", f"{now.confidence:.0%}"
            values = (
                station.label,
                now.title or "",
                bpm,
                confidence,
                now.source,
                station.style or "",
                now.key or "",
                camelot(now.key) or "",
            )
            text = FIELD.sub(lambda field: values[FIELDS.index(field[1])], self._settings.template)
        if text != self._text:
            self._text = text
            self._changed.set()

    def sources_changed(self) -> None:
        self._genres |= {g for s in self.live_state.stations.values() for g in s.model.genres}

    async def run(self) -> None:
        try:
            while True:
                self._changed.clear()
                if await asyncio.to_thread(self._write):
                    await self._changed.wait()
                else:
                    await asyncio.sleep(RETRY_S)
        finally:
            self._text = ""
            if await asyncio.to_thread(self._write):
                with suppress(OSError):
                    self._settings.marker.unlink()

    def _write(self) -> bool:
        try:
            with self._lock:
                self._settings.check_own(self._genres)  # something else may have been saved there
                with suppress(OSError):  # the next line reports it
                    self._settings.marker.touch()
                with replacing(Path(self._settings.path), durable=False) as file:
                    file.write(self._text.encode())
        except GenrestreamError as error:
            self.report(error)
            return False
        self.report(None)
        return True
