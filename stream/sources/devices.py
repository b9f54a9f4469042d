"""Asks the capture process about sound cards."""

import json
import subprocess
import sys
from typing import Any

from ..errors import GenrestreamError

CAPTURE = (sys.executable, "-P", "-m", f"{__package__}.capture")
ANSWER_S = 20


def ask(*arguments: str) -> dict[str, Any]:
    try:
        done = subprocess.run([*CAPTURE, *arguments], capture_output=True, timeout=ANSWER_S)
    except subprocess.TimeoutExpired as error:
        raise GenrestreamError("the sound system does not answer: restart it") from error
    return read_answer(done.stdout)


def read_answer(line: bytes) -> dict[str, Any]:
    try:
        answer: dict[str, Any] = json.loads(line)
    except ValueError as error:
        raise GenrestreamError("PortAudio failed to start: check the sound system") from error
    if "error" in answer:
        raise GenrestreamError(answer["error"])
    return answer
