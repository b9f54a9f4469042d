"""Follows a station's URL through redirects and playlists to its audio, and plays that audio."""

import asyncio
import os
import re
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import aclosing, suppress

import av

from ...audio import Floats
from ...audio.decoding import OFFLINE_OPTIONS, decode_container
from ...common.background import iterate_in_thread
from ...common.http_client import HttpClient, Response, range_headers
from ...common.urls import resolve, split_url
from ...errors import GenrestreamError
from ..inlet import CATCH_UP_S, LIVE_SPEED, Decoder, EncodedAudio, Inlet, Title, decode_stream, play
from ..source import SourceSettings
from . import dash, playlists
from .decoders import MpegDecoder, OggDecoder
from .repeats import Body, PlayedAudio, RepeatedParts, StreamBody, skip_played
from .segmented import EdgeFollower, PartLoader
from .titles import IcySplitter

RANGE_BYTES = 262_144  # fetched at a time from an MP4 file
RANGE_TIMEOUT_S = 30

HEAD_BYTES = 576  # enough to detect a body's format, even from the middle of an MPEG-TS packet
MOST_DEPTH = 3  # how deeply playlists may be nested
MOST_REQUESTS = 32  # URLs that are tried in one attempt
# A station sends some seconds at once on connecting. After this much, we read at about real time.
BURST_S = 30.0
BURST_BYTES = 32_768  # after a read this large, more is likely to be waiting
LONGEST_FILE_BYTES = 1_000_000_000  # a greater Content-Length is a live server's placeholder
STATUS_PAGES = ("", "/", "/index.html")  # where Shoutcast serves a web page
NO_STREAM = "this is a web page, or a playlist without http(s) entries: give the stream's own URL"
# How WAV, FLAC, AIFF, FLV, ASF, AC-3, Matroska, MP4 and MPEG-TS start.
CONTAINER = re.compile(
    rb"RIFF|fLaC|FORM|FLV|0&\xb2u|\x0bw|\x1aE\xdf\xa3|....ftyp|.{0,187}(G.{187}){2}G", re.S
)

Split = Callable[[bytes], list[bytes | Title]]


async def _supports_ranges(client: HttpClient, url: str) -> bool:
    """Return whether the server answers requests for byte ranges of this URL."""
    with suppress(GenrestreamError):
        async with client.get(url, range_headers((0, 1))) as response:
            return response.status == 206
    return False


async def _decode_mp4(client: HttpClient, url: str, size: int) -> AsyncGenerator[Floats, None]:
    """Yield the audio of an MP4 file, fetched by byte ranges because its index may come last."""
    file = _RemoteFile(client, url, size)

    def blocks() -> Iterator[Floats]:
        try:
            with av.open(file, "r", "mp4", OFFLINE_OPTIONS, metadata_errors="replace") as container:
                if not container.streams.audio:
                    raise GenrestreamError("that file has no sound track")
                yield from decode_container(container)
        except av.FFmpegError as error:
            raise file.error or GenrestreamError("that file is not audio") from error
        if file.error:
            raise file.error

    try:
        async with aclosing(iterate_in_thread(blocks())) as decoded:
            async for block in decoded:
                yield block
    finally:
        file.error = file.error or GenrestreamError("it was stopped")


class _RemoteFile:
    """A seekable file that FFmpeg reads in its thread, while the event loop fetches the ranges."""

    def __init__(self, client: HttpClient, url: str, size: int) -> None:
        self._client, self._url, self._size = client, url, size
        self._loop = asyncio.get_running_loop()
        self._at = self._block_at = 0
        self._block = b""
        self.error: GenrestreamError | None = None  # saved, as it cannot be raised through FFmpeg

    def read(self, size: int) -> bytes:
        if self.error or not 0 <= self._at < self._size:
            return b""
        if not 0 <= self._at - self._block_at < len(self._block):
            self._block_at, self._block = self._at, self._fetch()
        data = self._block[self._at - self._block_at :][:size]
        self._at += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def tell(self) -> int:
        return self._at

    def _fetch(self) -> bytes:
        fetching = self._client.fetch(self._url, "a range", RANGE_BYTES, (self._at, RANGE_BYTES))
        try:
            return asyncio.run_coroutine_threadsafe(fetching, self._loop).result(RANGE_TIMEOUT_S)
        except GenrestreamError as error:
            self.error = error
        except (TimeoutError, CancelledError, RuntimeError):  # or the source has stopped
            self.error = GenrestreamError("the download of the file timed out")
        return b""


class Tuner:
    """A player for one station, which is reused for each attempt to connect.

    It remembers which playlist entries hung, and tries the others first next time.
    """

    def __init__(self, settings: SourceSettings, played: PlayedAudio | None) -> None:
        self._settings, self._played = settings, played or PlayedAudio()
        self._hung_urls: deque[str] = deque(maxlen=playlists.MOST_ENTRIES)

    async def play(self, inlet: Inlet) -> None:
        """Connect to the station, and play it until it ends. Raises GenrestreamError if it fails.

        Each attempt starts from the configured URL, because the URLs that it led to may have
        expired.
        """
        self._requests = 0
        async with HttpClient() as self._client:
            await self._open(self._settings.input, inlet, depth=0, route="")

    async def _open(self, url: str, inlet: Inlet, depth: int, route: str) -> None:
        """Play whatever is at the URL: a stream, a file, a manifest or a playlist.

        `route` records which entries and variants led here, in the form that `repeats.Mark`
        describes.
        """
        self._requests += 1
        async with self._client.get(url, {"Icy-MetaData": "1"}) as response:
            head, text = await _read_start(response)
            if text is None:
                return await self._receive(response, head, inlet)
        base = response.url
        is_dash = dash.is_manifest(text)
        whole_files = dash.whole_files(text, base) if is_dash else []
        if playlists.is_media_playlist(text) or (is_dash and not whole_files):
            parse = dash.parse if is_dash else playlists.parse_hls
            loader = PartLoader(self._client, base, parse, self._locate, self._settings.charset)
            follower = EdgeFollower(loader, inlet, RepeatedParts(self._played, route))
            return await follower.run(await loader.read(text, base))
        if depth == MOST_DEPTH:
            raise GenrestreamError(f"playlists are nested more than {MOST_DEPTH} deep")
        variants = playlists.variants(text, base)
        urls = whole_files or variants or playlists.entries(text, base)
        if not urls and split_url(base).path in STATUS_PAGES:
            return await self._try_shoutcast(resolve(base, "/;"), inlet)
        return await self._try_each(urls, inlet, depth, route + ("#" if variants else "/"))

    async def _locate(self) -> str:
        """Follow the configured URL again, and return the URL of the first manifest found."""
        urls = [self._settings.input]
        for _ in range(MOST_DEPTH + 1):
            async with self._client.get(urls[0]) as response:
                text, base = (await _read_start(response))[1] or "", response.url
            if playlists.is_media_playlist(text) or dash.is_manifest(text):
                return base
            if not (urls := playlists.variants(text, base) or playlists.entries(text, base)):
                break
        raise GenrestreamError("the station's playlist is gone")

    async def _try_shoutcast(self, url: str, inlet: Inlet) -> None:
        """Try the URL at which a Shoutcast server streams, after its root gave only a web page."""
        received = inlet.arrival
        try:
            await self._open(url, inlet, MOST_DEPTH, "")
        except GenrestreamError as error:
            raise error if inlet.arrival != received else GenrestreamError(NO_STREAM) from None

    async def _try_each(self, urls: list[str], inlet: Inlet, depth: int, route: str) -> None:
        """Try a playlist's entries in turn. Always ends by raising GenrestreamError."""
        failure = GenrestreamError(NO_STREAM)
        # An entry that hung or sent garbage cost a whole attempt, so the others now go first.
        places = {url: place for place, url in enumerate(self._hung_urls)}
        for url in sorted(urls, key=lambda url: places.get(url.partition("?")[0], -1)):
            if self._requests >= MOST_REQUESTS:
                break
            received = inlet.arrival
            try:
                await self._open(url, inlet, depth + 1, f"{route}{urls.index(url)}")
                failure = GenrestreamError("the stream has ended")  # it may have been a jingle
            except asyncio.CancelledError:
                self._hung_urls.append(url.partition("?")[0])
                raise
            except GenrestreamError as error:
                if inlet.arrival != received:  # it played, so report the interruption
                    raise
                failure = error
        raise failure

    async def _receive(self, response: Response, head: bytes, inlet: Inlet) -> None:
        """Play a response that holds audio, with the decoder that its first bytes call for."""
        interval = response.headers.get("icy-metaint", "")
        if re.fullmatch("[1-9][0-9]{0,8}", interval):
            split = IcySplitter(int(interval), self._settings.charset).split
        else:
            split = _without_titles
        if response.length is not None and response.length < LONGEST_FILE_BYTES:
            if head[4:8] == b"ftyp" and await _supports_ranges(self._client, response.url):
                blocks = _decode_mp4(self._client, response.url, response.length)
            else:
                blocks = _decode_container(Body(response, head), split, inlet)
            blocks = skip_played(blocks, response.length, self._played, inlet)
            return await play(blocks, inlet, LIVE_SPEED, lead_s=CATCH_UP_S)
        async with StreamBody(response, head, self._played) as body:
            if head.startswith(b"OggS"):
                return await _feed_encoded(body, split, OggDecoder(self._settings.charset), inlet)
            if not CONTAINER.match(head):
                return await _feed_encoded(body, split, MpegDecoder(), inlet)
            blocks = _decode_container(body, split, inlet)
            return await play(blocks, inlet, LIVE_SPEED, lead_s=CATCH_UP_S)


def _decode_container(body: Body, split: Split, inlet: Inlet) -> AsyncGenerator[Floats, None]:
    """Decode a response body with FFmpeg. Its ICY titles go straight into the queue `inlet`."""

    async def read() -> bytes:
        while data := await body.read():
            parts = split(data)
            for title in (part for part in parts if isinstance(part, Title)):
                inlet.put(title)
            if audio := b"".join(part for part in parts if isinstance(part, bytes)):
                return audio
        return b""

    return decode_stream(read, f"{body.response.host} sends data that is not audio")


async def _read_start(response: Response) -> tuple[bytes, str | None]:
    """Return a response's first bytes, and its whole text, or None in place of that for audio."""
    head, ended = b"", False
    while len(head) < HEAD_BYTES and not ended:
        head += (data := await response.read())
        ended = not data
    if not head:
        raise GenrestreamError(f"{response.host} sent nothing")
    if not playlists.is_text(head[:HEAD_BYTES], whole=ended):
        return head, None
    body = await response.read_all("a playlist", playlists.LARGEST_BYTES, head)
    return head, body.rstrip(b"\0").decode("utf-8-sig", "replace")


def _without_titles(data: bytes) -> list[bytes | Title]:
    return [data]


async def _feed_encoded(body: Body, split: Split, decoder: Decoder, inlet: Inlet) -> None:
    """Put a stream's bytes into the queue `inlet`, for the worker to decode with `decoder`."""
    started, skipped_s = time.monotonic(), 0.0
    data = await body.read()
    while data:
        for part in split(data):
            inlet.put(EncodedAudio(decoder, part) if isinstance(part, bytes) else part)
        if inlet.full:
            await inlet.room()
        if decoder.skipped_s > skipped_s:
            inlet.lose(decoder.skipped_s - skipped_s)
            skipped_s = decoder.skipped_s
        ahead = decoder.seconds - BURST_S - (time.monotonic() - started) * LIVE_SPEED
        if ahead > 0:  # read slowly; stopping would look like a stall
            await asyncio.sleep(0.5)
        elif len(data) < BURST_BYTES and (rest_s := inlet.rest_s) > 0:
            await body.response.pause(rest_s)
        data = await body.read(int(0.4 * decoder.size / decoder.seconds) + 1 if ahead > 0 else None)
