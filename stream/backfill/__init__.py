"""Stores the audio files of a logger in the history, as if a daemon had heard them live.

A logger is a program that records a station's broadcast to files. `Backfill` runs the stages:

1. `stamps` finds the date and time in each file's path.
2. `file_times` turns these into Unix times, using the time zone and the other files' names.
3. `plan` compares the files with those that earlier runs have stored.
4. `chunks` divides the files among the CPU cores, and tags their audio.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from ..common.calendars import Calendar
from ..common.parallel import count_cores, parallel_map
from ..sources.source import SourceSettings
from ..store.backfilled import BackfilledSource, LoggedFile
from ..store.history import History, HistorySettings
from ..store.records import ModelName
from . import plan
from .chunks import ChunkResult, split_into_chunks, tag_chunk
from .stamps import Order


class Backfill:
    """One run that stores recorded audio files as one source. Call `prepare`, `run`, `finish`.

    `files` holds every file whose start time is known, in order of time, and `pending` holds those
    that still have to be analysed. `stored_s` counts the seconds that this run has added.
    `calendar` has the time zone in which the files' names are read.
    """

    def __init__(
        self,
        history: History,
        storage: HistorySettings,
        name: str,
        settings: SourceSettings,
        model: ModelName,
    ) -> None:
        """Lock the source. Raises GenrestreamError if another backfill of it is running."""
        self._source = source = BackfilledSource(history, name)
        self._clips, self._storage = history.clips, storage
        self.name, self._settings, self._model = name, settings, model
        timezone = settings.timezone or source.known.timezone or source.last_calendar.timezone
        self.calendar = Calendar(timezone)
        self.files: list[LoggedFile] = []
        self.pending: list[LoggedFile] = []
        self.stored_s = 0.0

    def prepare(
        self, paths: list[Path], order: Order | None, on_problem: Callable[[str], None]
    ) -> None:
        """Find each file's start time, and decide which files still have to be analysed.

        `order` is the value of --date-order. A file whose start time is missing or ambiguous is
        skipped, with a message to `on_problem`. Raises GenrestreamError if a file is already in the
        history at a different time.
        """
        source, calendar = self._source, self.calendar
        self.files = files = plan.timed_files(paths, calendar, order, source.known, on_problem)
        moved = plan.stored_at_other_times(
            files, source.known, calendar, source.last_calendar, order
        )
        plan.refuse_second_copies(self.name, moved, calendar)
        source.drop_files(record for _, record in moved)
        if files:
            for_reports = self._settings.calendar._replace(timezone=calendar.timezone)
            source.keep_calendar(for_reports, has_dayparts=bool(self._settings.dayparts))
        complete = source.complete_files(files)
        self.pending = [file for file in files if file not in complete]

    def run(self) -> Iterator[tuple[int, list[str]]]:
        """Analyse the pending files on all cores, and store their segments in order of time.

        After each group of consecutive files, yield its number of files and a message for each
        unreadable file.
        """
        keeps_clips = self._settings.clips is not False and self._storage.clips_mb > 0
        clips_since = time.time() - self._storage.clips_s if keeps_clips else None
        chunks = split_into_chunks(self.pending, count_cores())
        results = parallel_map(partial(tag_chunk, self.name, self._settings, clips_since), chunks)
        for chunk, result in zip(chunks, results, strict=True):
            self._save(result)
            yield len(chunk.files), result.problems

    def finish(self) -> list[str]:
        """Update the data for reports, and return a message for each pair of overlapping files."""
        return plan.describe_overlaps(self.files, self._source.finish(), self.calendar)

    def _save(self, result: ChunkResult) -> None:
        timezone = self._settings.timezone
        stored = self._source.save(result.segments, self._model, result.spans, timezone)
        ids = {id for id, _ in stored}
        if clips := [clip for clip in result.clips if clip.id in ids]:
            self._clips.add(clips, self._storage.clips_bytes)
        self.stored_s += sum(end - start for _, (start, end) in stored)
