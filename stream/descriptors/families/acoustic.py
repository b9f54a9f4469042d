"""Computes the `acoustic` family: nine descriptors from a paper on descriptor selection.

The paper selects descriptors by how well they predict pulse clarity (their gain ratio). The
definitions are MIRtoolbox's, adapted to use only past audio. Let M be the magnitude spectrum summed
over the latest 30 s, a[k] its peaks, and r(l) the autocorrelation of the onsets multiplied by a
curve that favours 120 BPM:

    rolloff = the least f with Σ M[..f] ≥ 0.85 Σ M,  irregularity = Σ (a[k] − a[k+1])² / Σ a²
    inharmonicity = Σ M[f] · 2 |f / pitch − round(f / pitch)| / Σ M
    pulse_clarity = max r(l) / r(0),  tempo = 60 / l at the highest peak that is no subharmonic

docs/descriptors.md defines the other four, and docs/papers.md cites the paper.

Shapes: M has 448 values, r has 112 values, and the result has 9.
"""

import math

import numpy as np

from ...audio import SAMPLE_RATE_HZ, Doubles, Floats
from ...audio.filterbanks import TOP_HZ, bin_of, hann
from ...common.jit import kernel
from ..dsp import TINY, FrameLoudness, argmax
from ..simd import periodicity
from ..simd.bands import EARLIER, Bands
from ..simd.spectrum import Spectrum
from ..steps import FRAME_RATE_HZ, FRAME_SAMPLES, Step
from . import Family

SIZE = 1024
WINDOW = np.pad(hann(736), (SIZE - 736, 0))  # 46 ms; the zeros keep pitch lags from wrapping
BINS = bin_of(TOP_HZ, SIZE)
SPECTRUM = Spectrum(WINDOW, BINS, every=2)
BIN_HZ = SAMPLE_RATE_HZ / SIZE
LOW_ENERGY_SAMPLES = 800  # 50 ms
ROLLOFF_SHARE = 0.85
PITCH_LAGS = (math.ceil(SAMPLE_RATE_HZ / 2400), SAMPLE_RATE_HZ // 75)
BEAT_LAGS = (round(0.3 * FRAME_RATE_HZ), round(1.5 * FRAME_RATE_HZ))
LAGS = 112  # a little past the longest beat
RESONANCE = np.maximum(0, 1 - np.log2(np.arange(LAGS).clip(1) / FRAME_RATE_HZ / 0.5) ** 2 / 4)

# A row of sums holds the frame count, energy and zero crossings, then arrays at these offsets.
MAGNITUDES, POWERS, CURVE = 3, 3 + BINS, 3 + 2 * BINS


class Acoustic(Family):
    """A family of nine descriptors as MIRtoolbox defines them, such as RMS, tempo and pitch."""

    name = "acoustic"
    version = 1
    names = (
        *("rms", "low_energy", "tempo", "pulse_clarity", "zero_crossing_rate"),
        *("rolloff", "irregularity", "pitch", "inharmonicity"),
    )
    width = CURVE + LAGS

    def __init__(self) -> None:
        self._loudness = FrameLoudness(LOW_ENERGY_SAMPLES)
        self._past = periodicity.new_autocorrelation_state(1)[0]

    def measure(self, step: Step, sums: Floats) -> None:
        self._loudness.update(step)
        sums[0], sums[1] = step.frames, step.power * step.frames
        sums[2] = periodicity.zero_crossings(step.samples, step.offset).sum()
        powers = SPECTRUM.powers(step)[:, : SPECTRUM.windows(step)]
        sums[MAGNITUDES:POWERS] = np.sqrt(powers).sum(axis=1)
        sums[POWERS:CURVE] = powers.sum(axis=1)
        log_mel = step.shared(Bands).mel[:, EARLIER - 1 : EARLIER + step.frames]
        envelope = np.exp(log_mel / 2).sum(axis=0)
        periodicity.add_autocorrelation(np.diff(envelope), self._past, sums[CURVE:])

    def describe(self, sums: Doubles, out: Floats) -> None:
        frames, magnitudes = sums[0], sums[MAGNITUDES:POWERS]
        pitch = _pitch(np.fft.irfft(sums[POWERS:CURVE], SIZE))
        out[:] = (
            math.sqrt(max(sums[1], 0) / frames),
            self._loudness.low_energy(int(frames)),
            *_tempo_and_clarity(sums[CURVE:]),
            sums[2] / 2 / frames * SAMPLE_RATE_HZ / (FRAME_SAMPLES - 1),
            _rolloff(magnitudes),
            _irregularity(magnitudes),
            pitch,
            _inharmonicity(magnitudes, pitch),
        )


@kernel
def _highest_peak(curve: Doubles, low: int, high: int) -> int:
    """Return the lag of the highest local maximum from `low` to `high`, or `high` if none."""
    best, height = high, -np.inf
    for lag in range(low, high + 1):
        if curve[lag - 1] < curve[lag] >= curve[lag + 1] and curve[lag] > height:
            best, height = lag, curve[lag]
    return best


@kernel
def _tempo_and_clarity(curve: Doubles) -> tuple[float, float]:
    """Return the tempo in BPM and the pulse clarity, from the autocorrelation of the onsets."""
    weighted = np.zeros(LAGS)
    clarity = 0.0
    for lag in range(BEAT_LAGS[0] - 1, LAGS):
        weighted[lag] = max(curve[lag] / (curve[0] + TINY) * RESONANCE[lag], 0.0)
        if BEAT_LAGS[0] <= lag <= BEAT_LAGS[1]:
            clarity = max(clarity, weighted[lag])
    # Subtract the subharmonics: the repeats of each peak at two to five times its lag.
    enhanced = weighted.copy()
    for lag in range(LAGS):
        for factor in range(2, 6):
            enhanced[lag] -= periodicity.interpolate(weighted, lag / factor)
    beat = periodicity.interpolate_peak(weighted, _highest_peak(enhanced, *BEAT_LAGS))
    return 60 * FRAME_RATE_HZ / beat if clarity else 0.0, clarity


@kernel
def _pitch(autocorrelation: Doubles) -> float:
    """Return the pitch in Hz at the autocorrelation's highest peak, or 0 for silence."""
    if autocorrelation[0] <= 0:
        return 0.0
    peak = _highest_peak(autocorrelation, *PITCH_LAGS)
    return SAMPLE_RATE_HZ / periodicity.interpolate_peak(autocorrelation, peak)


@kernel
def _rolloff(magnitudes: Doubles) -> float:
    left = ROLLOFF_SHARE * sum(magnitudes)
    for n in range(BINS):
        left -= magnitudes[n]
        if left <= 0:
            return n * BIN_HZ
    return float(TOP_HZ)


@kernel
def _irregularity(magnitudes: Doubles) -> float:
    """Return Jensen's irregularity of the spectral peaks that reach 1% of the highest."""
    differences = squares = previous = 0.0
    least = magnitudes[argmax(magnitudes)] / 100
    for n in range(1, BINS - 1):
        peak = magnitudes[n]
        if magnitudes[n - 1] < peak >= magnitudes[n + 1] and peak > least:
            differences += (peak - previous) ** 2 if previous else 0.0
            squares += peak * peak
            previous = peak
    return differences / (squares + float(TINY))


@kernel
def _inharmonicity(magnitudes: Doubles, pitch_hz: float) -> float:
    total = 0.0
    for n in range(BINS):
        harmonic = n * BIN_HZ / max(pitch_hz, 1.0)
        total += magnitudes[n] * 2 * abs(harmonic - np.rint(harmonic))
    return float(total / (sum(magnitudes) + TINY))
