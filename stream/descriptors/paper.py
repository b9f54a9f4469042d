"""The 19 timbral texture descriptors of the diffusion-map paper (its section 2.1).

Where the paper is silent: frames do not overlap, flux compares spectra that each sum to 1, and
the five MFCCs leave out the zeroth. So the volume changes nothing.
"""

import numpy as np

from ..audio import SAMPLE_RATE_HZ, Doubles, Floats
from ..audio.filters import cosines, hann, mel_filters, spans
from ..jit import kernel
from .dsp import TINY, add_up, dot, variance, zero_crossings
from .family import Family, combine
from .loudness import FrameLoudness
from .spectrum import Spectrum
from .steps import FRAME_SAMPLES, Step

WINDOW = hann(FRAME_SAMPLES)
BIN_HZ = SAMPLE_RATE_HZ / FRAME_SAMPLES
ROLLOFF_SHARE = np.float32(0.85)
MEL = mel_filters(20, FRAME_SAMPLES, 0)
MEL_SPANS = spans(MEL)
MEL_FLOOR = np.float32(1e-5)  # of a frame's summed magnitude
BINS = MEL.shape[1]
SPECTRUM = Spectrum(WINDOW, BINS)
DCT = cosines(5, len(MEL))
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
        measures = np.empty((9, step.frames), np.float32)
        mel = np.empty((len(MEL), step.frames), np.float32)
        _spectral(SPECTRUM.powers(step), self._previous, measures, mel)
        _finish(step.samples, step.offset, np.log(mel, out=mel), measures, sums)
        self._loudness.update(step)

    def describe(self, sums: Doubles, out: Floats) -> None:
        _describe(sums, out)
        out[-1] = self._loudness.low_energy(int(sums[0]))


@kernel
def _spectral(powers: Floats, previous: Floats, measures: Floats, mel: Floats) -> None:
    """Equations 1 to 3, and the mel bands. Frames are the inner axis, where loops vectorise."""
    frames, flat = powers.shape[1], powers.reshape(-1)
    for i in range(len(flat)):
        flat[i] = np.sqrt(flat[i])
    shares = powers
    scale, centroid, below, rolloff, flux = np.zeros((5, frames), np.float32)
    for n in range(BINS):
        for t in range(frames):
            scale[t] += shares[n, t]
    for t in range(frames):
        scale[t] = np.float32(1) / (scale[t] + TINY)
    known = np.float32(add_up(previous) > 0)  # the first frame has nothing to differ from
    for n in range(BINS):
        for t in range(frames):
            shares[n, t] *= scale[t]
            centroid[t] += shares[n, t] * np.float32(n)
            below[t] += shares[n, t]
            rolloff[t] += np.float32(below[t] < ROLLOFF_SHARE)
        flux[0] += known * (shares[n, 0] - previous[n]) ** 2
        for t in range(frames - 1):
            flux[t + 1] += (shares[n, t + 1] - shares[n, t]) ** 2
        previous[n] = shares[n, frames - 1]
    for t in range(frames):
        measures[0, t], measures[1, t] = centroid[t] * BIN_HZ, rolloff[t] * BIN_HZ
        measures[2, t] = flux[t]

    for band in range(len(MEL)):
        for t in range(frames):
            mel[band, t] = MEL_FLOOR
        for n in range(MEL_SPANS[band, 0], MEL_SPANS[band, 1]):
            weight, source, target = MEL[band, n], shares[n], mel[band]
            for t in range(frames):
                target[t] += weight * source[t]


@kernel
def _finish(
    samples: Floats, offset: float, log_mel: Floats, measures: Floats, sums: Floats
) -> None:
    """Equation 4 and the MFCCs, then every measure's sums."""
    frames = measures.shape[1]
    crossings = zero_crossings(samples, offset)
    for t in range(frames):
        measures[3, t] = crossings[t]

    for order in range(len(DCT)):
        mfcc = measures[4 + order]
        for t in range(frames):
            mfcc[t] = 0
        for band in range(len(log_mel)):
            for t in range(frames):
                mfcc[t] += DCT[order, band] * log_mel[band, t]

    sums[0] = frames
    for m in range(len(measures)):
        sums[1 + 2 * m], sums[2 + 2 * m] = add_up(measures[m]), dot(measures[m], measures[m])


@kernel
def _describe(sums: Doubles, out: Floats) -> None:
    for m in range(9):
        out[2 * m] = sums[1 + 2 * m] / sums[0]
        out[2 * m + 1] = variance(sums[1 + 2 * m], sums[2 + 2 * m], sums[0])
