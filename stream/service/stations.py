"""Adds, changes, removes and tests stations through the API while the daemon runs."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from ..errors import GenrestreamError
from ..store.stations import StoredStations
from ..worker.messages import Reply, TryStation
from .config import MAX_SOURCES, Table, unused_name
from .pool import ask_new_worker
from .supervisor import ChangePlan, Supervisor

MAX_TRIALS = 4  # stations being tested at the same time; each takes a process


class ConflictError(GenrestreamError):
    """The request is valid, but the daemon's present state does not allow it."""


@asynccontextmanager
async def exclusive_change(supervisor: Supervisor) -> AsyncIterator[ChangePlan]:
    """Hold the supervisor's change lock, and yield the running configuration and its models.

    Raises ConflictError if the daemon is stopping.
    """
    if not supervisor.stopping:
        async with supervisor.change_lock:
            if not supervisor.stopping:
                yield supervisor.current
                return
    raise ConflictError("the daemon is stopping")


class StationManager:
    """Adds, changes and removes stations through the API. Configured sources cannot be changed.

    A method that fails raises GenrestreamError and changes nothing.
    """

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._trials = asyncio.Semaphore(MAX_TRIALS)

    @property
    def kept(self) -> bool:
        """Return whether stations added through the API are stored, and so survive a restart."""
        return bool(self._supervisor.current.config.stations)

    async def put(self, name: str | None, table: Table, *, replace: bool) -> str:
        """Add a station and return its name, which is made from its URL if `name` is None.

        `table` holds its settings. If the API has already added a station of that name, that is an
        error unless `replace` is true.
        """
        async with exclusive_change(self._supervisor) as current:
            name = name or unused_name(current.config.parse_added_source(name, table), {})
            if name in current.added and not replace:
                raise ConflictError(
                    f"there is already a source {name!r}: "
                    "choose another name, or replace it with PUT"
                )
            await self._put(name, table)
            return name

    async def patch(self, name: str, changes: Table) -> None:
        """Change some settings of a station added through the API. None restores a default."""
        async with exclusive_change(self._supervisor) as current:
            table = current.added.get(name, {}) | changes
            await self._put(name, {key: value for key, value in table.items() if value is not None})

    async def remove(self, name: str) -> None:
        """Stop and remove a station added through the API. Its segments stay in the history."""
        async with exclusive_change(self._supervisor) as current:
            self._refuse_configured(name)
            others = {other: table for other, table in current.added.items() if other != name}
            await self._change(name, others, lambda stored: stored.remove(name))

    async def test_station(self, table: Table) -> Reply:
        """Test whether a station plays, without adding it. The reply's `refusal` says why not."""
        settings = self._supervisor.current.config.parse_added_source(None, table)
        if self._trials.locked():
            raise ConflictError("other stations are being tried: try again in a moment")
        async with self._trials:
            try:
                return await ask_new_worker(TryStation(settings))
            except GenrestreamError as error:
                return Reply(str(error))

    def _refuse_configured(self, name: str) -> None:
        """Raise ConflictError if the source is from the configuration or the command line."""
        if name in self._supervisor.current.config.sources:
            origin = "the configuration or the command line"
            raise ConflictError(f"{name!r} is from {origin}, and can only be changed there")

    async def _put(self, name: str, table: Table) -> None:
        current = self._supervisor.current
        self._refuse_configured(name)
        current.config.parse_added_source(name, table)
        if len({*current.sources, name}) > MAX_SOURCES:
            raise ConflictError(f"a daemon takes at most {MAX_SOURCES:,} sources")
        added = current.added | {name: table}
        await self._change(name, added, lambda stored: stored.put(name, table))

    async def _change(
        self, name: str, added: dict[str, Table], store: Callable[[StoredStations], None]
    ) -> None:
        """Apply a change to the station `name`. `added` is the new set of all API-added stations.

        `store` saves the change. It is called only after the models have loaded and the history has
        opened.
        """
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
