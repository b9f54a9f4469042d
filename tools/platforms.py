"""Installs this checkout in a new environment, and runs `trial.py` there.

python tools/platforms.py windows    installs a wheel under Wine; needs wine, wine64 and micromamba
python tools/platforms.py arm        installs a wheel under QEMU; needs qemu-user-static, micromamba
python tools/platforms.py wheel      installs a wheel on this machine
python tools/platforms.py git        installs the last commit on this machine, from its git URL

`wheel` and `git` run the trial twice: offline, and then with the encoders' weights.
With `--folder`, the installation is kept in that folder.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TRIAL = ROOT / "tools/trial.py"
UV = (sys.executable, "-m", "uv")
QEMU = """#!/bin/sh
# Python sees this script as its executable, so its child processes are emulated too.
exec qemu-aarch64-static -cpu cortex-a72 -L "{0}/aarch64-conda-linux-gnu/sysroot" \\
  -E LD_LIBRARY_PATH="{0}/lib" -0 "$0" "{0}/bin/python3.11" "$@"
"""
# An ARM /proc/cpuinfo. ONNX Runtime crashes on the host's x86 file, which QEMU would pass through.
CPUINFO = """processor\t: {0}
Features\t: fp asimd evtstrm crc32 cpuid
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x0
CPU part\t: 0xd08
CPU revision\t: 3

"""


def call(*command, **options):
    """Run a command, and raise `CalledProcessError` if it fails."""
    subprocess.run([*map(str, command)], check=True, **options)


def built_wheel(folder):
    """Build a wheel of this checkout under `folder`, and return the wheel's path.

    The build uses a copy of the sources, because setuptools would pack whatever an earlier build
    has left in `build/`.
    """
    source = Path(tempfile.mkdtemp(dir=folder))
    for name in ("stream", "models"):
        shutil.copytree(ROOT / name, source / name)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    call(sys.executable, "-m", "build", "--wheel", "--no-isolation", "-q", source)
    return next(source.glob("dist/*.whl"))


def conda_python(folder, version, *arguments):
    """Create a conda environment with this Python version, unless `folder` exists.

    Return `folder`. The remaining arguments are passed to `micromamba create`.
    """
    if not folder.exists():
        options = ("-yq", "-p", folder, "-c", "conda-forge")
        call("micromamba", "create", *options, f"python={version}", *arguments)
    return folder


def cross_install(site, platform, *requirements):
    """Install the requirements for another platform into the site-packages folder `site`."""
    options = ("--python-platform", platform, "--python-version", "3.11", "--target", site)
    call(*UV, "pip", "install", "-q", *options, "--reinstall-package", "genrestream", *requirements)


def new_environment(folder, requirement, python=sys.executable):
    """Install `requirement` in a new virtual environment, and return the path of its Python."""
    call(python, "-m", "venv", folder / "venv")
    call(folder / "venv/bin/python", "-m", "pip", "install", "-q", requirement)
    return folder / "venv/bin/python"


def windows(folder):
    """Install a wheel for Windows, and run the trial under Wine."""
    home = conda_python(folder / "python", "3.11", "--platform", "win-64")
    # Debian 12's Wine cannot load the pydantic that a newer typer brings.
    cross_install(home / "Lib/site-packages", "windows", built_wheel(folder), "typer==0.20.0")
    os.environ |= {
        "WINEPREFIX": str(folder / "wine"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree,mshtml=;ucrtbase=n,b",
    }
    call("winecfg", "-v", "win10")
    try:
        # Ctrl-C needs a console, so stdin is a terminal. Wine writes to a pipe but not to a file.
        command = ("bash", "-o", "pipefail", "-c", '"$@" 2>&1 | cat', "-")
        trial = ("wine", home / "python.exe", TRIAL)
        call(*command, *trial, stdin=os.openpty()[1], start_new_session=True)
    finally:
        subprocess.call(["wineserver", "-k"])


def arm(folder):
    """Install a wheel for Linux on ARM64, and run the trial under QEMU."""
    options = ("--platform", "linux-aarch64", "sysroot_linux-aarch64>=2.28", "libstdcxx")
    home = conda_python(folder / "python", "3.11", *options)
    site = home / "lib/python3.11/site-packages"
    cross_install(site, "aarch64-manylinux_2_28", built_wheel(folder))
    (proc := home / "aarch64-conda-linux-gnu/sysroot/proc").mkdir(exist_ok=True)
    (proc / "cpuinfo").write_text("".join(map(CPUINFO.format, range(os.cpu_count()))))
    (python := home / "bin/emulated").write_text(QEMU.format(home))
    python.chmod(0o755)
    call(python, TRIAL, "--offline")
    call(python, TRIAL, "--only", "classify")  # emulated encoders are too slow for live audio


def wheel(folder, requirement=None):
    """Install `requirement`, or else a new wheel, and run the trial offline and with weights."""
    python = new_environment(folder, requirement or built_wheel(folder))
    size = sum(file.lstat().st_size for file in (folder / "venv").rglob("*"))
    print(f"The installation takes {size / 1e6:.0f} MB.", flush=True)
    call(python, TRIAL, "--offline")
    call(python, TRIAL)


def git(folder):
    """Install the last commit from its git URL, and run the trial offline and with weights."""
    wheel(folder, f"git+{ROOT.as_uri()}")


def main(actions, description):
    """Run the action that the command line names, and pass it a folder to work in."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    by_name = {action.__name__: action for action in actions}
    parser.add_argument("action", choices=by_name, nargs="?", default=actions[0].__name__)
    parser.add_argument("--folder", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := (options.folder or Path(scratch)).resolve()).mkdir(exist_ok=True)
        by_name[options.action](folder)


if __name__ == "__main__":
    main((windows, arm, wheel, git), __doc__)
