"""Plays an HLS or DASH station: fetches its parts, buffers them, and plays them at a steady pace.

The standards call each file of audio a segment. Here it is a *part*, because a segment is a stretch
of the history. The *live edge* is the newest part that a station lists.

`EdgeFollower` decides which parts to fetch, `PartLoader` fetches them, and `_PlayoutBuffer` plays
them.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

from ...audio import SAMPLE_RATE_HZ, Floats
from ...common.http_client import HttpClient, RefusedError
from ...common.urls import resolve
from ...errors import GenrestreamError
from ..inlet import CATCH_UP_S, Inlet, Title
from .decoders import DecodedPart, PartDecoder
from .playlists import LARGEST_BYTES, EncryptionKey, Location, Manifest, Part
from .repeats import RepeatedParts
from .titles import clean_title

LARGEST_PART_BYTES = 16_000_000
AES_BYTES = 16
MOST_CACHED = 4  # how many keys and initialisation sections are cached

PIECE_SAMPLES = SAMPLE_RATE_HZ // 4
SPEED_TRIM = 0.0005  # steers the buffer to its target; several times the usual drift of clocks

# The buffer aims for three parts, as RFC 8216 asks, and at least enough to cover a late playlist.
BUFFER_PARTS, LEAST_BUFFER_S, MOST_SPARE_S = 3, 12.0, 30.0
LONGEST_DELAY_S = 60.0  # a limit on what a manifest may ask for, as the buffer is in memory
TRIES, RETRY_S, LEAST_TIMEOUT_S = 3, 0.5, 4.0
POLL_S = 0.5
REMEMBERED_PARTS = 60
LONGEST_GAP_PARTS, LONGEST_GAP_S = 3, 30.0  # a gap that exceeds both means the station is down
STALE = "the station's playlist has no new audio"


class PartLoader:
    """A downloader for one HLS or DASH station's manifest and media segments.

    FFmpeg fetches nothing itself, so that every URL passes the checks of `HttpClient`. Every method
    raises GenrestreamError.
    """

    def __init__(
        self,
        client: HttpClient,
        url: str,
        parse: Callable[[str, str, float], Manifest],
        locate: Callable[[], Awaitable[str]],
        charset: str | None,
    ) -> None:
        """Create a loader. `locate` finds the manifest's URL again when its token has expired."""
        self._client, self._url, self._parse, self._locate = client, url, parse, locate
        self._decoder, self._titles = PartDecoder(charset), PartTitles(charset)
        self._cache: dict[tuple[str, Location], bytes] = {}

    async def read(self, text: str, base: str) -> Manifest:
        """Parse the text of a manifest that was fetched from the URL `base`."""
        return await asyncio.to_thread(self._parse, text, base, time.time())

    async def reload(self) -> Manifest:
        """Fetch and parse the manifest again. If its URL is refused, look for a new URL first."""
        try:
            return await self._reload()
        except RefusedError:
            self._url = await self._locate()
            return await self._reload()

    async def _reload(self) -> Manifest:
        async with self._client.get(self._url) as response:
            body = await response.read_all("a playlist", LARGEST_BYTES)
        return await self.read(body.decode("utf-8-sig", "replace"), response.url)

    async def load(self, part: Part, base: str) -> DecodedPart:
        """Fetch, decrypt and decode the next media segment to play, and add its titles."""
        items, digest = await self._fetch_and_decode(part, base, self._decoder)
        return DecodedPart(self._titles.apply(part, items), digest)

    async def digest(self, part: Part, base: str) -> str:
        """Return the digest of a media segment's audio, without disturbing the playback decoder."""
        return (await self._fetch_and_decode(part, base, PartDecoder())).digest

    async def _fetch_and_decode(self, part: Part, base: str, decoder: PartDecoder) -> DecodedPart:
        assert part.link
        try:
            data = await self._decrypt(await self._fetch(part.link, base), part.key, base)
            init = await self._fetch_cached(part.init, base) if part.init else b""
            if init[4:8] != b"ftyp" and not init.startswith(b"G"):  # not plain MP4 or MPEG-TS
                init = init and await self._decrypt(init, part.key, base)
            return await asyncio.to_thread(decoder.decode, init + data)
        except GenrestreamError:
            self._cache.clear()  # a cached key or section may be the cause
            raise

    async def _fetch(self, link: Location, base: str) -> bytes:
        url = resolve(base, link.reference)
        return await self._client.fetch(url, "a segment", LARGEST_PART_BYTES, link.span)

    async def _fetch_cached(self, link: Location, base: str) -> bytes:
        if (base, link) not in self._cache:
            latest = [*self._cache.items()][1 - MOST_CACHED :]
            self._cache = dict([*latest, ((base, link), await self._fetch(link, base))])
        return self._cache[base, link]

    async def _decrypt(self, data: bytes, key: EncryptionKey | None, base: str) -> bytes:
        if not key:
            return data
        # Imported late: it loads a second OpenSSL, which few stations need.
        from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

        secret = await self._fetch_cached(key.link, base)
        if len(secret) != AES_BYTES or not data or len(data) % AES_BYTES:
            raise GenrestreamError("the station's key does not fit its segments")
        clear = Cipher(algorithms.AES(secret), modes.CBC(key.iv)).decryptor().update(data)
        return clear[: -clear[-1] or None]  # the last byte gives the length of the padding


class PartTitles:
    """The title state of an HLS station, which merges playlist titles, tags and advert breaks.

    An advert break that the playlist marks overrides any title. The title returns after the break.
    """

    def __init__(self, charset: str | None = None) -> None:
        self._charset = charset
        self._playlist_title, self._latest, self._break_s = "", Title(None), 0.0

    def apply(self, part: Part, items: list[Floats | Title]) -> list[Floats | Title]:
        """Return a media segment's audio and titles, with the playlist's title or advert mark."""
        if part.title != self._playlist_title and part.title:
            items = [clean_title(part.title, self._charset), *items]
        self._playlist_title, before, was_break = part.title, self._latest, self._break_s > 0
        self._latest = next((item for item in reversed(items) if isinstance(item, Title)), before)
        left_s = 0.0 if part.ends_break else self._break_s - part.seconds
        self._break_s = max(left_s if left_s > part.seconds / 2 else 0.0, part.break_s)
        if self._break_s:
            sound = (item for item in items if not isinstance(item, Title))
            return [Title(None, 2 * part.seconds), *sound]
        return [before, *items] if was_break else items


class _Gap(NamedTuple):
    """A media segment that could not be fetched. Its time passes without audio."""

    seconds: float
    reason: str


class _LoadedPart(NamedTuple):
    """A decoded media segment that waits to be played."""

    part: Part
    decoded: DecodedPart
    live: bool
    doubtful_batch: int  # as in `_ListedPart`

    @property
    def seconds(self) -> float:
        sound = (item for item in self.decoded.items if not isinstance(item, Title))
        return sum(map(len, sound)) / SAMPLE_RATE_HZ


class _PlayoutBuffer:
    """A queue of decoded media segments, which it plays in real time to hide network delays."""

    def __init__(self, inlet: Inlet, repeats: RepeatedParts) -> None:
        self._inlet, self._repeats = inlet, repeats
        self._now = asyncio.get_running_loop().time
        self._queue = asyncio.Queue[_LoadedPart | _Gap | None]()
        self.seconds = self.target_s = 0.0  # the audio that it holds, and should hold
        self.has_played = False

    @property
    def is_empty(self) -> bool:
        return self.seconds < 0.01  # the sum has rounding errors

    def put(self, item: _LoadedPart | _Gap) -> None:
        self._queue.put_nowait(item)
        self.seconds += item.seconds

    def close(self) -> None:
        self._queue.put_nowait(None)

    async def play(self) -> None:
        """Play until the queue is closed and empty, skipping suspected repeats with known audio.

        Media segments from one load of the manifest are not compared with each other: they may be
        identical, as in silence.
        """
        self._due = self._now()
        doubtful_batch, earlier_digests = 0, frozenset[str]()
        skipped_titles: list[Title] = []  # the last one applies to the audio that follows
        while (item := await self._queue.get()) is not None:
            if isinstance(item, _Gap):  # waiting keeps the buffer full and the timestamps right
                self._inlet.on_gap(*item)
                await self._wait_out(item.seconds)
                continue
            items, digest = item.decoded
            if item.doubtful_batch != doubtful_batch:
                doubtful_batch, earlier_digests = item.doubtful_batch, self._repeats.digests()
            if doubtful_batch and digest in earlier_digests:
                skipped_titles = [*skipped_titles, *(i for i in items if isinstance(i, Title))][-1:]
                self.seconds -= item.seconds
                continue
            self.has_played = True
            self._repeats.add(item.part, digest, live=item.live)
            await self._play_items([*skipped_titles, *items])
            skipped_titles = []

    async def _play_items(self, items: list[Floats | Title]) -> None:
        for item in items:
            if isinstance(item, Title):
                self._inlet.put(item)
                continue
            for start in range(0, len(item), PIECE_SAMPLES):
                piece = item[start : start + PIECE_SAMPLES]
                await self._wait_out(len(piece) / SAMPLE_RATE_HZ)
                await self._inlet.room()
                self._inlet.put(piece)

    async def _wait_out(self, seconds: float) -> None:
        """Wait while `seconds` of the buffer play, slightly faster if it is above its target."""
        speed = 1 + SPEED_TRIM if self.seconds > self.target_s else 1 - SPEED_TRIM
        self._due = max(self._due, self._now() - CATCH_UP_S) + seconds / speed
        await asyncio.sleep(self._due - self._now())
        self.seconds -= seconds


class _ListedPart(NamedTuple):
    """A media segment that the manifest lists, and that waits to be fetched.

    If it may be a repeat (see `RepeatedParts`), `doubtful_batch` counts which load of the manifest
    listed it. Otherwise `doubtful_batch` is 0.
    """

    part: Part
    doubtful_batch: int


class EdgeFollower:
    """A player for one connection to an HLS or DASH station.

    It keeps reloading the manifest, fetches new media segments in order, and stays a buffer's
    length behind the newest one. It skips those that were played before, and turns a missing one
    into a gap.
    """

    def __init__(self, loader: PartLoader, inlet: Inlet, repeats: RepeatedParts) -> None:
        self._loader, self._inlet, self._repeats = loader, inlet, repeats
        self._now = asyncio.get_running_loop().time
        self._listed: deque[_ListedPart] = deque()  # parts that wait to be fetched
        self._newest: Part | None = None  # the last one that was listed
        self._manifest_count = 0
        self._is_live = False  # stays true after the playlist ends
        self._awaits_new_part = False  # nothing is fetched until the playlist has gained a part
        self._buffer, self._part_s = _PlayoutBuffer(inlet, repeats), 1.0
        self._gaps: list[_Gap] = []  # since the last part that loaded
        self._has_loaded = False
        self._fetched: deque[tuple[float, Location | None]] = deque(maxlen=REMEMBERED_PARTS)

    async def run(self, manifest: Manifest) -> None:
        """Play the station until it ends. Raises GenrestreamError if it fails."""
        fetching = asyncio.create_task(self._fetch(manifest))
        fetching.add_done_callback(lambda _: self._buffer.close())
        try:
            await self._buffer.play()
            await fetching
        finally:
            fetching.cancel()
            await asyncio.gather(fetching, return_exceptions=True)

    async def _fetch(self, manifest: Manifest) -> None:
        """Fetch the listed media segments whenever the buffer has room for them.

        The manifest is reloaded in a separate task, so that a download that hangs cannot delay it.
        """
        await self._add_new_parts(manifest)
        reloading = asyncio.create_task(self._keep_reloading())
        stale_at = self._now() + 2 * self._part_s + LEAST_TIMEOUT_S
        try:
            while self._can_load or not reloading.done():
                has_room = self._buffer.seconds < self._buffer.target_s + self._part_s
                if self._can_load and has_room:
                    await self._load(self._listed.popleft())
                    continue
                await asyncio.sleep(min(self._part_s / 4, POLL_S))
                if self._has_only_repeats:  # not yet a stall: a live playlist grows soon
                    self._inlet.on_gap(0.0, STALE)
                    if self._now() > stale_at:
                        raise GenrestreamError(STALE)
            await reloading
        finally:
            reloading.cancel()
            await asyncio.gather(reloading, return_exceptions=True)

    @property
    def _can_load(self) -> bool:
        return bool(self._listed) and not self._awaits_new_part

    @property
    def _has_only_repeats(self) -> bool:
        has_audio = self._buffer.has_played or self._can_load or not self._buffer.is_empty
        return bool(self._repeats.latest) and not has_audio and not self._manifest.ended

    async def _keep_reloading(self) -> None:
        """Reload the manifest once per media segment's length, or twice if it has not changed."""
        due = self._now() + self._part_s
        while not self._manifest.ended:
            await asyncio.sleep(due - self._now())
            started, newest = self._now(), self._newest
            await self._add_new_parts(await self._reload() or self._manifest)
            moved = (newest and newest.order) != (self._newest and self._newest.order)
            due = started + self._part_s / (1 if moved else 2)

    async def _reload(self) -> Manifest | None:
        """Reload the manifest. On a failure, return None if there is still audio to play."""
        try:
            async with asyncio.timeout(self._timeout_s):
                return await self._loader.reload()
        except (GenrestreamError, TimeoutError) as error:
            if self._can_load or not self._buffer.is_empty:
                return None
            raise GenrestreamError(str(error) or "the station's playlist timed out") from error

    async def _add_new_parts(self, manifest: Manifest) -> None:
        """Add the manifest's new media segments to those that wait to be fetched."""
        self._manifest, newest = manifest, self._newest
        self._is_live = self._is_live or not manifest.ended
        if not (parts := manifest.parts):
            return
        self._part_s = max(max(part.seconds for part in parts[-BUFFER_PARTS:]), 0.5)
        usual_s = min(BUFFER_PARTS * self._part_s, self._part_s + MOST_SPARE_S)
        self._buffer.target_s = max(usual_s, LEAST_BUFFER_S, min(manifest.delay_s, LONGEST_DELAY_S))
        # Lower numbers mean either a stale copy, which soon passes, or a restart of the numbering.
        restarted = newest is not None and parts[-1].order < newest.order
        busy = self._can_load or self._buffer.seconds > self._part_s / 2
        if restarted and (busy or (parts[-1].order, parts[-1].link) in self._fetched):
            return
        renewed = {part.order: part for part in parts}  # their URLs may hold new tokens
        doubtful = not (newest and _is_same(newest, renewed.get(newest.order)))
        new = parts if restarted else [p for p in parts if not newest or p.order > newest.order]
        new = await self._without_played(new, doubtful=doubtful)
        self._newest, self._manifest_count = parts[-1], self._manifest_count + 1
        joining = not newest or restarted
        kept = () if joining or (self._awaits_new_part and doubtful and new) else self._listed
        self._awaits_new_part = (
            self._repeats.may_be_stale(parts[-1]) if joining else self._awaits_new_part and not new
        )
        self._listed = deque(_ListedPart(renewed.get(p.order, p), batch) for p, batch in kept)
        self._listed += (_ListedPart(part, self._manifest_count * doubtful) for part in new)
        if self._is_live or self._repeats.was_live:
            self._keep_near_the_edge(joining=joining)

    def _keep_near_the_edge(self, *, joining: bool) -> None:
        """On joining, or when far behind, skip to one buffer's length before the newest audio."""
        listed_s = sum(listed.part.seconds for listed in self._listed)
        if self._listed and (joining or listed_s > 3 * self._buffer.target_s):
            while listed_s - self._listed[0].part.seconds >= self._buffer.target_s:
                listed_s -= self._listed.popleft().part.seconds

    async def _without_played(self, parts: list[Part], *, doubtful: bool) -> list[Part]:
        """Return the media segments without those that were played before.

        If their numbers overlap the played ones, the audio of the newest in the overlap decides for
        all. `doubtful` means that the manifest does not continue from its last load.
        """
        if not (last := self._repeats.last_overlapping(parts)):
            return parts
        digest = None
        with suppress(GenrestreamError, TimeoutError):
            async with asyncio.timeout(LEAST_TIMEOUT_S):
                digest = last.link and await self._loader.digest(last, self._manifest.base)
        was_played = self._repeats.was_played(last, digest, doubtful=doubtful)
        return [part for part in parts if not was_played or part.order > last.order]

    @property
    def _timeout_s(self) -> float:
        return max(self._part_s / 2, LEAST_TIMEOUT_S)

    async def _load(self, listed: _ListedPart) -> None:
        """Fetch a media segment into the buffer, retrying until just before the buffer runs out.

        If the fetch fails, the buffer gets a gap. Raises GenrestreamError after too many gaps.
        """
        part, reason = listed.part, "the station has left a gap"
        deadline = self._now() + max(self._buffer.seconds - 1, 2 * self._timeout_s)
        self._fetched.append((part.order, part.link))
        # A live part may be listed, or due by the clock, some seconds before it can be fetched.
        may_be_late = self._has_loaded and not self._gaps and not self._manifest.ended
        attempt = 0
        while part.link and (attempt < TRIES or may_be_late):
            await asyncio.sleep(RETRY_S * min(attempt, TRIES - 1))
            if (left_s := deadline - self._now()) <= 0:
                break
            attempt += 1
            try:
                async with asyncio.timeout(min(self._timeout_s * attempt, left_s)):
                    decoded = await self._loader.load(part, self._manifest.base)
            except (GenrestreamError, TimeoutError) as error:
                reason = str(error) or "the station's segments timed out"
                continue
            self._buffer.put(_LoadedPart(part, decoded, self._is_live, listed.doubtful_batch))
            self._gaps, self._has_loaded = [], True
            return
        self._gaps.append(gap := _Gap(part.seconds, f"a segment is missing: {reason}"))
        is_long = sum(missing.seconds for missing in self._gaps) > LONGEST_GAP_S
        if self._has_loaded and not (is_long and len(self._gaps) > LONGEST_GAP_PARTS):
            self._buffer.put(gap)
        elif self._has_loaded or (part.link and (len(self._gaps) > 1 or not self._listed)):
            raise GenrestreamError(reason)


def _is_same(part: Part, other: Part | None) -> bool:
    """Return whether two entries, from two loads of a manifest, seem to name the same file."""
    return other is not None and (part.link and part.link.name) == (other.link and other.link.name)
