"""The middle of Whisper's encoder (Radford and others, 2022), on patches of 5 s.

It hears the voice, its delivery and its language. Each patch is scaled to PATCH_RMS, and is not
padded to Whisper's usual 30 s. The output is the residual stream after LAYERS layers, with each
frame scaled to zero mean and unit variance, averaged over time.
"""

import numpy as np

from ..audio import Floats
from .hub import HubTensors
from .spec import Encoder
from .spectra import MelSpectrogram, with_rms

LAYERS, WIDTH, HEADS = 7, 768, 12  # of the twelve layers of whisper-small
BANDS, WINDOW_SAMPLES = 80, 400
PATCH_RMS = 0.1
DYNAMIC_RANGE = 8.0  # in powers of ten, below the patch's loudest point
SPECTROGRAM = MelSpectrogram(BANDS, WINDOW_SAMPLES, hop_samples=160)
CREDIT = "Whisper is by OpenAI (Radford and others, 2022), under the Apache 2.0 licence."
SOURCE = HubTensors(
    repository="openai/whisper-small",
    revision="973afd24965f72e36ca33b3055d56a652f456b4d",
    names=rf"model\.encoder\.(conv\d|embed_positions|layers\.[0-{LAYERS - 1}])\..+",
)


def log_mel(samples: Floats) -> Floats:
    """Return Whisper's own input, shaped (1, BANDS, frames)."""
    powers = SPECTROGRAM.powers(np.pad(samples, WINDOW_SAMPLES // 2, "reflect"))[:-1]
    logs = np.log10(np.maximum(powers, 1e-10))
    return np.ascontiguousarray((np.maximum(logs, logs.max() - DYNAMIC_RANGE).T[None] + 4) / 4)


def _convert(tensors: bytes) -> bytes:
    from .runner import has_gpu
    from .whisper_graph import build_graph  # only converting needs the `onnx` package

    return build_graph(tensors, quantised=not has_gpu())


WHISPER = Encoder(
    name="whisper",
    credit=CREDIT,
    source=SOURCE,
    sha256="d6dae4477a9ccb523a08b5f060da2e22ead60edbafa77ce6b64762c7bf43551a",
    download_bytes=210_868_224,
    file_name="whisper-small-7-v1.onnx",
    convert=_convert,
    features=lambda patch: log_mel(with_rms(patch, PATCH_RMS)),
    width=WIDTH,
    patch_steps=10,
    first_patch_steps=10,
    longest_pause_steps=40,  # so that every texture window holds a patch
    costly_after_steps=30,
)
