"""Fetches the makers' wheel through pip, which knows the user's index, proxy and certificates."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from ..errors import GenrestreamError
from .weights import REQUIREMENT, WHEEL


def download(folder: Path) -> Path:
    """Put the wheel in a scratch folder. pip shows its progress on standard error."""
    environment = dict(os.environ)
    if index := environment.get("UV_DEFAULT_INDEX") or environment.get("UV_INDEX_URL"):
        environment.setdefault("PIP_INDEX_URL", index)
    # A wheel is only data: nothing of the package is installed or run.
    options = ["--no-deps", "--only-binary=:all:", "--disable-pip-version-check", "--dest", folder]
    command = [_python_with_pip(folder), "-m", "pip", "download", *options, REQUIREMENT]
    subprocess.call(command, stdout=sys.stderr, env=environment)  # type: ignore[arg-type]
    if not (folder / WHEEL).exists():
        raise GenrestreamError(
            f"could not download {WHEEL}: check the network and your package index, "
            f"or fetch that file elsewhere and give it with --from"
        )
    return folder / WHEEL


def _python_with_pip(folder: Path) -> str:
    if find_spec("pip"):
        return sys.executable
    if subprocess.call([sys.executable, "-m", "venv", folder / "venv"], stdout=subprocess.DEVNULL):
        raise GenrestreamError(
            f"this Python has neither pip nor ensurepip: install python3-venv, "
            f"or fetch {WHEEL} elsewhere and give it with --from"
        )
    return str(folder / "venv" / ("Scripts" if os.name == "nt" else "bin") / "python")
