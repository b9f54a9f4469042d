"""The worker's entry point: `python -m genrestream.worker LINK LIFELINE`.

Both arguments are the numbers of inherited sockets. LINK carries the messages. LIFELINE carries
nothing, and closes when the service exits.
"""

import ctypes
import faulthandler
import os
import signal
import socket
import sys
import threading
from contextlib import suppress

PR_SET_PDEATHSIG = 1


def main() -> None:
    """Make this process exit when the service does, and then carry out the service's requests."""
    # These signals reach the whole process group. Ignore them: the service first collects our
    # open segments, and then stops us.
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    if sys.platform == "linux":  # then even a worker that hangs ends with the service
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    faulthandler.enable(all_threads=False)  # a crash in FFmpeg leaves a trace for the bug report
    # Winsock may not accept an inherited handle as a socket, but always accepts a duplicate.
    link, lifeline = (socket.socket(fileno=socket.dup(int(number))) for number in sys.argv[1:])
    threading.Thread(target=_exit_when_closed, args=[lifeline], daemon=True).start()
    from .process import work

    work(link)
    os._exit(0)  # a thread may be waiting for a pipe or a name server


def _exit_when_closed(lifeline: socket.socket) -> None:
    """Exit the process when the service closes the lifeline, even if the event loop hangs."""
    with suppress(OSError):
        lifeline.recv(1)
    os._exit(1)


if __name__ == "__main__":
    main()
