"""Stores the models that have learned from corrections, in a database beside the history.

Each is a version of the base model from which it was trained. A base model's id is a bundled
model's name, or the digest of a model file. The stored format calls that id `pupil`, and a model
version `lesson`.
"""

from pathlib import Path
from typing import NamedTuple

import msgspec

from .records import Comparison
from .side_files import SideFile

VERSION = 1
KEPT_VERSIONS = 3  # the latest of each base model, in addition to its active version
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
    """The facts about one model that was trained from a base model and the owner's corrections."""

    made: float  # Unix time
    learned: list[int]  # the corrections' numbers
    left_out: list[str]  # sentences that say which corrections were not used, and why
    comparison: Comparison


class TeachingTask(msgspec.Struct, frozen=True):
    """A request to the training process to retrain a base model with the history's corrections."""

    history: bytes  # the history's path
    base: bytes  # the content of the base model's file
    present: bytes  # the content of the active model's file
    learned: list[int]  # the numbers of the corrections that the active model has learned


class TeachingResult(msgspec.Struct, frozen=True):
    """The training process's reply: a retrained model and its file, or why none was trained."""

    model_version: ModelVersion | None = None
    content: bytes = b""  # of the new model's file
    refusal: str | None = None


class StoredVersion(NamedTuple):
    """A stored model version, with its file's digest and whether it is the active version."""

    digest: str
    in_use: bool
    model_version: ModelVersion


class ModelVersions:
    """The database beside a history that holds the models retrained with its corrections.

    Only `add` creates the file. Every method raises GenrestreamError if the file cannot be used.
    """

    def __init__(self, history: Path) -> None:
        self.path = history.with_name(f"{history.name}-lessons")

    def of(self, base_model_id: str) -> list[StoredVersion]:
        """Return the stored models that were retrained from this base model, newest first."""
        query = "SELECT digest, in_use, lesson FROM lessons WHERE pupil = ? ORDER BY number DESC"
        with _FILE.transaction(self.path) as connection:
            return [
                StoredVersion(
                    digest, bool(in_use), msgspec.msgpack.decode(packed, type=ModelVersion)
                )
                for digest, in_use, packed in connection.execute(query, [base_model_id])
            ]

    def count_taught_by(self, corrections: set[int]) -> int:
        """Return how many stored models have learned any of the corrections with these numbers."""
        with _FILE.transaction(self.path) as connection:
            rows = connection.execute("SELECT lesson FROM lessons")
            versions = [msgspec.msgpack.decode(packed, type=ModelVersion) for (packed,) in rows]
        return sum(not corrections.isdisjoint(version.learned) for version in versions)

    def content(self, base_model_id: str, digest: str | None = None) -> bytes | None:
        """Return the model file of the version `digest`, or by default of the active version.

        Returns None if there is no such version.
        """
        query = "SELECT content FROM lessons WHERE pupil = ? AND coalesce(digest = ?, in_use)"
        with _FILE.transaction(self.path) as connection:
            row = connection.execute(query, (base_model_id, digest)).fetchone()
            return bytes(row[0]) if row else None

    def add(
        self, base_model_id: str, digest: str, model_version: ModelVersion, content: bytes
    ) -> None:
        """Store a new version without activating it, and delete the oldest inactive versions."""
        with _FILE.transaction(self.path, create=True) as connection:
            connection.execute(
                "REPLACE INTO lessons VALUES (NULL, ?1, ?2, EXISTS "
                "(SELECT 1 FROM lessons WHERE pupil = ?1 AND digest = ?2 AND in_use), ?3, ?4)",
                (base_model_id, digest, msgspec.msgpack.encode(model_version), content),
            )
            connection.execute(
                "DELETE FROM lessons WHERE pupil = ?1 AND NOT in_use AND number NOT IN "
                "(SELECT number FROM lessons WHERE pupil = ?1 ORDER BY number DESC LIMIT ?2)",
                (base_model_id, KEPT_VERSIONS),
            )

    def inherit(self, base_model_id: str, earlier: str) -> None:
        """Copy the active version of the base model `earlier` to `base_model_id`.

        This does nothing if `base_model_id` already has stored versions.
        """
        with _FILE.transaction(self.path) as connection:
            connection.execute(
                "INSERT INTO lessons SELECT NULL, ?1, digest, 1, lesson, content FROM lessons "
                "WHERE pupil = ?2 AND in_use "
                "AND NOT EXISTS (SELECT 1 FROM lessons WHERE pupil = ?1)",
                (base_model_id, earlier),
            )

    def use(self, base_model_id: str, digest: str | None) -> None:
        """Make the version `digest` the active version. With None, use the base model itself."""
        with _FILE.transaction(self.path) as connection:
            query = "UPDATE lessons SET in_use = digest IS ? WHERE pupil = ?"
            connection.execute(query, (digest, base_model_id))
