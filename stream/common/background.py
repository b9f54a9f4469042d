"""Runs slow work for the event loop, in threads and processes that never delay the exit."""

import asyncio
import subprocess
import sys
import threading
from asyncio.subprocess import Process
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager
from queue import SimpleQueue
from typing import Any, TypeVar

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


@asynccontextmanager
async def background_python(*arguments: str, **options: Any) -> AsyncIterator[Process]:
    """Run Python in a child process, and kill the process if it still runs when the block ends.

    The process has the lowest priority on Windows. On other systems it should call `os.nice`.
    """
    priority = getattr(subprocess, "IDLE_PRIORITY_CLASS", 0)
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-P", *arguments, creationflags=priority, **options
    )
    try:
        yield process
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
