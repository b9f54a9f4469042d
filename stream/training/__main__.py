"""The subprocess that trains a model on the user's corrections, for a running daemon.

It reads one Task from standard input and writes one Result to standard output, both as msgpack.
"""

import os
import signal
import sys


def main() -> None:
    import msgspec

    from ..errors import GenrestreamError
    from ..store.model_versions import Result, Task
    from .corrections import carry_out

    try:
        result = carry_out(msgspec.msgpack.decode(sys.stdin.buffer.read(), type=Task))
    except GenrestreamError as error:
        result = Result(refusal=str(error))
    sys.stdout.buffer.write(msgspec.msgpack.encode(result))


signal.signal(signal.SIGINT, signal.SIG_DFL)
if sys.platform != "win32":
    os.nice(19)  # live analysis comes first, even during the slow imports in `main`
main()
