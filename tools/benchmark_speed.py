"""Times the analysis on one core, and compares it with librosa's batch processing.

Essentia is timed too if it is installed. The contenders take turns, and each one's best time
counts.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import time
from importlib.util import find_spec

import librosa
import material
import numpy as np
import scipy.fft
from genrestream import Tagger
from genrestream.audio import SAMPLE_RATE_HZ
from genrestream.descriptors import Step, Texture
from genrestream.encoders.weights import is_installed
from genrestream.model.catalogue import DEFAULT_MODELS
from genrestream.model.genre_model import Model

ROUNDS = 7
FRAME = 240


def with_librosa(clips):
    """Yield the paper's 19 descriptors for each clip, from one shared librosa spectrogram."""
    framing = {"hop_length": FRAME, "center": False}
    for samples in clips:
        magnitude = np.abs(librosa.stft(samples, n_fft=FRAME, **framing))
        mel = librosa.feature.melspectrogram(S=magnitude, sr=SAMPLE_RATE_HZ, n_mels=20, fmax=7000)
        share = magnitude / magnitude.sum(axis=0)
        measures = [
            librosa.feature.spectral_centroid(S=magnitude, sr=SAMPLE_RATE_HZ),
            librosa.feature.spectral_rolloff(S=magnitude, sr=SAMPLE_RATE_HZ),
            (np.diff(share) ** 2).sum(axis=0),
            librosa.feature.zero_crossing_rate(samples, frame_length=FRAME, **framing),
            *librosa.feature.mfcc(S=librosa.power_to_db(mel), n_mfcc=6)[1:],
        ]
        yield summary(measures, librosa.feature.rms(y=samples, frame_length=FRAME, **framing))


def with_plain_librosa(clips):
    """Yield the paper's 19 descriptors by librosa's simplest calls, which share no spectrogram."""
    features, framing = librosa.feature, {"hop_length": FRAME, "center": False}
    spectral = {"sr": SAMPLE_RATE_HZ, "n_fft": FRAME, **framing}
    for samples in clips:
        magnitude = np.abs(librosa.stft(samples, n_fft=FRAME, **framing))
        measures = [
            features.spectral_centroid(y=samples, **spectral),
            features.spectral_rolloff(y=samples, **spectral),
            (np.diff(magnitude / magnitude.sum(axis=0)) ** 2).sum(axis=0),
            features.zero_crossing_rate(samples, frame_length=FRAME, **framing),
            *features.mfcc(y=samples, n_mfcc=6, n_mels=20, fmax=7000, **spectral)[1:],
        ]
        yield summary(measures, features.rms(y=samples, frame_length=FRAME, **framing))


def summary(measures, rms):
    return [*(f(m) for m in measures for f in (np.mean, np.var)), np.mean(rms < rms.mean())]


def with_essentia(clips):
    """Yield the means and variances of the paper's measures for each clip, using Essentia."""
    import essentia.standard as es

    window, spectrum = es.Windowing(type="hann"), es.Spectrum(size=FRAME)
    mfcc = es.MFCC(
        inputSize=121,
        numberBands=20,
        numberCoefficients=6,
        highFrequencyBound=7000,
        sampleRate=SAMPLE_RATE_HZ,
    )
    spectral, temporal = (es.Centroid(), es.RollOff(), es.Flux()), (es.ZeroCrossingRate(), es.RMS())
    for samples in clips:
        rows = []
        for frame in es.FrameGenerator(samples, FRAME, FRAME, startFromZero=True):
            magnitude = spectrum(window(frame))
            rows.append(
                [
                    *(f(magnitude) for f in spectral),
                    *mfcc(magnitude)[1][1:],
                    *(f(frame) for f in temporal),
                ]
            )
        yield np.mean(rows, axis=0), np.var(rows, axis=0)


def bare_ffts(clips):
    for samples in clips:
        yield scipy.fft.rfft(samples.reshape(-1, FRAME))


def half_seconds(clips):
    return (block for samples in clips for block in samples.reshape(-1, SAMPLE_RATE_HZ // 2))


def paper_path(model):
    """Return a function that classifies clips by the paper's method alone, in 0.5 s blocks."""

    def run(clips):
        step, texture = Step(), Texture(model.families)
        for block in half_seconds(clips):
            for _ in step.advance(block):
                texture.add(step)
                yield model.judge(texture.describe(), texture.steps)

    return run


def tagger_path(model):
    """Return a function that feeds clips to a Tagger in 0.5 s blocks."""
    return lambda clips: map(Tagger(model).feed, half_seconds(clips))


if __name__ == "__main__":
    clips = [np.resize(clip.read(), 30 * SAMPLE_RATE_HZ) for clip in material.gtzan("train")[::22]]
    contenders = {
        "librosa, the paper's 19 in batch from one spectrogram": with_librosa,
        "librosa, the same by plain calls": with_plain_librosa,
        "The paper's 19, extension and k-NN, in 0.5 s blocks": paper_path(Model.load("paper")),
        "All of `Tagger.feed`, `light`": tagger_path(Model.load("light")),
        "The paper's bare FFTs, in batch": bare_ffts,
    }
    for name in ("neural", "deep"):
        if all(map(is_installed, DEFAULT_MODELS[name])):
            contenders[f"All of `Tagger.feed`, `{name}`"] = tagger_path(Model.load(name))
    if find_spec("essentia"):
        contenders["Essentia, the paper's 19 frame by frame"] = with_essentia
    best = dict.fromkeys(contenders, np.inf)
    for _ in range(ROUNDS):
        for name, run in contenders.items():
            started = time.process_time()
            for _ in run(clips):
                pass
            best[name] = min(best[name], time.process_time() - started)
    seconds, (tuned, plain, *_) = 30 * len(clips), best.values()
    material.table(
        ("", "× real time", "× librosa", "× its plain calls", "Share of a core"),
        [
            (n, f"{seconds / t:,.0f}", f"{tuned / t:.2f}", f"{plain / t:.2f}", f"{t / seconds:.3%}")
            for n, t in best.items()
        ],
    )
