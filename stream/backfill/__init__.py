"""Shares a logger's recordings out among the cores, and stores what comes back in order."""

import sys
import time
from bisect import bisect_left, bisect_right
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

import typer
from msgspec.structs import replace

from ..cli.batch import files_in
from ..cli.console import announce_compilation, progress, report
from ..cli.models import prepare
from ..common.calendars import Calendar
from ..common.parallel import cores, in_order
from ..common.text import clock
from ..errors import GenrestreamError
from ..model.catalogue import model_content
from ..model.genre_model import Model
from ..service.config import NAME, load_history_settings, load_source_settings
from ..service.models import model_name
from ..sources.source import SourceSettings
from ..store.backfilled import BackfilledSource, LoggedFile
from ..store.history import History, HistorySettings
from ..store.records import ModelName
from ..tagging import Tagger
from . import plan
from .chunks import LONGEST_OVERRUN_S, Recording, Shift, Tagged
from .stamps import Order

LONGEST_SHIFT_S = 2 * 3600  # at most this much of each core's work is lost to Ctrl-C


class Turn(NamedTuple):
    own: list[Recording]
    following: list[Recording]

    def __str__(self) -> str:
        return str(self.own[0].path)


def run(
    name: str,
    paths: list[Path],
    overrides: dict[str, Any],
    order: str | None,
    config: Path | None,
    file: Path | None,
    *,
    no_fetch: bool,
) -> None:
    if not NAME.fullmatch(name):
        raise GenrestreamError(
            "give the source's name first: up to 64 letters, digits, spaces, dots and dashes"
        )
    settings = load_source_settings(config, name, overrides)
    history = load_history_settings(config) if config else HistorySettings()
    history = replace(history, path=str(file)) if file else history
    problems: list[str] = []
    files = [found for path in paths for found in files_in(path, problems.append)]
    announce_compilation()
    prepare([settings.model], no_fetch)
    model = model_name(settings.model, model_content(settings.model))
    Model.load(settings.model)
    with closing(History.writer(history.file.resolve())) as store:
        job = Backfill(store, name, settings, history, model)
        recordings = job.find(files, cast(Order | None, order), problems)
        for problem in problems:
            report(problem)
        if not job.store_all(recordings) or problems:
            raise typer.Exit(1)


class Backfill:
    def __init__(
        self,
        store: History,
        name: str,
        settings: SourceSettings,
        history: HistorySettings,
        model: ModelName,
    ) -> None:
        self._source, self._clips = BackfilledSource(store, name), store.clips
        self._name, self._settings, self._history, self._model = name, settings, history, model
        self._files: dict[Recording, LoggedFile] = {}
        self._known, self._last_calendar = self._source.known, self._source.last_calendar
        timezone = settings.timezone or self._known.timezone or self._last_calendar.timezone
        self._calendar = Calendar(timezone)

    def find(self, paths: list[Path], order: Order | None, problems: list[str]) -> list[Recording]:
        """Return the files in order of time. Raises if any is in the history at another time."""
        files = plan.timed_files(paths, self._calendar, order, self._known, problems.append)
        elsewhere = plan.stored_elsewhere(
            files, self._known, self._calendar, self._last_calendar, order
        )
        plan.refuse_second_copies(self._name, elsewhere, self._calendar)
        self._source.drop_files(known for _, known in elsewhere)
        self._files = {Recording(file.path, file.started): file for file in files}
        return list(self._files)

    def store_all(self, recordings: list[Recording]) -> bool:
        """Returns whether every file could be read, and had its time to itself."""
        if recordings:
            calendar = self._settings.calendar._replace(timezone=self._calendar.timezone)
            self._source.keep_calendar(calendar, has_dayparts=bool(self._settings.dayparts))
        complete = self._source.complete_files(self._files.values())
        due = [recording for recording in recordings if self._files[recording] not in complete]
        if recordings:  # a wrong zone shows here, while there is still time for Ctrl-C
            first, last = (self._calendar.local(recordings[at].started) for at in (0, -1))
            print(
                f"{self._name}: files from {first:%Y-%m-%d %H:%M %Z} to {last:%Y-%m-%d %H:%M %Z}",
                flush=True,
            )
        turns, stored_s, failures = _turns(due), 0.0, 0
        oldest_clip = time.time() - self._history.clips_s
        clips = self._settings.clips is not False and self._history.clips_mb > 0
        work = partial(_tag, self._name, self._settings, oldest_clip if clips else None)
        with progress(shown=bool(due) and sys.stderr.isatty()) as bars:
            bar = bars.add_task("Files", total=len(due))
            for turn, tagged in zip(turns, in_order(work, turns, spread=True), strict=True):
                stored_s, failures = stored_s + self._save(tagged), failures + len(tagged.problems)
                for problem in tagged.problems:
                    report(problem)
                bars.advance(bar, len(turn.own))
        known = self._source.finish()
        for conflict in (
            conflicts := plan.conflicts([*self._files.values()], known, self._calendar)
        ):
            report(conflict)
        print(
            f"{self._name}: stored {clock(stored_s)} from {len(due) - failures:,} files; "
            f"{len(recordings) - len(due):,} were in the history already"
        )
        return not (failures or conflicts)

    def _save(self, tagged: Tagged) -> float:
        """Returns the seconds that were new."""
        heard = {self._files[recording]: span for recording, span in tagged.heard.items()}
        stored = self._source.save(tagged.segments, self._model, heard, self._settings.timezone)
        ids = {id for id, _ in stored}
        if clips := [clip for clip in tagged.clips if clip.id in ids]:
            self._clips.add(clips, self._history.clips_bytes)
        return sum(end - start for _, (start, end) in stored)


def _turns(recordings: list[Recording]) -> list[Turn]:
    most, starts = -(-len(recordings) // cores()), [own.started for own in recordings]
    turns, first = [], 0
    while first < len(recordings):
        last = min(first + most, bisect_left(starts, starts[first] + LONGEST_SHIFT_S))
        reach = bisect_right(starts, starts[min(last, len(starts) - 1)] + LONGEST_OVERRUN_S)
        turns.append(Turn(recordings[first:last], recordings[last:reach]))
        first = last
    return turns


def _tag(name: str, settings: SourceSettings, oldest_clip: float | None, turn: Turn) -> Tagged:
    tagger = Tagger(
        Model.load(settings.model),
        source=name,
        silence_db=settings.silence_db,
        bpm_range=settings.bpm_range,
    )
    clips = oldest_clip is not None and turn.own[-1].started >= oldest_clip
    return Shift(tagger, clips=clips).run(*turn)
