"""The models in use. Workers get them from here, so a file that changes later changes nothing."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from ..errors import GenrestreamError
from ..manifold.catalogue import BUNDLED, model_content, model_path, short_name
from ..neural.weights import resolved
from ..store.lessons import Lessons
from ..store.records import ModelName
from ..worker.messages import Answer, Load, ModelFacts

TAUGHT = "+corrections"  # after the name of a model that has learned them

Ask = Callable[[Load], Awaitable[Answer]]


class Base(NamedTuple):
    """A model as the configuration names it."""

    name: ModelName
    order: Load
    pupil: str  # what its lessons are kept under: they outlast an upgrade, but not a new file


class LoadedModel(NamedTuple):
    name: ModelName
    order: Load
    facts: ModelFacts
    base: Base

    @property
    def genres(self) -> tuple[str, ...]:
        return self.facts.genres


async def load_model(
    name: str, ask: Ask, lessons: Lessons | None, *, required: bool
) -> LoadedModel:
    """Read a model's file, or what it has been taught since. Raises GenrestreamError.

    If it is not `required`, a model that the worker refuses has no genres, and fails its sources.
    """
    content = await asyncio.to_thread(model_content, name)
    known_as = model_name(name, content)
    pupil = resolved(name) if name in BUNDLED else known_as.digest
    base = Base(known_as, Load(known_as.digest, str(model_path(name)), content), pupil)
    taught = await asyncio.to_thread(lessons.content, pupil) if lessons else None
    try:
        return await tried(base, taught, ask)
    except GenrestreamError:
        if required:
            raise
        return LoadedModel(base.name, base.order, ModelFacts((), {}), base)


async def tried(base: Base, taught: bytes | None, ask: Ask) -> LoadedModel:
    """Once a worker has loaded it. Raises GenrestreamError."""
    name, order = base.name, base.order
    if taught:
        name = ModelName(name.name + TAUGHT, digest_of(taught))
        order = Load(name.digest, name.name, taught)
    facts = (await ask(order)).facts
    assert facts
    return LoadedModel(name, order, facts, base)


def model_name(name: str, content: bytes) -> ModelName:
    return ModelName(short_name(name), digest_of(content))


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]
