"""Maps a function over files in one process for each core."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from typing import TypeVar

from ..errors import GenrestreamError

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_order(
    function: Callable[[Item], Result], files: list[Item], *, spread: bool
) -> Iterator[Result]:
    if not spread or (count := min(cores(), len(files))) < 2:
        yield from map(function, files)
        return
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _become_helper)
    interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)  # which the helpers inherit
    # `pool.map` cancels what is left after an error, and a killed pool trips over that.
    waiting = deque(pool.submit(function, file) for file in files)
    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        for file in files:
            try:
                yield waiting.popleft().result()
            except BrokenExecutor as error:
                raise GenrestreamError(
                    f"a process crashed or was killed at {file}, or just after it: "
                    f"the files from there on have no answer"
                ) from error
    finally:  # Ctrl-C must not wait for a long mix
        for helper in multiprocessing.active_children():
            helper.kill()
        pool.shutdown()


def cores() -> int:
    from joblib import cpu_count  # it heeds a container's quota

    return int(cpu_count())


def _become_helper() -> None:
    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
