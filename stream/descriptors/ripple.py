"""The grain of the spectrogram: how much its slopes across frequency change over time."""

import numpy as np

from ..audio import Doubles, Floats
from ..jit import kernel
from .bands import EARLIER, MEL_WIDTH, MELS, Bands
from .dsp import log_means
from .family import Family, combine
from .lanes import load_row, sum_first
from .sheets import new_sheet, zeros
from .steps import Step

SPANS = np.array([1, 2, 4])  # mel bands that a slope is taken across
LAGS = np.array([0, 1, 2, 4, 8, EARLIER])  # frames; 0 stands for the slope itself
QUARTERS = 4


class Ripple(Family):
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
    slopes, levels = new_sheet(1, MELS * MEL_WIDTH)[0], mel.reshape(-1)
    for s in range(len(SPANS)):
        above, count = levels[SPANS[s] * MEL_WIDTH :], MELS - SPANS[s]
        for n in range(len(above)):
            slopes[n] = above[n] - levels[n]
        for quarter in range(QUARTERS):
            low, high = quarter * count // QUARTERS, (quarter + 1) * count // QUARTERS
            for i in range(len(LAGS)):
                total, share = zeros(), np.float32(LAGS[i] > 0)
                for now in range(low * MEL_WIDTH + EARLIER, high * MEL_WIDTH, MEL_WIDTH):
                    change = load_row(slopes, now) - load_row(slopes, now - LAGS[i]) * share
                    total = total + max(change, change * np.float32(-1))
                totals[s, quarter, i] = sum_first(total, frames) / (high - low)
