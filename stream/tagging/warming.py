"""Compiles or loads every kernel at the start, so that live audio never waits for one."""

import numpy as np

from ..audio import SAMPLE_RATE_HZ
from ..descriptors.tempo import PULSE_WIDTH, find_tempo, nearby_tempo
from ..manifold.confidence import softmax
from ..manifold.model import Model
from .tagger import Tagger


def warm_up(model: Model) -> None:
    Tagger(model).feed(np.random.default_rng(0).normal(0, 0.1, (3 * SAMPLE_RATE_HZ, 2)))
    # Noise has no genre, key or tempo, so it does not reach these.
    softmax(np.zeros(1), 1.0)
    softmax(np.zeros(1, np.float32), 1.0)
    find_tempo(np.zeros(PULSE_WIDTH), 1)
    nearby_tempo(np.zeros(PULSE_WIDTH), 1, 120.0)
