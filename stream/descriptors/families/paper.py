"""The 19 timbral texture descriptors of the diffusion-map paper (its section 2.1).

With M[n] a frame's magnitudes, scaled to sum to 1, each of these has a mean and a variance:

    centroid = Σ n M[n] (1),  rolloff = the least R with Σ M[..R] ≥ 0.85 (2)
    flux = Σ (M[n] − M_before[n])² (3),  zero_crossings = the changes of sign (4)
    mfcc = the DCT of the logarithms of 20 mel bands of M

`low_energy` is the share of frames whose RMS is below the window's mean. Where the paper is
silent: frames do not overlap, and the MFCCs leave out the zeroth. So the volume changes nothing.
"""

import numpy as np

from ...audio import SAMPLE_RATE_HZ, Doubles, Floats
from ...audio.filterbanks import cosines, hann, mel_filters, spans
from ...common.jit import kernel
from ..dsp import TINY, add_up, variance
from ..simd.periodicity import zero_crossings
from ..simd.sheets import (
    ROW,
    new_sheet,
    put,
    row,
    row_from,
    sum_first,
    sum_rows,
    take_logs,
    take_roots,
    weigh,
    zeros,
)
from ..simd.spectrum import Spectrum
from ..steps import FRAME_SAMPLES, Step
from ..texture import FrameLoudness
from . import Family, combine

WINDOW = hann(FRAME_SAMPLES)
BIN_HZ = np.float32(SAMPLE_RATE_HZ / FRAME_SAMPLES)
ROLLOFF_SHARE = np.float32(0.85)
MEL = mel_filters(20, FRAME_SAMPLES, 0)
MEL_SPANS = spans(MEL)
MEL_FLOOR = np.float32(1e-5)  # of a frame's summed magnitude
BINS = MEL.shape[1]
SPECTRUM = Spectrum(WINDOW, BINS + 1)  # the spare row lets the last be read a frame on
DCT = cosines(5, len(MEL))
DCT_SPANS = spans(DCT)
MEASURES = "centroid rolloff flux zero_crossings mfcc1 mfcc2 mfcc3 mfcc4 mfcc5"


class Paper(Family):
    name = "paper"
    version = 1
    names = (*combine(MEASURES, "mean variance"), "low_energy")
    width = 19  # the count of frames, then each measure's sum and sum of squares

    def __init__(self) -> None:
        self._previous = np.zeros(BINS, np.float32)
        self._loudness = FrameLoudness(FRAME_SAMPLES)

    def measure(self, step: Step, sums: Floats) -> None:
        _measure(SPECTRUM.powers(step), step.samples, step.offset, self._previous, sums)
        self._loudness.update(step)

    def describe(self, sums: Doubles, out: Floats) -> None:
        _describe(sums, out)
        out[-1] = self._loudness.low_energy(int(sums[0]))


@kernel
def _measure(
    shares: Floats, samples: Floats, offset: float, previous: Floats, sums: Floats
) -> None:
    """`shares` arrives as the power spectrum."""
    crossings = zero_crossings(samples, offset)  # (4)
    sums[0] = frames = len(crossings)
    measures, mel = new_sheet(9, ROW), new_sheet(len(MEL), ROW)

    take_roots(shares)
    scale = (zeros() + np.float32(1)) / (sum_rows(shares, 0, BINS) + TINY)
    centroid = below = rolloff = zeros()
    for n in range(BINS):
        share = row(shares, n) * scale
        put(shares, n, share)
        centroid, below = centroid + share * np.float32(n), below + share
        rolloff = rolloff + (below < ROLLOFF_SHARE)
    put(measures, 0, centroid * BIN_HZ)  # (1)
    put(measures, 1, rolloff * BIN_HZ)  # (2)
    _flux(shares, frames, previous, measures[2])
    for t in range(frames):
        measures[3, t] = crossings[t]

    weigh(MEL, MEL_SPANS, shares, mel)
    for band in range(len(mel)):
        put(mel, band, row(mel, band) + MEL_FLOOR)
    take_logs(mel)
    weigh(DCT, DCT_SPANS, mel, measures[4:])
    for m in range(len(measures)):
        own = row(measures, m)
        sums[1 + 2 * m], sums[2 + 2 * m] = sum_first(own, frames), sum_first(own * own, frames)


@kernel
def _flux(shares: Floats, frames: int, previous: Floats, flux: Floats) -> None:
    """Equation 3. A stream's first frame has nothing to differ from."""
    known, first, later = np.float32(add_up(previous) > 0), np.float32(0), zeros()
    for n in range(BINS):
        change = row_from(shares, n, 1) - row(shares, n)
        later = later + change * change
        first += (shares[n, 0] - previous[n]) ** 2
        previous[n] = shares[n, frames - 1]
    flux[0] = known * first
    changes = np.empty(ROW, np.float32)
    put(changes, 0, later)
    for t in range(1, frames):
        flux[t] = changes[t - 1]


@kernel
def _describe(sums: Doubles, out: Floats) -> None:
    for m in range(9):
        out[2 * m] = sums[1 + 2 * m] / sums[0]
        out[2 * m + 1] = variance(sums[1 + 2 * m], sums[2 + 2 * m], sums[0])
