"""Trains the gate, which tells music, speech and noise apart."""

import zlib

import joblib
import material
import numpy as np
import scipy.signal
from genrestream.audio import SAMPLE_RATE_HZ
from genrestream.common.files import cache_folder
from genrestream.descriptors import Extractor
from genrestream.model import gate
from genrestream.model.diffusion import Metric
from genrestream.training import augmentation
from genrestream.training.recipes import DEFAULT_CONDITIONS
from sklearn.neural_network import MLPClassifier

RECENT = gate.RECENT_STEPS
HIDDEN_UNITS = 64
SYNTHETIC_NOISES = 500
PART_S, INTRO_SHARE = 20, 0.4  # the length of a part, and how often it is the intro
CLASS_SHARES = [0.55, 0.25, 0.2]
memory = joblib.Memory(cache_folder() / "gate", verbose=0)


def over_a_bed(talk, bed, below_db):
    """Mix talk with a music bed that is `below_db` quieter."""
    bed = np.resize(bed, len(talk))
    return talk + bed * np.float32(talk.std() / bed.std() * 10 ** (-below_db / 20))


def synthetic_noise(rng, size=6 * SAMPLE_RATE_HZ):
    """Return a random sound of a faulty line: a tone, hum, hiss, a sweep or beeps."""
    time = np.arange(size) / SAMPLE_RATE_HZ
    hz = 40 * 150 ** rng.random()
    white = rng.standard_normal(len(time))
    kind = rng.integers(7)
    if kind == 0:
        sound = np.sin(2 * np.pi * hz * time)
    elif kind == 1:
        mains, count = rng.choice([50, 60, 100, 120]), rng.integers(2, 40)
        gains = rng.random(count) * np.arange(1, count + 1) ** -rng.uniform(0, 2)
        sound = sum(g * np.sin(2 * np.pi * mains * k * time) for k, g in enumerate(gains, 1))
    elif kind == 2:
        sound = rng.choice([scipy.signal.square, scipy.signal.sawtooth])(2 * np.pi * hz / 3 * time)
    elif kind == 3:
        sound = scipy.signal.chirp(time, hz, rng.uniform(3, 30), 40 * 150 ** rng.random())
    elif kind == 4:
        beeping = time * rng.uniform(0.7, 4) % 1 < rng.uniform(0.3, 0.8)
        sound = beeping * sum(np.sin(2 * np.pi * hz * r * time) for r in {1, rng.choice([1, 1.26])})
    else:
        sound = scipy.signal.lfilter([1], [1, -(1 - 10 ** rng.uniform(-3, 0))], white)
    sound = (0.1 * sound / sound.std()).astype(np.float32)
    if rng.random() < 0.5:
        sound = augmentation.add_noise(sound, rng, below_db=rng.uniform(0, 70))
    return any_condition(sound, rng) if rng.random() < 0.4 else sound


def any_condition(samples, rng):
    return DEFAULT_CONDITIONS[rng.integers(len(DEFAULT_CONDITIONS))](samples, rng)


def part_of(recording, rng):
    """Return 20 s from anywhere in a recording, often the intro, which is hardest to classify."""
    size = PART_S * SAMPLE_RATE_HZ
    start = 0 if rng.random() < INTRO_SHARE else rng.integers(max(len(recording) - size, 1))
    return recording[start : start + size]


def versions_of(clip, rng):
    """Yield a clip's audio as recorded, and then in altered forms that it may have on air."""
    samples = part_of(clip.read(), rng) if clip.is_full else clip.read()
    yield samples
    yield augmentation.in_a_room(samples, rng)
    yield (augmentation.on_the_air, augmentation.in_a_mix)[rng.integers(2)](samples, rng)
    if not clip.is_music:  # otherwise the gate would take the music's usual codec for music
        yield augmentation.through_opus(samples, rng)
    if clip.label == "speech":
        # Take the beds from the clip's own split, so that no split leaks into another.
        beds = [
            c for c in material.clips() if c.is_music and c.split == clip.split and not c.is_full
        ]
        for _ in range(8):
            start = rng.integers(max(1, len(samples) - 12 * SAMPLE_RATE_HZ))
            talk = samples[start : start + 12 * SAMPLE_RATE_HZ]
            mixed = over_a_bed(talk, beds[rng.integers(len(beds))].read(), rng.uniform(8, 18))
            yield any_condition(mixed, rng) if rng.random() < 0.4 else mixed
    if clip.is_music:  # music with a voice at its own level is still music
        talk = [c for c in material.clips() if (c.label, c.split) == ("speech", clip.split)]
        if talk:
            voice = talk[rng.integers(len(talk))].read()[: 15 * SAMPLE_RATE_HZ]
            yield over_a_bed(voice, samples, rng.uniform(-6, 1))
    if clip.label == "noise":
        for _ in range(4):
            yield any_condition(np.tile(np.trim_zeros(samples), 2), rng)


def windows(samples, rng, every):
    """Return the descriptors of a 3 s window once in `every` steps."""
    extractor, phase = Extractor(gate.FAMILIES), rng.integers(every)
    steps = extractor.sounding_steps([samples])
    return [extractor.texture.describe(RECENT) for count in steps if count % every == phase]


@memory.cache
def clip_windows(clip, versions):
    rng = np.random.default_rng(zlib.crc32(clip.path.name.encode()))
    every = {"speech": 2, "noise": 2}.get(clip.label, 3 if clip.is_wide or clip.is_full else 8)
    return [
        np.array(rows) for take in versions_of(clip, rng) if (rows := windows(take, rng, every))
    ]


@memory.cache
def synthetic_windows(versions):
    rng = np.random.default_rng(0)
    rows = [row for _ in range(SYNTHETIC_NOISES) for row in windows(synthetic_noise(rng), rng, 4)]
    return np.array(rows)


def train(clips):
    versions = [family.version for family in gate.FAMILIES]
    described = joblib.Parallel(-1)(joblib.delayed(clip_windows)(c, versions) for c in clips)
    by_state = {state: [] for state in gate.STATES}
    by_state["noise"].append(synthetic_windows(versions))
    for clip, rows in zip(clips, described, strict=True):
        by_state["music" if clip.is_music else clip.label] += rows
    return gate.Gate(*fit_states([np.concatenate(v) for v in by_state.values()]))


def fit_states(by_state, epochs=20, size=40_000):
    """Fit the network to each state's descriptor vectors, and return its Metric and Layers."""
    everything = np.concatenate(by_state)
    mean, deviation = everything.mean(axis=0), everything.std(axis=0) + 1e-4
    rng = np.random.default_rng(0)
    network = MLPClassifier(HIDDEN_UNITS, alpha=0.15, batch_size=256, random_state=0)
    counts = (size * np.array(CLASS_SHARES)).astype(int)
    labels = np.repeat(np.arange(len(counts)), counts)
    for _ in range(epochs):
        drawn = [rng.choice(rows, count) for rows, count in zip(by_state, counts, strict=True)]
        scores = ((np.concatenate(drawn) - mean) / deviation).clip(-4, 4)
        # Noise on the inputs keeps the network from leaning on any few descriptors.
        scores += 0.8 * rng.standard_normal(scores.shape, np.float32)
        network.partial_fit(scores, labels, classes=range(len(counts)))
    (first, second), (hidden_bias, bias) = network.coefs_, network.intercepts_
    projection = np.ascontiguousarray(first.T / deviation)
    metric = Metric(mean - 4 * deviation, mean + 4 * deviation, mean, projection)
    return metric, gate.Layers(hidden_bias, second.T.copy(), bias)
