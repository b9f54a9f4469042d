"""What a snapshot holds, for telling the user."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from .backup_format import CLIPS, HISTORY, LESSONS, STATIONS


class Summary(NamedTuple):
    segments: int
    clips: int
    stations: int
    taught_models: int
    taught_bases: list[str]  # of those in use: a bundled model's name, or a model file's digest

    def __str__(self) -> str:
        counts = {
            "segment": self.segments,
            "clip": self.clips,
            "added station": self.stations,
            "taught model": self.taught_models,
        }
        return ", ".join(f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items())


def summarise(folder: Path) -> Summary:
    """Of the checked copies in a folder."""
    tables = {HISTORY: "segments", CLIPS: "clips", STATIONS: "stations", LESSONS: "lessons"}
    segments, clips, stations, taught_models = (
        sum(_column(folder / name, table, "count(*)")) for name, table in tables.items()
    )
    bases = _column(folder / LESSONS, "lessons", "pupil", "in_use")
    return Summary(segments, clips, stations, taught_models, bases)


def _column(copy: Path, table: str, column: str, condition: str = "true") -> list[Any]:
    """A side file may be missing, or may not have its table yet."""
    if not os.path.exists(copy):
        return []
    with closing(sqlite3.connect(f"{copy.absolute().as_uri()}?immutable=1", uri=True)) as database:
        if not database.execute(f"PRAGMA table_info({table})").fetchall():
            return []
        rows = database.execute(f"SELECT {column} FROM {table} WHERE {condition}")
        return [value for (value,) in rows]
