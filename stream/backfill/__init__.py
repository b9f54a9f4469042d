"""Shares a logger's recordings out among the cores, and stores what comes back in order."""

import sys
import time
from bisect import bisect_left, bisect_right
from contextlib import closing
from functools import partial
from pathlib import Path
from sqlite3 import Connection
from typing import Any, NamedTuple, cast

import typer
from msgspec.structs import replace

from ..cli.batch import files_in
from ..cli.console import announce_compilation, progress, report
from ..cli.models import prepare
from ..common.calendars import Calendar, store_calendar, stored_calendars
from ..common.parallel import cores, in_order
from ..common.text import clock
from ..errors import GenrestreamError
from ..model.catalogue import model_content
from ..model.genre_model import Model
from ..service.config import NAME, load_history_settings, load_source_settings
from ..service.models import model_name
from ..sources.source import SourceSettings
from ..store import backfilled, rows
from ..store.backfilled import KnownFiles, LoggedFile, drop, is_complete, note
from ..store.clips import Clips
from ..store.history import HistorySettings, Store
from ..store.records import ModelName
from ..store.reports import pack_days
from ..tagging import Tagger
from . import plan
from .chunks import LONGEST_OVERRUN_S, Recording, Shift, Tagged
from .stamps import Order

LONGEST_SHIFT_S = 2 * 3600  # at most this much of each core's work is lost to Ctrl-C
UNSAVED_S = 60  # a daemon may not have written its latest audio yet
PACKING_S = 0.5  # at a time: a daemon may be waiting to write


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
    with closing(Store(history.file.resolve())) as store:
        job = Backfill(store, name, settings, history, model)
        recordings = job.find(files, cast(Order | None, order), problems)
        for problem in problems:
            report(problem)
        if not job.store_all(recordings) or problems:
            raise typer.Exit(1)


class Backfill:
    def __init__(
        self,
        store: Store,
        name: str,
        settings: SourceSettings,
        history: HistorySettings,
        model: ModelName,
    ) -> None:
        if not store.claims.take(f"backfill/{name}"):
            raise GenrestreamError(f"another backfill of {name!r} is running: wait for its end")
        self._store, self._name, self._settings = store, name, settings
        self._history, self._model = history, model
        self._files: dict[Recording, LoggedFile] = {}
        with store.transaction() as connection:
            self._known = KnownFiles(connection, name)
            self._stored_calendar = stored_calendars(connection).get(name)
            # A source that was forgotten is a new one: its old zone may have been the mistake.
            in_use = name in rows.sources(connection) or self._is_live()
        last = self._last_calendar = (self._stored_calendar if in_use else None) or Calendar()
        self._calendar = Calendar(settings.timezone or self._known.timezone or last.timezone)

    def find(self, paths: list[Path], order: Order | None, problems: list[str]) -> list[Recording]:
        """Return the files in order of time. Raises if any is in the history at another time."""
        files = plan.timed_files(paths, self._calendar, order, self._known, problems.append)
        elsewhere = plan.stored_elsewhere(
            files, self._known, self._calendar, self._last_calendar, order
        )
        plan.refuse_second_copies(self._name, elsewhere, self._calendar)
        with self._store.transaction() as connection:
            for _, known in elsewhere:
                drop(connection, self._name, known)
        self._files = {Recording(file.path, file.started): file for file in files}
        return list(self._files)

    def store_all(self, recordings: list[Recording]) -> bool:
        """Returns whether every file could be read, and had its time to itself."""
        notes = {own: self._known.find(self._files[own]) for own in recordings}
        with self._store.transaction() as connection:
            if recordings:
                self._keep_calendar(connection)
            due = [
                recording
                for recording, known in notes.items()
                if not (known and is_complete(connection, self._name, (known.started, known.ended)))
            ]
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
        while self._pack():
            time.sleep(PACKING_S / 4)
        with self._store.transaction() as connection:
            known = KnownFiles(connection, self._name)
        for conflict in (
            conflicts := plan.conflicts([*self._files.values()], known, self._calendar)
        ):
            report(conflict)
        print(
            f"{self._name}: stored {clock(stored_s)} from {len(due) - failures:,} files; "
            f"{len(recordings) - len(due):,} were in the history already"
        )
        return not (failures or conflicts)

    def _keep_calendar(self, connection: Connection) -> None:
        """Make this run's zone that of the source's reports, unless a daemon has set theirs."""
        stored, given = self._stored_calendar, self._settings
        calendar = given.calendar._replace(timezone=self._calendar.timezone)
        if stored and not given.dayparts:
            calendar = calendar._replace(dayparts=stored.dayparts)
        if not stored or (calendar != stored and not self._has_daemon(connection)):
            store_calendar(connection, self._name, calendar)

    def _has_daemon(self, connection: Connection) -> bool:
        """Whether a daemon records the source, or it has rows that came from no file."""
        return self._is_live() or not self._known.account_for_all(connection, self._name)

    def _is_live(self) -> bool:
        return self._store.is_recorded_elsewhere(self._name)

    def _save(self, tagged: Tagged) -> float:
        """Returns the seconds that were new."""
        until = time.time() - UNSAVED_S * self._is_live()
        with self._store.transaction() as connection:
            stored = list(backfilled.fill(connection, tagged.segments, self._model, until))
            spans, zone = [span for _, span in stored], self._settings.timezone
            for recording, heard in tagged.heard.items():
                note(connection, self._name, self._files[recording], heard, zone, spans)
        ids = {id for id, _ in stored}
        if clips := [clip for clip in tagged.clips if clip.id in ids]:
            Clips(self._store.path).add(clips, self._history.clips_bytes)
        return sum(end - start for _, (start, end) in stored)

    def _pack(self) -> bool:
        with self._store.transaction() as connection:
            return pack_days(connection, time.time(), PACKING_S)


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
