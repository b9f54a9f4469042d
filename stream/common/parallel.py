"""Applies a function to many files, with one child process for each CPU core.

`joblib.Parallel` does not serve here. Its processes stay alive for minutes after their parent is
killed, and it prints tracebacks and warnings after a crash or when the output is piped to `head`.
Correcting that takes as much code as this module has.
"""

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


def parallel_map(function: Callable[[Item], Result], files: list[Item]) -> Iterator[Result]:
    """Yield `function(file)` for each file, in the order of the files.

    With only one file or one core, no process is started. Raises GenrestreamError if a child
    process dies, which also ends the work on all later files.
    """
    if (count := min(count_cores(), len(files))) < 2:
        yield from map(function, files)
        return
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _set_up_child)
    on_interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)  # the children inherit this
    # `pool.map` would cancel the remaining futures after an error, and a killed pool fails on that.
    futures = deque(pool.submit(function, file) for file in files)
    signal.signal(signal.SIGINT, on_interrupt)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        for file in files:
            try:
                yield futures.popleft().result()
            except BrokenExecutor as error:
                raise GenrestreamError(
                    f"a process crashed or was killed while it analysed {file} or a file soon "
                    f"after it: that file and all later files have no result"
                ) from error
    finally:  # kill the children, so that Ctrl-C does not wait for a long file
        for child in multiprocessing.active_children():
            child.kill()
        pool.shutdown()


def count_cores() -> int:
    """Return the number of CPU cores that this process may use, within any container's quota."""
    from joblib import cpu_count

    return int(cpu_count())


def _set_up_child() -> None:
    """Make this child process ignore Ctrl-C, and exit as soon as its parent has exited."""

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
