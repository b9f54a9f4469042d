import subprocess
import sys

import pytest

from tests.support import genrestream


@pytest.mark.parametrize("arguments", ["--help", "--version", "train --help", "models get --help"])
def test_help_loads_nothing_slow(arguments, unmeasured):
    command = [sys.executable, "-X", "importtime", "-m", "genrestream", *arguments.split()]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "genrestream.cli.listen" in modules
    assert not modules & {"asyncio", "av", "filelock", "numba", "numpy", "sqlite3"}


def test_no_summary_is_cut_short_in_the_list_of_commands():
    commands = genrestream("--help").stdout.partition("Commands:")[2]
    assert "listen" in commands and "..." not in commands
