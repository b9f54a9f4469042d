"""How fast each track of the spectrum moves: a bank of band-pass filters from 0.4 to 20 Hz."""

import numpy as np

from ..audio import Doubles, Floats
from ..jit import kernel
from .bands import BAND_0, TRACK_NAMES, Bands
from .dsp import log_means
from .family import Family, combine
from .steps import FRAME_RATE_HZ, Step

RATES_HZ = np.array([0.4, 0.8, 1.6, 2.7, 4.3, 6.8, 11, 20])
FILTERED = 24  # tracks: the bands, onsets, amplitudes and the broadest of the cepstrum
RATES = len(RATES_HZ)
_ANGLES = 2 * np.pi * RATES_HZ / FRAME_RATE_HZ
_ALPHAS = np.sin(_ANGLES) / (2 * 1.8)  # a Q of 1.8 makes neighbours meet
# y[t] = gain (x[t] - x[t-2]) + first y[t-1] + second y[t-2]
FILTERS = (np.array([_ALPHAS, 2 * np.cos(_ANGLES), _ALPHAS - 1]) / (1 + _ALPHAS)).astype(np.float32)


class Modulation(Family):
    name = "modulation"
    version = 1
    names = combine((f"{hz:g}hz" for hz in RATES_HZ), TRACK_NAMES[BAND_0:][:FILTERED])
    width = 1 + RATES * FILTERED

    def __init__(self) -> None:
        self._inputs: Floats | None = None
        self._outputs = np.zeros((RATES, 2, FILTERED), np.float32)

    def measure(self, step: Step, sums: Floats) -> None:
        tracks = step.shared(Bands).tracks[BAND_0 : BAND_0 + FILTERED]
        if self._inputs is None:
            self._inputs = np.tile(tracks.mean(axis=1), (2, 1))
        _measure(tracks, self._inputs, self._outputs, sums)

    def describe(self, sums: Doubles, out: Floats) -> None:
        log_means(sums, out)


@kernel
def _measure(tracks: Floats, inputs: Floats, outputs: Floats, sums: Floats) -> None:
    sums[0] = tracks.shape[1]
    depths = sums[1:].reshape(RATES, len(tracks))
    change = np.empty(len(tracks), np.float32)
    for t in range(tracks.shape[1]):
        for i in range(len(change)):
            change[i] = tracks[i, t] - inputs[1, i]
            inputs[1, i], inputs[0, i] = inputs[0, i], tracks[i, t]
        for rate in range(RATES):
            gain, first, second = FILTERS[0, rate], FILTERS[1, rate], FILTERS[2, rate]
            for i in range(len(change)):
                y = gain * change[i] + first * outputs[rate, 0, i] + second * outputs[rate, 1, i]
                outputs[rate, 1, i], outputs[rate, 0, i] = outputs[rate, 0, i], y
                depths[rate, i] += abs(y)
