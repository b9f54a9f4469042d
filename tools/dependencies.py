"""Checks that the declared dependencies work on the platforms and Pythons that the README lists.

python tools/dependencies.py wheels    checks that every dependency has a wheel for each of them
python tools/dependencies.py lowest    runs the tests with the lowest declared versions
python tools/dependencies.py newest    runs the tests on the newest Python; needs micromamba

The tests run in a clone of the last commit, and use the corpus only if GENRESTREAM_CORPUS is set.
"""

import os
import re
import subprocess
import sys

from platforms import ROOT, UV, call, conda_python, main, new_environment

PYTHONS = ("3.11", "3.12", "3.13", "3.14", "3.15")
# Maps a platform's name in the README to uv's name and the oldest macOS to support.
PLATFORMS = {
    "Linux x86-64": ("x86_64-manylinux_2_28", ""),
    "Linux ARM64": ("aarch64-manylinux_2_28", ""),
    "Windows x86-64": ("x86_64-pc-windows-msvc", ""),
    "macOS 14 or later, Apple Silicon": ("aarch64-apple-darwin", "14.0"),
    "macOS 13 or later, Intel": ("x86_64-apple-darwin", "13.0"),
}


def resolve(*options, macos=""):
    """Return the requirements as pinned by uv, or empty bytes if any of them has no wheel."""
    command = (*UV, "pip", "compile", "-q", ROOT / "pyproject.toml", "--only-binary", ":all:")
    variables = os.environ | {"MACOSX_DEPLOYMENT_TARGET": macos}
    return subprocess.run([*command, *options], env=variables, capture_output=True).stdout


def readme_pythons():
    """Return the lowest and the highest Python version that the README lists for each platform."""
    rows = re.findall(
        r"^\| ([^|]+?) \| (3\.\d+) to (3\.\d+) \|",
        (ROOT / "README.md").read_text("utf-8"),
        re.MULTILINE,
    )
    return {name: versions for name, *versions in rows}


def wheels(folder):
    """Print the Pythons for which each platform has all wheels, and fail if the README differs."""
    found = {}
    for name, (platform, macos) in PLATFORMS.items():
        options = ("--python-platform", platform, "--python-version")
        found[name] = [python for python in PYTHONS if resolve(*options, python, macos=macos)]
        print(f"{name}: {', '.join(found[name])}", flush=True)
    for name, (lowest, highest) in readme_pythons().items():
        expected = PYTHONS[PYTHONS.index(lowest) : PYTHONS.index(highest) + 1]
        assert found.pop(name) == list(expected), name
    assert not found, f"the README lacks {found}"


def run_tests(folder, python):
    """Clone the last commit, install it in a new environment for `python`, and run its tests."""
    call("git", "clone", "-q", ROOT, clone := folder / "clone")
    python = new_environment(folder, f"--editable={clone}[dev]", python)
    call(python, "-m", "pip", "list", "--format=freeze")
    call(python, "-m", "pytest", "-q", cwd=clone)


def lowest(folder):
    """Run the tests with the lowest declared version of each direct dependency."""
    pins = resolve("--resolution", "lowest-direct", "--python-version", PYTHONS[0]).decode()
    direct = re.findall(r"^(\S+)\n(?:    #.*\n)*?    #.*pyproject\.toml", pins, re.MULTILINE)
    (constraints := folder / "lowest.txt").write_text("\n".join(direct))
    os.environ["PIP_CONSTRAINT"] = str(constraints)
    assert sys.version.startswith(PYTHONS[0]), f"run this with Python {PYTHONS[0]}"
    run_tests(folder, sys.executable)


def newest(folder):
    """Run the tests on the newest Python that the README lists for Linux x86-64."""
    version = readme_pythons()["Linux x86-64"][1]
    run_tests(folder, conda_python(folder / "python", version) / "bin/python")


if __name__ == "__main__":
    main((wheels, lowest, newest), __doc__)
