"""The short-time spectrum that most families share.

Arrays are shaped (bins or bands, frames), and hold natural logarithms of power.
"""

import numpy as np

from ..audio import Doubles, Floats
from ..audio.filters import bin_of, cosines, hann, mel_filters, spans
from ..jit import kernel
from .dsp import TINY, add_up
from .spectrum import Spectrum
from .steps import Step

WINDOW = hann(512)
MEL = mel_filters(40, len(WINDOW), 20)
MEL_SPANS = spans(MEL)
MELS, BINS = MEL.shape
SPECTRUM = Spectrum(WINDOW, BINS)
EARLIER = 16  # frames of the previous step that stay in view
BANDS = 10
CEPSTRA = 16
DCT = cosines(CEPSTRA, MELS)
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
        self._peak = np.zeros(1)
        self.mel = np.zeros((MELS, 0), np.float32)  # EARLIER frames, then the step's own
        self._mean_amplitude = np.zeros((2, ONSETS))

    def update(self, step: Step) -> None:
        logs = np.empty((BINS + MELS + REGIONS, step.frames), np.float32)
        self.tracks = np.zeros((TRACKS, step.frames), np.float32)
        _floors(SPECTRUM.powers(step), self._peak, self._mean_amplitude, logs, self.tracks)
        np.log(logs, out=logs)
        self.mel = _continued(self.mel, logs[BINS : BINS + MELS])
        _tracks(logs, self.mel, self.tracks)


@kernel
def _floors(
    spectrum: Floats, peak: Doubles, mean_amplitude: Doubles, powers: Floats, tracks: Floats
) -> None:
    frames = spectrum.shape[1]
    bins, mel, regions = powers[:BINS], powers[BINS : BINS + MELS], powers[BINS + MELS :]
    totals = np.zeros(frames, np.float32)
    for n in range(BINS):
        for t in range(frames):
            totals[t] += spectrum[n, t]
    peak[0] = max(peak[0] * PEAK_DECAY, totals.max())
    for n in range(BINS):
        dip = add_up(spectrum[n]) * DIP / np.float32(frames)
        floor = np.float32(peak[0]) * FLOOR + dip + TINY
        for t in range(frames):
            bins[n, t] = spectrum[n, t] + floor

    for band in range(MELS):
        target = mel[band]
        for t in range(frames):
            target[t] = 0
        for n in range(MEL_SPANS[band, 0], MEL_SPANS[band, 1]):
            weight, source = MEL[band, n], bins[n]
            for t in range(frames):
                target[t] += weight * source[t]

    for region in range(REGIONS):
        low, high, mean = REGION_EDGES[region], REGION_EDGES[region + 1], regions[region]
        for t in range(frames):
            mean[t] = 0
        for n in range(low, high):
            for t in range(frames):
                mean[t] += bins[n, t] / np.float32(high - low)
        for n in range(low, high):
            for t in range(frames):
                bins[n, t] += VALLEY * mean[t]

    for group in range(ONSETS):
        amplitude = tracks[AMPLITUDE_0 + group]
        for band in range(ONSET_EDGES[group], ONSET_EDGES[group + 1]):
            for t in range(frames):
                amplitude[t] += np.sqrt(mel[band, t])
        # The whole step enters the mean at once, so that even the first has one to go by.
        kept = AMPLITUDE_MEMORY**frames
        mean_amplitude[0, group] = kept * mean_amplitude[0, group] + add_up(amplitude)
        mean_amplitude[1, group] = kept * mean_amplitude[1, group] + frames
        for t in range(frames):
            amplitude[t] *= np.float32(mean_amplitude[1, group] / mean_amplitude[0, group])


@kernel
def _continued(before: Floats, own: Floats) -> Floats:
    """The last frames of `before` and then `own`, whose mirror image serves at the start."""
    mel = np.empty((MELS, EARLIER + own.shape[1]), np.float32)
    for band in range(MELS):
        for t in range(EARLIER):
            mel[band, t] = before[band, t - EARLIER] if before.size else own[band, EARLIER - t]
        for t in range(own.shape[1]):
            mel[band, EARLIER + t] = own[band, t]
    return mel


@kernel
def _tracks(logs: Floats, continued_mel: Floats, tracks: Floats) -> None:
    frames = logs.shape[1]
    bins, mel, regions = logs[:BINS], logs[BINS : BINS + MELS], logs[BINS + MELS :]
    for band in range(MELS):
        source, target = mel[band], tracks[BAND_0 + band * BANDS // MELS]
        for t in range(frames):
            target[t] += source[t] * np.float32(BANDS / MELS)
        for order in range(CEPSTRA):
            weight, target = DCT[order, band] * np.float32(0.25), tracks[CEPSTRUM_0 + order]
            for t in range(frames):
                target[t] += weight * source[t]

    for region in range(REGIONS):
        low, high = REGION_EDGES[region], REGION_EDGES[region + 1]
        target = tracks[FLATNESS_0 + region]
        for n in range(low, high):
            for t in range(frames):
                target[t] += (bins[n, t] - regions[region, t]) / np.float32(high - low)

    # Onset strength: how far each mel band has risen in two frames.
    for group in range(ONSETS):
        low, high, target = ONSET_EDGES[group], ONSET_EDGES[group + 1], tracks[ONSET_0 + group]
        for band in range(low, high):
            now, before = mel[band], continued_mel[band, EARLIER - 2 :]
            for t in range(frames):
                target[t] += max(now[t] - before[t], np.float32(0)) / np.float32(high - low)
