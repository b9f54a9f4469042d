"""A channel's part in the worker's thread: decoding and tagging."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from ..audio import SAMPLE_RATE_HZ, Floats
from ..events import Prediction, Segment
from ..sources.inlet import Encoded, Item, Title
from ..tagging import Tagger

CHECKPOINT_S = 4.0  # how old the copy of the open segment may grow


class Decoded(NamedTuple):
    parts: list[Floats | Title]
    error: Exception | None


class Outcome(NamedTuple):
    events: list[Prediction | Segment]
    open_segment: Segment | None
    heard: bool
    error: Exception | None


class Analyst:
    def __init__(self, tagger: Tagger) -> None:
        self._tagger = tagger
        self._open_segment: Segment | None = None

    def decode(self, items: list[Item]) -> Decoded:
        parts: list[Floats | Title] = []
        try:
            for item in items:
                parts += item.decoder.decode(item.data) if isinstance(item, Encoded) else [item]
        except Exception as error:  # it is this source's alone
            return Decoded(parts, error)
        return Decoded(parts, None)

    def analyse(self, decoded: Decoded, arrival: float, last: bool) -> Outcome:
        """`arrival` is the Unix time of the last part; after the `last`, the audio breaks off."""
        tagger, position, error = self._tagger, self._tagger.position, decoded.error
        events: list[Prediction | Segment] = []
        try:
            events += self._tag(decoded.parts, arrival)
        except Exception as caught:
            error = caught
        if last:
            events += tagger.flush()
        known = self._open_segment
        outdated = not known or tagger.position - known.end >= CHECKPOINT_S
        if outdated or last or any(isinstance(event, Segment) for event in events):
            self._open_segment = tagger.open_segment
        return Outcome(events, self._open_segment, tagger.position > position, error)

    def _tag(self, parts: list[Floats | Title], arrival: float) -> Iterator[Prediction | Segment]:
        samples_left = sum(len(part) for part in parts if isinstance(part, np.ndarray))
        for part in parts:
            if isinstance(part, Title):
                yield from self._tagger.set_title(part.text)
            else:
                samples_left -= len(part)
                heard = datetime.fromtimestamp(arrival - samples_left / SAMPLE_RATE_HZ, UTC)
                yield from self._tagger.feed(part, time=heard)
