"""The models that corrections have taught, in a file of their own beside the history."""

from pathlib import Path
from typing import NamedTuple

import msgspec

from .connections import SideFile
from .records import Comparison

VERSION = 1
KEPT = 3  # of each model's latest, beside the one in use
_SCHEMA = f"""
    PRAGMA auto_vacuum = FULL;
    CREATE TABLE IF NOT EXISTS lessons (
        number INTEGER PRIMARY KEY,
        pupil TEXT NOT NULL,  -- a bundled model's name, or the digest of a model file
        digest TEXT NOT NULL,
        in_use INTEGER NOT NULL,
        lesson BLOB NOT NULL,  -- MessagePack
        content BLOB NOT NULL,  -- a model file
        UNIQUE (pupil, digest)
    );
    PRAGMA user_version = {VERSION};
"""
_FILE = SideFile(
    "lessons", VERSION, _SCHEMA, "check the free space, or delete that file and teach again"
)


class ModelVersion(msgspec.Struct, frozen=True):
    made: float  # Unix time
    learned: list[int]  # the corrections' numbers
    left_out: list[str]  # in words
    comparison: Comparison


class Task(msgspec.Struct, frozen=True):
    history: bytes  # its path
    base: bytes  # model files
    present: bytes
    learned: list[int]  # by the present one


class Result(msgspec.Struct, frozen=True):
    lesson: ModelVersion | None = None
    content: bytes = b""
    refusal: str | None = None


class Kept(NamedTuple):
    digest: str
    in_use: bool
    lesson: ModelVersion


class ModelVersions:
    """Every method raises GenrestreamError. Only `add` makes the file."""

    def __init__(self, history: Path) -> None:
        self.path = history.with_name(f"{history.name}-lessons")

    def of(self, pupil: str) -> list[Kept]:
        """The newest first."""
        query = "SELECT digest, in_use, lesson FROM lessons WHERE pupil = ? ORDER BY number DESC"
        with _FILE.opened(self.path) as connection:
            return [
                Kept(digest, bool(in_use), msgspec.msgpack.decode(lesson, type=ModelVersion))
                for digest, in_use, lesson in connection.execute(query, [pupil])
            ]

    def count_taught_by(self, corrections: set[int]) -> int:
        """Return how many of the models have learned from any of those corrections."""
        with _FILE.opened(self.path) as connection:
            rows = connection.execute("SELECT lesson FROM lessons")
            lessons = [msgspec.msgpack.decode(lesson, type=ModelVersion) for (lesson,) in rows]
        return sum(not corrections.isdisjoint(lesson.learned) for lesson in lessons)

    def content(self, pupil: str, digest: str | None = None) -> bytes | None:
        """Without a digest, of the one in use."""
        query = "SELECT content FROM lessons WHERE pupil = ? AND coalesce(digest = ?, in_use)"
        with _FILE.opened(self.path) as connection:
            return next((bytes(own) for (own,) in connection.execute(query, (pupil, digest))), None)

    def add(self, pupil: str, digest: str, lesson: ModelVersion, content: bytes) -> None:
        with _FILE.opened(self.path, make=True) as connection:
            connection.execute(
                "REPLACE INTO lessons VALUES (NULL, ?1, ?2, EXISTS "
                "(SELECT 1 FROM lessons WHERE pupil = ?1 AND digest = ?2 AND in_use), ?3, ?4)",
                (pupil, digest, msgspec.msgpack.encode(lesson), content),
            )
            connection.execute(
                "DELETE FROM lessons WHERE pupil = ?1 AND NOT in_use AND number NOT IN "
                "(SELECT number FROM lessons WHERE pupil = ?1 ORDER BY number DESC LIMIT ?2)",
                (pupil, KEPT),
            )

    def inherit(self, pupil: str, earlier: str) -> None:
        """Give a model that was never taught the version that another model has in use."""
        with _FILE.opened(self.path) as connection:
            connection.execute(
                "INSERT INTO lessons SELECT NULL, ?1, digest, 1, lesson, content FROM lessons "
                "WHERE pupil = ?2 AND in_use "
                "AND NOT EXISTS (SELECT 1 FROM lessons WHERE pupil = ?1)",
                (pupil, earlier),
            )

    def use(self, pupil: str, digest: str | None) -> None:
        """With None, the model goes back to what it was without corrections."""
        with _FILE.opened(self.path) as connection:
            query = "UPDATE lessons SET in_use = digest IS ? WHERE pupil = ?"
            connection.execute(query, (digest, pupil))
