"""An audio file, played in real time."""

import os
import re
from pathlib import Path

from ..audio.decoding import decode_file, open_file
from .inlet import Inlet
from .playback import in_thread, play
from .source import Source

# Such a thing may hold a secret, so it must not be shown as a missing file's name.
MISTYPED_URL = re.compile(r"\w\w:/|\w://|:.*@|\?.*=|^[\w-]+(\.[\w-]+)+(:\d+)?/")


class File(Source):
    on_air = False

    @staticmethod
    def accepts(input: str) -> bool:
        return os.path.exists(input) or not MISTYPED_URL.search(input)

    @property
    def name(self) -> str:
        return Path(self.settings.input).stem

    def check(self) -> None:
        path = Path(self.settings.input)
        if os.path.isfile(path) or not os.path.exists(path):  # a named pipe would lose its start
            open_file(path).close()

    async def run(self, inlet: Inlet) -> None:
        await play(in_thread(decode_file(Path(self.settings.input))), inlet, self.settings.speed)
