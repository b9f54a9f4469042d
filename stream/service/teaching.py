"""Has the corrections learned in the background, and puts the result to use when asked."""

import asyncio
import logging
import os
import subprocess
import sys
from pathlib import Path

import msgspec

from ..errors import GenrestreamError
from ..outputs.live_state import LoadedModel
from ..store.history import History
from ..store.model_versions import Result, Task
from .models import digest_of, tried
from .stations import ConflictError, turn
from .supervisor import Supervisor

COMMAND = (sys.executable, "-P", "-m", "genrestream.training")
LONGEST_S = 6 * 3600  # it gets only the time that the analysis leaves over

log = logging.getLogger("genrestream")


class Teaching:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._job: asyncio.Task[None] | None = None
        self.base_model_id: str | None = None  # that is learning now
        self.problems: dict[str, str] = {}  # of each base model's last training

    @property
    def models(self) -> dict[str, LoadedModel]:
        """Return the active model version for each base model."""
        return {
            model.base.base_model_id: model for model in self._supervisor.current.models.values()
        }

    def start(self, model: LoadedModel) -> None:
        """Raises GenrestreamError."""
        history = self._supervisor.archive.existing()
        if self.base_model_id:
            raise ConflictError("a model is learning now: wait until it has finished")
        self.base_model_id = model.base.base_model_id
        self.problems.pop(self.base_model_id, None)
        self._job = asyncio.create_task(self._teach(model, history))

    async def use(self, model: LoadedModel, digest: str | None) -> None:
        """Activate a model version, or with None the base model. Raises GenrestreamError."""
        supervisor, base_model_id = self._supervisor, model.base.base_model_id
        versions = History(supervisor.archive.existing()).model_versions
        async with turn(supervisor) as now:
            content = (
                await asyncio.to_thread(versions.content, base_model_id, digest) if digest else None
            )
            if digest and not content:
                raise ConflictError("that taught model is no longer kept: teach it again")
            chosen = await tried(model.base, content, supervisor.ask)
            known = {
                n: chosen if m.base.base_model_id == base_model_id else m
                for n, m in now.models.items()
            }
            plan = await supervisor.plan(now.config, now.added, known=known, optional=now.added)
            await asyncio.to_thread(versions.use, base_model_id, digest)
            await supervisor.apply(plan)
        log.info("the model is now %s (%s)", *chosen.name)

    async def _teach(self, model: LoadedModel, history: Path) -> None:
        versions, base_model_id = History(history).model_versions, model.base.base_model_id
        try:
            kept = await asyncio.to_thread(versions.of, base_model_id)
            learned = next(
                (k.model_version.learned for k in kept if k.digest == model.name.digest), []
            )
            task = Task(
                os.fsencode(history), model.base.order.content, model.order.content, learned
            )
            result = await _carry_out(task)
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


async def _carry_out(task: Task) -> Result:
    process = await asyncio.create_subprocess_exec(
        *COMMAND,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        creationflags=getattr(subprocess, "IDLE_PRIORITY_CLASS", 0),
    )
    try:
        async with asyncio.timeout(LONGEST_S):
            answer, _ = await process.communicate(msgspec.msgpack.encode(task))
        return msgspec.msgpack.decode(answer, type=Result)
    except (TimeoutError, msgspec.DecodeError) as error:
        raise GenrestreamError("learning broke off: see the log, and the free memory") from error
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
