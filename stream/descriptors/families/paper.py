"""Computes the `paper` family: the 19 timbral texture descriptors of the diffusion-map paper.

The source is section 2.1 of that paper, which docs/papers.md cites. Numbers in brackets are its
equations. Let M[n] be a frame's magnitudes, scaled to sum to 1. Each of these measures gives a mean
and a variance over the latest 30 s:

    centroid = Σ n M[n] (1),  rolloff = the least R with Σ M[..R] ≥ 0.85 (2)
    flux = Σ (M[n] − M_before[n])² (3),  zero_crossings = the changes of sign (4)
    mfcc = the DCT of the logarithms of 20 mel bands of M

`low_energy` is the share of frames whose RMS is below the window's mean. Two choices that the paper
leaves open are made here: frames do not overlap, and the zeroth MFCC is left out. No descriptor
depends on the volume.

Shapes: M is (BINS, frames). The result is (9 measures, 2), flattened, and then `low_energy`.
"""

import numpy as np

from ...audio import SAMPLE_RATE_HZ, Doubles, Floats
from ...audio.filterbanks import dct_matrix, filter_spans, hann, mel_filters
from ...common.jit import kernel
from ..dsp import TINY, FrameLoudness, add_up, take_logs, take_roots, variance
from ..simd.periodicity import zero_crossings
from ..simd.sheets import (
    ROW,
    apply_filters,
    new_sheet,
    put_row,
    row,
    row_from,
    sum_first,
    sum_rows,
    zeros,
)
from ..simd.spectrum import Spectrum
from ..steps import FRAME_SAMPLES, Step
from . import Family, combine

WINDOW = hann(FRAME_SAMPLES)
BIN_HZ = np.float32(SAMPLE_RATE_HZ / FRAME_SAMPLES)
ROLLOFF_SHARE = np.float32(0.85)
MEL = mel_filters(20, FRAME_SAMPLES, 0)
MEL_SPANS = filter_spans(MEL)
MEL_FLOOR = np.float32(1e-5)  # as a share of a frame's summed magnitude
BINS = MEL.shape[1]
SPECTRUM = Spectrum(WINDOW, BINS + 1)  # one spare row, since `row_from` reads past the last
DCT = dct_matrix(5, len(MEL))
DCT_SPANS = filter_spans(DCT)
MEASURES = "centroid rolloff flux zero_crossings mfcc1 mfcc2 mfcc3 mfcc4 mfcc5"


class Paper(Family):
    """The family of the diffusion-map paper's 19 descriptors, such as centroid, flux and MFCCs."""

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
    """Write one step's frame count, and each measure's sum and sum of squares, to `sums`.

    `shares` is the power spectrum, and is overwritten with magnitudes that sum to 1 in each frame.
    """
    crossings = zero_crossings(samples, offset)  # (4)
    sums[0] = frames = len(crossings)
    measures, mel = new_sheet(9, ROW), new_sheet(len(MEL), ROW)

    take_roots(shares)
    scale = (zeros() + np.float32(1)) / (sum_rows(shares, 0, BINS) + TINY)
    centroid = below = rolloff = zeros()
    for n in range(BINS):
        share = row(shares, n) * scale
        put_row(shares, n, share)
        centroid, below = centroid + share * np.float32(n), below + share
        rolloff = rolloff + (below < ROLLOFF_SHARE)
    put_row(measures, 0, centroid * BIN_HZ)  # (1)
    put_row(measures, 1, rolloff * BIN_HZ)  # (2)
    _flux(shares, frames, previous, measures[2])
    for t in range(frames):
        measures[3, t] = crossings[t]

    apply_filters(MEL, MEL_SPANS, shares, mel)
    for band in range(len(mel)):
        put_row(mel, band, row(mel, band) + MEL_FLOOR)
    take_logs(mel)
    apply_filters(DCT, DCT_SPANS, mel, measures[4:])
    for m in range(len(measures)):
        values = row(measures, m)
        sums[1 + 2 * m] = sum_first(values, frames)
        sums[2 + 2 * m] = sum_first(values * values, frames)


@kernel
def _flux(shares: Floats, frames: int, previous: Floats, flux: Floats) -> None:
    """Write each frame's spectral flux (the paper's equation 3), or 0 for a stream's first.

    `previous` carries the spectrum of the last frame from one step to the next.
    """
    has_previous, first, later = np.float32(add_up(previous) > 0), np.float32(0), zeros()
    for n in range(BINS):
        change = row_from(shares, n, 1) - row(shares, n)
        later = later + change * change
        first += (shares[n, 0] - previous[n]) ** 2
        previous[n] = shares[n, frames - 1]
    flux[0] = has_previous * first
    changes = np.empty(ROW, np.float32)
    put_row(changes, 0, later)
    for t in range(1, frames):
        flux[t] = changes[t - 1]


@kernel
def _describe(sums: Doubles, out: Floats) -> None:
    for m in range(9):
        out[2 * m] = sums[1 + 2 * m] / sums[0]
        out[2 * m + 1] = variance(sums[1 + 2 * m], sums[2 + 2 * m], sums[0])
