"""Computes the `ripple` family: how much the mel spectrum's slopes change over time.

With L[b, t] the log power of mel band b, a slope is s[b, t] = L[b + span, t] − L[b, t], and

    ripple = ln(E |s[b, t] − s[b, t − lag]| + 0.003)

The mean is over the window's frames and one quarter of the bands. At lag 0, the mean of |s| itself
is used. The family was designed for this project.

Shapes: L is (40 bands, frames). The result is (3 spans, 4 quarters, 6 lags), flattened to 72.
"""

import numpy as np

from ...audio import Doubles, Floats
from ...common.jit import kernel
from ..dsp import log_means
from ..simd.bands import EARLIER, MEL_WIDTH, MELS, Bands
from ..simd.sheets import new_sheet, row_from, sum_first, zeros
from ..steps import Step
from . import Family, combine

SPANS = np.array([1, 2, 4])  # the number of mel bands that a slope is taken across
LAGS = np.array([0, 1, 2, 4, 8, EARLIER])  # frames; 0 stands for the slope itself
QUARTERS = 4


class Ripple(Family):
    """The family that measures how much the slopes of the mel spectrum change over time."""

    name = "ripple"
    version = 1
    names = combine("span", SPANS, "quarter", range(QUARTERS), "lag", LAGS)
    width = 1 + len(names)

    def measure(self, step: Step, sums: Floats) -> None:
        _measure(step.shared(Bands).mel, step.frames, sums)

    def describe(self, sums: Doubles, out: Floats) -> None:
        log_means(sums, out)


@kernel
def _measure(mel: Floats, frames: int, sums: Floats) -> None:
    sums[0] = frames
    totals = sums[1:].reshape(len(SPANS), QUARTERS, len(LAGS))
    slopes, levels = new_sheet(MELS, MEL_WIDTH), mel.reshape(-1)
    flat = slopes.reshape(-1)
    for s in range(len(SPANS)):
        above, count = levels[SPANS[s] * MEL_WIDTH :], MELS - SPANS[s]
        for n in range(len(above)):
            flat[n] = above[n] - levels[n]
        for quarter in range(QUARTERS):
            low, high = quarter * count // QUARTERS, (quarter + 1) * count // QUARTERS
            for i in range(len(LAGS)):
                total, share = zeros(), np.float32(LAGS[i] > 0)
                for band in range(low, high):
                    before = row_from(slopes, band, EARLIER - LAGS[i])
                    total = total + abs(row_from(slopes, band, EARLIER) - before * share)
                totals[s, quarter, i] = sum_first(total, frames) / (high - low)
