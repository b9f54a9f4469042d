"""The service creates sources and outputs without loading what only a worker needs."""

import subprocess
import sys

SCRIPT = """
import sys
import genrestream.service.config
from genrestream.sources.kinds import make_source
from genrestream.sources.source import SourceSettings

for input in ("http://127.0.0.1/a", "udp://127.0.0.1:1", "mic", "push", "-", "demo:", "a.wav"):
    make_source(SourceSettings(input)).name
print(*{"aiohttp", "av", "bs4", "ftfy", "m3u8", "numba"} & sys.modules.keys())
"""


def test_naming_a_source_loads_nothing_slow():
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).split() == []
