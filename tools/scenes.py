"""Simulates rooms and radio stations for evaluation.

The simulations are built separately from those that training uses, so that a model is not
tested on the conditions that it was trained on.
"""

import subprocess
from itertools import product

import numpy as np
import scipy.signal
from genrestream.audio import SAMPLE_RATE_HZ

SONG_S = 60
SOUND_M_PER_S = 343


def through_a_room(samples, rng):
    """Return the audio as a microphone would record it from a loudspeaker in a random room.

    The room is a box with a reverberation time of 0.5 s. The microphone passes 150 to 6,000 Hz, and
    noise is added 20 dB below the signal. The impulse response comes from the image-source method,
    whereas training uses decaying noise.
    """
    size = rng.uniform([4, 3, 2.4], [8, 6, 3.2])
    speaker, microphone = rng.uniform(0.15, 0.85, (2, 3)) * size
    surface = 2 * (size @ np.roll(size, 1))
    reflection = np.exp(-0.161 * size.prod() / (2 * surface * 0.5))  # Eyring's formula
    cells = np.array(list(product(range(-30, 31), repeat=3)))
    images = cells * size + np.where(cells % 2, size - speaker, speaker)
    metres = np.linalg.norm(images - microphone, axis=1)
    gains = (-reflection) ** np.abs(cells).sum(axis=1) / metres
    response = np.bincount((metres / SOUND_M_PER_S * SAMPLE_RATE_HZ).astype(int), gains)
    heard = scipy.signal.fftconvolve(samples, response[: SAMPLE_RATE_HZ // 2])[: len(samples)]
    band = scipy.signal.butter(4, (150, 6000), "bandpass", fs=SAMPLE_RATE_HZ, output="sos")
    heard = scipy.signal.sosfilt(band, heard)
    heard += rng.standard_normal(len(heard)) * heard.std() / 10
    return levelled(heard)


def broadcast_chain(rng):
    """Return FFmpeg options for a random station's equaliser, compressor, limiter and codec."""
    bands = [
        f"equalizer=f={hz}:t=o:w=1.5:g={rng.uniform(-7, 7):.1f}" for hz in (80, 400, 1500, 5000)
    ]
    dynamics = (
        f"acompressor=threshold={rng.uniform(0.02, 0.1):.3f}:ratio={rng.uniform(2, 10):.1f}"
        f":release={rng.integers(50, 500)}:makeup={rng.uniform(2, 8):.1f},alimiter=limit=0.9"
    )
    codecs = (
        "libmp3lame -ar 22050 -f mp3",
        "aac -aac_coder fast -ar 22050 -f adts",
        "libopus -f ogg",
    )
    codec = f"-b:a {rng.choice([32, 48, 64])}k -c:a {rng.choice(codecs)}"
    return ["-af", ",".join([*bands, dynamics]), *codec.split()]


def record(samples, chain, path):
    """Encode the samples with the FFmpeg options from `broadcast_chain`, and return `path`."""
    source = ("-f", "f32le", "-ar", str(SAMPLE_RATE_HZ), "-i", "-")
    command = ["ffmpeg", "-v", "error", "-y", *source, *chain, path]
    subprocess.run(command, input=samples.astype("<f4").tobytes(), check=True)
    return path


def format_radio(songs, talk, jingle, rng):
    """Return the audio of a simulated radio programme that plays the songs in order.

    Each song is a clip that is looped for `SONG_S` seconds. A song may be followed by talk, the
    station's jingle, or both.
    """
    parts = []
    for song in songs:
        parts.append(np.resize(levelled(song.read()), SONG_S * SAMPLE_RATE_HZ))
        if rng.random() < 0.3:
            parts.append(levelled(rng.choice(talk).read()[: 20 * SAMPLE_RATE_HZ]))
        if rng.random() < 0.4:
            parts.append(levelled(jingle))
    return np.concatenate(parts)


def levelled(samples):
    """Return the samples as float32, scaled to a standard deviation of 0.1."""
    return (0.1 * samples / samples.std()).astype(np.float32)
