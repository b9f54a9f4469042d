"""Retrains a model on the owner's corrections in the background, and switches model versions."""

import asyncio
import logging
import os
from pathlib import Path
from subprocess import PIPE

import msgspec

from ..common.background import background_python
from ..errors import GenrestreamError
from ..outputs.live_state import LoadedModel
from ..store.history import History
from ..store.model_versions import TeachingResult, TeachingTask
from .models import digest_of, load_version
from .stations import ConflictError, exclusive_change
from .supervisor import Supervisor

TIMEOUT_S = 6 * 3600  # long, because training gets only the CPU time that analysis leaves

log = logging.getLogger("genrestream")


class Teacher:
    """Retrains models on the owner's corrections, one at a time, and activates their versions."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._job: asyncio.Task[None] | None = None
        self.base_model_id: str | None = None  # of the model that is being taught now
        self.problems: dict[str, str] = {}  # the last training's error, by base model

    @property
    def models(self) -> dict[str, LoadedModel]:
        """Return the version in use of each configured model, by the id of the original model."""
        models = self._supervisor.current.models.values()
        return {model.base.base_model_id: model for model in models}

    def start(self, model: LoadedModel) -> None:
        """Start retraining a model on the stored corrections. The result is saved, not activated.

        Raises GenrestreamError if there is no history, or if a model is already being retrained.
        """
        history = self._supervisor.history_reader.existing()
        if self.base_model_id:
            raise ConflictError("a model is learning now: wait until it has finished")
        self.base_model_id = model.base.base_model_id
        self.problems.pop(self.base_model_id, None)
        self._job = asyncio.create_task(self._teach(model, history))

    async def use(self, model: LoadedModel, digest: str | None) -> None:
        """Activate the retrained version with the file hash `digest`, or for None the original.

        If that fails, this raises GenrestreamError and changes nothing.
        """
        supervisor, base_model_id = self._supervisor, model.base.base_model_id
        versions = History(supervisor.history_reader.existing()).model_versions
        async with exclusive_change(supervisor) as current:
            content = None
            if digest:
                content = await asyncio.to_thread(versions.content, base_model_id, digest)
                if not content:
                    raise ConflictError("that taught model is no longer kept: teach it again")
            chosen = await load_version(model.base, content, supervisor.ask)
            known = {
                n: chosen if m.base.base_model_id == base_model_id else m
                for n, m in current.models.items()
            }
            plan = await supervisor.plan(
                current.config, current.added, known=known, optional=current.added
            )
            await asyncio.to_thread(versions.use, base_model_id, digest)
            await supervisor.apply(plan)
        log.info("the model is now %s (%s)", *chosen.name)

    async def _teach(self, model: LoadedModel, history: Path) -> None:
        """Train and save a new model version, or note in `problems` why that failed."""
        versions, base_model_id = History(history).model_versions, model.base.base_model_id
        try:
            kept = await asyncio.to_thread(versions.of, base_model_id)
            active = [version for version in kept if version.digest == model.name.digest]
            learned = active[0].model_version.learned if active else []
            base_content = model.base.order.content
            task = TeachingTask(os.fsencode(history), base_content, model.order.content, learned)
            result = await _train_in_subprocess(task)
            if not result.model_version:
                raise GenrestreamError(result.refusal)
            digest = digest_of(result.content)
            await asyncio.to_thread(
                versions.add, base_model_id, digest, result.model_version, result.content
            )
        except GenrestreamError as error:
            self.problems[base_model_id] = str(error)
        finally:
            self.base_model_id = None


async def _train_in_subprocess(task: TeachingTask) -> TeachingResult:
    """Run a training task in a separate process, and return its result.

    Raises GenrestreamError if the process dies or takes too long. Cancelling kills the process.
    """
    trainer = background_python("-m", "genrestream.training", stdin=PIPE, stdout=PIPE)
    try:
        async with trainer as process, asyncio.timeout(TIMEOUT_S):
            answer, _ = await process.communicate(msgspec.msgpack.encode(task))
        return msgspec.msgpack.decode(answer, type=TeachingResult)
    except (TimeoutError, msgspec.DecodeError) as error:
        raise GenrestreamError("learning failed: check the log and the free memory") from error
