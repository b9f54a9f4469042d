"""Defines the encoder `whisper`: the first layers of Whisper (Radford and others, 2022).

Its output reflects the voice, its delivery and its language. It encodes 5 s of audio at a time,
scaled to an RMS of 0.1 and not padded to Whisper's usual 30 s. The output is the residual stream
after 7 layers, with each frame scaled to zero mean and unit variance, averaged over time. It has
768 values. The ONNX graph is built here from the authors' tensors.
"""

import math

import numpy as np

from ..audio import Floats
from ..audio.filterbanks import MelSpectrogram
from .runner import gpu_providers
from .spec import FLOAT, Encoder, Graph, scale_to_rms
from .weights import HubTensors

LAYERS, WIDTH, HEADS = 7, 768, 12  # only the first 7 of the 12 layers of whisper-small are used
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

HEAD_WIDTH = WIDTH // HEADS
MOST_FRAMES = 256  # after the convolutions; a patch of 5 s has 250
# Weights get seven bits, since eight would overflow on processors without VNNI instructions.
WEIGHT_LEVELS, ACTIVATION_LEVELS = 63, 127
_LAYER_SHAPES = {
    **{f"self_attn.{name}_proj": (WIDTH, WIDTH) for name in ("q", "k", "v", "out")},
    **dict.fromkeys(("self_attn_layer_norm", "final_layer_norm"), (WIDTH,)),
    "fc1": (4 * WIDTH, WIDTH),
    "fc2": (WIDTH, 4 * WIDTH),
}
WEIGHT_SHAPES = {
    "conv1": (WIDTH, BANDS, 3),
    "conv2": (WIDTH, WIDTH, 3),
    "embed_positions": (1500, WIDTH),
    **{f"layers.{n}.{name}": s for n in range(LAYERS) for name, s in _LAYER_SHAPES.items()},
}
WITHOUT_BIAS = ("embed_positions", "k_proj")


def log_mel(samples: Floats) -> Floats:
    """Return Whisper's log-mel spectrogram of the samples, shaped (1, 80 bands, frames)."""
    powers = SPECTROGRAM.powers(np.pad(samples, WINDOW_SAMPLES // 2, "reflect"))[:-1]
    logs = np.log10(np.maximum(powers, 1e-10))
    return np.ascontiguousarray((np.maximum(logs, logs.max() - DYNAMIC_RANGE).T[None] + 4) / 4)


def build_graph(tensors: bytes, *, quantised: bool) -> bytes:
    """Return an ONNX model that maps Whisper's log-mel spectrogram to 768 values.

    If `quantised` is true, the linear layers multiply 8-bit integers, which is faster on a CPU.
    """
    graph = _WhisperGraph(_split_tensors(np.frombuffer(tensors, "<f4")), quantised)
    stream = graph.front_end("patch")
    for layer in range(LAYERS):
        stream = graph.add("Add", stream, graph.attention(f"layers.{layer}", stream))
        stream = graph.add("Add", stream, graph.feed_forward(f"layers.{layer}", stream))
    frames = graph.add("LayerNormalization", stream, np.ones(WIDTH))
    mean = graph.add("ReduceMean", frames, np.array([0]))
    return graph.serialise([1, BANDS, "frames"], mean, 20, CREDIT)


class _WhisperGraph(Graph):
    """An ONNX graph with Whisper's layers. After `front_end`, tensors are (frames, channels)."""

    def __init__(self, weights: dict[str, Floats], quantised: bool) -> None:
        super().__init__()
        self._weights, self._quantised = weights, quantised

    def front_end(self, values: str) -> str:
        """Add the two convolutions and the position embeddings."""
        for name, stride in (("conv1", 1), ("conv2", 2)):
            convolved = self.add("Conv", values, *self._params(name), pads=[1, 1], strides=[stride])
            values = self.add("Gelu", convolved)
        frames = self.add("Transpose", self.reshape(values, WIDTH, -1))
        table = self._weights["embed_positions.weight"][:MOST_FRAMES]
        positions = self.add("Slice", table, np.array([0]), self.add("Shape", frames, end=1))
        return self.add("Add", frames, positions)

    def attention(self, layer: str, stream: str) -> str:
        """Add a layer's self-attention block, without the residual connection."""
        normal = self._layer_norm(f"{layer}.self_attn_layer_norm", stream)

        def by_head(name: str, order: list[int]) -> str:
            projected = self._linear(f"{layer}.self_attn.{name}_proj", normal)
            return self.add("Transpose", self.reshape(projected, -1, HEADS, HEAD_WIDTH), perm=order)

        products = self.add("MatMul", by_head("q", [1, 0, 2]), by_head("k", [1, 2, 0]))
        shares = self.add("Softmax", self.add("Mul", products, np.array(HEAD_WIDTH**-0.5)))
        mixed = self.add("MatMul", shares, by_head("v", [1, 0, 2]))
        joined = self.reshape(self.add("Transpose", mixed, perm=[1, 0, 2]), -1, WIDTH)
        return self._linear(f"{layer}.self_attn.out_proj", joined)

    def feed_forward(self, layer: str, stream: str) -> str:
        """Add a layer's feed-forward block, without the residual connection."""
        normal = self._layer_norm(f"{layer}.final_layer_norm", stream)
        return self._linear(f"{layer}.fc2", self.add("Gelu", self._linear(f"{layer}.fc1", normal)))

    def _layer_norm(self, name: str, values: str) -> str:
        return self.add("LayerNormalization", values, *self._params(name))

    def _linear(self, name: str, values: str) -> str:
        matrix = self._weights[f"{name}.weight"].T
        if self._quantised:
            products = self._integer_product(values, matrix)
        else:
            products = self.add("MatMul", values, matrix)
        bias = self._weights.get(f"{name}.bias")
        return products if bias is None else self.add("Add", products, bias)

    def _integer_product(self, values: str, matrix: Floats) -> str:
        """Add the matrix product `values @ matrix`, computed with 8-bit integers.

        Each frame and each column has a separate scale, because a few of them are very large.
        """
        column_scales = np.abs(matrix).max(axis=0) / WEIGHT_LEVELS
        levels = np.rint(matrix / column_scales).astype(np.int8)
        largest = self.add("ReduceMax", self.add("Abs", values), np.array([1]))
        scale, zero = np.array(1 / ACTIVATION_LEVELS), np.array(128, np.uint8)
        inputs = self.add("QuantizeLinear", self.add("Div", values, largest), scale, zero)
        sums = self.add("Cast", self.add("MatMulInteger", inputs, levels, zero), to=FLOAT)
        return self.add("Mul", self.add("Mul", sums, column_scales * scale), largest)

    def _params(self, name: str) -> tuple[Floats, Floats]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]


def _split_tensors(values: Floats) -> dict[str, Floats]:
    """Return Whisper's tensors by name, from their values joined in the order of the names."""
    shapes = {f"{name}.weight": shape for name, shape in WEIGHT_SHAPES.items()}
    shapes |= {
        f"{name}.bias": shape[:1]
        for name, shape in WEIGHT_SHAPES.items()
        if not name.endswith(WITHOUT_BIAS)
    }
    names = sorted(shapes)
    parts = np.split(values, np.cumsum([math.prod(shapes[name]) for name in names[:-1]]))
    return {name: part.reshape(shapes[name]) for name, part in zip(names, parts, strict=True)}


WHISPER = Encoder(
    name="whisper",
    credit=CREDIT,
    source=SOURCE,
    sha256="d6dae4477a9ccb523a08b5f060da2e22ead60edbafa77ce6b64762c7bf43551a",
    download_bytes=210_868_224,
    file_name="whisper-small-7-v1.onnx",
    convert=lambda tensors: build_graph(tensors, quantised=not gpu_providers()),
    features=lambda patch: log_mel(scale_to_rms(patch, PATCH_RMS)),
    width=WIDTH,
    patch_steps=10,
    first_patch_steps=10,
    longest_pause_steps=40,  # so that every texture window holds a patch
    costly_after_steps=30,
)
