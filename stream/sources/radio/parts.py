"""Fetches, decrypts and decodes the parts of an HLS or DASH station.

FFmpeg fetches none of them itself, so they obey the same rules as any other URL.

Decodes the parts of an HLS or DASH station, with the titles that they carry.
"""

import asyncio
import hashlib
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from io import BytesIO
from itertools import islice
from typing import NamedTuple, cast

import av

from ...audio import Floats
from ...audio.bitstreams import HEADER_BYTES, frame_header
from ...audio.decoding import OFFLINE, FrameConverter
from ...audio.files import ID3_HEADER, id3_size
from ...common.http_client import HttpClient, RefusedError
from ...common.urls import resolve
from ...errors import GenrestreamError
from ..inlet import Title
from . import playlists
from .playlists import LONGEST_PART_S, EncryptionKey, Location, Manifest, Part
from .repeats import DIGEST_BYTES
from .titles import clean_title, id3_title

MOST_TAGS = 1_000  # or boxes, that are looked at in one part


class DecodedPart(NamedTuple):
    items: list[Floats | Title]  # its sound, with each title in its place
    digest: str  # of the audio packets alone, since a server may wrap them anew for each listener


class PartDecoder:
    """One codec for all the parts: a new one for each would click at every joint."""

    def __init__(self, charset: str | None = None) -> None:
        self._converter, self._charset = FrameConverter(), charset
        self._form: tuple[str, bytes | None] | None = None

    def decode(self, data: bytes) -> DecodedPart:
        """Raises GenrestreamError."""
        items: list[Floats | Title] = []
        seconds, digest = 0.0, hashlib.blake2b(digest_size=DIGEST_BYTES)
        for piece in self._packets_and_tags(data):
            if not isinstance(piece, bytes):
                digest.update(bytes(piece))
                self._decode(piece)
            elif title := id3_title(piece, self._charset):
                seconds += self._converter.seconds
                items += [self._converter.take(), title] if self._converter.seconds else [title]
            if seconds + self._converter.seconds > LONGEST_PART_S:
                self._converter.take()
                raise GenrestreamError(f"a segment is longer than {LONGEST_PART_S} s")
        if not seconds + self._converter.seconds:
            raise GenrestreamError("the station sends segments that are not audio")
        return DecodedPart([*items, self._converter.take()], digest.hexdigest())

    def _packets_and_tags(self, data: bytes) -> Iterator["av.Packet[av.stream.Stream] | bytes"]:
        """Yield the audio packets and whatever may be an ID3 tag, in the order of playing."""
        yield from _event_boxes(data)
        data, tags = _without_tags(data)
        with (
            suppress(av.FFmpegError),
            av.open(BytesIO(data), "r", options=OFFLINE, metadata_errors="replace") as container,
        ):
            for stream in container.streams.audio[:1]:
                self._adopt(stream.codec_context)
                for packet in container.demux(stream, *container.streams.data):
                    while tags and tags[0][0] <= (packet.pos or 0):
                        yield tags.popleft()[1]
                    yield packet if packet.stream.type == "audio" else bytes(packet)
        yield from (tag for _, tag in tags)

    def _decode(self, packet: "av.Packet[av.stream.Stream]") -> None:
        with suppress(av.FFmpegError):
            for frame in self._codec.decode(packet) if packet.size else ():
                self._converter.add(frame)

    def _adopt(self, model: av.AudioCodecContext | None) -> None:
        if model is None:
            raise GenrestreamError("the station uses an unknown codec")
        if (form := (model.name, model.extradata)) != self._form:
            self._form = form
            self._codec = cast(av.AudioCodecContext, av.CodecContext.create(model.name, "r"))
            self._codec.extradata = model.extradata


def _without_tags(data: bytes) -> tuple[bytes, deque[tuple[int, bytes]]]:
    """Take the ID3 tags out of packed audio, where they may stand between any two frames.

    Returns the audio, and each tag with its offset in that audio.
    """
    tags: deque[tuple[int, bytes]] = deque()
    starts_with_frame = len(data) >= HEADER_BYTES and frame_header(data, 0)[1]
    if not (starts_with_frame or id3_size(data)):
        return data, tags
    audio, at = bytearray(), 0
    for header in islice(ID3_HEADER.finditer(data), MOST_TAGS):
        start, end = header.start(), header.start() + id3_size(data, header.start())
        if at <= start and end <= len(data):
            audio += data[at:start]
            tags.append((len(audio), data[start:end]))
            at = end
    return bytes(audio) + data[at:], tags


def _event_boxes(data: bytes) -> Iterator[bytes]:
    """Of fragmented MP4: what follows the name of the scheme, which itself ends in `ID3`."""
    at = 0
    for _ in range(MOST_TAGS):
        size, kind = int.from_bytes(data[at : at + 4]), data[at + 4 : at + 8]
        if size < 8 or not kind.isalnum():
            return
        if kind == b"emsg":
            yield data[at + 8 : at + size].partition(b"ID3\0")[2] or data[at + 8 : at + size]
        at += size


LARGEST_PART_BYTES = 16_000_000
AES_BYTES = 16
KEPT = 4  # keys and initialisation sections


class Segmented:
    """Every method raises GenrestreamError."""

    def __init__(
        self,
        client: HttpClient,
        url: str,
        parse: Callable[[str, str, float], Manifest],
        locate: Callable[[], Awaitable[str]],
        charset: str | None,
    ) -> None:
        """`locate` finds the manifest's URL anew, since its token may expire."""
        self._client, self._url, self._parse, self._locate = client, url, parse, locate
        self._decoder, self._titles = PartDecoder(charset), PartTitles(charset)
        self._kept: dict[tuple[str, Location], bytes] = {}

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

    async def _fetch(self, link: Location, base: str) -> bytes:
        url = resolve(base, link.reference)
        return await self._client.fetch(url, "a segment", LARGEST_PART_BYTES, link.span)

    async def _fetch_once(self, link: Location, base: str) -> bytes:
        if (base, link) not in self._kept:
            latest = [*self._kept.items()][1 - KEPT :]
            self._kept = dict([*latest, ((base, link), await self._fetch(link, base))])
        return self._kept[base, link]

    async def _decrypted(self, data: bytes, key: EncryptionKey | None, base: str) -> bytes:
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
