"""Sends one source's predictions as OSC, for lighting and VJ software."""

import asyncio
import re
import socket
from collections import deque
from contextlib import suppress
from urllib.parse import urlsplit

from pythonosc.osc_message_builder import build_msg

from ..defaults import Settings, Text
from ..errors import GenrestreamError
from ..events import Event, Segment, camelot
from . import Output, follows
from .live_state import LiveState, SourceState

LOOKUP_AGAIN_S = 60


class OscSettings(Settings, frozen=True):
    """The configuration of one `[[osc]]` table."""

    address: Text  # HOST:PORT, or a port on this machine
    source: Text | None = None

    def __post_init__(self) -> None:
        _host_and_port(self.address)


class Osc(Output):
    """An output that sends one source's state over UDP, as OSC messages, at each prediction."""

    def __init__(self, settings: OscSettings, live_state: LiveState) -> None:
        super().__init__(live_state)
        self._settings = settings
        self._recent_starts, self._track_count = deque[float](maxlen=4), 0
        self._target: tuple[socket.socket, tuple[object, ...]] | None = None

    async def run(self) -> None:
        host, port = _host_and_port(self._settings.address)
        loop = asyncio.get_running_loop()
        while True:
            try:
                found = await loop.getaddrinfo(host, port, type=socket.SOCK_DGRAM)
            except OSError:
                self.report(f"OSC: cannot find {host}; trying again")
                await asyncio.sleep(5)
                continue
            self.report(None)
            family, kind, _, _, address = min(found)  # IPv4 first: few receivers listen on IPv6
            with socket.socket(family, kind) as sender:
                sender.setblocking(False)
                sender.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
                self._target = (sender, address)
                await asyncio.sleep(LOOKUP_AGAIN_S)

    def publish(self, event: Event) -> None:
        if isinstance(event, Segment) or not self._target:
            return
        if follows(self.live_state, self._settings.source, event.source):
            sender, address = self._target
            station = self.live_state.stations[event.source]
            for path, value in (_messages(station) | self._new_track(station)).items():
                with suppress(OSError):  # UDP may lose messages anyway, and more follow in 0.5 s
                    sender.sendto(build_msg(f"/genrestream/{path}", [value]).dgram, address)

    def _new_track(self, station: SourceState) -> dict[str, int]:
        """Return the `track` message if a new track has started, or else an empty dict.

        A track that resumes after a musical breakdown keeps its start time, so it is not new.
        """
        start = station.prediction.track_start if station.prediction else None
        if not station.prediction:
            self._recent_starts.clear()
        if start is None or start in self._recent_starts:
            return {}
        self._recent_starts.append(start)
        self._track_count += 1
        return {"track": self._track_count}


def _messages(station: SourceState) -> dict[str, str | float | int]:
    """Return the value for each OSC address under `/genrestream/`."""
    prediction, genres = station.prediction, station.model.genres
    scores = prediction.scores if prediction else dict.fromkeys(genres, 0.0)
    return {
        "state": prediction.state if prediction else "offline",
        "genre": station.label,
        "style": station.style or "",
        "genre_number": genres.index(station.label) + 1 if station.label in genres else 0,
        "key": (prediction and prediction.key) or "",
        "camelot": camelot(prediction.key if prediction else None) or "",
        "title": (prediction and prediction.title) or "",
        "confidence": prediction.confidence if prediction else 0.0,
        "sure": int(bool(prediction and prediction.sure)),
        "bpm": (prediction and prediction.bpm) or 0.0,
        "level": prediction.level_db if prediction else -120.0,
        # These characters have a meaning in OSC addresses.
        **{"score/" + re.sub(r"[\s#*,/?\[\]{}]", "_", g): score for g, score in scores.items()},
    }


def _host_and_port(address: str) -> tuple[str, int]:
    with suppress(ValueError):
        parts = urlsplit(f"//127.0.0.1:{address}" if address.isdigit() else f"//{address}")
        if parts.hostname and parts.hostname.encode("idna") and parts.port:
            return parts.hostname, parts.port
    raise GenrestreamError("expected an OSC address such as 127.0.0.1:9000, or just a port")
