"""Divides recorded files into chunks of consecutive files, and tags each chunk as one stream.

A track may cross the border between two chunks. The process that tags a chunk therefore continues
into the next chunk's files until its last segment has ended. The history keeps the first segment
that it gets for any time, so the result has no cut at the border.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from math import ceil
from typing import NamedTuple

from ..audio import SAMPLE_RATE_HZ, Floats
from ..audio.decoding import decode_file
from ..common.timing import GAP_S, JITTER_S
from ..errors import GenrestreamError
from ..events import Prediction, Segment
from ..model.genre_model import Model
from ..sources.source import SourceSettings
from ..store.backfilled import LoggedFile
from ..store.records import Clip, Span
from ..tagging.tagger import Tagger
from ..worker.clips import Clipper

LONGEST_CHUNK_S = 2 * 3600  # Ctrl-C loses at most this much of each core's work
LONGEST_OVERRUN_S = 900  # how far tagging may continue past the end of a chunk


class Chunk(NamedTuple):
    """Consecutive files for one process to tag, and the later files that it may continue into."""

    files: list[LoggedFile]
    following: list[LoggedFile]

    def __str__(self) -> str:
        return str(self.files[0].path)


@dataclass
class ChunkResult:
    """The segments and clips of one chunk, and a message for each file that was unreadable.

    `spans` has an entry for each file that was decoded to its end: the period of that file that
    no earlier file had covered.
    """

    segments: list[Segment] = field(default_factory=list)
    clips: list[Clip] = field(default_factory=list)
    spans: dict[LoggedFile, Span] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def split_into_chunks(files: list[LoggedFile], cores: int) -> list[Chunk]:
    """Divide files, which are in order of time, into chunks that keep all the cores busy."""
    most_files, starts = ceil(len(files) / cores), [file.started for file in files]
    chunks, first = [], 0
    while first < len(files):
        end = min(first + most_files, bisect_left(starts, starts[first] + LONGEST_CHUNK_S))
        overrun_end = bisect_right(starts, starts[min(end, len(starts) - 1)] + LONGEST_OVERRUN_S)
        chunks.append(Chunk(files[first:end], files[end:overrun_end]))
        first = end
    return chunks


def tag_chunk(
    source: str, settings: SourceSettings, clips_since: float | None, chunk: Chunk
) -> ChunkResult:
    """Tag a chunk's audio. Make clips too if its last file starts at `clips_since` or later."""
    model = Model.load(settings.model)
    tagger = Tagger(
        model, source=source, silence_db=settings.silence_db, bpm_range=settings.bpm_range
    )
    clips = clips_since is not None and chunk.files[-1].started >= clips_since
    return _ChunkTagger(tagger, clips=clips).run(chunk)


class _ChunkTagger:
    """The state of tagging one chunk: the Tagger, how far it has come, and the results so far."""

    def __init__(self, tagger: Tagger, *, clips: bool) -> None:
        self._tagger, self._clipper = tagger, Clipper(tagger) if clips else None
        self._fed_until = 0.0  # Unix time
        self._result = ChunkResult()

    def run(self, chunk: Chunk) -> ChunkResult:
        for file in chunk.files:
            try:
                for _ in self._feed_file(file):
                    pass
            except GenrestreamError as error:
                self._result.problems.append(str(error))
        if not self._finish_segment(chunk.following):
            self._collect(self._tagger.flush())
        return self._result

    def _finish_segment(self, following: list[LoggedFile]) -> bool:
        """Continue into the next chunk until the open segment ends. Return whether it has ended."""
        chunk_end, segments = self._fed_until, self._result.segments
        for file in following:
            if file.started > self._fed_until + GAP_S:
                break
            try:
                for _ in self._feed_file(file):
                    if segments and segments[-1].ended.timestamp() >= chunk_end:
                        return True
                    if self._fed_until > chunk_end + LONGEST_OVERRUN_S:
                        return False
            except GenrestreamError:  # the chunk that holds this file reports the error
                break
        return False

    def _feed_file(self, file: LoggedFile) -> Iterator[None]:
        """Feed a file to the Tagger, and yield after each block so that the caller can stop.

        Audio that repeats the end of the previous file is skipped.
        """
        time, samples = file.started, 0
        new_since = max(time, self._fed_until)
        overlaps = time < self._fed_until - JITTER_S
        if time > self._fed_until + GAP_S:
            self._collect(self._tagger.flush())
        for block in decode_file(file.path):
            repeated = round((self._fed_until - time) * SAMPLE_RATE_HZ) if overlaps else 0
            samples += len(block)
            time = file.started + samples / SAMPLE_RATE_HZ
            if len(block := block[max(repeated, 0) :]):
                self._feed_block(block, time)
                overlaps = False
                yield
        self._result.spans[file] = (new_since, time)

    def _feed_block(self, block: Floats, end: float) -> None:
        events = self._tagger.feed(block, time=datetime.fromtimestamp(end, UTC))
        self._fed_until = end
        if self._clipper:
            self._clipper.hear(block)
        self._collect(events)

    def _collect(self, events: list[Prediction | Segment] | list[Segment]) -> None:
        self._result.segments += [event for event in events if isinstance(event, Segment)]
        if self._clipper:
            self._result.clips += self._clipper.clips(events, self._tagger.open_segment)
