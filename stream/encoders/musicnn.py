"""The penultimate layer of MSD_musicnn (Pons and Serra, 2019), on patches of 3 s.

Its input is log₁₀(1 + 10,000 · mel), in 96 bands of power. Each patch is scaled to PATCH_RMS and
cut off at TOP_HZ.

Builds MSD_musicnn as an ONNX graph from the makers' TensorFlow checkpoint.
"""

import math
import zipfile
from io import BytesIO

import numpy as np

from ..audio import Doubles, Floats
from ..audio.filterbanks import TOP_HZ
from .graph import Graph
from .spec import Encoder, MelSpectrogram, with_rms
from .weights import Wheel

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


BATCH_NORM_EPSILON = 1e-3
CHANNEL_BLOCK = 16  # ONNX Runtime convolves whole blocks of channels twice as fast
# The hash pins the checkpoint, so its layout is fixed: positions count float32 values. Each
# trained tensor is followed by the optimiser's two of the same size.
# Name: (position of the bias, shape of the kernel, position of the batch norm that follows).
LAYERS = {
    "timbral38": (19_682, (7, 38, 204), 8),
    "timbral67": (183_086, (7, 67, 204), 3_240),
    "temporal128": (470_726, (128, 51), 4_872),
    "temporal64": (490_463, (64, 51), 5_280),
    "temporal32": (500_408, (32, 51), 5_688),
    "middle1": (505_457, (7, 561, 64), 6_096),
    "middle2": (1_259_633, (7, 64, 64), 6_608),
    "middle3": (1_345_841, (7, 64, 64), 7_120),
    "dense": (1_432_049, (1506, 200), 1_640),
}
LONE_NORMS = {"input": (0, 1), "pooled": (7_632, 1506)}  # name: (position, size)

Weights = dict[str, Floats]


def build_graph(checkpoint: bytes, licence: str) -> bytes:
    """From `patch`, shaped (1, 1, frames, BANDS), to the penultimate layer."""
    graph = MusicnnGraph(_read_checkpoint(np.frombuffer(checkpoint, "<f4")))
    patch = graph.normalise("input", "patch")
    fronts = [
        graph.front(name, patch) for name in LAYERS if name.startswith(("timbral", "temporal"))
    ]
    front = graph.add("Concat", *fronts, axis=1)
    first = graph.middle("middle1", front)
    second = graph.add("Add", first, graph.middle("middle2", first))
    third = graph.add("Add", second, graph.middle("middle3", second))
    features = graph.add("Concat", front, first, second, third, axis=1)
    # Over time: each channel's maximum, then its mean.
    pools = [graph.add(pool, features, axes=[2]) for pool in ("ReduceMax", "ReduceMean")]
    pooled = graph.reshape(graph.add("Concat", *pools, axis=2), 1, -1, 1, 1)
    kernel = graph.weights["dense_kernel"].T[..., None, None]
    dense = graph.add("Conv", graph.normalise("pooled", pooled), kernel)
    return graph.serialise([1, 1, "frames", BANDS], graph.activate("dense", dense), 13, licence)


class MusicnnGraph(Graph):
    """Tensors are shaped (1, channels, frames, bands)."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.weights = weights

    def front(self, name: str, patch: str) -> str:
        # The layer takes the maximum over bands after a norm that may be negative. With that
        # sign moved into the kernel, the maximum can come first, and the rest has little to do.
        signs, kernel = np.sign(self.weights[f"{name}_scale"]), self.weights[f"{name}_kernel"]
        kernel = (kernel * signs).reshape(len(kernel), -1, len(signs)).transpose(2, 0, 1)
        if name.startswith("timbral"):
            highest = self._highest_by_spectra(patch, kernel)
        else:
            highest = self.add("ReduceMax", self._convolve(patch, kernel[:, None]), axes=[3])
        return self.activate(name, self.add("Mul", highest, signs[:, None, None]))

    def middle(self, name: str, features: str) -> str:
        kernel = self.weights[f"{name}_kernel"].T[..., None]
        if spare := -kernel.shape[1] % CHANNEL_BLOCK:
            pads = np.array([(0, 0), (0, spare), (0, 0), (0, 0)])
            features, kernel = self.add("Pad", features, pads.T.ravel()), np.pad(kernel, pads)
        return self.activate(name, self._convolve(features, kernel))

    def activate(self, name: str, products: str) -> str:
        return self.normalise(
            name, self.add("Relu", self._by_channel("Add", products, f"{name}_bias"))
        )

    def normalise(self, name: str, values: str) -> str:
        scaled = self._by_channel("Mul", values, f"{name}_scale")
        return self._by_channel("Add", scaled, f"{name}_shift")

    def _convolve(self, values: str, kernel: Floats) -> str:
        """With zeros around the frames, as TensorFlow's `same` padding places them."""
        frames = kernel.shape[2]
        return self.add("Conv", values, kernel, pads=[(frames - 1) // 2, 0, frames // 2, 0])

    def _highest_by_spectra(self, patch: str, kernel: Floats) -> str:
        """The maximum over bands of a convolution, in a quarter of its multiplications.

        Along the bands, it is a product of spectra. Counted from the middle band, its cosines add
        up to an even part and its sines to an odd one. So even + |odd| is the higher of an output
        and its mirror image, and only half of the outputs need be worked out.
        """
        channels, taps, bands = kernel.shape
        bins, outputs, pads = BANDS // 2, BANDS - bands + 1, [(taps - 1) // 2, taps // 2]
        columns = self.add("Transpose", self.reshape(patch, -1, BANDS))
        spectra = self.add("MatMul", _waves(BANDS).reshape(BANDS, BANDS), columns)
        # For each bin: its cosine at every tap's delay, then its sine; by frames.
        delays = np.eye(taps)[:, None]
        delayed = self.add("Conv", self.reshape(spectra, BANDS, 1, -1), delays, pads=pads)
        delayed = self.reshape(delayed, bins, 2 * taps, -1)
        cosines, sines = np.einsum("kwb,ctb->wkct", _waves(bands), kernel) / bins
        parts = []
        for wave, factors in enumerate([(cosines, sines), (-sines, cosines)]):
            products = self.add("MatMul", np.concatenate(factors, axis=2), delayed)
            inverse = _waves(outputs)[:, wave, outputs // 2 :].T
            parts.append(self.add("MatMul", inverse, self.reshape(products, 1, 1, bins, -1)))
        higher = self.add("Add", parts[0], self.add("Abs", parts[1]))
        highest = self.add("MaxPool", higher, kernel_shape=[outputs - outputs // 2, 1])
        return self.reshape(highest, 1, channels, -1, 1)

    def _by_channel(self, operator: str, values: str, weight: str) -> str:
        return self.add(operator, values, self.weights[weight][:, None, None])


def _waves(size: int) -> Doubles:
    """Each bin's cosine and sine, from the middle. Half a step up, no bin is a constant."""
    turns = np.outer(np.arange(BANDS // 2) + 0.5, np.arange(size) - (size - 1) / 2) / BANDS
    return np.stack([np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)], axis=1)


def _read_checkpoint(values: Floats) -> Weights:
    weights: dict[str, np.ndarray] = {}
    norms = dict(LONE_NORMS)
    for name, (at, shape, norm_at) in LAYERS.items():
        size = shape[-1]
        weights[f"{name}_bias"] = values[at : at + size]
        weights[f"{name}_kernel"] = values[at + 3 * size :][: math.prod(shape)].reshape(shape)
        norms[name] = (norm_at, size)
    for name, (at, size) in norms.items():
        beta, _, _, gamma, _, _, mean, variance = values[at : at + 8 * size].reshape(8, size)
        weights[f"{name}_scale"] = gamma / np.sqrt(variance + np.float32(BATCH_NORM_EPSILON))
        weights[f"{name}_shift"] = beta - mean * weights[f"{name}_scale"]
    return weights
