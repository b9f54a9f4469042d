"""Decodes a source's audio, gives the audio clock times, and feeds it to a Tagger, without I/O."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeVar

from ..audio import SAMPLE_RATE_HZ, Floats
from ..common.timing import JITTER_S
from ..events import Prediction, Segment, long_label
from ..sources.inlet import EncodedAudio, Item, Title, skip_seconds
from ..store.records import Clip
from ..tagging import Tagger
from .clips import Clipper

# A burst is over when SETTLE_S have passed with at most BURST_SPEED times as much new audio.
SETTLE_S, BURST_SPEED = 0.75, 2.0
LONGEST_BURST_S = 120.0
CHECKPOINT_S = 4.0  # how old the copy of the open segment may grow

Part = Floats | Title
Tagged = TypeVar("Tagged", bound=Prediction | Segment)


class Arrival(NamedTuple):
    """The time at which a batch of audio arrived, and the time at which it is being processed."""

    time: float  # the Unix time at which the last part arrived
    now: float  # the current time on the monotonic clock


class Decoded(NamedTuple):
    """Decoded audio blocks and titles, and any error that ended the decoding."""

    parts: list[Part]
    error: Exception | None


class Outcome(NamedTuple):
    """The events, clips and state that result from analysing one batch of a source's audio."""

    events: list[Prediction | Segment]
    open_segment: Segment | None
    boundary: datetime | None  # where a new track may have begun in that segment
    clips: list[Clip]
    received: bool  # whether any audio came, even if it is still held in a burst
    span: tuple[float, float] | None  # Unix times of the audio that was analysed
    error: Exception | None


def decode_items(items: list[Item]) -> Decoded:
    """Decode a source's queued audio, and keep its titles in place.

    An error is returned instead of raised, so that it stops no other source.
    """
    parts: list[Part] = []
    try:
        for item in items:
            parts += item.decoder.decode(item.data) if isinstance(item, EncodedAudio) else [item]
    except Exception as error:
        return Decoded(parts, error)
    return Decoded(parts, None)


def seconds_of(parts: list[Part]) -> float:
    """Return the seconds of audio in a list of audio blocks and titles."""
    return sum(len(part) for part in parts if not isinstance(part, Title)) / SAMPLE_RATE_HZ


class _BurstBuffer:
    """A buffer that works out when live audio was really on the air.

    A station sends its last few seconds at once on connecting, and a network that has paused sends
    all that it held back. Only the end of such a burst is live, so the buffer holds the audio until
    the burst is over, and then counts back from the end.
    """

    def __init__(self) -> None:
        self._held: list[Part] = []
        self._check: tuple[float, float] | None = None  # a burst's last check: time, seconds held
        self._latest: float | None = None  # the last arrival on this connection

    @property
    def held_s(self) -> float:
        """Return the seconds of audio that are held until the source slows to real time."""
        return seconds_of(self._held) if self._check else 0.0

    def add(
        self, parts: list[Part], arrival: Arrival, heard_until: float, *, last: bool
    ) -> list[tuple[Part, float]]:
        """Add audio and titles, and return those whose time is known, with their Unix end times.

        Audio from before `heard_until`, which a new connection repeats, is left out. With `last`,
        the connection has ended, and nothing is held back.
        """
        self._held += parts
        held_s, latest = seconds_of(self._held), self._latest
        late = latest is None or arrival.time - latest - held_s > JITTER_S
        if held_s and late and not self._check:
            self._check = (arrival.now, held_s)
        if self._check and not last and held_s < LONGEST_BURST_S:
            waited, more = arrival.now - self._check[0], held_s - self._check[1]
            if waited < SETTLE_S:
                return []
            if more > BURST_SPEED * waited:
                self._check = (arrival.now, held_s)
                return []
        parts, self._held, self._check = self._held, [], None
        self._latest = None if last else arrival.time if held_s else latest
        if latest is None:
            parts = list(skip_seconds(heard_until - (arrival.time - held_s), parts))
        # No part is dated before the previous arrival, unless the clock was set back.
        earliest = min(latest or 0.0, arrival.time)
        return [(part, max(end, earliest)) for part, end in _with_end_times(parts, arrival.time)]


def _with_end_times(parts: list[Part], end: float) -> Iterator[tuple[Part, float]]:
    """Yield each audio block or title with its end time, given that the last one ends at `end`."""
    time = end - seconds_of(parts)
    for part in parts:
        time += seconds_of([part])
        yield part, time


class SourcePipeline:
    """The pipeline that turns one source's decoded audio and titles into events and clips."""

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
        """Set up the processing around a tagger.

        With `real_time`, the audio gets its clock times from its arrival. With `clips`, a clip is
        cut from each segment. With `pauses`, the analysis stops whenever audio is due for the slow
        neural encoder, until the caller clears `is_paused`. The answers then never depend on
        timing.

        `heard_until` is the Unix time up to which this source has been analysed before. `position`
        is added to all positions in the events, so that they continue those of an earlier worker.
        """
        self._tagger, self._heard_until, self._offset_s = tagger, heard_until, position
        self._bursts = _BurstBuffer() if real_time else None
        self._clipper = Clipper(tagger) if clips else None
        self._open_segment: Segment | None = None
        self._boundary: datetime | None = None
        self._label = ""
        self._pauses, self.is_paused = pauses, False
        self._unfinished = deque[Iterator[Prediction | Segment | None]]()  # None marks a pause
        self.title_override: str | None = None  # replaces the source's titles
        self._source_title: str | None = None
        self._shown_title: str | None = None
        self._advert_until = 0.0  # the position at which the advert ends

    @property
    def held_s(self) -> float:
        """Return the seconds of audio that are held until the source slows to real time."""
        return self._bursts.held_s if self._bursts else 0.0

    @property
    def is_unfinished(self) -> bool:
        """Return whether a pause for the slow encoder has left audio that is not yet analysed."""
        return bool(self._unfinished)

    def analyse(self, decoded: Decoded, arrival: Arrival, last: bool) -> Outcome:
        """Analyse a batch of audio, and return the results, including any error.

        With `last`, the audio breaks off after this batch, so the open segments are ended.
        """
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
            self._source_title, self._shown_title, self._advert_until = None, None, 0.0
        if self._changes_open_segment(events) or last:
            self._open_segment, self._boundary = tagger.open_segment, tagger.tentative_boundary
        clips = [*self._clipper.clips(events, self._open_segment)] if self._clipper else []
        open_segment = self._open_segment and self._shifted(self._open_segment)
        received = seconds_of(decoded.parts) > 0
        events = [*map(self._shifted, events)]
        return Outcome(events, open_segment, self._boundary, clips, received, span, error)

    def _until_pause(self, last: bool) -> Iterator[Prediction | Segment]:
        """Yield the queued audio's events until a pause for the encoder, or all with `last`."""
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
        """Return whether the copy of the open segment needs renewing, and note the new label."""
        known, label = self._open_segment, self._label
        self._label = long_label(events[-1]) if events else label
        outdated = not known or self._tagger.position - known.end >= CHECKPOINT_S
        return outdated or label != self._label or any(isinstance(e, Segment) for e in events)

    def _shifted(self, event: Tagged) -> Tagged:
        """Return the event with the source's starting position added to its positions."""
        if not self._offset_s:
            return event
        old = {n: getattr(event, n, None) for n in ("start", "end", "position", "track_start")}
        moved: dict[str, Any] = {
            name: round(at + self._offset_s, 3) for name, at in old.items() if at is not None
        }
        return replace(event, **moved)

    def _tag(
        self, parts: list[Part], arrival: Arrival, last: bool
    ) -> Iterator[Prediction | Segment | None]:
        """Feed audio and titles to the tagger. Yield its events, and None to await the encoder."""
        dated = (
            self._bursts.add(parts, arrival, self._heard_until, last=last)
            if self._bursts
            else [(part, 0.0) for part in parts]
        )
        for part, end in dated:
            if isinstance(part, Title):
                self._source_title = part.text
                self._advert_until = self._tagger.position + part.advert_s
                yield from self._update_title_and_advert()
                continue
            left = round((self._advert_until - self._tagger.position) * SAMPLE_RATE_HZ)
            if 0 < left < len(part):
                yield from self._feed(part[:left], end - (len(part) - left) / SAMPLE_RATE_HZ)
                part, self._advert_until = part[left:], 0.0
            yield from self._feed(part, end)

    def _update_title_and_advert(self) -> Iterator[Segment]:
        yield from self._tagger.set_advert(self._tagger.position < self._advert_until)
        if (title := self.title_override or self._source_title) != self._shown_title:
            self._shown_title = title
            yield from self._tagger.set_title(title)

    def _feed(self, samples: Floats, end: float) -> Iterator[Prediction | Segment | None]:
        """Feed a block ending at Unix time `end`. Yield events, and None to await the encoder."""
        yield from self._update_title_and_advert()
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
