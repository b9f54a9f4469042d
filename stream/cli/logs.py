"""The daemon's log, on standard error."""

import logging
import os
import queue
import sys
import threading
from contextlib import suppress

MOST_WAITING = 2_000  # lines; beyond this, new ones are dropped
PATIENCE_S = 1.0  # at the end, with a reader that takes nothing
SYSLOG_PRIORITIES = {logging.WARNING: 4, logging.INFO: 6}


class LogHandler(logging.Handler):
    """One line a record, written from a thread: a log that nobody reads must hold nothing up."""

    def __init__(self, *, journal: bool) -> None:
        """journald adds the time itself, and reads a priority before each line."""
        super().__init__()
        self._journal = journal
        self.formatter = logging.Formatter("%(asctime)s " * (not journal) + "%(message)s", "%F %T")
        self._waiting = queue.SimpleQueue[str]()
        self._writer = threading.Thread(target=self._write, name="log", daemon=True)
        self._writer.start()

    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"<{SYSLOG_PRIORITIES.get(record.levelno, 3)}>" if self._journal else ""
        if self._waiting.qsize() < MOST_WAITING:
            self._waiting.put(f"{prefix}{self.format(record)}\n")

    def close(self) -> None:
        self._waiting.put("")
        self._writer.join(PATIENCE_S)
        super().close()

    def _write(self) -> None:
        while line := self._waiting.get():
            with suppress(OSError):
                if sys.stderr is sys.__stderr__:  # its buffer's lock would hang the exit
                    os.write(2, line.encode(errors="replace"))
                else:  # the live view has taken it over
                    sys.stderr.write(line)
