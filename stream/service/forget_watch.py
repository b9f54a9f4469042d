"""Keeps a running daemon in step with what `genrestream forget` deletes."""

import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from ..common.timing import GAP_S
from ..store import forgetting
from ..store.forgetting import Forgotten
from ..store.writing import Store
from .board import Board

POLL_S = 0.5
# After the clock is set back, segments that are dated by the old clock end within this time.
SETTLING_S = 5.0


class ForgetWatch:
    def __init__(
        self,
        board: Board,
        on_forgotten: Callable[[Forgotten], None],
        in_thread: Callable[[Callable[[], Any]], Awaitable[Any]],
    ) -> None:
        """`in_thread` runs work in the store's thread."""
        self._board, self._on_forgotten, self._in_thread = board, on_forgotten, in_thread
        self._store: Store | None = None
        self._latest = 0  # the number of the last period that was seen
        self._past_at: dict[Forgotten, float] = {}  # when each last lay in the past; monotonic

    async def look(self, store: Store | None) -> None:
        """Raises GenrestreamError."""
        if store is not self._store:
            self._store, self._latest, self._past_at = store, 0, {}
        if not store:
            return
        if periods := await self._in_thread(partial(forgetting.periods_after, store, self._latest)):
            for period in periods:
                self._on_forgotten(period)
                self._latest, self._past_at[period] = period.number, time.monotonic()
            await self._in_thread(partial(forgetting.mark_applied, store, periods))
        for period, past_at in list(self._past_at.items()):
            if period.until < time.time() + GAP_S:
                self._past_at[period] = time.monotonic()
            elif time.monotonic() - past_at > SETTLING_S:
                # The clock was set back. What is heard from now on was not forgotten.
                await self._in_thread(partial(forgetting.reopen, store, period))
                self._board.reopen(period)
                del self._past_at[period]
