"""The entry point of the `genrestream` command."""

import os
import signal
import sys


def main() -> None:
    """Set up the process before any slow import, and then run the command line."""
    # SIGHUP asks a daemon to reload. Block it until there is a handler, or it kills the daemon.
    configured = any(word.partition("=")[0] == "--config" for word in sys.argv)
    if sys.platform != "win32" and sys.argv[1:2] == ["listen"] and configured:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    # Our matrices are small: more BLAS threads would only waste CPU time and memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from .cli import run

    run()


if __name__ == "__main__":
    main()
