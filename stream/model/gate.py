"""The gate: a small network that tells music, speech and noise apart, for every genre model."""

from dataclasses import dataclass

import numpy as np

from ..audio import Doubles, Floats
from ..common.jit import kernel
from ..descriptors import SETS
from ..descriptors.dsp import dot
from ..events import State
from .confidence import softmax
from .diffusion import Metric
from .storage import AuxiliaryModel, shaped

STATES: tuple[State, ...] = ("music", "speech", "noise")
FAMILIES = SETS["light"]
RECENT_STEPS = 6  # the gate's window is the latest 3 s


@dataclass(frozen=True, eq=False)
class Layers:
    """The hidden bias and output layer of the network that tells music, speech and noise apart.

    The hidden layer's weights are in `Gate.metric`.
    """

    hidden_bias: Floats = shaped("axes")
    weights: Floats = shaped(len(STATES), "axes")
    bias: Floats = shaped(len(STATES))


@dataclass(frozen=True, eq=False)
class Gate(AuxiliaryModel):
    """A network with one hidden layer that classifies a short window as music, speech or noise."""

    metric: Metric
    layers: Layers

    kind = "gate"
    families = FAMILIES

    def chances(self, recent: Floats) -> Doubles:
        """Return the probabilities of music, speech and noise, in the order of STATES.

        `recent` is the descriptor vector of the latest 3 s. It must start with the descriptors of
        the `light` set (FAMILIES), and any further values are ignored.
        """
        hidden = self.metric.project(recent[: len(self.metric.mean)])
        return _chances(hidden, self.layers.hidden_bias, self.layers.weights, self.layers.bias)


bundled_gate = Gate.bundled


@kernel
def _chances(hidden: Floats, hidden_bias: Floats, weights: Floats, bias: Floats) -> Doubles:
    for i in range(len(hidden)):
        hidden[i] = max(hidden[i] + hidden_bias[i], np.float32(0))
    logits = np.empty(len(bias), np.float32)
    for state in range(len(bias)):
        logits[state] = dot(hidden, weights[state]) + bias[state]
    return softmax(logits, 1.0)
