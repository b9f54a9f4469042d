"""Helpers that tests of several packages share."""

import shutil
import subprocess
import sys

import pytest

GENRESTREAM = [sys.executable, "-m", "genrestream"]


def program(name):
    """The path of a system program; the test is skipped where it is missing."""
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def ffmpeg(*arguments):
    subprocess.run([program("ffmpeg"), "-v", "error", "-y", *map(str, arguments)], check=True)


def genrestream(*arguments, **options):
    """Run the real command to its end."""
    command = [*GENRESTREAM, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def assert_refused(result, *words):
    """The command failed with one line that holds all the words."""
    assert result.returncode != 0
    (line,) = result.stderr.strip().splitlines()
    assert all(word in line for word in words), line
