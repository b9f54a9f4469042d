"""Fetches, decrypts and decodes the parts of an HLS or DASH station.

FFmpeg fetches none of them itself, so they obey the same rules as any other URL.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable

from ...audio import Floats
from ...common.http_client import Client, RefusedError
from ...common.urls import resolve
from ...errors import GenrestreamError
from ..inlet import Title
from . import playlists
from .manifest import Key, Link, Manifest, Part
from .part_decoder import DecodedPart, PartDecoder
from .titles import clean_title

LARGEST_PART_BYTES = 16_000_000
AES_BYTES = 16
KEPT = 4  # keys and initialisation sections


class Segmented:
    """Every method raises GenrestreamError."""

    def __init__(
        self,
        client: Client,
        url: str,
        parse: Callable[[str, str, float], Manifest],
        locate: Callable[[], Awaitable[str]],
        charset: str | None,
    ) -> None:
        """`locate` finds the manifest's URL anew, since its token may expire."""
        self._client, self._url, self._parse, self._locate = client, url, parse, locate
        self._decoder, self._titles = PartDecoder(charset), PartTitles(charset)
        self._kept: dict[tuple[str, Link], bytes] = {}

    async def read(self, text: str, base: str) -> Manifest:
        return await asyncio.to_thread(self._parse, text, base, time.time())

    async def reload(self) -> Manifest:
        try:
            return await self._reload()
        except RefusedError:
            self._url = await self._locate()
            return await self._reload()

    async def _reload(self) -> Manifest:
        async with self._client.get(self._url) as response:
            body = await response.read_all("a playlist", playlists.LARGEST_BYTES)
        return await self.read(body.decode("utf-8-sig", "replace"), response.url)

    async def load(self, part: Part, base: str) -> DecodedPart:
        items, digest = await self._decoded(part, base, self._decoder)
        return DecodedPart(self._titles.added(part, items), digest)

    async def digest(self, part: Part, base: str) -> str:
        """Identify a part's audio, without any effect on the parts that are played."""
        return (await self._decoded(part, base, PartDecoder())).digest

    async def _decoded(self, part: Part, base: str, decoder: PartDecoder) -> DecodedPart:
        assert part.link
        try:
            data = await self._decrypted(await self._fetch(part.link, base), part.key, base)
            init = await self._fetch_once(part.init, base) if part.init else b""
            if init[4:8] != b"ftyp" and not init.startswith(b"G"):  # it need not be encrypted
                init = init and await self._decrypted(init, part.key, base)
            return await asyncio.to_thread(decoder.decode, init + data)
        except GenrestreamError:
            self._kept.clear()  # they may be what is wrong
            raise

    async def _fetch(self, link: Link, base: str) -> bytes:
        url = resolve(base, link.reference)
        return await self._client.fetch(url, "a segment", LARGEST_PART_BYTES, link.span)

    async def _fetch_once(self, link: Link, base: str) -> bytes:
        if (base, link) not in self._kept:
            latest = [*self._kept.items()][1 - KEPT :]
            self._kept = dict([*latest, ((base, link), await self._fetch(link, base))])
        return self._kept[base, link]

    async def _decrypted(self, data: bytes, key: Key | None, base: str) -> bytes:
        if not key:
            return data
        # It brings an OpenSSL of its own, which few stations need.
        from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

        secret = await self._fetch_once(key.link, base)
        if len(secret) != AES_BYTES or not data or len(data) % AES_BYTES:
            raise GenrestreamError("the station's key does not fit its segments")
        clear = Cipher(algorithms.AES(secret), modes.CBC(key.iv)).decryptor().update(data)
        return clear[: -clear[-1] or None]  # its last byte counts the padding


class PartTitles:
    """A break that the playlist marks outranks any title, which comes back after it."""

    def __init__(self, charset: str | None = None) -> None:
        self._charset = charset
        self._listed, self._latest, self._break_s = "", Title(None), 0.0

    def added(self, part: Part, items: list[Floats | Title]) -> list[Floats | Title]:
        if part.title != self._listed and part.title:
            items = [clean_title(part.title, self._charset), *items]
        self._listed, before, was_break = part.title, self._latest, self._break_s > 0
        self._latest = next((own for own in reversed(items) if isinstance(own, Title)), before)
        self._break_s = max(self._break_s - part.seconds, 0) * (not part.ends_break)
        self._break_s = max(self._break_s * (self._break_s > part.seconds / 2), part.break_s)
        if self._break_s:
            sound = (own for own in items if not isinstance(own, Title))
            return [Title(None, 2 * part.seconds), *sound]
        return [before, *items] if was_break else items
