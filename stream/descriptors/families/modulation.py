"""How fast each track of the spectrum moves: a bank of band-pass filters from 0.4 to 20 Hz.

For a track x of `Bands` and a rate f, with w = 2πf / FRAME_RATE_HZ and a = sin w / 2Q:

    (1 + a) y[t] = a (x[t] − x[t−2]) + 2 cos w · y[t−1] − (1 − a) y[t−2]
    depth = ln(E |y| + 0.003)

Each is a second-order band-pass, by the bilinear transform. The bank is our own.
"""

import numpy as np

from ...audio import Doubles, Floats
from ...common.jit import kernel
from ..dsp import log_means
from ..simd.bands import BAND_0, TRACK_NAMES, Bands
from ..simd.sheets import ROW, new_sheet, put, row, zeros
from ..steps import FRAME_RATE_HZ, Step
from . import Family, combine

RATES_HZ = np.array([0.4, 0.8, 1.6, 2.7, 4.3, 6.8, 11, 20])
FILTERED = 24  # tracks: the bands, onsets, amplitudes and the broadest of the cepstrum
RATES = len(RATES_HZ)
_ANGLES = 2 * np.pi * RATES_HZ / FRAME_RATE_HZ
_ALPHAS = np.sin(_ANGLES) / (2 * 1.8)  # a Q of 1.8 makes neighbours meet
# y[t] = gain (x[t] - x[t-2]) + first y[t-1] + second y[t-2]
_FILTERS = np.array([_ALPHAS, 2 * np.cos(_ANGLES), _ALPHAS - 1]) / (1 + _ALPHAS)
GAINS, FIRSTS, SECONDS = _FILTERS.repeat(FILTERED, axis=1).astype(np.float32)


class Modulation(Family):
    name = "modulation"
    version = 1
    names = combine((f"{hz:g}hz" for hz in RATES_HZ), TRACK_NAMES[BAND_0:][:FILTERED])
    width = 1 + RATES * FILTERED

    def __init__(self) -> None:
        self._inputs: Floats | None = None
        self._outputs = np.zeros((2, RATES * FILTERED), np.float32)

    def measure(self, step: Step, sums: Floats) -> None:
        tracks = step.shared(Bands).tracks[BAND_0 : BAND_0 + FILTERED, : step.frames]
        if self._inputs is None:
            self._inputs = np.tile(tracks.mean(axis=1), (2, 1))
        _measure(tracks, self._inputs, self._outputs, sums)

    def describe(self, sums: Doubles, out: Floats) -> None:
        log_means(sums, out)


@kernel
def _measure(tracks: Floats, inputs: Floats, outputs: Floats, sums: Floats) -> None:
    sums[0] = frames = tracks.shape[1]
    changes = new_sheet(frames, ROW)  # every track twice: a row serves two rates
    for i in range(FILTERED):
        last, older = inputs[0, i], inputs[1, i]
        for t in range(frames):
            changes[t, i] = changes[t, FILTERED + i] = tracks[i, t] - older
            last, older = tracks[i, t], last
        inputs[0, i], inputs[1, i] = last, older
    for pair in range(RATES // 2):
        gain, first, second = row(GAINS, pair), row(FIRSTS, pair), row(SECONDS, pair)
        y, y_before, depth = row(outputs[0], pair), row(outputs[1], pair), zeros()
        for t in range(frames):
            y, y_before = gain * row(changes, t) + second * y_before + first * y, y
            depth = depth + abs(y)
        put(outputs[0], pair, y)
        put(outputs[1], pair, y_before)
        put(sums[1:], pair, depth)
