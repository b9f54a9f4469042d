"""The penultimate layer of MSD_musicnn (Pons and Serra, 2019), on patches of 3 s.

Its input is log₁₀(1 + 10,000 · mel), in 96 bands of power. Each patch is scaled to PATCH_RMS and
cut off at TOP_HZ.
"""

import zipfile
from io import BytesIO

import numpy as np

from ..audio import Floats
from ..audio.filters import TOP_HZ
from .spec import Encoder
from .spectra import MelSpectrogram, with_rms
from .wheels import Wheel

BANDS = 96
PATCH_RMS = 0.12  # about that of the commercial recordings that the network learned from
SPECTROGRAM = MelSpectrogram(BANDS, window_samples=512, hop_samples=256)
TOP_BAND = int(np.searchsorted(SPECTROGRAM.corners_hz[2:], TOP_HZ))
CHECKPOINT = "musicnn/MSD_musicnn/.data-00000-of-00001"
LICENCE = "musicnn-0.1.0.dist-info/LICENSE.md"


def log_mel(samples: Floats) -> Floats:
    """Return the network's input, shaped (1, 1, frames, BANDS)."""
    return np.asarray(np.log10(10_000 * SPECTROGRAM.powers(samples) + 1)[None, None])


def _features(patch: Floats) -> Floats:
    mel = log_mel(with_rms(patch, PATCH_RMS))
    mel[..., TOP_BAND:] = mel[..., TOP_BAND - 1, None]
    return mel


def _convert(wheel: bytes) -> bytes:
    from .musicnn_graph import build_graph  # only converting needs the `onnx` package

    with zipfile.ZipFile(BytesIO(wheel)) as archive:
        return build_graph(archive.read(CHECKPOINT), archive.read(LICENCE).decode())


MUSICNN = Encoder(
    name="musicnn",
    credit="MSD_musicnn is by Jordi Pons and Xavier Serra (2019), under the ISC licence.",
    source=Wheel("musicnn==0.1.0", "musicnn-0.1.0-py3-none-any.whl"),
    sha256="f38a4890c648c1ddbb141c5d96d2b0a8cfcd36746002d896989f7b88beb65cfa",
    download_bytes=29_300_000,
    file_name="msd-musicnn-v1.onnx",
    convert=_convert,
    features=_features,
    width=200,
    patch_steps=6,
    first_patch_steps=5,  # a little short, to be in time for the first answer
    longest_pause_steps=36,
)
