"""The subprocess that trains a model on the user's corrections, for a running daemon.

It reads a TeachingTask from standard input and prints a TeachingResult, both as msgpack.
"""

import os
import signal
import sys


def main() -> None:
    import msgspec

    from ..errors import GenrestreamError
    from ..store.model_versions import TeachingResult, TeachingTask
    from .corrections import teach_model

    try:
        result = teach_model(msgspec.msgpack.decode(sys.stdin.buffer.read(), type=TeachingTask))
    except GenrestreamError as error:
        result = TeachingResult(refusal=str(error))
    sys.stdout.buffer.write(msgspec.msgpack.encode(result))


signal.signal(signal.SIGINT, signal.SIG_DFL)
if sys.platform != "win32":
    os.nice(19)  # live analysis comes first, even during the slow imports in `main`
main()
