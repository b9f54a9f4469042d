"""Takes the descriptors of each track that a station plays."""

from collections import deque
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..audio import SAMPLE_RATE_HZ, STEP_S
from ..events import Prediction, Segment
from ..manifold.model import Model
from ..store.records import Window
from ..tagging import Tagger
from ..tagging.clips import SETTLED_S, window_of

EVERY_S = 4.0
LONG_STEPS, SHORT_STEPS = 24, (6, 10)  # listening starts from nothing at each track
LEAST_S = 25.0  # any less music is a jingle, an advert's, or a scrap of a track
LONGEST_S = 300.0  # a mix without a break counts as a track for each such stretch
MARGIN_S = 3.0  # at a track's ends, which may hold some of its neighbours
MOST_LONG_WINDOWS = 8


class Play(NamedTuple):
    title: str | None
    windows: list[Window]  # none for music that is too short


class Sampler(Tagger):
    """Of 16 kHz mono audio."""

    def __init__(self, model: Model, source: str, on_play: Callable[[Play], None]) -> None:
        super().__init__(model, source=source, defer_encoder=True)
        self._on_play = on_play
        self._windows: deque[tuple[float, Window, Window]] = deque()  # an end, a long, a short
        self._due = self._taken_until = 0.0

    def feed(
        self, samples: ArrayLike, *, time: datetime | None = None
    ) -> list[Prediction | Segment]:
        events, rest = [], np.asarray(samples)
        while len(rest):
            second, rest = rest[:SAMPLE_RATE_HZ], rest[SAMPLE_RATE_HZ:]
            end = time and time - timedelta(seconds=len(rest) / SAMPLE_RATE_HZ)
            events += (new := super().feed(second, time=end))
            self._sample(new)
        return events

    def set_title(self, title: str | None) -> list[Segment]:
        self._sample(segments := super().set_title(title))
        return segments

    def set_advert(self, advert: bool) -> list[Segment]:
        if segments := super().set_advert(advert):
            self._sample(segments)
        return segments

    def flush(self) -> list[Segment]:
        self._sample(segments := super().flush())
        return segments

    def _sample(self, events: Iterable[Prediction | Segment]) -> None:
        for segment in (event for event in events if isinstance(event, Segment)):
            self._take(segment, segment.end)
        if self.position < self._due:
            return
        self._due, settled = self.position + EVERY_S, self.position - SETTLED_S
        if self.texture.heard >= LONG_STEPS:
            short = SHORT_STEPS[int(self.position / EVERY_S) % len(SHORT_STEPS)]
            windows = window_of(self.texture, LONG_STEPS), window_of(self.texture, short)
            self._windows.append((self.position, *windows))
        if settled - self._taken_until >= LONGEST_S and (endless := self.open_segment):
            self._take(endless, settled)

    def _take(self, segment: Segment, end: float) -> None:
        start, self._taken_until = max(segment.start, self._taken_until), end
        inside = []
        while self._windows and self._windows[0][0] <= end - MARGIN_S:
            position, *windows = self._windows.popleft()
            if position - LONG_STEPS * STEP_S >= start + MARGIN_S:
                inside.append(windows)
        if segment.state == "music" and not segment.advert:
            spread = inside[:: -(-len(inside) // MOST_LONG_WINDOWS) or 1]
            kept = [window for pair in spread for window in pair] if end - start >= LEAST_S else []
            self._on_play(Play(segment.title, kept))
