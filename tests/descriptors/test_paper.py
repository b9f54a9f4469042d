import librosa
import numpy as np
import pytest
import scipy.fft
import scipy.signal
from genrestream.audio.decoding import read_file
from genrestream.descriptors import SETS, Step, Texture
from genrestream.descriptors.simd.periodicity import LOWPASS
from hypothesis import given
from hypothesis import strategies as st

from tests.support import RATE, described, hiss, sine, texture_of

PAPER = SETS["paper"]
MEL = librosa.filters.mel(sr=RATE, n_fft=240, n_mels=20, fmax=7000, htk=True, norm=None)[:, :105]


def by_the_formulas(samples):
    """The 19 descriptors of whole steps of audio, in plain numpy."""
    ends = [-(-8000 * step // 240) * 240 for step in range(1, len(samples) // 8000 + 1)]
    steps = np.split(samples.astype(float), ends)[:-1]
    offsets = np.concatenate([np.full(len(step), step.mean()) for step in steps])
    frames = (np.concatenate(steps) - offsets).reshape(-1, 240)
    magnitude = np.abs(np.fft.rfft(frames * scipy.signal.get_window("hann", 240)))[:, :105]
    share, hz = magnitude / magnitude.sum(axis=1, keepdims=True), np.arange(105) * RATE / 240
    filtered = scipy.signal.lfilter(LOWPASS, 1, np.concatenate(steps)) - offsets
    measures = [
        share @ hz,
        hz[(share.cumsum(axis=1) < 0.85).sum(axis=1)],
        (np.diff(share, axis=0, prepend=share[:1]) ** 2).sum(axis=1),
        np.diff(filtered.reshape(-1, 240) > 0).sum(axis=1),
        *scipy.fft.dct(np.log(share @ MEL.T + 1e-5), norm="ortho").T[1:6],
    ]
    rms = np.sqrt((frames**2).mean(axis=1))
    return [*(f(m) for m in measures for f in (np.mean, np.var)), np.mean(rms < rms.mean())]


@pytest.mark.parametrize("genre", ["classical", "hiphop", "metal"])
def test_real_music_agrees_with_the_formulas(clip, genre):
    samples = read_file(clip(genre))[: 24 * RATE]
    ours = texture_of(PAPER, samples).describe()
    np.testing.assert_allclose(ours, by_the_formulas(samples), rtol=2e-3, atol=1e-6)


@given(st.integers(0, 1000), st.floats(0, 0.98), st.floats(0.001, 10))
def test_any_noise_agrees_with_the_formulas(seed, colour, gain):
    samples = scipy.signal.lfilter([gain], [1, -colour], hiss(6, seed)).astype(np.float32)
    ours = texture_of(PAPER, samples).describe()
    np.testing.assert_allclose(ours, by_the_formulas(samples), rtol=0.02, atol=3e-3)


def test_librosa_agrees_where_the_definitions_match(clip):
    samples = read_file(clip("jazz"))[: 24 * RATE]
    samples = scipy.signal.sosfilt(scipy.signal.butter(8, 4000, fs=RATE, output="sos"), samples)
    framing = {"hop_length": 240, "center": False}
    magnitude = np.abs(librosa.stft(samples, n_fft=240, **framing))
    magnitude[105:] = 0
    log_mel = np.log(MEL @ magnitude[:105] + 1e-5 * magnitude.sum(axis=0))
    theirs = {
        "centroid": librosa.feature.spectral_centroid(S=magnitude, sr=RATE),
        "rolloff": librosa.feature.spectral_rolloff(S=magnitude, sr=RATE),
        "zero_crossings": 240
        * librosa.feature.zero_crossing_rate(samples, frame_length=240, **framing),
        **{f"mfcc{i}": row for i, row in enumerate(librosa.feature.mfcc(S=log_mel, n_mfcc=6)) if i},
    }
    ours = described(PAPER, samples.astype(np.float32))
    for name, frames in theirs.items():
        assert ours[f"{name}_mean"] == pytest.approx(frames.mean(), rel=0.01, abs=0.01), name
        assert ours[f"{name}_variance"] == pytest.approx(frames.var(), rel=0.03), name


def test_a_sine_has_its_own_centroid_and_crossings():
    values = described(PAPER, sine(2010, 3))
    assert values["centroid_mean"] == pytest.approx(2010, abs=15)
    assert values["zero_crossings_mean"] == pytest.approx(60, abs=1)
    assert values["flux_mean"] < 1e-6


def test_after_a_day_the_rolling_statistics_equal_a_fresh_computation(beat):
    step, texture = Step(), Texture(PAPER)
    for minute in range(24 * 60):
        for _ in step.advance(beat * np.float32(10.0 ** (minute % 7 - 4))):
            texture.add(step)
    ending = np.concatenate([hiss(21), beat[: 21 * RATE]])
    for _ in step.advance(ending):
        texture.add(step)
    np.testing.assert_allclose(texture.describe(), texture_of(PAPER, ending).describe(), rtol=1e-6)
