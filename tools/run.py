"""Run genrestream, or its tests, from a checkout on a machine that has only Python.

    python3 tools/run.py listen     any genrestream command and its options
    python3 tools/run.py test       the tests; further arguments go to pytest
    python3 tools/run.py quick      only the core's tests, which need no corpus or other program
    python3 tools/run.py setup      only install, with the developers' tools

The first run makes a virtual environment in .venv and installs the project there.
"""

import os
import signal
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
QUICK_TESTS = ["tests/descriptors", "tests/model", "tests/tagging", "-m", "not corpus", "-n", "2"]


def install(*, dev: bool) -> None:
    """Install the project, unless this pyproject.toml is installed already."""
    wanted = (ROOT / "pyproject.toml").read_bytes()
    stamps = [ENVIRONMENT / name for name in ("installed", "installed-dev")[: 1 + dev]]
    if stamps[-1].exists() and stamps[-1].read_bytes() == wanted:
        return
    print(f"Installing genrestream into {ENVIRONMENT} ...", file=sys.stderr)
    if not stamps[0].exists():
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    target = f"{ROOT}[dev]" if dev else str(ROOT)
    if subprocess.call([PYTHON, "-m", "pip", "install", "-q", "-e", target], stdout=sys.stderr):
        sys.exit("The installation failed: pip's message is above.")
    for stamp in stamps:
        stamp.write_bytes(wanted)


def main(arguments: list[str]) -> None:
    if sys.version_info < (3, 11) or sys.maxsize < 2**32:
        sys.exit("genrestream needs a 64-bit Python 3.11 or later.")
    if arguments[:1] == ["quick"]:
        arguments = ["test", *QUICK_TESTS, *arguments[1:]]
    install(dev=arguments[:1] in (["test"], ["setup"]))
    if arguments[:1] == ["setup"]:
        return
    if arguments[:1] == ["test"]:
        os.chdir(ROOT)
        # Otherwise each of pytest's processes would compile the kernels, and say so in its output.
        subprocess.run([PYTHON, "-m", "genrestream", "compile"], check=True)
        command = [str(PYTHON), "-m", "pytest", *arguments[1:]]
    else:
        command = [str(PYTHON), "-m", "genrestream", *arguments]
    if os.name == "nt":  # its exec does not wait, so stay and leave Ctrl-C to the child
        signal.signal(signal.SIGINT, lambda *_: None)
        sys.exit(subprocess.call(command))
    os.execv(PYTHON, command)


if __name__ == "__main__":
    main(sys.argv[1:])
