"""The source for a microphone or line input. It reads from a `capture` subprocess."""

import asyncio
import json
import subprocess
import sys
from contextlib import suppress
from subprocess import DEVNULL, PIPE
from typing import Any

import numpy as np

from ..errors import GenrestreamError
from .capture import BLOCK_S
from .inlet import Inlet
from .source import Source, SourceSettings

COMMAND = (sys.executable, "-P", "-m", f"{__package__}.capture")
TIMEOUT_S = 20


def query_capture(*arguments: str) -> dict[str, Any]:
    """Run the sound card subprocess (`capture.py`) with these arguments, and return its reply.

    Raises GenrestreamError if the process reports an error or does not answer in time.
    """
    try:
        done = subprocess.run([*COMMAND, *arguments], capture_output=True, timeout=TIMEOUT_S)
    except subprocess.TimeoutExpired as error:
        raise GenrestreamError("the sound system does not answer: restart it") from error
    return _parse_reply(done.stdout)


def _parse_reply(line: bytes) -> dict[str, Any]:
    """Parse the capture process's line of JSON. Raises GenrestreamError if it reports an error."""
    try:
        answer: dict[str, Any] = json.loads(line)
    except ValueError as error:
        raise GenrestreamError("PortAudio failed to start: check the sound system") from error
    if "error" in answer:
        raise GenrestreamError(answer["error"])
    return answer


class Microphone(Source):
    """A sound card's input: `mic` for the default device, or `mic:NAME`."""

    endless = True

    def __init__(self, settings: SourceSettings) -> None:
        super().__init__(settings)
        self._device = settings.input.partition(":")[2]
        self._highest_channel = str(max(settings.channels, default=0))

    @staticmethod
    def accepts(input: str) -> bool:
        return input.partition(":")[0] == "mic"

    @property
    def name(self) -> str:
        return self.settings.input.partition(":")[2] or "mic"

    def check(self) -> None:
        query_capture("check", self._device, self._highest_channel)

    async def run(self, inlet: Inlet, start_s: float = 0.0) -> None:
        arguments = (*COMMAND, "record", self._device, self._highest_channel)
        process = await asyncio.create_subprocess_exec(
            *arguments, stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL
        )
        try:
            assert process.stdout
            await self._receive(process.stdout, inlet)
        except asyncio.IncompleteReadError as error:
            raise GenrestreamError(f"{self._device!r} stopped: is it unplugged?") from error
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.communicate()

    async def _receive(self, output: asyncio.StreamReader, inlet: Inlet) -> None:
        from ..audio.conversion import Converter

        device = _parse_reply(await output.readline())
        self._device = device["name"]  # reconnect to this device even if the default changes
        chosen = [channel - 1 for channel in self.settings.channels] or slice(None)
        converter = Converter(device["rate"])
        while True:
            block = await output.readexactly(1 + 4 * device["frames"] * device["channels"])
            if block[0]:
                inlet.lose(BLOCK_S)  # the card overflowed, and does not say by how much
            samples = np.frombuffer(block[1:], np.float32).reshape(-1, device["channels"])
            inlet.put(converter.convert(samples[:, chosen]))
