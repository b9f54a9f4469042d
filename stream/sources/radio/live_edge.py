"""Keeps some way behind the live edge of an HLS or DASH station, and fetches its new parts.

Holds the fetched parts of an HLS or DASH station, and plays them at a steady pace.
"""

import asyncio
from collections import deque
from contextlib import suppress
from typing import NamedTuple, Protocol

from ...audio import SAMPLE_RATE_HZ, Floats
from ...errors import GenrestreamError
from ..inlet import CATCH_UP_S, Inlet, Title
from .parts import DecodedPart
from .playlists import Location, Manifest, Part
from .repeats import RepeatedParts

PIECE_SAMPLES = SAMPLE_RATE_HZ // 4
TRIM = 0.0005  # of the speed, towards the target: several times what two clocks differ by


class Gap(NamedTuple):
    seconds: float
    reason: str


class Loaded(NamedTuple):
    part: Part
    decoded: DecodedPart
    live: bool
    doubt: int  # if it may be a repeat, the number of the listing that brought it; otherwise 0

    @property
    def seconds(self) -> float:
        sound = (item for item in self.decoded.items if not isinstance(item, Title))
        return sum(map(len, sound)) / SAMPLE_RATE_HZ


class Reserve:
    def __init__(self, inlet: Inlet, repeats: RepeatedParts) -> None:
        self._inlet, self._repeats = inlet, repeats
        self._now = asyncio.get_running_loop().time
        self._queue = asyncio.Queue[Loaded | Gap | None]()
        self.seconds = self.target_s = 0.0  # that it holds, and that it should hold
        self.has_played = False

    @property
    def is_empty(self) -> bool:
        return self.seconds < 0.01  # the sum has rounding errors

    def put(self, item: Loaded | Gap) -> None:
        self._queue.put_nowait(item)
        self.seconds += item.seconds

    def close(self) -> None:
        self._queue.put_nowait(None)

    async def play(self) -> None:
        """Until it is closed and empty. A doubtful part whose audio is known is left out."""
        self._due = self._now()
        doubt, earlier_digests = 0, frozenset[str]()
        skipped_titles: list[Title] = []  # the last of them still names the audio that follows
        while (item := await self._queue.get()) is not None:
            if isinstance(item, Gap):  # waiting it out keeps the reserve, and the times true
                self._inlet.on_gap(*item)
                await self._let_pass(item.seconds)
                continue
            items, digest = item.decoded
            if item.doubt != doubt:  # the parts of one listing may well be alike, as in silence
                doubt, earlier_digests = item.doubt, self._repeats.digests()
            if doubt and digest in earlier_digests:
                skipped_titles = [*skipped_titles, *(i for i in items if isinstance(i, Title))][-1:]
                self.seconds -= item.seconds
                continue
            self.has_played = True
            self._repeats.add(item.part, digest, live=item.live)
            await self._hand_over([*skipped_titles, *items])
            skipped_titles = []

    async def _hand_over(self, items: list[Floats | Title]) -> None:
        for item in items:
            if isinstance(item, Title):
                self._inlet.put(item)
                continue
            for start in range(0, len(item), PIECE_SAMPLES):
                piece = item[start : start + PIECE_SAMPLES]
                await self._let_pass(len(piece) / SAMPLE_RATE_HZ)
                await self._inlet.room()
                self._inlet.put(piece)

    async def _let_pass(self, seconds: float) -> None:
        speed = 1 + TRIM if self.seconds > self.target_s else 1 - TRIM
        self._due = max(self._due, self._now() - CATCH_UP_S) + seconds / speed
        await asyncio.sleep(self._due - self._now())
        self.seconds -= seconds


# The reserve is three parts, as the RFC asks, but never too little for a playlist that is late.
RESERVE_PARTS, LEAST_RESERVE_S, MOST_SPARE_S = 3, 12.0, 30.0
LONGEST_DELAY_S = 60.0  # that a manifest may ask for, since the reserve is held in memory
TRIES, RETRY_S, LEAST_PATIENCE_S = 3, 0.5, 4.0
LOOK_S = 0.5
REMEMBERED_PARTS = 60
LONGEST_GAP_PARTS, LONGEST_GAP_S = 3, 30.0  # beyond both, the station is down
STALE = "the station's playlist has no new audio"


class SegmentedStation(Protocol):
    async def reload(self) -> Manifest: ...

    async def load(self, part: Part, base: str) -> DecodedPart: ...

    async def digest(self, part: Part, base: str) -> str: ...


class Listed(NamedTuple):
    part: Part
    doubt: int  # as in `Loaded`


class EdgeFollower:
    def __init__(self, station: SegmentedStation, inlet: Inlet, repeats: RepeatedParts) -> None:
        self._station, self._inlet, self._repeats = station, inlet, repeats
        self._now = asyncio.get_running_loop().time
        self._listed: deque[Listed] = deque()  # and not yet fetched
        self._newest: Part | None = None  # the last one that was listed
        self._listings = 0
        self._is_live = False  # or has been, before its playlist ended
        self._must_move = False  # nothing is fetched until the playlist has gained a part
        self._reserve, self._part_s = Reserve(inlet, repeats), 1.0
        self._gaps: list[Gap] = []  # since the last part that loaded
        self._has_loaded = False
        self._fetched: deque[tuple[float, Location | None]] = deque(maxlen=REMEMBERED_PARTS)

    async def run(self, manifest: Manifest) -> None:
        """Until the station ends. Raises GenrestreamError."""
        fetching = asyncio.create_task(self._fetch(manifest))
        fetching.add_done_callback(lambda _: self._reserve.close())
        try:
            await self._reserve.play()
            await fetching
        finally:
            fetching.cancel()
            await asyncio.gather(fetching, return_exceptions=True)

    async def _fetch(self, manifest: Manifest) -> None:
        """Reloading goes on beside it, so that a part that hangs holds up no other."""
        await self._list(manifest)
        reloading = asyncio.create_task(self._keep_listed())
        stale_at = self._now() + 2 * self._part_s + LEAST_PATIENCE_S
        try:
            while self._can_load or not reloading.done():
                has_room = self._reserve.seconds < self._reserve.target_s + self._part_s
                if self._can_load and has_room:
                    await self._load(self._listed.popleft())
                    continue
                await asyncio.sleep(min(self._part_s / 4, LOOK_S))
                if self._has_only_repeats:  # a live playlist grows soon, so this is no stall yet
                    self._inlet.on_gap(0.0, STALE)
                    if self._now() > stale_at:
                        raise GenrestreamError(STALE)
            await reloading
        finally:
            reloading.cancel()
            await asyncio.gather(reloading, return_exceptions=True)

    @property
    def _can_load(self) -> bool:
        return bool(self._listed) and not self._must_move

    @property
    def _has_only_repeats(self) -> bool:
        has_audio = self._reserve.has_played or self._can_load or not self._reserve.is_empty
        return bool(self._repeats.latest) and not has_audio and not self._manifest.ended

    async def _keep_listed(self) -> None:
        due = self._now() + self._part_s
        while not self._manifest.ended:
            await asyncio.sleep(due - self._now())
            started, newest = self._now(), self._newest
            await self._list(await self._reload() or self._manifest)
            moved = (newest and newest.order) != (self._newest and self._newest.order)
            due = started + self._part_s / (1 if moved else 2)

    async def _reload(self) -> Manifest | None:
        """A failure matters only once there is nothing left to play."""
        try:
            async with asyncio.timeout(self._patience_s):
                return await self._station.reload()
        except (GenrestreamError, TimeoutError) as error:
            if self._can_load or not self._reserve.is_empty:
                return None
            raise GenrestreamError(str(error) or "the station's playlist does not come") from error

    async def _list(self, manifest: Manifest) -> None:
        """Add the manifest's new parts to those that wait to be fetched."""
        self._manifest, newest = manifest, self._newest
        self._is_live = self._is_live or not manifest.ended
        if not (parts := manifest.parts):
            return
        self._part_s = max(max(part.seconds for part in parts[-RESERVE_PARTS:]), 0.5)
        usual_s = min(RESERVE_PARTS * self._part_s, self._part_s + MOST_SPARE_S)
        self._reserve.target_s = max(
            usual_s, LEAST_RESERVE_S, min(manifest.delay_s, LONGEST_DELAY_S)
        )
        # It may be an old copy of the playlist, which passes, or its numbers have started again.
        restarted = newest is not None and parts[-1].order < newest.order
        busy = self._can_load or self._reserve.seconds > self._part_s / 2
        if restarted and (busy or (parts[-1].order, parts[-1].link) in self._fetched):
            return
        renewed = {part.order: part for part in parts}  # their links may hold new tokens
        doubtful = not (newest and _is_same(newest, renewed.get(newest.order)))
        new = parts if restarted else [p for p in parts if not newest or p.order > newest.order]
        new = await self._without_played(new, doubtful=doubtful)
        self._newest, self._listings = parts[-1], self._listings + 1
        joining = not newest or restarted
        kept = () if joining or (self._must_move and doubtful and new) else self._listed
        self._must_move = (
            self._repeats.may_be_stale(parts[-1]) if joining else self._must_move and not new
        )
        self._listed = deque(Listed(renewed.get(p.order, p), doubt) for p, doubt in kept)
        self._listed += (Listed(part, self._listings * doubtful) for part in new)
        if self._is_live or self._repeats.was_live:
            self._keep_near_the_edge(joining=joining)

    def _keep_near_the_edge(self, *, joining: bool) -> None:
        listed_s = sum(own.part.seconds for own in self._listed)
        if self._listed and (joining or listed_s > 3 * self._reserve.target_s):
            while listed_s - self._listed[0].part.seconds >= self._reserve.target_s:
                listed_s -= self._listed.popleft().part.seconds

    async def _without_played(self, parts: list[Part], *, doubtful: bool) -> list[Part]:
        """Where the numbers overlap those that were played, one part's audio decides for all."""
        if not (last := self._repeats.last_overlapping(parts)):
            return parts
        digest = None
        with suppress(GenrestreamError, TimeoutError):
            async with asyncio.timeout(LEAST_PATIENCE_S):
                digest = last.link and await self._station.digest(last, self._manifest.base)
        behind = self._repeats.is_behind(last, digest, doubtful=doubtful)
        return [part for part in parts if not behind or part.order > last.order]

    @property
    def _patience_s(self) -> float:
        return max(self._part_s / 2, LEAST_PATIENCE_S)

    async def _load(self, listed: Listed) -> None:
        """It is given up before the reserve runs out."""
        part, reason = listed.part, "the station has left a gap"
        deadline = self._now() + max(self._reserve.seconds - 1, 2 * self._patience_s)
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
                async with asyncio.timeout(min(self._patience_s * attempt, left_s)):
                    decoded = await self._station.load(part, self._manifest.base)
            except (GenrestreamError, TimeoutError) as error:
                reason = str(error) or "the station's segments do not come"
                continue
            self._reserve.put(Loaded(part, decoded, self._is_live, listed.doubt))
            self._gaps, self._has_loaded = [], True
            return
        self._gaps.append(gap := Gap(part.seconds, f"a segment is missing: {reason}"))
        long = sum(own.seconds for own in self._gaps) > LONGEST_GAP_S
        if self._has_loaded and not (long and len(self._gaps) > LONGEST_GAP_PARTS):
            self._reserve.put(gap)
        elif self._has_loaded or (part.link and (len(self._gaps) > 1 or not self._listed)):
            raise GenrestreamError(reason)


def _is_same(part: Part, other: Part | None) -> bool:
    """Whether two listings seem to mean the same part."""
    return other is not None and (part.link and part.link.name) == (other.link and other.link.name)
