"""Runs blocking code for the event loop, in threads that never delay the program's exit."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Iterator
from concurrent.futures import Future
from queue import SimpleQueue
from typing import TypeVar

T = TypeVar("T")


async def iterate_in_thread(items: Iterator[T]) -> AsyncGenerator[T, None]:
    """Yield the items of a blocking iterator, which runs in a new daemon thread.

    Unlike `asyncio.to_thread`, a call that hangs does not keep the process alive. The thread
    computes one item for each request. An item of None ends the iteration.
    """
    requests = SimpleQueue[Future[T | None] | None]()

    def serve() -> None:
        while request := requests.get():
            if request.set_running_or_notify_cancel():
                try:
                    request.set_result(next(items, None))
                except Exception as error:
                    request.set_exception(error)

    threading.Thread(target=serve, name="iterator", daemon=True).start()
    try:
        while True:
            requests.put(request := Future[T | None]())
            if (item := await asyncio.wrap_future(request)) is None:
                return
            yield item
    finally:
        requests.put(None)
