"""A channel's part without I/O: decoding, dating and tagging.

Finds out when audio was really on the air.

A station sends its latest seconds at once on connecting, and a network that has paused sends all
that it held back. Only the end of such a burst is live, so it is gathered before it is dated.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeVar

from ..audio import SAMPLE_RATE_HZ, Floats
from ..common.timing import JITTER_S
from ..events import Prediction, Segment, long_label
from ..sources.inlet import EncodedAudio, Item, Title, after
from ..store.records import Clip
from ..tagging import Tagger
from .clips import Clipper

SETTLE_S = 0.75  # a burst is over when this long has brought no more than
BURST_SPEED = 2.0  # this many times as much audio
LONGEST_BURST_S = 120.0

Part = Floats | Title


class Arrival(NamedTuple):
    time: float  # Unix time of the last part
    now: float  # monotonic


class Bursts:
    def __init__(self) -> None:
        self._held: list[Part] = []
        self._look: tuple[float, float] | None = None  # at a burst: when, and its seconds by then
        self._latest: float | None = None  # the last arrival on this connection

    @property
    def held_s(self) -> float:
        return seconds_of(self._held) if self._look else 0.0

    def add(
        self, parts: list[Part], arrival: Arrival, heard_until: float, *, last: bool
    ) -> list[tuple[Part, float]]:
        """The parts that can be dated by now, each with the Unix time of its end.

        What a new connection repeats of the time up to `heard_until` is left out.
        """
        self._held += parts
        held_s, latest = seconds_of(self._held), self._latest
        late = latest is None or arrival.time - latest - held_s > JITTER_S
        if held_s and late and not self._look:
            self._look = (arrival.now, held_s)
        if self._look and not last and held_s < LONGEST_BURST_S:
            waited, more = arrival.now - self._look[0], held_s - self._look[1]
            if waited < SETTLE_S:
                return []
            if more > BURST_SPEED * waited:
                self._look = (arrival.now, held_s)
                return []
        parts, self._held, self._look = self._held, [], None
        self._latest = None if last else arrival.time if held_s else latest
        if latest is None:
            parts = list(after(heard_until - (arrival.time - held_s), parts))
        # Nothing arrived before what came before it, unless the clock was set back.
        earliest = min(latest or 0.0, arrival.time)
        return [(part, max(end, earliest)) for part, end in _dated(parts, arrival.time)]


def seconds_of(parts: list[Part]) -> float:
    return sum(len(part) for part in parts if not isinstance(part, Title)) / SAMPLE_RATE_HZ


def _dated(parts: list[Part], end: float) -> Iterator[tuple[Part, float]]:
    time = end - seconds_of(parts)
    for part in parts:
        time += seconds_of([part])
        yield part, time


CHECKPOINT_S = 4.0  # how old the copy of the open segment may grow

Tagged = TypeVar("Tagged", bound=Prediction | Segment)


class Decoded(NamedTuple):
    parts: list[Part]
    error: Exception | None


class Outcome(NamedTuple):
    events: list[Prediction | Segment]
    open_segment: Segment | None
    turn: datetime | None  # within it
    clips: list[Clip]
    received: bool  # any audio, even if it is being held
    span: tuple[float, float] | None  # Unix times of the audio that was analysed
    error: Exception | None


class Analyst:
    def __init__(
        self,
        tagger: Tagger,
        *,
        real_time: bool,
        clips: bool = False,
        pauses: bool = False,
        heard_until: float = 0.0,
        position: float = 0.0,
    ) -> None:
        """Unless audio comes in `real_time`, the clock says nothing about it.

        With `pauses`, the analysis stops at each patch of a deferred encoder until `is_paused` is
        cleared, so that its answers never depend on timing.

        `heard_until` is the Unix time up to which this source has been analysed before, and
        `position` is where its events go on from.
        """
        self._tagger, self._heard_until, self._position = tagger, heard_until, position
        self._bursts = Bursts() if real_time else None
        self._clipper = Clipper(tagger) if clips else None
        self._open_segment: Segment | None = None
        self._turn: datetime | None = None
        self._label = ""
        self._pauses, self.is_paused = pauses, False
        self._unfinished = deque[Iterator[Prediction | Segment | None]]()  # None marks a pause
        self.given_title: str | None = None  # it outranks the source's own
        self._own_title: str | None = None
        self._shown_title: str | None = None
        self._advert_until = 0.0  # a position

    @property
    def held_s(self) -> float:
        """Of a burst that waits for its end."""
        return self._bursts.held_s if self._bursts else 0.0

    @property
    def is_unfinished(self) -> bool:
        """Whether a pause has left audio to analyse."""
        return bool(self._unfinished)

    def decode(self, items: list[Item]) -> Decoded:
        parts: list[Part] = []
        try:
            for item in items:
                parts += (
                    item.decoder.decode(item.data) if isinstance(item, EncodedAudio) else [item]
                )
        except Exception as error:  # it is this source's alone
            return Decoded(parts, error)
        return Decoded(parts, None)

    def analyse(self, decoded: Decoded, arrival: Arrival, last: bool) -> Outcome:
        """After the `last` parts, the audio breaks off."""
        tagger, position, error = self._tagger, self._tagger.position, decoded.error
        events: list[Prediction | Segment] = []
        try:
            if decoded.parts or last or not self._unfinished:
                self._unfinished.append(self._tag(decoded.parts, arrival, last))
            events += self._until_pause(last)
        except Exception as caught:
            error = caught
        span = None
        if seconds := tagger.position - position:
            self._heard_until = tagger.now.time.timestamp()
            span = (self._heard_until - seconds, self._heard_until)
        if last:
            events += tagger.flush()
            self._own_title, self._shown_title, self._advert_until = None, None, 0.0
        if self._changes_open_segment(events) or last:
            self._open_segment, self._turn = tagger.open_segment, tagger.turn
        clips = [*self._clipper.clips(events, self._open_segment)] if self._clipper else []
        open_segment = self._open_segment and self._shifted(self._open_segment)
        received = seconds_of(decoded.parts) > 0
        events = [*map(self._shifted, events)]
        return Outcome(events, open_segment, self._turn, clips, received, span, error)

    def _until_pause(self, last: bool) -> Iterator[Prediction | Segment]:
        self.is_paused &= not last
        while self._unfinished and not self.is_paused:
            for event in self._unfinished[0]:
                if event:
                    yield event
                elif not last:
                    self.is_paused = True
                    return
            self._unfinished.popleft()

    def _changes_open_segment(self, events: list[Prediction | Segment]) -> bool:
        known, label = self._open_segment, self._label
        self._label = long_label(events[-1]) if events else label
        outdated = not known or self._tagger.position - known.end >= CHECKPOINT_S
        return outdated or label != self._label or any(isinstance(e, Segment) for e in events)

    def _shifted(self, event: Tagged) -> Tagged:
        if not self._position:
            return event
        old = {n: getattr(event, n, None) for n in ("start", "end", "position", "track_start")}
        moved: dict[str, Any] = {
            name: round(at + self._position, 3) for name, at in old.items() if at is not None
        }
        return replace(event, **moved)

    def _tag(
        self, parts: list[Part], arrival: Arrival, last: bool
    ) -> Iterator[Prediction | Segment | None]:
        dated = (
            self._bursts.add(parts, arrival, self._heard_until, last=last)
            if self._bursts
            else [(part, 0.0) for part in parts]
        )
        for part, end in dated:
            if isinstance(part, Title):
                self._own_title = part.text
                self._advert_until = self._tagger.position + part.advert_s
                yield from self._label_what_follows()
                continue
            left = round((self._advert_until - self._tagger.position) * SAMPLE_RATE_HZ)
            if 0 < left < len(part):
                yield from self._feed(part[:left], end - (len(part) - left) / SAMPLE_RATE_HZ)
                part, self._advert_until = part[left:], 0.0
            yield from self._feed(part, end)

    def _label_what_follows(self) -> Iterator[Segment]:
        yield from self._tagger.set_advert(self._tagger.position < self._advert_until)
        if (title := self.given_title or self._own_title) != self._shown_title:
            self._shown_title = title
            yield from self._tagger.set_title(title)

    def _feed(self, samples: Floats, end: float) -> Iterator[Prediction | Segment | None]:
        yield from self._label_what_follows()
        tagger = self._tagger
        while len(samples):
            by_steps = self._pauses and tagger.texture.deferred_family
            size = (
                round(tagger.seconds_to_prediction * SAMPLE_RATE_HZ) if by_steps else len(samples)
            )
            block, samples = samples[:size], samples[size:]
            block_end = end - len(samples) / SAMPLE_RATE_HZ
            time = datetime.fromtimestamp(block_end, UTC) if self._bursts else None
            yield from tagger.feed(block, time=time)
            if self._clipper:
                self._clipper.hear(block)
            if by_steps and tagger.encoder_need:
                yield None
