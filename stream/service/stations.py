"""Stations that come and go while the daemon runs."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from ..errors import GenrestreamError
from ..store.stations import Stations
from ..worker.messages import Reply, Try
from .config import MOST_SOURCES, Table, free_name
from .pool import ask_once
from .supervisor import Plan, Supervisor

MOST_TRIALS = 4  # at once: each takes a process


class ConflictError(GenrestreamError):
    """The request is sound, but the daemon's state does not allow it."""


@asynccontextmanager
async def turn(supervisor: Supervisor) -> AsyncIterator[Plan]:
    """To change what runs, given what runs now."""
    if not supervisor.stopping:
        async with supervisor.changing:
            if not supervisor.stopping:
                yield supervisor.current
                return
    raise ConflictError("the daemon is stopping")


class AddedStations:
    """Every method raises GenrestreamError, and then has changed nothing."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._trials = asyncio.Semaphore(MOST_TRIALS)

    @property
    def kept(self) -> bool:
        """Whether they outlast this run."""
        return bool(self._supervisor.current.config.stations)

    async def put(self, name: str | None, table: Table, *, replace: bool) -> str:
        """Returns its name, which is made from the URL if none is given."""
        async with turn(self._supervisor) as now:
            name = name or free_name(now.config.added_source(name, table), {})
            if name in now.added and not replace:
                raise ConflictError(_in_the_way(name, True))
            await self._put(name, table)
            return name

    async def patch(self, name: str, changes: Table) -> None:
        """A key that is None goes back to its default."""
        async with turn(self._supervisor) as now:
            table = now.added.get(name, {}) | changes
            await self._put(name, {key: value for key, value in table.items() if value is not None})

    async def remove(self, name: str) -> None:
        """Its history stays."""
        async with turn(self._supervisor) as now:
            if name in now.config.sources:
                raise ConflictError(_in_the_way(name, False))
            others = {other: table for other, table in now.added.items() if other != name}
            await self._change(name, others, lambda kept: kept.remove(name))

    async def try_out(self, table: Table) -> Reply:
        """Whether it plays. It is not added."""
        settings = self._supervisor.current.config.added_source(None, table)
        if self._trials.locked():
            raise ConflictError("other stations are being tried: try again in a moment")
        async with self._trials:
            try:
                return await ask_once(Try(settings))
            except GenrestreamError as error:
                return Reply(str(error))

    async def _put(self, name: str, table: Table) -> None:
        now = self._supervisor.current
        if name in now.config.sources:
            raise ConflictError(_in_the_way(name, False))
        now.config.added_source(name, table)
        if len({*now.sources, name}) > MOST_SOURCES:
            raise ConflictError(f"a daemon takes at most {MOST_SOURCES:,} sources")
        await self._change(name, now.added | {name: table}, lambda kept: kept.put(name, table))

    async def _change(
        self, name: str, added: dict[str, Table], store: Callable[[Stations], None]
    ) -> None:
        config, models = self._supervisor.current.config, self._supervisor.current.models
        try:
            plan = await self._supervisor.plan(
                config, added, known=models, optional=added.keys() - {name}
            )
            if config.stations:
                await asyncio.to_thread(store, config.stations)
        except GenrestreamError as error:
            raise ConflictError(str(error)) from error
        await self._supervisor.apply(plan, retry=[name])


def _in_the_way(name: str, added: bool) -> str:
    if added:
        return f"there is already a source {name!r}: choose another name, or replace it with PUT"
    return f"{name!r} is from the configuration or the command line, and can only be changed there"
