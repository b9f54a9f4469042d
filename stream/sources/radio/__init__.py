"""The source for internet radio: Icecast, Shoutcast, HLS, DASH, or a playlist of them.

The service imports this module. The others in the package are slow to load, so they are imported
only when a worker plays a station.
"""

import hashlib
from typing import TYPE_CHECKING

from ...common.files import data_folder
from ...common.urls import split_url
from ...errors import GenrestreamError
from ..inlet import Inlet
from ..source import Source, SourceSettings

if TYPE_CHECKING:
    from .repeats import PlayedAudio
    from .tuner import Tuner


class Radio(Source):
    """A station at an http(s) URL."""

    endless = public = True

    def __init__(self, settings: SourceSettings) -> None:
        super().__init__(settings)
        self._url = split_url(settings.input)
        self._tuner: Tuner | None = None
        self._played: PlayedAudio | None = None
        try:
            b"text".decode(settings.charset or "ascii", "replace")
        except (LookupError, ValueError) as error:
            raise GenrestreamError(
                f"the charset {settings.charset!r} is unknown: name one such as cp1251"
            ) from error

    @staticmethod
    def accepts(input: str) -> bool:
        return input.lower().startswith(("http://", "https://"))

    @property
    def name(self) -> str:
        # Even the path may hold a token, so only a short hash of it tells a host's stations apart.
        rest = f"{self._url.port} {self._url.path} {self._url.query}"
        return f"{(self._url.hostname or '')[-55:]}-{hashlib.sha256(rest.encode()).hexdigest()[:6]}"

    async def recall(self, name: str, *, has_played: bool) -> None:
        from .repeats import PlayedAudio

        key = f"{name} {self.settings.input.partition('?')[0]}".encode(errors="replace")
        self._played = PlayedAudio(data_folder() / "played" / hashlib.sha256(key).hexdigest()[:32])
        if has_played:
            await self._played.load()

    async def run(self, inlet: Inlet, start_s: float = 0.0) -> None:
        from .tuner import Tuner

        self._tuner = self._tuner or Tuner(self.settings, self._played)
        await self._tuner.play(inlet)
