"""Simulates a DJ's mix, for tests and measurements."""

from fractions import Fraction

import numpy as np
import scipy.signal
from genrestream.audio import SAMPLE_RATE_HZ

WHOLE_TRACK_BARS = 32  # anything shorter is a clip, and is looped


def beat_matched_mix(tracks, rng):
    """Mix (samples, BPM) pairs. Return the audio, and each crossfade's start and end in seconds.

    Each track is resampled to the tempo of the first track, aligned with the previous track's beat,
    and faded in over 8 to 16 bars. A short clip is cut to whole bars and looped for 48 to 80 bars.
    """
    bar = round(240 / tracks[0][1] * SAMPLE_RATE_HZ)
    audio, fades = np.zeros(0, np.float32), []
    for samples, bpm in tracks:
        ratio = Fraction(bpm / tracks[0][1]).limit_denominator(1000)
        pitched = scipy.signal.resample_poly(samples, ratio.numerator, ratio.denominator)
        track = (0.1 * pitched / pitched.std())[: len(pitched) // bar * bar].astype(np.float32)
        if len(track) < WHOLE_TRACK_BARS * bar:
            track = np.resize(track, rng.integers(48, 81) * bar)
        overlap = rng.integers(8, 17) * bar
        if len(audio):
            track = np.roll(track, _beat_offset(audio[-overlap:], track[:overlap], bar // 4))
            fade = np.linspace(0, np.pi / 2, overlap, dtype=np.float32)
            audio[-overlap:] = audio[-overlap:] * np.cos(fade) + track[:overlap] * np.sin(fade)
            fades.append(np.array([len(audio) - overlap, len(audio)]) / SAMPLE_RATE_HZ)
        audio = np.concatenate([audio, track[overlap if len(audio) else 0 :]])
    return audio, fades


def _beat_offset(old, new, beat):
    """Return the delay in samples that aligns the beats of `new` with the beats of `old`.

    `beat` is the length of one beat in samples.
    """
    folded = (
        np.abs(part[: len(part) // beat * beat]).reshape(-1, beat).mean(0) for part in (old, new)
    )
    old_spectrum, new_spectrum = map(np.fft.rfft, folded)
    return int(np.fft.irfft(old_spectrum * new_spectrum.conj(), beat).argmax())
