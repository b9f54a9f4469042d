"""Data augmentation: makes copies of a clip as it sounds in a room, on air or in a DJ's mix.

A *condition* is a function that makes one such copy. Its name is part of the key of the descriptor
cache, so renaming a condition makes every user's tracks be analysed again.
"""

from collections.abc import Callable
from io import BytesIO

import av
import numpy as np
from numpy.random import Generator

from ..audio import SAMPLE_RATE_HZ, Floats
from ..audio.conversion import Converter
from ..audio.convolution import fft_convolve, lowpass
from ..audio.decoding import decode_container

Condition = Callable[[Floats, Generator], Floats]


def in_a_room(samples: Floats, rng: Generator) -> Floats:
    """Return the audio as a small microphone would record it in a room, with background noise."""
    heard = reverberate(_change_speed(samples, rng), rng)
    heard = equalise(heard, rng, low_hz=rng.uniform(40, 300), high_hz=rng.uniform(4500, 9000))
    return add_noise(heard, rng, below_db=rng.uniform(14, 40))


def on_the_air(samples: Floats, rng: Generator) -> Floats:
    """Return the audio equalised, compressed and encoded, as a radio station would send it."""
    return _through_stream_codec(compress(equalise(samples, rng), rng), rng)


def in_a_mix(samples: Floats, rng: Generator) -> Floats:
    """Return the audio as a DJ might play it: pitched, equalised, and with noise and short gaps."""
    played = equalise(_change_speed(samples, rng), rng, low_hz=rng.uniform(10, 70))
    return _add_gaps(add_noise(played, rng, below_db=rng.uniform(28, 60)), rng)


def reverberate(samples: Floats, rng: Generator) -> Floats:
    """Add random reverberation, with a tail of noise in which the treble decays first."""
    decay_s = rng.uniform(0.15, 0.9)
    time = np.arange(int(decay_s * SAMPLE_RATE_HZ)) / SAMPLE_RATE_HZ
    noise = rng.standard_normal(len(time))
    bass = lowpass(noise, 0.6)
    envelope = 1000 ** (-time / decay_s)
    tail = bass * envelope + (noise - bass) * envelope ** rng.uniform(1, 2)
    tail[: int(rng.uniform(0.002, 0.015) * SAMPLE_RATE_HZ)] = 0
    tail *= 10 ** (rng.uniform(-6, 10) / 20) / np.linalg.norm(tail)
    tail[0] = 1
    return _apply_filter(samples, tail / np.linalg.norm(tail))


def equalise(
    samples: Floats, rng: Generator, *, low_hz: float = 10, high_hz: float = 20_000
) -> Floats:
    """Apply a random, smooth equaliser curve of a few dB, and a band-pass between two limits."""
    hz = np.maximum(np.fft.rfftfreq(1024, 1 / SAMPLE_RATE_HZ), 1)
    gain_db = np.interp(np.log(hz), np.log(np.geomspace(60, 8000, 6)), rng.normal(0, 3, 6))
    order = 2 * rng.integers(1, 5)
    gain = 10 ** (gain_db / 20) / np.sqrt((1 + (low_hz / hz) ** order) * (1 + (hz / high_hz) ** 8))
    return _apply_filter(samples, np.roll(np.fft.irfft(gain), 512) * np.hanning(1024))


def compress(samples: Floats, rng: Generator) -> Floats:
    """Apply random dynamic range compression: even out the level, then soft-clip the peaks."""
    keep = np.exp(-1 / (rng.uniform(0.03, 0.5) * SAMPLE_RATE_HZ))
    mean_power = np.mean(samples**2) + 1e-12
    power = lowpass(samples**2 / mean_power, keep, start=1.0)
    even = samples * (power + 0.02) ** -rng.uniform(0.1, 0.4)
    ceiling = np.std(even) * rng.uniform(2.5, 6) + 1e-9
    return np.asarray(0.9 * np.tanh(even / ceiling), np.float32)


def add_noise(samples: Floats, rng: Generator, *, below_db: float) -> Floats:
    """Add noise of a random colour between white and brown, `below_db` below the audio's level."""
    white = rng.standard_normal(len(samples), np.float32)
    noise = lowpass(white, 1 - 10 ** rng.uniform(-2, 0))
    gain = np.std(samples) / np.std(noise) * 10 ** (-below_db / 20)
    return np.asarray(samples + gain * noise, np.float32)


def through_opus(samples: Floats, rng: Generator) -> Floats:
    """Encode and decode as Opus, at a bit rate so low that whole bands are filled with noise."""
    options = {
        "application": str(rng.choice(["lowdelay", "lowdelay", "audio"])),
        "frame_duration": str(rng.choice([20, 60])),
        "compression_level": "5",
    }
    rate, bit_rate = int(rng.choice([16_000, 48_000])), int(rng.integers(16_000, 24_000))
    return _transcode(samples, "ogg", "libopus", rate, bit_rate, options)


def through_aac_or_mp3(samples: Floats, rng: Generator) -> Floats:
    """Encode and decode as AAC or MP3, at a bit rate so low that the spectrum gets holes."""
    form, codec, options = (
        ("adts", "aac", {"aac_coder": "fast"}),
        ("mp3", "libmp3lame", {"compression_level": "7"}),
    )[rng.integers(2)]
    rate = int(rng.choice([16_000, 22_050, 32_000]))
    bit_rate = int(rng.choice([24_000, 32_000, 32_000, 40_000]))
    return _transcode(samples, form, codec, rate, bit_rate, options)


# How strongly a metric learns to ignore each augmentation (1 by default). A codec moves the
# descriptors only a little but always the same way, and a library's genres often differ in codec.
EMPHASIS: dict[Condition, float] = {through_opus: 14, through_aac_or_mp3: 2, in_a_room: 2}


def _add_gaps(samples: Floats, rng: Generator) -> Floats:
    """Silence the start and a few short stretches, so that models learn to ignore dropouts."""
    broken = samples.copy()
    broken[: rng.integers(6_000)] = 0
    for start in rng.integers(len(samples), size=rng.integers(1, 4)):
        broken[start : start + rng.integers(400, 8_000)] = 0
    return broken


def _change_speed(samples: Floats, rng: Generator) -> Floats:
    """Return the audio up to 8% faster or slower, with the pitch changed as on a turntable."""
    return Converter(SAMPLE_RATE_HZ + 160 * int(rng.integers(-8, 9))).convert(samples)


def _through_stream_codec(samples: Floats, rng: Generator) -> Floats:
    """Encode the audio as MP3 or Opus at a low bit rate, and decode it again."""
    form, codec = (("mp3", "libmp3lame"), ("ogg", "libopus"))[rng.integers(2)]
    effort = {"compression_level": "9" if form == "mp3" else "0"}  # the fastest setting
    bit_rate = int(rng.choice([24_000, 32_000, 48_000]))
    return _transcode(samples, form, codec, SAMPLE_RATE_HZ, bit_rate, effort)


def _transcode(
    samples: Floats, form: str, codec: str, rate: int, bit_rate: int, options: dict[str, str]
) -> Floats:
    file = BytesIO()
    with av.open(file, "w", form) as container:
        stream = container.add_stream(codec, rate, options, layout="mono")
        assert isinstance(stream, av.AudioStream)
        stream.bit_rate = bit_rate
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.sample_rate = SAMPLE_RATE_HZ
        container.mux([*stream.encode(frame), *stream.encode(None)])
    file.seek(0)
    with av.open(file, "r") as encoded:
        return np.concatenate(list(decode_container(encoded)))


def _apply_filter(samples: Floats, response: np.ndarray) -> Floats:
    """Convolve the audio with an impulse response, keeping its length and its timing."""
    filtered = fft_convolve(samples, response.astype(np.float32))
    delay = int(np.argmax(np.abs(response)))
    return filtered[delay : delay + len(samples)]
