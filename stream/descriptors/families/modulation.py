"""Computes the `modulation` family: how strongly the spectrum fluctuates at 0.4 to 20 Hz.

For a spectral time series x and a rate f, with w = 2πf / FRAME_RATE_HZ and a = sin w / 2Q:

    (1 + a) y[t] = a (x[t] − x[t−2]) + 2 cos w · y[t−1] − (1 − a) y[t−2]
    depth = ln(E |y| + 0.003)

Each filter is a second-order band-pass, made by the bilinear transform, with Q = 1.8. The filter
bank was designed for this project.

Shapes: the input is (24 series, frames). The result is (8 rates, 24 series), flattened to 192.
"""

import numpy as np

from ...audio import Doubles, Floats
from ...common.jit import kernel
from ..dsp import log_means
from ..simd.bands import BAND_0, SERIES_NAMES, Bands
from ..simd.sheets import ROW, new_sheet, put_row, row, zeros
from ..steps import FRAME_RATE_HZ, Step
from . import Family, combine

RATES_HZ = np.array([0.4, 0.8, 1.6, 2.7, 4.3, 6.8, 11, 20])
FILTERED = 24  # time series: the band levels, onsets, amplitudes and first six cepstra
RATES = len(RATES_HZ)
_ANGLES = 2 * np.pi * RATES_HZ / FRAME_RATE_HZ
_ALPHAS = np.sin(_ANGLES) / (2 * 1.8)  # with a Q of 1.8, neighbouring pass bands meet
# y[t] = gain (x[t] - x[t-2]) + first y[t-1] + second y[t-2]
_FILTERS = np.array([_ALPHAS, 2 * np.cos(_ANGLES), _ALPHAS - 1]) / (1 + _ALPHAS)
GAINS, FIRSTS, SECONDS = _FILTERS.repeat(FILTERED, axis=1).astype(np.float32)


class Modulation(Family):
    """The family that measures how strongly 24 spectral time series fluctuate at 8 rates."""

    name = "modulation"
    version = 1
    names = combine((f"{hz:g}hz" for hz in RATES_HZ), SERIES_NAMES[BAND_0:][:FILTERED])
    width = 1 + RATES * FILTERED

    def __init__(self) -> None:
        self._inputs: Floats | None = None
        self._outputs = np.zeros((2, RATES * FILTERED), np.float32)

    def measure(self, step: Step, sums: Floats) -> None:
        series = step.shared(Bands).series[BAND_0 : BAND_0 + FILTERED, : step.frames]
        if self._inputs is None:
            self._inputs = np.tile(series.mean(axis=1), (2, 1))
        _measure(series, self._inputs, self._outputs, sums)

    def describe(self, sums: Doubles, out: Floats) -> None:
        log_means(sums, out)


@kernel
def _measure(series: Floats, inputs: Floats, outputs: Floats, sums: Floats) -> None:
    """Band-pass one step of each series, and write the frame count and each Σ |output| to `sums`.

    `inputs` and `outputs` carry the filters' last two inputs and outputs from one step to the next.
    """
    sums[0] = frames = series.shape[1]
    changes = new_sheet(frames, ROW)  # each series twice, so that a row serves two rates
    for i in range(FILTERED):
        last, older = inputs[0, i], inputs[1, i]
        for t in range(frames):
            changes[t, i] = changes[t, FILTERED + i] = series[i, t] - older
            last, older = series[i, t], last
        inputs[0, i], inputs[1, i] = last, older
    for pair in range(RATES // 2):
        gain, first, second = row(GAINS, pair), row(FIRSTS, pair), row(SECONDS, pair)
        y, y_before, depth = row(outputs[0], pair), row(outputs[1], pair), zeros()
        for t in range(frames):
            y, y_before = gain * row(changes, t) + second * y_before + first * y, y
            depth = depth + abs(y)
        put_row(outputs[0], pair, y)
        put_row(outputs[1], pair, y_before)
        put_row(sums[1:], pair, depth)
