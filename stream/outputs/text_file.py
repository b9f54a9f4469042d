"""Keeps one source's genre in a text file, for OBS text sources and chat bots."""

import asyncio
import os
import re
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ..common.files import atomic_write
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
    """The configuration of the `[text_file]` table."""

    path: Text
    source: Text | None = None
    template: Text = "{label}"

    def __post_init__(self) -> None:
        if not set(FIELD.findall(self.template)) <= set(FIELDS):
            fields = ", ".join(f"{{{name}}}" for name in FIELDS)
            raise GenrestreamError(f"`template` may hold only {fields}")

    @property
    def marker(self) -> Path:
        """Return the path of a hidden file that marks the text file as written by this output.

        The marker exists while the output runs, and stays after a crash.
        """
        return Path(self.path).with_name(f".{Path(self.path).name}.genrestream")

    def check_overwritable(self, genres: Iterable[str]) -> None:
        """Raise GenrestreamError if the file holds text that this output cannot have written.

        This protects the user's other files from being overwritten. A title can be any text, so
        titles are accepted only if the hidden file `marker` shows that this output wrote the file.
        """
        labels = "|".join(map(re.escape, (*genres, *RESERVED)))
        title = ".{0,500}" if os.path.exists(self.marker) else ""
        patterns = {
            "label": f"(?:{labels}|{title})",
            "title": title,
            "bpm": r"\d{0,3}",
            "confidence": r"\d{1,3}%",
            "source": r"[\w .-]{1,64}",
            "style": title,
            "key": r"(?:[A-G][#b]? m..or)?",
            "camelot": r"(?:\d\d?[AB])?",
        }
        pieces = enumerate(FIELD.split(self.template))  # plain text and field names alternate
        pattern = "".join(patterns[piece] if at % 2 else re.escape(piece) for at, piece in pieces)
        if os.path.exists(self.path) and not _is_blank_or_matches(Path(self.path), pattern):
            raise GenrestreamError(
                f"{self.path} holds something else, and the text file would replace it: "
                f"choose another name, or empty it"
            )


def _is_blank_or_matches(path: Path, pattern: str) -> bool:
    """Return whether the path is a small text file that is blank or matches the pattern."""
    try:
        if not path.is_file() or path.stat().st_size > LARGEST_BYTES:
            return False
        text = path.read_bytes().decode("utf-8-sig")
    except (OSError, ValueError):
        return False
    return not text.strip() or bool(re.fullmatch(pattern, text))


class TextFile(Output):
    """An output that keeps one source's current genre, or other fields, in a text file.

    The file is empty while there is no audio, so that it never shows an old genre.
    """

    def __init__(self, settings: TextFileSettings, live_state: LiveState) -> None:
        super().__init__(live_state)
        self._settings = settings
        self._text = ""
        self._genres: frozenset[str] = frozenset()  # every genre that may have been written
        self.sources_changed()
        self._changed = asyncio.Event()
        self._lock = threading.Lock()  # keeps the final write behind one that is under way

    def publish(self, event: Event) -> None:
        if not follows(self.live_state, self._settings.source, event.source):
            return
        station, text = self.live_state.stations[event.source], ""
        if prediction := station.prediction:
            values = {
                "label": station.label,
                "title": prediction.title or "",
                "bpm": f"{prediction.bpm:.0f}" if prediction.bpm else "",
                "confidence": f"{prediction.confidence:.0%}",
                "source": prediction.source,
                "style": station.style or "",
                "key": prediction.key or "",
                "camelot": camelot(prediction.key) or "",
            }
            text = FIELD.sub(lambda field: values[field[1]], self._settings.template)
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
        """Write the current text, and return whether that worked. Runs in a thread."""
        try:
            with self._lock:
                self._settings.check_overwritable(
                    self._genres
                )  # the user may have saved a file there
                with suppress(OSError):  # writing the file reports the same problem
                    self._settings.marker.touch()
                with atomic_write(Path(self._settings.path), durable=False) as file:
                    file.write(self._text.encode())
        except GenrestreamError as error:
            self.report(error)
            return False
        self.report(None)
        return True
