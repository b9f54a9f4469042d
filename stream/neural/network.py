"""MSD_musicnn up to its penultimate layer, as plain matrix products."""

from functools import cache

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from ..audio import Floats
from ..descriptors.dsp import hann, triangles
from . import weights

HOP = 256
WINDOW = hann(512)
MELS = 96
EMBEDDING_SIZE = 200

# Slaney's mel scale, in steps of 200/3 Hz up to 1 kHz and in equal ratios above, to 8 kHz.
_LOG_STEP = np.log(6.4) / 27
_MEL = np.linspace(0, 15 + np.log(8) / _LOG_STEP, MELS + 2)
CORNERS_HZ = np.where(_MEL < 15, _MEL * 200 / 3, 1000 * np.exp((_MEL - 15) * _LOG_STEP))
_AREAS = (CORNERS_HZ[2:] - CORNERS_HZ[:-2]) / 2
FILTERS = (triangles(CORNERS_HZ, len(WINDOW), len(WINDOW) // 2 + 1).T / _AREAS).astype(np.float32)


def log_mel(samples: Floats) -> Floats:
    """The network's input, shaped (frames, MELS)."""
    spectrum = scipy.fft.rfft(sliding_window_view(samples, len(WINDOW))[::HOP] * WINDOW)
    return np.log10(10_000 * (np.abs(spectrum) ** 2 @ FILTERS) + 1)  # type: ignore[no-any-return]


class Network:
    def __init__(self, arrays: weights.Weights) -> None:
        self._arrays = arrays
        # A front-end layer takes the maximum over frequency after a norm that may be negative.
        # With that sign moved into the kernel, the maximum can come first, on far fewer values.
        self._signs = {name: np.sign(arrays[f"{name}_scale"]) for name in weights.LAYERS}
        self._front = {
            name: arrays[f"{name}_kernel"].swapaxes(0, -2).reshape(-1, len(signs)) * signs
            for name, signs in self._signs.items()
            if name.startswith(("timbral", "temporal"))
        }

    def embed(self, patch: Floats) -> Floats:
        """The 200 values for a log-mel patch. The network was trained on 187 frames, or 3 s."""
        patch = self._normalise("input", patch)
        front = np.hstack(
            [self._timbral(name, patch) for name in ("timbral38", "timbral67")]
            + [self._temporal(name, patch) for name in ("temporal128", "temporal64", "temporal32")]
        )
        first = self._middle("middle1", front)
        second = first + self._middle("middle2", first)
        third = second + self._middle("middle3", second)
        features = np.hstack([front, first, second, third])
        pooled = np.stack([features.max(axis=0), features.mean(axis=0)], axis=1).ravel()
        dense = self._normalise("pooled", pooled) @ self._arrays["dense_kernel"]
        return self._activate("dense", dense)

    def _timbral(self, name: str, patch: Floats) -> Floats:
        # With 7 frames side by side under each band, every run of bands is a plain slice.
        stacked = sliding_window_view(_padded(patch, 7), 7, axis=0).reshape(len(patch), -1)
        kernel = self._front[name]
        highest = stacked[:, : len(kernel)] @ kernel
        product = np.empty_like(highest)
        for start in range(7, stacked.shape[1] - len(kernel) + 1, 7):
            np.matmul(stacked[:, start : start + len(kernel)], kernel, out=product)
            np.maximum(highest, product, out=highest)
        return self._activate(name, highest * self._signs[name])

    def _temporal(self, name: str, patch: Floats) -> Floats:
        kernel = self._front[name]
        runs = sliding_window_view(_padded(patch, len(kernel)), len(kernel), axis=0)
        highest = np.concatenate([(some @ kernel).max(axis=1) for some in np.array_split(runs, 8)])
        return self._activate(name, highest * self._signs[name])

    def _middle(self, name: str, features: Floats) -> Floats:
        kernel = self._arrays[f"{name}_kernel"]
        padded = _padded(features, len(kernel))
        products = [padded[i : i + len(features)] @ tap for i, tap in enumerate(kernel)]
        return self._activate(name, np.sum(products, axis=0))

    def _activate(self, name: str, products: Floats) -> Floats:
        return self._normalise(name, np.maximum(products + self._arrays[f"{name}_bias"], 0))

    def _normalise(self, name: str, values: Floats) -> Floats:
        return values * self._arrays[f"{name}_scale"] + self._arrays[f"{name}_shift"]


def _padded(frames: Floats, kernel_length: int) -> Floats:
    """Zeros around the frames, as TensorFlow's `same` padding places them."""
    return np.pad(frames, (((kernel_length - 1) // 2, kernel_length // 2), (0, 0)))


@cache
def shared_network() -> Network:
    """The one copy of the weights that all sources use."""
    return Network(weights.load())
