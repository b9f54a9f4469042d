"""A short synthesised set of music, so that the program can be tried without any audio."""

from collections.abc import Iterator

import numpy as np

from ..audio import SAMPLE_RATE_HZ, Doubles, Floats
from ..common.background import iterate_in_thread
from .inlet import Inlet, Title, play, skip_seconds
from .source import Source

INPUT = "demo:"

TRACK_S = 20
MINOR, MAJOR = (0, 3, 7), (0, 4, 7)


class Demo(Source):
    """The source `demo:`, which plays three synthesised tracks, then hiss and silence."""

    recorded = True
    name = "demo"

    @staticmethod
    def accepts(input: str) -> bool:
        return input == INPUT

    async def run(self, inlet: Inlet, start_s: float = 0.0) -> None:
        await play(
            iterate_in_thread(skip_seconds(start_s, _demo_set())), inlet, self.settings.speed
        )


class _Arrangement:
    """A track under construction. Positions are counted in sixteenth notes from its start."""

    def __init__(self, bpm: float, seconds: float) -> None:
        self._sixteenth = 15 * SAMPLE_RATE_HZ / bpm
        self._size = int(seconds * SAMPLE_RATE_HZ)
        self._audio = np.zeros(self._size)
        self._rng = np.random.default_rng(0)
        self.bars = range(0, int(self._size / self._sixteenth) + 1, 16)

    def add(self, sound: Doubles, gain: float, *sixteenths: float) -> None:
        """Add a sound at each of these positions, with a slightly random loudness."""
        for sixteenth in sixteenths:
            rest = self._audio[max(0, round(sixteenth * self._sixteenth)) :]
            rest[: len(sound)] += gain * self._rng.uniform(0.75, 1.1) * sound[: len(rest)]

    def repeat(self, sound: Doubles, gain: float, *sixteenths: float) -> None:
        """Add a sound at these positions in every bar."""
        self.add(sound, gain, *(bar + at for bar in self.bars for at in sixteenths))

    def mix(self, *, reverb: float, hiss: float) -> Floats:
        """Return the finished track, with these amounts of reverb and background noise."""
        tail = _noise(1.5, 100, 4000) * np.exp(-4 * _time(1.5))
        size = 2 ** (self._size + len(tail)).bit_length()
        spectrum = np.fft.rfft(self._audio, size) * np.fft.rfft(tail / np.linalg.norm(tail), size)
        audio = self._audio + reverb * np.fft.irfft(spectrum, size)[: self._size]
        # Real recordings have some noise, and the model would find a track without any unfamiliar.
        audio += (
            hiss * audio.std() * _noise(self._size / SAMPLE_RATE_HZ + 1, 150, 2500)[: self._size]
        )
        return np.asarray(np.tanh(0.15 * audio / audio.std()), np.float32)


def four_on_the_floor(bpm: float = 128, seconds: float = TRACK_S) -> Floats:
    """Synthesise a dance track with a kick drum on every beat, as 16 kHz mono samples."""
    score = _Arrangement(bpm, seconds)
    score.repeat(_kick(), 1.0, 0, 4, 8, 12)
    score.repeat(_snare(), 0.25, 4, 12)
    score.repeat(_hat(0.08), 0.12, 2, 6, 10, 14)
    score.repeat(_hat(0.02), 0.05, *range(16))
    for bar in score.bars:
        root = (45, 45, 41, 43)[bar // 16 % 4]
        score.add(_note(root - 12, 0.2, 8, 1.3), 0.45, *(bar + at for at in (2, 6, 10, 14)))
        for at in range(16):
            score.add(_note(root + 12 + (0, 7, 12)[at % 3], 0.25, 14, 1.0), 0.12, bar + at)
    return score.mix(reverb=0.3, hiss=0.08)


def two_step(bpm: float = 174, seconds: float = TRACK_S) -> Floats:
    """Synthesise a drum and bass track, as 16 kHz mono samples."""
    score = _Arrangement(bpm, seconds)
    score.repeat(_kick(), 1.0, 0, 10)
    score.repeat(_snare(), 0.5, 4, 12)
    score.repeat(_hat(0.03), 0.1, *range(0, 16, 2))
    for bar in score.bars:
        root = (41, 41, 37, 39)[bar // 16 % 4]
        score.add(_note(root - 12, 1.3, 0.5, 2.0), 0.4, bar)
        for interval in MINOR:
            score.add(_note(root + 24 + interval, 1.4, 1, 1.8), 0.05, bar)
    return score.mix(reverb=0.3, hiss=0.08)


def prelude(seconds: float = TRACK_S) -> Floats:
    """Synthesise a slow, piano-like piece without drums, as 16 kHz mono samples."""
    score, rng = _Arrangement(76, seconds), np.random.default_rng(0)
    chords = [(48, MAJOR), (50, MINOR), (43, MAJOR), (45, MINOR), (41, MAJOR), (52, MINOR)]
    for half_bar in range(2 * len(score.bars)):
        root, chord = chords[half_bar % len(chords)]
        swell = 1 + 0.5 * np.sin(half_bar)
        score.add(_note(root, 2.5, 1.2, 1.8), 0.5 * swell, 8 * half_bar)
        for at in range(8):
            pitch = int(root + 12 * rng.integers(1, 3) + rng.choice(chord))
            when = 8 * half_bar + at + rng.normal(0, 0.08)
            score.add(_note(pitch, 1.5, 2.5, 2.2), rng.uniform(0.2, 0.5) * swell, when)
    return score.mix(reverb=0.9, hiss=0.01)


def _demo_set() -> Iterator[Floats | Title]:
    """Yield the title and then the audio of each track of the demo."""
    yield Title("Synthesised: four on the floor")
    yield four_on_the_floor()
    yield Title("Synthesised: a prelude")
    yield prelude()
    yield Title("Synthesised: two-step")
    yield two_step()
    yield Title("Synthesised: hiss, then silence")
    yield (0.02 * _noise(12, 50, 7000)).astype(np.float32)
    yield np.zeros(4 * SAMPLE_RATE_HZ, np.float32)


def _time(seconds: float) -> Doubles:
    return np.arange(int(seconds * SAMPLE_RATE_HZ)) / SAMPLE_RATE_HZ


def _noise(seconds: float, low_hz: float, high_hz: float) -> Doubles:
    size = len(_time(seconds))
    hz = np.fft.rfftfreq(size, 1 / SAMPLE_RATE_HZ)
    phases = np.exp(2j * np.pi * np.random.default_rng(0).random(len(hz)))
    noise = np.fft.irfft(phases * ((low_hz < hz) & (hz < high_hz)), size)
    return np.asarray(noise / noise.std())


def _kick() -> Doubles:
    time = _time(0.3)
    turns = 48 * time + 4 * (1 - np.exp(-35 * time))  # the pitch falls to 48 Hz
    return np.asarray(np.sin(2 * np.pi * turns) * np.exp(-14 * time))


def _snare() -> Doubles:
    time = _time(0.25)
    return (_noise(0.25, 200, 7000) + np.sin(2 * np.pi * 190 * time)) * np.exp(-24 * time)


def _hat(seconds: float) -> Doubles:
    return _noise(4 * seconds, 4500, 7800) * np.exp(-1.5 * _time(4 * seconds) / seconds)


def _note(pitch: int, seconds: float, decay_per_s: float, dullness: float) -> Doubles:
    """Synthesise a struck note at a MIDI pitch. Its higher partials are weaker and fade sooner."""
    time, hz = _time(seconds), 440 * 2 ** ((pitch - 69) / 12)
    partials = np.arange(1, min(12, int(7000 / hz)) + 1)[:, None]
    waves = np.sin(2 * np.pi * hz * partials * time) * np.exp(-decay_per_s * partials**0.5 * time)
    edges = np.minimum(1, np.minimum(time / 0.005, (seconds - time) / 0.03))
    return np.asarray((waves / partials**dullness).sum(axis=0) * edges)
