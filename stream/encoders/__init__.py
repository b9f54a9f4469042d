"""Downloads and runs encoders: pretrained networks that turn audio into descriptors.

An encoder's input is a *patch*, which is a few seconds of audio. To add an encoder, write a module
that defines its `Encoder`, and list that in ENCODERS.
"""

import os

from .musicnn import MUSICNN
from .spec import Encoder
from .whisper import WHISPER

# ONNX Runtime may send telemetry while it is imported, before its API can turn that off.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__all__ = ["ENCODERS", "MUSICNN", "WHISPER", "Encoder"]

ENCODERS: dict[str, Encoder] = {encoder.name: encoder for encoder in (MUSICNN, WHISPER)}
