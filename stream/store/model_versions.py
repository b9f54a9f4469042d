"""The models that corrections have taught, in a file of their own beside the history."""

from pathlib import Path
from typing import NamedTuple

import msgspec

from .records import Comparison
from .side_files import SideFile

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
    model_version: ModelVersion | None = None
    content: bytes = b""
    refusal: str | None = None


class Kept(NamedTuple):
    digest: str
    in_use: bool
    model_version: ModelVersion


class ModelVersions:
    """Every method raises GenrestreamError. Only `add` makes the file."""

    def __init__(self, history: Path) -> None:
        self.path = history.with_name(f"{history.name}-lessons")

    def of(self, base_model_id: str) -> list[Kept]:
        """The newest first."""
        query = "SELECT digest, in_use, lesson FROM lessons WHERE pupil = ? ORDER BY number DESC"
        with _FILE.transaction(self.path) as connection:
            return [
                Kept(digest, bool(in_use), msgspec.msgpack.decode(model_version, type=ModelVersion))
                for digest, in_use, model_version in connection.execute(query, [base_model_id])
            ]

    def count_taught_by(self, corrections: set[int]) -> int:
        """Return how many of the models have learned from any of those corrections."""
        with _FILE.transaction(self.path) as connection:
            rows = connection.execute("SELECT lesson FROM lessons")
            versions = [msgspec.msgpack.decode(packed, type=ModelVersion) for (packed,) in rows]
        return sum(not corrections.isdisjoint(version.learned) for version in versions)

    def content(self, base_model_id: str, digest: str | None = None) -> bytes | None:
        """Without a digest, of the one in use."""
        query = "SELECT content FROM lessons WHERE pupil = ? AND coalesce(digest = ?, in_use)"
        with _FILE.transaction(self.path) as connection:
            return next(
                (bytes(own) for (own,) in connection.execute(query, (base_model_id, digest))), None
            )

    def add(
        self, base_model_id: str, digest: str, model_version: ModelVersion, content: bytes
    ) -> None:
        with _FILE.transaction(self.path, create=True) as connection:
            connection.execute(
                "REPLACE INTO lessons VALUES (NULL, ?1, ?2, EXISTS "
                "(SELECT 1 FROM lessons WHERE pupil = ?1 AND digest = ?2 AND in_use), ?3, ?4)",
                (base_model_id, digest, msgspec.msgpack.encode(model_version), content),
            )
            connection.execute(
                "DELETE FROM lessons WHERE pupil = ?1 AND NOT in_use AND number NOT IN "
                "(SELECT number FROM lessons WHERE pupil = ?1 ORDER BY number DESC LIMIT ?2)",
                (base_model_id, KEPT),
            )

    def inherit(self, base_model_id: str, earlier: str) -> None:
        """Give a model that was never taught the version that another model has in use."""
        with _FILE.transaction(self.path) as connection:
            connection.execute(
                "INSERT INTO lessons SELECT NULL, ?1, digest, 1, lesson, content FROM lessons "
                "WHERE pupil = ?2 AND in_use "
                "AND NOT EXISTS (SELECT 1 FROM lessons WHERE pupil = ?1)",
                (base_model_id, earlier),
            )

    def use(self, base_model_id: str, digest: str | None) -> None:
        """With None, the model goes back to what it was without corrections."""
        with _FILE.transaction(self.path) as connection:
            query = "UPDATE lessons SET in_use = digest IS ? WHERE pupil = ?"
            connection.execute(query, (digest, base_model_id))
