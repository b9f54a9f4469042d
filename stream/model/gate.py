"""The gate, a small network that tells music, speech and noise apart for every model."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np

from ..audio import Doubles, Floats
from ..common.files import replacing
from ..common.jit import kernel
from ..descriptors import SETS, qualified_names
from ..descriptors.dsp import dot
from ..events import State
from . import storage
from .catalogue import bundled_path, model_content
from .confidence import softmax
from .diffusion import Metric
from .storage import shaped

STATES: tuple[State, ...] = ("music", "speech", "noise")
FAMILIES = SETS["light"]
RECENT_STEPS = 6  # the gate hears the latest 3 s


@dataclass(frozen=True, eq=False)
class Layers:
    """With a Metric as its first layer, a network with one hidden layer."""

    hidden_bias: Floats = shaped("axes")
    weights: Floats = shaped(len(STATES), "axes")
    bias: Floats = shaped(len(STATES))


@dataclass(frozen=True, eq=False)
class Gate:
    """Reads descriptor vectors that begin with those of FAMILIES."""

    metric: Metric
    layers: Layers

    def chances(self, recent: Floats) -> Doubles:
        """The probability of each of STATES."""
        hidden = self.metric.project(recent[: len(self.metric.mean)])
        return _chances(hidden, self.layers.hidden_bias, self.layers.weights, self.layers.bias)

    def save(self, path: Path) -> None:
        with replacing(path) as file:
            storage.write(file, {"kind": "gate"}, FAMILIES, **vars(self))

    @classmethod
    def load(cls, path: Path) -> Self:
        with storage.reading(model_content(path), str(path)) as reader:
            reader.sizes["descriptors"] = len(qualified_names(FAMILIES))
            return cls(reader.part("metric", Metric), reader.part("layers", Layers))


@cache
def bundled_gate() -> Gate:
    return Gate.load(bundled_path("gate"))


@kernel
def _chances(hidden: Floats, hidden_bias: Floats, weights: Floats, bias: Floats) -> Doubles:
    for i in range(len(hidden)):
        hidden[i] = max(hidden[i] + hidden_bias[i], np.float32(0))
    logits = np.empty(len(bias), np.float32)
    for state in range(len(bias)):
        logits[state] = dot(hidden, weights[state]) + bias[state]
    return softmax(logits, 1.0)
