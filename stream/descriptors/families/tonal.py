"""Computes the `tonal` family: how sharp and steady spectral peaks are, and how chords move.

A bin's height h is its log power above the mean of the 17 bins around it, or 0 if below. In each
frequency region, let u be the heights, centred and scaled to unit length. Each of these measures
gives a mean and a spread over the analysis windows t:

    peakiness = √Var h,  sparseness = E h / (peakiness + 0.05),  sustain = u[t] · u[t − lag]
    glide = u[t] · u[t − 2], shifted up or down by a few bins, whichever gives more

Harmonic k of the chroma is c = Σ w exp(2πik log₂(f / 440)) / Σ w, with w = h² · power^¼:

    mean = E |c|,  overall = |E c| / E |c|,  change = E |c[t] − c[t − lag]| / E |c|

Harmonics 3, 4 and 5 span the tonal centroid (Harte, Sandler and Gasser, 2006). The rest was
designed for this project.

Shapes: h is (analysis windows, 512 bins). The result has 173 values: (5 regions, 11 measures, 2)
and then (9 harmonics, 7), both flattened.
"""

import math

import numpy as np

from ...audio import SAMPLE_RATE_HZ, Doubles, Floats
from ...audio.filterbanks import bin_of, hann
from ...common.jit import kernel
from ..dsp import TINY, add_up, dot, log_spread, take_logs
from ..simd.spectrum import MARGIN, PEAK_BINS, Spectrum, add_floor, peak_heights, transpose_sheet
from ..steps import Step
from . import Family, combine

WINDOW = hann(2048)  # 128 ms tells semitones apart from 130 Hz up
EVERY = 4  # frames from one analysis window to the next
SPECTRUM = Spectrum(WINDOW, PEAK_BINS + MARGIN, every=EVERY)
REGION_EDGES = np.array([bin_of(hz, 2048) for hz in (60, 250, 500, 1000, 2000, 4000)])
REGIONS = len(REGION_EDGES) - 1
LAGS = np.array([1, 2, 3, 5, 8, 16, 31])  # windows: 0.06 to 2 s
GLIDES = np.array([1, 3])  # bins that a sung or bent note moves in two windows
KEPT = 32  # past analysis windows, enough for the longest lag
PER_REGION = 2 + len(LAGS) + len(GLIDES)

# A change of key alters only the phase of each harmonic of the chroma, not its magnitude.
# Harmonic 12 measures how closely the peaks keep to the semitone grid.
HARMONICS = np.array([1, 2, 3, 4, 5, 6, 7, 8, 12])
_HZ = np.maximum(np.arange(PEAK_BINS), 1) * SAMPLE_RATE_HZ / len(WINDOW)
_TURNS = 2 * np.pi * np.outer(HARMONICS, np.log2(_HZ / 440))
CIRCLE = np.stack([np.cos(_TURNS), np.sin(_TURNS)], axis=1).astype(np.float32)
CHROMA_LOW, CHROMA_HIGH = bin_of(250, 2048), bin_of(2250, 2048)
CHROMA_LAGS = np.array([2, 6, 16, 31])
PER_HARMONIC = 4 + len(CHROMA_LAGS)
CHROMA_SUMS = 1 + 2 * REGIONS * PER_REGION


class Tonal(Family):
    """The family that measures notes and harmony, from the peaks of a high-resolution spectrum."""

    name = "tonal"
    version = 1
    names = (
        *combine(
            combine("region", range(REGIONS)),
            ["peakiness", "sparseness", *combine("sustain", LAGS), *combine("glide", GLIDES)],
            "mean spread",
        ),
        *combine(
            combine("chroma", HARMONICS),
            ["mean", "spread", "overall", *combine("change", CHROMA_LAGS)],
        ),
    )
    width = CHROMA_SUMS + len(HARMONICS) * PER_HARMONIC

    def __init__(self) -> None:
        self._peaks = np.zeros((KEPT, PEAK_BINS + GLIDES[-1]), np.float32)
        self._phasors = np.zeros((KEPT, len(HARMONICS)), np.complex64)
        self._seen = 0
        self.salience = np.zeros(PEAK_BINS, np.float32)  # Σ h² over the newest step

    def measure(self, step: Step, sums: Floats) -> None:
        windows = SPECTRUM.windows(step)
        state = self._seen, self._peaks, self._phasors, self.salience
        _measure(SPECTRUM.powers(step), windows, *state, sums)
        self._seen += windows

    def describe(self, sums: Doubles, out: Floats) -> None:
        _describe(sums, out)


@kernel
def _measure(
    spectrum: Floats,
    windows: int,
    seen: int,
    peaks: Floats,
    phasors: np.ndarray,
    salience: Floats,
    sums: Floats,
) -> None:
    sums[0], salience[:] = windows, 0
    add_floor(spectrum)
    powers = transpose_sheet(spectrum[CHROMA_LOW:CHROMA_HIGH])
    take_logs(spectrum)
    heights = transpose_sheet(peak_heights(spectrum))
    for t in range(windows):
        _measure_peaks(heights[t], seen + t, peaks, sums[1:])
        for n in range(PEAK_BINS):
            salience[n] += heights[t, n] * heights[t, n]
        weights, chroma_heights = powers[t], heights[t, CHROMA_LOW:]
        for n in range(len(weights)):
            weights[n] = chroma_heights[n] * chroma_heights[n] * np.sqrt(np.sqrt(weights[n]))
        _measure_chroma(weights, seen + t, phasors, sums[CHROMA_SUMS:])


@kernel
def _measure_peaks(heights: Floats, now: int, peaks: Floats, sums: Floats) -> None:
    """Add the peak measures of analysis window number `now`, and their squares, to `sums`.

    `peaks` is a circular buffer of the latest windows' peak heights, centred and scaled to unit
    length in each frequency region.
    """
    values = np.empty(PER_REGION, np.float32)
    for region in range(REGIONS):
        low, high = REGION_EDGES[region], REGION_EDGES[region + 1]
        part, unit = heights[low:high], peaks[now % KEPT, low:high]
        mean = add_up(part) / np.float32(len(part))
        norm = np.sqrt(max(dot(part, part) - mean * mean * np.float32(len(part)), np.float32(1e-3)))
        for n in range(len(part)):
            unit[n] = (part[n] - mean) / norm
        values[0] = norm / np.sqrt(np.float32(len(part)))
        values[1] = mean / (values[0] + np.float32(0.05))
        for i in range(len(LAGS)):
            # If the stream is younger than the lag, compare with its first window.
            values[2 + i] = dot(unit, peaks[max(now - LAGS[i], 0) % KEPT, low:])
        before = peaks[max(now - 2, 0) % KEPT]
        for i in range(len(GLIDES)):
            up, down = dot(unit, before[low - GLIDES[i] :]), dot(unit, before[low + GLIDES[i] :])
            values[2 + len(LAGS) + i] = max(up, down)
        at = 2 * region * PER_REGION
        for i in range(PER_REGION):
            sums[at + 2 * i] += values[i]
            sums[at + 2 * i + 1] += values[i] * values[i]


@kernel
def _measure_chroma(weights: Floats, now: int, phasors: np.ndarray, sums: Floats) -> None:
    """Add the chroma measures of analysis window number `now` to `sums`.

    `phasors` is a circular buffer of the complex Fourier coefficients of the latest windows'
    chroma.
    """
    scale = np.float32(1) / (add_up(weights) + TINY)
    for k in range(len(HARMONICS)):
        real = dot(weights, CIRCLE[k, 0, CHROMA_LOW:]) * scale
        imaginary = dot(weights, CIRCLE[k, 1, CHROMA_LOW:]) * scale
        phasors[now % KEPT, k] = complex(real, imaginary)
        totals = sums[k * PER_HARMONIC :]
        totals[0] += np.sqrt(real * real + imaginary * imaginary)
        totals[1] += real * real + imaginary * imaginary
        totals[2] += real
        totals[3] += imaginary
        for i in range(len(CHROMA_LAGS)):
            change = phasors[now % KEPT, k] - phasors[max(now - CHROMA_LAGS[i], 0) % KEPT, k]
            totals[4 + i] += np.sqrt(change.real * change.real + change.imag * change.imag)


@kernel
def _describe(sums: Doubles, out: Floats) -> None:
    count = sums[0]
    for at in range(0, CHROMA_SUMS - 1, 2):
        total, squares = sums[1 + at], sums[2 + at]
        out[at], out[at + 1] = total / count, log_spread(total, squares, count)
    for k in range(len(HARMONICS)):
        totals = sums[CHROMA_SUMS + k * PER_HARMONIC :]
        values = out[CHROMA_SUMS - 1 + k * (3 + len(CHROMA_LAGS)) :]
        size = totals[0] + 1e-3 * count
        values[0], values[1] = size / count, log_spread(totals[0], totals[1], count)
        values[2] = math.hypot(totals[2], totals[3]) / size
        for i in range(len(CHROMA_LAGS)):
            values[3 + i] = totals[4 + i] / size
