"""Tags a logger's recordings as the one stream that they were."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from ..audio import SAMPLE_RATE_HZ, Floats
from ..audio.decoding import decode_file
from ..common.timing import GAP_S, JITTER_S
from ..errors import GenrestreamError
from ..events import Prediction, Segment
from ..store.records import Clip
from ..tagging.tagger import Tagger
from ..worker.clips import Clipper

LONGEST_OVERRUN_S = 900


class Recording(NamedTuple):
    path: Path
    started: float  # Unix time


@dataclass
class Tagged:
    segments: list[Segment] = field(default_factory=list)
    clips: list[Clip] = field(default_factory=list)
    # For each file that was played to its end, the time that no file before it had.
    heard: dict[Recording, tuple[float, float]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


class Shift:
    """One process's turn. It plays on into the next one's files until its last segment ends."""

    def __init__(self, tagger: Tagger, *, clips: bool) -> None:
        self._tagger, self._clipper = tagger, Clipper(tagger) if clips else None
        self._heard_until = 0.0
        self._tagged = Tagged()

    def run(self, own: list[Recording], following: list[Recording]) -> Tagged:
        for recording in own:
            try:
                for _ in self._play(recording):
                    pass
            except GenrestreamError as error:
                self._tagged.problems.append(str(error))
        if not self._overrun(following):
            self._take(self._tagger.flush())
        return self._tagged

    def _overrun(self, following: list[Recording]) -> bool:
        """Returns whether the segment that was open has ended."""
        handover, segments = self._heard_until, self._tagged.segments
        for recording in following:
            if recording.started > self._heard_until + GAP_S:
                break
            try:
                for _ in self._play(recording):
                    if segments and segments[-1].ended.timestamp() >= handover:
                        return True
                    if self._heard_until > handover + LONGEST_OVERRUN_S:
                        return False
            except GenrestreamError:  # its own shift reports it
                break
        return False

    def _play(self, recording: Recording) -> Iterator[None]:
        """Pauses after each block. What repeats the end of the file before is passed over."""
        time, samples = recording.started, 0
        first_new = max(time, self._heard_until)
        overlaps = time < self._heard_until - JITTER_S
        if time > self._heard_until + GAP_S:
            self._take(self._tagger.flush())
        for block in decode_file(recording.path):
            repeated = round((self._heard_until - time) * SAMPLE_RATE_HZ) if overlaps else 0
            samples += len(block)
            time = recording.started + samples / SAMPLE_RATE_HZ
            if len(block := block[max(repeated, 0) :]):
                self._feed(block, time)
                overlaps = False
                yield
        self._tagged.heard[recording] = (first_new, time)

    def _feed(self, block: Floats, end: float) -> None:
        events, self._heard_until = (
            self._tagger.feed(block, time=datetime.fromtimestamp(end, UTC)),
            end,
        )
        if self._clipper:
            self._clipper.hear(block)
        self._take(events)

    def _take(self, events: list[Prediction | Segment] | list[Segment]) -> None:
        self._tagged.segments += [event for event in events if isinstance(event, Segment)]
        if self._clipper:
            self._tagged.clips += self._clipper.clips(events, self._tagger.open_segment)
