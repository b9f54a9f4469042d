"""Tells systemd that the daemon is ready and alive. Without systemd, this does nothing."""

import asyncio
import os
import socket
import sys
from contextlib import suppress


def notify(message: str) -> None:
    """Send a state such as "READY=1" to systemd, if systemd started this process."""
    if sys.platform != "win32" and (address := os.environ.get("NOTIFY_SOCKET")):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.setblocking(False)
            channel.sendto(message.encode(), "\0" + address[1:] if address[0] == "@" else address)


def logs_to_journal() -> bool:
    """Return whether standard error goes to systemd's journal.

    Desktop terminals also inherit JOURNAL_STREAM, so its value is compared with the real stream.
    """
    stderr = os.fstat(2)
    return os.environ.get("JOURNAL_STREAM") == f"{stderr.st_dev}:{stderr.st_ino}"


async def feed_watchdog() -> None:
    """Tell systemd's watchdog at regular intervals that the event loop still runs.

    The state of stations and workers does not count, because the daemon recovers those itself.
    """
    microseconds = os.environ.get("WATCHDOG_USEC", "")
    while microseconds.isdecimal() and int(microseconds):
        notify("WATCHDOG=1")
        await asyncio.sleep(int(microseconds) / 3e6)  # three times within systemd's limit
