"""An audio file, played in real time."""

import re
from pathlib import Path

from ..audio.decoding import decode_file, open_file
from .inlet import Inlet
from .playback import in_thread, play
from .source import Source


class File(Source):
    on_air = False

    @staticmethod
    def accepts(input: str) -> bool:
        return not re.search(r"\w\w:/|\w://", input)  # a mistyped URL is not shown as a file's name

    @property
    def name(self) -> str:
        return Path(self.settings.input).stem

    def check(self) -> None:
        if not (path := Path(self.settings.input)).is_fifo():  # looking would use up its start
            open_file(path).close()

    async def run(self, inlet: Inlet) -> None:
        await play(in_thread(decode_file(Path(self.settings.input))), inlet, self.settings.speed)
