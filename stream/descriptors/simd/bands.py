"""The short-time spectrum that most families share.

Levels are natural logarithms of power.
"""

import numpy as np

from ...audio import Doubles, Floats
from ...audio.filterbanks import bin_of, cosines, hann, mel_filters, spans
from ...common.jit import kernel
from ..dsp import TINY, place_of_highest
from ..steps import Step
from .lanes import ROW, load, load_row, store, sum_first
from .sheets import new_sheet, put, row, sum_rows, take_logs, take_roots, weigh, zeros
from .spectrum import Spectrum

WINDOW = hann(512)
MEL = mel_filters(40, len(WINDOW), 20)
MEL_SPANS = spans(MEL)
MELS, BINS = MEL.shape
SPECTRUM = Spectrum(WINDOW, BINS)
EARLIER = 16  # frames of the previous step that stay in view
MEL_WIDTH = EARLIER + ROW
BANDS = 10
CEPSTRA = 16
DCT = (cosines(CEPSTRA, MELS) / 4).astype(np.float32)
DCT_SPANS = spans(DCT)
REGIONS = 6
REGION_EDGES = np.array([bin_of(hz, 512) for hz in (60, 320, 700, 1400, 2600, 4400, 7000)])
ONSETS = 4
ONSET_EDGES = np.array([0, 4, 14, 27, 40])  # mel bands: kick, body, presence, cymbals

# Nothing counts that lies this far below the recent peak: there, codecs and rooms have their say.
FLOOR = np.float32(1e-8)
PEAK_DECAY = 0.85  # a step: 1.4 dB a second
# Nor this far below a bin's mean in the step: one dropout would colour the whole window.
DIP = np.float32(0.002)
# A codec empties the bins that it deems masked. Filling valleys this deep hides whether one did.
VALLEY = np.float32(0.03)
FACTORS = 16  # so many bins share one logarithm: VALLEY to this power is still a float32

# The rows of `Bands.tracks`.
FLATNESS_0 = 0
BAND_0 = FLATNESS_0 + REGIONS
ONSET_0 = BAND_0 + BANDS
AMPLITUDE_0 = ONSET_0 + ONSETS
CEPSTRUM_0 = AMPLITUDE_0 + ONSETS
TRACKS = CEPSTRUM_0 + CEPSTRA
TRACK_NAMES = (
    *(f"flatness{i}" for i in range(REGIONS)),
    *(f"band{i}" for i in range(BANDS)),
    *(f"onset{i}" for i in range(ONSETS)),
    *(f"amplitude{i}" for i in range(ONSETS)),
    *(f"cepstrum{i + 1}" for i in range(CEPSTRA)),
)
AMPLITUDE_MEMORY = 0.99  # a frame: 1.5 s


class Bands:
    """Each frame as 40 tracks: flatness, band levels, onset strength, amplitude and cepstrum."""

    def __init__(self) -> None:
        self.mel = np.zeros((MELS, MEL_WIDTH), np.float32)  # EARLIER frames, then the step's own
        self.tracks = new_sheet(TRACKS + 1, ROW)  # the spare row lets the last be read a frame on
        self._peak = np.zeros(1)
        self._mean_amplitude = np.zeros((2, ONSETS))
        self._frames = 0

    def update(self, step: Step) -> None:
        state = self._frames, self._peak, self._mean_amplitude, self.mel
        _analyse(SPECTRUM.powers(step), step.frames, *state, self.tracks)
        self._frames = step.frames


@kernel
def _analyse(
    bins: Floats,
    frames: int,
    frames_before: int,
    peak: Doubles,
    mean_amplitude: Doubles,
    continued_mel: Floats,
    tracks: Floats,
) -> None:
    _add_floors(bins, frames, peak)
    mel = new_sheet(MELS, ROW)
    weigh(MEL, MEL_SPANS, bins, mel)
    _flatness(bins, tracks)
    _amplitudes(mel, frames, mean_amplitude, tracks)
    take_logs(mel)
    for band in range(BANDS):
        total = sum_rows(mel, band * MELS // BANDS, (band + 1) * MELS // BANDS)
        put(tracks, BAND_0 + band, total * np.float32(BANDS / MELS))
    weigh(DCT, DCT_SPANS, mel, tracks[CEPSTRUM_0:])
    _continue(continued_mel, frames_before, mel, frames)
    _onsets(continued_mel, tracks)


@kernel
def _add_floors(bins: Floats, frames: int, peak: Doubles) -> None:
    totals = np.empty(ROW, np.float32)
    store(totals, 0, sum_rows(bins, 0, BINS))
    peak[0] = max(peak[0] * PEAK_DECAY, totals[place_of_highest(totals[:frames])])
    floor, dip = np.float32(peak[0]) * FLOOR + TINY, DIP / np.float32(frames)
    for n in range(BINS):
        put(bins, n, row(bins, n) + (floor + dip * sum_first(row(bins, n), frames)))


@kernel
def _flatness(bins: Floats, tracks: Floats) -> None:
    """Each region's mean logarithm of its bins over their mean."""
    products = new_sheet(BINS // FACTORS + 1, ROW)
    for region in range(REGIONS):
        low, high = REGION_EDGES[region], REGION_EDGES[region + 1]
        size, count = np.float32(high - low), 0
        scale = (zeros() + size) / sum_rows(bins, low, high)
        for start in range(low, high, FACTORS):
            product = zeros() + np.float32(1)
            for n in range(start, min(start + FACTORS, high)):
                product = product * (row(bins, n) * scale + VALLEY)
            put(products, count, product)
            count += 1
        take_logs(products[:count])
        put(tracks, FLATNESS_0 + region, sum_rows(products, 0, count) / size)


@kernel
def _amplitudes(mel: Floats, frames: int, mean: Doubles, tracks: Floats) -> None:
    """Each group of bands, against its own recent mean."""
    roots = mel.copy()
    take_roots(roots)
    kept = AMPLITUDE_MEMORY**frames
    for group in range(ONSETS):
        amplitude = sum_rows(roots, ONSET_EDGES[group], ONSET_EDGES[group + 1])
        # The whole step enters the mean at once, so that even the first has one to go by.
        mean[0, group] = kept * mean[0, group] + sum_first(amplitude, frames)
        mean[1, group] = kept * mean[1, group] + frames
        put(tracks, AMPLITUDE_0 + group, amplitude * np.float32(mean[1, group] / mean[0, group]))


@kernel
def _continue(continued: Floats, frames_before: int, own: Floats, frames: int) -> None:
    """Put `own` after the last frames that were there. Its mirror image serves at the start."""
    for band in range(MELS):
        store(continued, band * MEL_WIDTH, load(continued, band * MEL_WIDTH + frames_before))
        store(continued, band * MEL_WIDTH + EARLIER, row(own, band))
        if not frames_before:
            for t in range(EARLIER):
                continued[band, t] = own[band, min(EARLIER - t, frames - 1)]


@kernel
def _onsets(continued_mel: Floats, tracks: Floats) -> None:
    """How far each mel band has risen in two frames."""
    for group in range(ONSETS):
        low, high, total = ONSET_EDGES[group], ONSET_EDGES[group + 1], zeros()
        for now in range(low * MEL_WIDTH + EARLIER, high * MEL_WIDTH, MEL_WIDTH):
            rise = load_row(continued_mel, now) - load_row(continued_mel, now - 2)
            total = total + max(rise, np.float32(0))
        put(tracks, ONSET_0 + group, total / np.float32(high - low))
