"""Pretrained networks that turn a patch of audio into descriptors.

Each encoder has one spec, which says where its weights come from and how to run them. To add
one, write a module with its spec, and list it here.
"""

import os

from .musicnn import MUSICNN
from .spec import Encoder
from .whisper import WHISPER

# ONNX Runtime may send an event as it loads, before its own switch can be reached.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__all__ = ["ENCODERS", "MUSICNN", "WHISPER", "Encoder"]

ENCODERS: dict[str, Encoder] = {encoder.name: encoder for encoder in (MUSICNN, WHISPER)}
