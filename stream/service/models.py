"""Loads the models that the daemon uses.

The service reads each model file once and sends its content to the workers. A file that changes
later therefore has no effect until a reload.
"""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable

from ..errors import GenrestreamError
from ..model.catalogue import (
    BEST_DEFAULT,
    BUNDLED,
    model_path,
    read_model_bytes,
    resolve_default,
    short_name,
)
from ..outputs.live_state import BaseModel, LoadedModel
from ..store.model_versions import ModelVersions
from ..store.records import ModelName
from ..worker.messages import LoadModel, ModelFacts, Reply

TAUGHT_SUFFIX = "+corrections"  # added to the name of a model that has learned corrections
EARLIER_DEFAULT = "neural"  # its model versions carry over when `default` becomes the best model

AskWorker = Callable[[LoadModel], Awaitable[Reply]]


async def load_model(
    name: str, ask: AskWorker, versions: ModelVersions | None, *, required: bool
) -> LoadedModel:
    """Load the named model, or its active version that was retrained on the owner's corrections.

    `ask` sends the model to a worker. Raises GenrestreamError if the file cannot be read, or if the
    worker cannot load a `required` model. Any other model that the worker cannot load is returned
    without genres, and only the sources that use it fail.
    """
    chosen = resolve_default(
        name
    )  # only once, because a download may change the result at any moment
    content = await asyncio.to_thread(read_model_bytes, chosen)
    base_name = model_name(chosen, content)
    base_model_id = chosen if name in BUNDLED else base_name.digest
    order = LoadModel(base_name.digest, str(model_path(chosen)), content)
    base = BaseModel(base_name, order, base_model_id)
    if versions and name == "default" and base_model_id == BEST_DEFAULT:
        await asyncio.to_thread(versions.inherit, base_model_id, EARLIER_DEFAULT)
    taught = await asyncio.to_thread(versions.content, base_model_id) if versions else None
    try:
        return await load_version(base, taught, ask)
    except GenrestreamError:
        if required:
            raise
        return LoadedModel(base.name, base.order, ModelFacts((), {}), base)


async def load_version(base: BaseModel, taught: bytes | None, ask: AskWorker) -> LoadedModel:
    """Have a worker load a version of `base` that was retrained on the owner's corrections.

    `taught` is the content of that version's file, or None to load `base` itself. Raises
    GenrestreamError if the worker cannot load the model.
    """
    name, order = base.name, base.order
    if taught:
        name = ModelName(name.name + TAUGHT_SUFFIX, digest_of(taught))
        order = LoadModel(name.digest, name.name, taught)
    facts = (await ask(order)).facts
    assert facts
    if taught and base.base_model_id in BUNDLED:  # it may have been taught on an earlier default
        name = name._replace(name=facts.recipe + TAUGHT_SUFFIX)
    return LoadedModel(name, order, facts, base)


def model_name(name: str, content: bytes) -> ModelName:
    """Return the short name and the content digest that identify a model in the history."""
    return ModelName(short_name(name), digest_of(content))


def digest_of(content: bytes) -> str:
    """Return a short hash that identifies the content of a model file."""
    return hashlib.sha256(content).hexdigest()[:12]
