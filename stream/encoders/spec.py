"""What genrestream needs to know about a pretrained network.

Mel spectrograms as librosa defines them, which is what the encoders were trained on.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..audio import Floats
from ..audio.filterbanks import hann, triangles

OnProgress = Callable[[int], None]  # is told how many bytes have arrived


class WeightsSource(Protocol):
    """Where the makers publish their weights. Both methods raise GenrestreamError."""

    @property
    def file_name(self) -> str:
        """The name of the published file, which an offline machine can be given."""

    def download(self, partial: Path, on_progress: OnProgress) -> bytes:
        """Return the weights. A source that can resume keeps what has arrived in `partial`."""

    def read(self, file: Path) -> bytes:
        """Return the weights from a copy of the published file. Also raises OSError."""


@dataclass(frozen=True, eq=False)
class Encoder:
    name: str  # also of its descriptor family
    credit: str  # a sentence that names its makers and its licence
    source: WeightsSource
    sha256: str  # of the weights that the source returns
    download_bytes: int
    file_name: str  # of the converted network
    convert: Callable[[bytes], bytes]  # from those weights to an ONNX model
    features: Callable[[Floats], Floats]  # from a patch of samples to that model's input
    width: int  # of its output
    patch_steps: int  # the length of a patch, in steps of 0.5 s
    first_patch_steps: int
    # At first, each patch follows the last. Then the pauses between them grow, up to this.
    longest_pause_steps: int
    # A costly encoder hears no more than this many steps without a pause, even of a file. It uses
    # only spare CPU time in a daemon, so a model must be able to answer without it.
    costly_after_steps: int | None = None

    @property
    def is_costly(self) -> bool:
        return self.costly_after_steps is not None


_LOG_STEP = np.log(6.4) / 27


class MelSpectrogram:
    """Uses Slaney's mel scale: steps of 200/3 Hz up to 1 kHz, then equal ratios up to 8 kHz."""

    def __init__(self, bands: int, window_samples: int, hop_samples: int) -> None:
        mels = np.linspace(0, 15 + np.log(8) / _LOG_STEP, bands + 2)
        self.corners_hz = np.where(
            mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) * _LOG_STEP)
        )
        areas = (self.corners_hz[2:] - self.corners_hz[:-2]) / 2
        filters = triangles(self.corners_hz, window_samples, window_samples // 2 + 1)
        self._filters = (filters.T / areas).astype(np.float32)
        self._window, self._hop = hann(window_samples), hop_samples

    def powers(self, samples: Floats) -> Floats:
        """Return an array shaped (frames, bands), of the frames that lie wholly in the samples."""
        frames = sliding_window_view(samples, len(self._window))[:: self._hop]
        return np.asarray(np.abs(np.fft.rfft(frames * self._window)) ** 2 @ self._filters)


def with_rms(samples: Floats, rms: float) -> Floats:
    return np.asarray((samples - samples.mean()) * (rms / (samples.std() + 1e-9)))
