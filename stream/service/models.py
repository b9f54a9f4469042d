"""The models in use. Workers get them from here, so a file that changes later changes nothing."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable

from ..errors import GenrestreamError
from ..model.catalogue import BEST, BUNDLED, model_content, model_path, resolved, short_name
from ..outputs.live_state import Base, LoadedModel
from ..store.model_versions import ModelVersions
from ..store.records import ModelName
from ..worker.messages import Load, ModelFacts, Reply

TAUGHT = "+corrections"  # after the name of a model that has learned them
EARLIER_DEFAULT = "neural"  # what it was taught stays in use when `default` becomes the best model

Ask = Callable[[Load], Awaitable[Reply]]


async def load_model(
    name: str, ask: Ask, model_versions: ModelVersions | None, *, required: bool
) -> LoadedModel:
    """Read a model's file, or what it has been taught since. Raises GenrestreamError.

    If it is not `required`, a model that the worker refuses has no genres, and fails its sources.
    """
    chosen = resolved(name)  # once, since weights may arrive at any moment
    content = await asyncio.to_thread(model_content, chosen)
    known_as = model_name(chosen, content)
    base_model_id = chosen if name in BUNDLED else known_as.digest
    base = Base(known_as, Load(known_as.digest, str(model_path(chosen)), content), base_model_id)
    if model_versions and name == "default" and base_model_id == BEST:
        await asyncio.to_thread(model_versions.inherit, base_model_id, EARLIER_DEFAULT)
    taught = (
        await asyncio.to_thread(model_versions.content, base_model_id) if model_versions else None
    )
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
    if taught and base.base_model_id in BUNDLED:  # it may have been taught on an earlier default
        name = name._replace(name=facts.recipe + TAUGHT)
    return LoadedModel(name, order, facts, base)


def model_name(name: str, content: bytes) -> ModelName:
    return ModelName(short_name(name), digest_of(content))


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]
