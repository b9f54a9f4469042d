"""Defines the encoder `musicnn`: the penultimate layer of MSD_musicnn (Pons and Serra, 2019).

It encodes 3 s of audio at a time, scaled to an RMS of 0.12. The network's input is log₁₀(1 + 10,000
· mel), for the power in 96 mel bands. Bands above 7 kHz repeat the last band below that frequency.
The output has 200 values. The ONNX graph is built here from the authors' TensorFlow checkpoint.
"""

import math
import zipfile
from io import BytesIO

import numpy as np

from ..audio import Doubles, Floats
from ..audio.filterbanks import TOP_HZ, MelSpectrogram
from .spec import Encoder, Graph, scale_to_rms
from .weights import Wheel

BANDS = 96
PATCH_RMS = 0.12  # about the level of the commercial recordings that the network was trained on
SPECTROGRAM = MelSpectrogram(BANDS, window_samples=512, hop_samples=256)
TOP_BAND = int(np.searchsorted(SPECTROGRAM.corners_hz[2:], TOP_HZ))
CHECKPOINT = "musicnn/MSD_musicnn/.data-00000-of-00001"
LICENCE = "musicnn-0.1.0.dist-info/LICENSE.md"

BATCH_NORM_EPSILON = 1e-3
CHANNEL_BLOCK = 16  # ONNX Runtime convolves whole blocks of channels twice as fast
# The SHA-256 pins the checkpoint, so its layout is fixed. Positions count float32 values. Each
# trained tensor is followed by two tensors of the same size, which hold the optimiser's state.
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
STANDALONE_NORMS = {"input": (0, 1), "pooled": (7_632, 1506)}  # name: (position, size)

Weights = dict[str, Floats]


def log_mel(samples: Floats) -> Floats:
    """Return musicnn's log-mel spectrogram of the samples, shaped (1, 1, frames, 96 bands)."""
    return np.asarray(np.log10(10_000 * SPECTROGRAM.powers(samples) + 1)[None, None])


def _features(patch: Floats) -> Floats:
    """Return the network's input for some audio, at a fixed level and with nothing above 7 kHz."""
    mel = log_mel(scale_to_rms(patch, PATCH_RMS))
    mel[..., TOP_BAND:] = mel[..., TOP_BAND - 1, None]
    return mel


def _build_graph(wheel: bytes) -> bytes:
    """Return the ONNX model, from log-mel input to penultimate layer, from musicnn's .whl file."""
    with zipfile.ZipFile(BytesIO(wheel)) as archive:
        checkpoint, licence = archive.read(CHECKPOINT), archive.read(LICENCE).decode()
    graph = _MusicnnGraph(_read_checkpoint(np.frombuffer(checkpoint, "<f4")))
    patch = graph.normalise("input", "patch")
    fronts = [
        graph.front_layer(name, patch)
        for name in LAYERS
        if name.startswith(("timbral", "temporal"))
    ]
    front = graph.add("Concat", *fronts, axis=1)
    first = graph.middle_layer("middle1", front)
    second = graph.add("Add", first, graph.middle_layer("middle2", first))
    third = graph.add("Add", second, graph.middle_layer("middle3", second))
    features = graph.add("Concat", front, first, second, third, axis=1)
    # Over time: each channel's maximum, then its mean.
    pools = [graph.add(pool, features, axes=[2]) for pool in ("ReduceMax", "ReduceMean")]
    pooled = graph.reshape(graph.add("Concat", *pools, axis=2), 1, -1, 1, 1)
    kernel = graph.weights["dense_kernel"].T[..., None, None]
    dense = graph.add("Conv", graph.normalise("pooled", pooled), kernel)
    return graph.serialise([1, 1, "frames", BANDS], graph.activate("dense", dense), 13, licence)


class _MusicnnGraph(Graph):
    """An ONNX graph with musicnn's layers. Tensors are shaped (1, channels, frames, bands)."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.weights = weights

    def front_layer(self, name: str, patch: str) -> str:
        """Add a front-end layer: a convolution, ReLU, batch norm and the maximum over bands.

        The batch norm's scale may be negative. Moving its sign into the kernel lets the maximum be
        taken first, which leaves much less data for the other operations.
        """
        signs, kernel = np.sign(self.weights[f"{name}_scale"]), self.weights[f"{name}_kernel"]
        kernel = (kernel * signs).reshape(len(kernel), -1, len(signs)).transpose(2, 0, 1)
        if name.startswith("timbral"):
            highest = self._max_convolution_by_dft(patch, kernel)
        else:
            highest = self.add("ReduceMax", self._convolve(patch, kernel[:, None]), axes=[3])
        return self.activate(name, self.add("Mul", highest, signs[:, None, None]))

    def middle_layer(self, name: str, features: str) -> str:
        """Add a mid-end layer: a convolution over time, ReLU and batch norm."""
        kernel = self.weights[f"{name}_kernel"].T[..., None]
        if spare := -kernel.shape[1] % CHANNEL_BLOCK:
            pads = np.array([(0, 0), (0, spare), (0, 0), (0, 0)])
            features, kernel = self.add("Pad", features, pads.T.ravel()), np.pad(kernel, pads)
        return self.activate(name, self._convolve(features, kernel))

    def activate(self, name: str, products: str) -> str:
        """Add the named layer's bias, ReLU and batch norm."""
        return self.normalise(
            name, self.add("Relu", self._by_channel("Add", products, f"{name}_bias"))
        )

    def normalise(self, name: str, values: str) -> str:
        """Add the named batch norm."""
        scaled = self._by_channel("Mul", values, f"{name}_scale")
        return self._by_channel("Add", scaled, f"{name}_shift")

    def _convolve(self, values: str, kernel: Floats) -> str:
        """Add a convolution that pads the frames with zeros as TensorFlow's `same` does."""
        frames = kernel.shape[2]
        return self.add("Conv", values, kernel, pads=[(frames - 1) // 2, 0, frames // 2, 0])

    def _max_convolution_by_dft(self, patch: str, kernel: Floats) -> str:
        """Add a convolution and its maximum over bands, using a quarter of the multiplications.

        A convolution along the bands is a product of Fourier transforms. Measured from the middle
        band, the cosine terms add up to an even function and the sine terms to an odd one. So even
        + |odd| is the larger of an output and its mirror image, and only half of the outputs need
        to be computed.
        """
        channels, taps, bands = kernel.shape
        bins, outputs, pads = BANDS // 2, BANDS - bands + 1, [(taps - 1) // 2, taps // 2]
        columns = self.add("Transpose", self.reshape(patch, -1, BANDS))
        spectra = self.add("MatMul", _fourier_basis(BANDS).reshape(BANDS, BANDS), columns)
        # Shaped (bins, 2 * taps, frames): the cosine part at each tap's delay, then the sine part.
        delays = np.eye(taps)[:, None]
        delayed = self.add("Conv", self.reshape(spectra, BANDS, 1, -1), delays, pads=pads)
        delayed = self.reshape(delayed, bins, 2 * taps, -1)
        cosines, sines = np.einsum("kwb,ctb->wkct", _fourier_basis(bands), kernel) / bins
        parts = []
        for wave, factors in enumerate([(cosines, sines), (-sines, cosines)]):
            products = self.add("MatMul", np.concatenate(factors, axis=2), delayed)
            inverse = _fourier_basis(outputs)[:, wave, outputs // 2 :].T
            parts.append(self.add("MatMul", inverse, self.reshape(products, 1, 1, bins, -1)))
        higher = self.add("Add", parts[0], self.add("Abs", parts[1]))
        highest = self.add("MaxPool", higher, kernel_shape=[outputs - outputs // 2, 1])
        return self.reshape(highest, 1, channels, -1, 1)

    def _by_channel(self, operator: str, values: str, weight: str) -> str:
        return self.add(operator, values, self.weights[weight][:, None, None])


def _fourier_basis(size: int) -> Doubles:
    """Return each bin's cosine and sine over `size` bands, shaped (48 bins, 2, size).

    Phases are measured from the middle band. Frequencies are raised by half a bin, so that no bin
    is a constant.
    """
    turns = np.outer(np.arange(BANDS // 2) + 0.5, np.arange(size) - (size - 1) / 2) / BANDS
    return np.stack([np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)], axis=1)


def _read_checkpoint(values: Floats) -> Weights:
    """Return the checkpoint's tensors by name, with each batch norm as a scale and a shift."""
    weights: dict[str, np.ndarray] = {}
    norms = dict(STANDALONE_NORMS)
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


MUSICNN = Encoder(
    name="musicnn",
    credit="MSD_musicnn is by Jordi Pons and Xavier Serra (2019), under the ISC licence.",
    source=Wheel("musicnn==0.1.0", "musicnn-0.1.0-py3-none-any.whl"),
    sha256="f38a4890c648c1ddbb141c5d96d2b0a8cfcd36746002d896989f7b88beb65cfa",
    download_bytes=29_300_000,
    file_name="msd-musicnn-v1.onnx",
    convert=_build_graph,
    features=_features,
    width=200,
    patch_steps=6,
    first_patch_steps=5,  # a little short, to be in time for the first answer
    longest_pause_steps=36,
)
