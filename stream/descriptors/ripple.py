"""The grain of the spectrogram: how much its slopes across frequency change over time."""

import numpy as np

from ..audio import Doubles, Floats
from ..jit import kernel
from .bands import EARLIER, MELS, Bands
from .dsp import log_means
from .family import Family, combine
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
        _measure(step.shared(Bands).mel, sums)

    def describe(self, sums: Doubles, out: Floats) -> None:
        log_means(sums, out)


@kernel
def _measure(mel: Floats, sums: Floats) -> None:
    frames = mel.shape[1] - EARLIER
    sums[0] = frames
    totals = sums[1:].reshape(len(SPANS), QUARTERS, len(LAGS))
    for s in range(len(SPANS)):
        slopes = MELS - SPANS[s]
        for quarter in range(QUARTERS):
            low, high = quarter * slopes // QUARTERS, (quarter + 1) * slopes // QUARTERS
            # Frame after frame in one array, a lag is a plain offset and the loops run long.
            bands = high - low
            slope = np.empty(mel.shape[1] * bands, np.float32)
            for band in range(bands):
                upper, lower = mel[low + band + SPANS[s]], mel[low + band]
                for t in range(len(upper)):
                    slope[t * bands + band] = upper[t] - lower[t]
            now = slope[EARLIER * bands :]
            for i in range(len(LAGS)):
                before, share = slope[(EARLIER - LAGS[i]) * bands :], np.float32(LAGS[i] > 0)
                total = np.float32(0)
                for n in range(len(now)):
                    total += abs(now[n] - share * before[n])
                totals[s, quarter, i] = total / bands
