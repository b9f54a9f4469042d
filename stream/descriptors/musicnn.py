"""The embedding of a pretrained network, averaged over the window like any other descriptor."""

import numpy as np

from ..audio import SAMPLE_RATE_HZ, Doubles, Floats
from ..audio.filters import TOP_HZ
from ..audio.ring import Ring
from ..neural.network import CORNERS_HZ, EMBEDDING_SIZE, log_mel, shared_network
from .family import Family, combine
from .steps import HISTORY_SAMPLES, Step

PATCH_STEPS = 6  # patches of 3 s do not overlap, so audio passes through the network once
FIRST_PATCH_STEPS = 5  # a little short, to be in time for the first answer
PATCH_RMS = 0.12  # about that of the commercial recordings that the network learned from
TOP_BAND = int(np.searchsorted(CORNERS_HZ[2:], TOP_HZ))


class Musicnn(Family):
    name = "musicnn"
    version = 1
    names = combine("unit", range(EMBEDDING_SIZE))
    width = 1 + len(names)

    def __init__(self) -> None:
        self._network = shared_network()
        self._audio = Ring(3 * SAMPLE_RATE_HZ)
        self._waiting = 0  # samples
        self._steps_to_patch = FIRST_PATCH_STEPS
        self._latest = np.zeros(len(self.names), np.float32)

    def measure(self, step: Step, sums: Floats) -> None:
        own = step.samples[HISTORY_SAMPLES:]
        self._audio.write(own)
        self._waiting = min(self._waiting + len(own), 3 * SAMPLE_RATE_HZ)
        self._steps_to_patch -= 1
        if self._steps_to_patch:
            return
        patch = self._audio.latest(self._waiting)
        mel = log_mel((patch - patch.mean()) * (PATCH_RMS / (patch.std() + 1e-9)))
        mel[:, TOP_BAND:] = mel[:, TOP_BAND - 1, None]
        self._latest = self._network.embed(mel)
        self._waiting, self._steps_to_patch = 0, PATCH_STEPS
        sums[0], sums[1:] = 1, self._latest

    def describe(self, sums: Doubles, out: Floats) -> None:
        out[:] = sums[1:] / sums[0] if sums[0] > 0.5 else self._latest
