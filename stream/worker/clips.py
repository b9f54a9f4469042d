"""Cuts a short audio clip out of each segment, for people to listen to and to teach models with."""

from collections import deque
from collections.abc import Iterable, Iterator

import msgspec
import numpy as np
from numpy.typing import NDArray

from ..audio import SAMPLE_RATE_HZ, STEP_S, Floats
from ..audio.opus import encode_opus
from ..descriptors import LEAST_STEPS, Texture
from ..events import Prediction, Segment
from ..model.track_model import OPEN_STEPS
from ..store.records import Clip, StoredWindow
from ..tagging import Tagger

CLIP_S = 10.0
INTRO_S = 35.0  # the clip skips this much of a segment that is long enough
SETTLED_S = OPEN_STEPS * STEP_S  # no boundary is placed further back
KEPT_S = SETTLED_S + CLIP_S + 5
WINDOW_EVERY_S = 10.0


def stored_window(texture: Texture, steps: int) -> StoredWindow:
    """Return the descriptors of the latest `steps` half-seconds, in the form that is stored."""
    families = {family.name: family.version for family in texture.families}
    return StoredWindow(families, steps, texture.describe(steps).astype("<f4").tobytes())


class Clipper:
    """A buffer of one tagger's recent audio and descriptors, from which clips are cut.

    A segment's boundaries are known only up to a minute later, so the buffer covers that long.
    """

    def __init__(self, tagger: Tagger) -> None:
        self._tagger = tagger
        self._blocks: deque[tuple[float, NDArray[np.int16]]] = deque()  # with start positions
        self._windows: deque[tuple[float, StoredWindow]] = deque()  # with end positions
        self._window_due = 0.0
        self._clipped: str | None = None  # the open segment's id, once it has its clip

    def hear(self, samples: Floats) -> None:
        """Keep the samples that were just fed to the tagger, and at intervals their descriptors."""
        position = self._tagger.position
        pcm = (samples * 32_767).clip(-32_767, 32_767).astype(np.int16)
        self._blocks.append((position - len(samples) / SAMPLE_RATE_HZ, pcm))
        texture = self._tagger.texture
        if position >= self._window_due and texture.steps >= LEAST_STEPS:
            self._windows.append((position, stored_window(texture, texture.steps)))
            self._window_due = position + WINDOW_EVERY_S

    def clips(
        self, events: Iterable[Prediction | Segment], open_segment: Segment | None
    ) -> Iterator[Clip]:
        """Yield a clip for each segment among the events, and for a long open segment.

        The open segment gets its clip once 45 s of it lie before any boundary that may still be
        found. No segment gets more than one clip.
        """
        position = self._tagger.position
        for event in events:
            if isinstance(event, Segment) and event.id != self._clipped:
                yield from self._cut(event, event.end)
        settled = position - SETTLED_S
        is_long = open_segment and settled - open_segment.start >= INTRO_S + CLIP_S
        if open_segment and is_long and open_segment.id != self._clipped:
            self._clipped = open_segment.id
            yield from self._cut(open_segment, settled)
        while len(self._blocks) > 1 and self._blocks[1][0] < position - KEPT_S:
            self._blocks.popleft()
        while self._windows and self._windows[0][0] < position - KEPT_S:
            self._windows.popleft()

    def _cut(self, segment: Segment, until: float) -> Iterator[Clip]:
        """Yield a clip from the middle of the segment's buffered audio before the position `until`.

        Yield nothing for silence, or if less than a second is available.
        """
        if not self._blocks or segment.state == "silence":
            return
        oldest = self._blocks[0][0]
        earliest = max(segment.start, oldest)
        start = max((earliest + until - CLIP_S) / 2, earliest)
        end = min(start + CLIP_S, until)
        if end - start < 1:
            return
        first, last = (round((position - oldest) * SAMPLE_RATE_HZ) for position in (start, end))
        samples = np.concatenate([block for _, block in self._blocks])[first:last]
        inside = [
            window
            for at, window in reversed(self._windows)
            if at <= until and at - (window.steps - LEAST_STEPS) * STEP_S >= segment.start
        ]
        window = max(inside, key=lambda window: window.steps, default=None)
        audio = encode_opus(samples / np.float32(32_767))
        started = segment.started.timestamp() + start - segment.start
        descriptors = msgspec.msgpack.encode(window) if window else b""
        yield Clip(segment.id, segment.source, started, started + end - start, audio, descriptors)
