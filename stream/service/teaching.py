"""Has the corrections learned in the background, and puts the result to use when asked."""

import asyncio
import logging
import os
import subprocess
import sys
from pathlib import Path

import msgspec

from ..errors import GenrestreamError
from ..store.model_versions import ModelVersions, Result, Task
from .models import LoadedModel, digest_of, tried
from .stations import ConflictError, turn
from .supervisor import Supervisor

COMMAND = (sys.executable, "-P", "-m", "genrestream.training")
LONGEST_S = 6 * 3600  # it gets only the time that the analysis leaves over

log = logging.getLogger("genrestream")


class Teaching:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._job: asyncio.Task[None] | None = None
        self.pupil: str | None = None  # that is learning now
        self.problems: dict[str, str] = {}  # of each pupil's last lesson

    @property
    def models(self) -> dict[str, LoadedModel]:
        """Those in use, by pupil."""
        return {model.base.pupil: model for model in self._supervisor.current.models.values()}

    def start(self, model: LoadedModel) -> None:
        """Raises GenrestreamError."""
        history = self._supervisor.archive.existing()
        if self.pupil:
            raise ConflictError("a model is learning now: wait until it has finished")
        self.pupil = model.base.pupil
        self.problems.pop(self.pupil, None)
        self._job = asyncio.create_task(self._teach(model, history))

    async def use(self, model: LoadedModel, digest: str | None) -> None:
        """One of its lessons, or with None none. Raises GenrestreamError."""
        supervisor, pupil = self._supervisor, model.base.pupil
        lessons = ModelVersions(supervisor.archive.existing())
        async with turn(supervisor) as now:
            content = await asyncio.to_thread(lessons.content, pupil, digest) if digest else None
            if digest and not content:
                raise ConflictError("that taught model is no longer kept: teach it again")
            chosen = await tried(model.base, content, supervisor.ask)
            known = {n: chosen if m.base.pupil == pupil else m for n, m in now.models.items()}
            plan = await supervisor.plan(now.config, now.added, known=known, optional=now.added)
            await asyncio.to_thread(lessons.use, pupil, digest)
            await supervisor.apply(plan)
        log.info("the model is now %s (%s)", *chosen.name)

    async def _teach(self, model: LoadedModel, history: Path) -> None:
        lessons, pupil = ModelVersions(history), model.base.pupil
        try:
            kept = await asyncio.to_thread(lessons.of, pupil)
            learned = next((k.lesson.learned for k in kept if k.digest == model.name.digest), [])
            task = Task(
                os.fsencode(history), model.base.order.content, model.order.content, learned
            )
            result = await _carry_out(task)
            if not result.lesson:
                raise GenrestreamError(result.refusal)
            digest = digest_of(result.content)
            await asyncio.to_thread(lessons.add, pupil, digest, result.lesson, result.content)
        except GenrestreamError as error:
            self.problems[pupil] = str(error)
        finally:
            self.pupil = None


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
