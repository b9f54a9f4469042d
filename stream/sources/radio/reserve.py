"""Holds the fetched parts of an HLS or DASH station, and plays them at a steady pace."""

import asyncio
from typing import NamedTuple

from ...audio import SAMPLE_RATE_HZ, Floats
from ..inlet import Inlet, Title
from ..playback import CATCH_UP_S
from .manifest import Part
from .part_decoder import DecodedPart
from .repeated_parts import RepeatedParts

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
