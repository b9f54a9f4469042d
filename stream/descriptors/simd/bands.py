"""Computes the mel spectrum and the 40 time series that most descriptor families start from.

Each frame is analysed with a 32 ms window. Levels are natural logarithms of power.
"""

import numpy as np

from ...audio import Doubles, Floats
from ...audio.filterbanks import bin_of, dct_matrix, filter_spans, hann, mel_filters
from ...common.jit import kernel
from ..dsp import TINY, argmax, take_logs, take_roots
from ..steps import Step
from .lanes import ROW, load, load_row, store, sum_first
from .sheets import apply_filters, new_sheet, put_row, row, sum_rows, zeros
from .spectrum import Spectrum

WINDOW = hann(512)
MEL = mel_filters(40, len(WINDOW), 20)
MEL_SPANS = filter_spans(MEL)
MELS, BINS = MEL.shape
SPECTRUM = Spectrum(WINDOW, BINS)
EARLIER = 16  # the frames of the previous step that `Bands.mel` keeps
MEL_WIDTH = EARLIER + ROW
BANDS = 10
CEPSTRA = 16
DCT = (dct_matrix(CEPSTRA, MELS) / 4).astype(np.float32)
DCT_SPANS = filter_spans(DCT)
REGIONS = 6
REGION_EDGES = np.array([bin_of(hz, 512) for hz in (60, 320, 700, 1400, 2600, 4400, 7000)])
ONSETS = 4
ONSET_EDGES = np.array([0, 4, 14, 27, 40])  # mel bands: kick, body, presence, cymbals

# Added to each bin, as a share of the recent peak power, to mask codec noise and room noise.
FLOOR = np.float32(1e-8)
PEAK_DECAY = 0.85  # per step, which is 1.4 dB a second
# Added to each bin, as a share of its mean in the step, so one dropout cannot skew the window.
DIP = np.float32(0.002)
# Added to each bin for flatness, as a share of its region's mean, to fill bins that codecs empty.
VALLEY = np.float32(0.03)
FACTORS = 16  # bins multiplied before one logarithm is taken; VALLEY**16 still fits a float32

# The first row of each group in `Bands.series`.
FLATNESS_0 = 0
BAND_0 = FLATNESS_0 + REGIONS
ONSET_0 = BAND_0 + BANDS
AMPLITUDE_0 = ONSET_0 + ONSETS
CEPSTRUM_0 = AMPLITUDE_0 + ONSETS
SERIES = CEPSTRUM_0 + CEPSTRA
SERIES_NAMES = (
    *(f"flatness{i}" for i in range(REGIONS)),
    *(f"band{i}" for i in range(BANDS)),
    *(f"onset{i}" for i in range(ONSETS)),
    *(f"amplitude{i}" for i in range(ONSETS)),
    *(f"cepstrum{i + 1}" for i in range(CEPSTRA)),
)
AMPLITUDE_MEMORY = 0.99  # per frame, which gives a memory of 1.5 s


class Bands:
    """The spectral analysis of a stream's latest half second, shared by descriptor families.

    `mel` holds the levels of 40 mel bands. `series` holds 40 time series with one value per frame:
    6 of spectral flatness, 10 band levels, 4 onset strengths, 4 amplitudes and 16 cepstra. Both are
    2-D arrays, with a column for each frame.
    """

    def __init__(self) -> None:
        self.mel = np.zeros((MELS, MEL_WIDTH), np.float32)  # EARLIER frames, then the step's
        self.series = new_sheet(SERIES + 1, ROW)  # a spare row for `row_from` to read into
        self._peak = np.zeros(1)
        self._mean_amplitude = np.zeros((2, ONSETS))
        self._frames = 0

    def update(self, step: Step) -> None:
        """Analyse the step, replacing `mel` and `series`."""
        state = self._frames, self._peak, self._mean_amplitude, self.mel
        _analyse(SPECTRUM.powers(step), step.frames, *state, self.series)
        self._frames = step.frames


@kernel
def _analyse(
    bins: Floats,
    frames: int,
    frames_before: int,
    peak: Doubles,
    mean_amplitude: Doubles,
    mel_history: Floats,
    series: Floats,
) -> None:
    _add_floors(bins, frames, peak)
    mel = new_sheet(MELS, ROW)
    apply_filters(MEL, MEL_SPANS, bins, mel)
    _flatness(bins, series)
    _amplitudes(mel, frames, mean_amplitude, series)
    take_logs(mel)
    for band in range(BANDS):
        total = sum_rows(mel, band * MELS // BANDS, (band + 1) * MELS // BANDS)
        put_row(series, BAND_0 + band, total * np.float32(BANDS / MELS))
    apply_filters(DCT, DCT_SPANS, mel, series[CEPSTRUM_0:])
    _append_mel(mel_history, frames_before, mel, frames)
    _onsets(mel_history, series)


@kernel
def _add_floors(bins: Floats, frames: int, peak: Doubles) -> None:
    """Add noise floors to the power spectrum in place, and update the recent peak power.

    One floor is a share of that peak. The other is a share of each bin's mean in the step.
    """
    totals = np.empty(ROW, np.float32)
    store(totals, 0, sum_rows(bins, 0, BINS))
    peak[0] = max(peak[0] * PEAK_DECAY, totals[argmax(totals[:frames])])
    floor, dip = np.float32(peak[0]) * FLOOR + TINY, DIP / np.float32(frames)
    for n in range(BINS):
        put_row(bins, n, row(bins, n) + (floor + dip * sum_first(row(bins, n), frames)))


@kernel
def _flatness(bins: Floats, series: Floats) -> None:
    """Write each frequency region's flatness: the mean of ln(bin / the region's mean bin)."""
    products = new_sheet(BINS // FACTORS + 1, ROW)
    for region in range(REGIONS):
        low, high = REGION_EDGES[region], REGION_EDGES[region + 1]
        size, count = np.float32(high - low), 0
        scale = (zeros() + size) / sum_rows(bins, low, high)
        for start in range(low, high, FACTORS):
            product = zeros() + np.float32(1)
            for n in range(start, min(start + FACTORS, high)):
                product = product * (row(bins, n) * scale + VALLEY)
            put_row(products, count, product)
            count += 1
        take_logs(products[:count])
        put_row(series, FLATNESS_0 + region, sum_rows(products, 0, count) / size)


@kernel
def _amplitudes(mel: Floats, frames: int, mean: Doubles, series: Floats) -> None:
    """Write the amplitude of each group of mel bands, divided by the group's recent mean."""
    roots = mel.copy()
    take_roots(roots)
    kept = AMPLITUDE_MEMORY**frames
    for group in range(ONSETS):
        amplitude = sum_rows(roots, ONSET_EDGES[group], ONSET_EDGES[group + 1])
        # Add the whole step to the mean before dividing, so that the first step has a mean too.
        mean[0, group] = kept * mean[0, group] + sum_first(amplitude, frames)
        mean[1, group] = kept * mean[1, group] + frames
        scale = np.float32(mean[1, group] / mean[0, group])
        put_row(series, AMPLITUDE_0 + group, amplitude * scale)


@kernel
def _append_mel(history: Floats, frames_before: int, mel: Floats, frames: int) -> None:
    """Keep the last 16 frames of `history`, and write the step's `mel` after them.

    At the start of a stream, a mirror image of `mel` takes the place of the earlier frames.
    """
    for band in range(MELS):
        store(history, band * MEL_WIDTH, load(history, band * MEL_WIDTH + frames_before))
        store(history, band * MEL_WIDTH + EARLIER, row(mel, band))
        if not frames_before:
            for t in range(EARLIER):
                history[band, t] = mel[band, min(EARLIER - t, frames - 1)]


@kernel
def _onsets(mel_history: Floats, series: Floats) -> None:
    """Write the onset strength of each group of mel bands: their mean rise over two frames."""
    for group in range(ONSETS):
        low, high, total = ONSET_EDGES[group], ONSET_EDGES[group + 1], zeros()
        for now in range(low * MEL_WIDTH + EARLIER, high * MEL_WIDTH, MEL_WIDTH):
            rise = load_row(mel_history, now) - load_row(mel_history, now - 2)
            total = total + max(rise, np.float32(0))
        put_row(series, ONSET_0 + group, total / np.float32(high - low))
