"""Cuts a stream into steps of 0.5 s: the 33 or 34 frames between one prediction and the next."""

import math
from collections.abc import Iterator
from typing import Protocol, TypeVar

import numpy as np

from ..audio import SAMPLE_RATE_HZ, STEP_S, Floats
from ..audio.ring import RingBuffer
from ..common.jit import kernel

FRAME_SAMPLES = 240  # 15 ms
FRAME_RATE_HZ = SAMPLE_RATE_HZ / FRAME_SAMPLES
STEP_SAMPLES = int(STEP_S * SAMPLE_RATE_HZ)
TEXTURE_STEPS = 60  # the length of the texture window: 30 s
MOST_FRAMES = 34  # in one step
HISTORY_SAMPLES = 2048  # the longest analysis window
FAINTEST_POWER = 1e-12  # digital silence reads −120 dB


class Stage(Protocol):
    """An analysis of each half-second step, such as a spectrum, that descriptor families share."""

    def update(self, step: "Step") -> None: ...


SomeStage = TypeVar("SomeStage", bound=Stage)


class Step:
    """The latest finished half-second step of a stream, with a buffer that collects the next step.

    Only whole steps are analysed, so the size of the incoming blocks cannot affect any result.
    """

    def __init__(self) -> None:
        self.count = 0  # the number of finished steps
        self.first_frame = self.frames = 0  # the step's first frame in the stream, and its length
        self.offset = self.power = self.peak = 0.0  # the samples' mean, variance and peak
        self.received = 0  # the number of samples since the stream began
        self._ring = RingBuffer(HISTORY_SAMPLES + MOST_FRAMES * FRAME_SAMPLES)
        self.samples = self._ring.latest(0)  # HISTORY_SAMPLES earlier samples, then the step's
        self._stages: dict[type, Stage] = {}
        self._updated: set[type] = set()

    def advance(self, samples: Floats) -> Iterator[None]:
        """Feed in samples, and yield each time that they complete a half-second step."""
        while len(samples):
            missing = self.missing
            taken, samples = samples[:missing], samples[missing:]
            self._ring.write(taken)
            self.received += len(taken)
            if len(taken) == missing:
                self._complete_step()
                yield

    def finish(self) -> bool:
        """Make a last, short step from the samples left at the end of a recording.

        Return False, and do nothing, if under four frames (60 ms) are left or no step came before.
        """
        if not self.count or self.received // FRAME_SAMPLES - self.first_frame - self.frames < 4:
            return False
        self._complete_step()
        return True

    def _complete_step(self) -> None:
        self.count += 1
        self.first_frame += self.frames
        self.frames = self.received // FRAME_SAMPLES - self.first_frame
        size = HISTORY_SAMPLES + self.frames * FRAME_SAMPLES
        self.samples = self._ring.latest(size + self.received % FRAME_SAMPLES)[:size]
        self.offset, self.power, self.peak = _levels(self.samples)
        self._updated.clear()

    @property
    def level_db(self) -> float:
        """Return the step's RMS level in dB relative to full scale, without any DC offset."""
        return 10 * math.log10(self.power + FAINTEST_POWER)

    @property
    def opening_db(self) -> float:
        """Return the RMS level in dB of the step's first eighth of a second."""
        opening = self.samples[HISTORY_SAMPLES : HISTORY_SAMPLES + STEP_SAMPLES // 4]
        return 10 * math.log10(float(opening.var()) + FAINTEST_POWER)

    @property
    def peak_db(self) -> float:
        """Return the magnitude of the step's largest sample, in dB relative to full scale."""
        return 10 * math.log10(self.peak**2 + FAINTEST_POWER)

    @property
    def missing(self) -> int:
        """Return the number of samples that are still needed to complete the next step.

        A step ends at the first frame boundary at or after a multiple of 0.5 s.
        """
        return -(-(self.count + 1) * STEP_SAMPLES // FRAME_SAMPLES) * FRAME_SAMPLES - self.received

    def reset(self) -> None:
        """Treat this step as the first of a stream, discarding earlier samples and analyses."""
        self._stages.clear()
        self._updated.clear()
        # Use a mirror image as the history, because a start from zero would look like an onset.
        self.samples = np.pad(self.samples[HISTORY_SAMPLES:], (HISTORY_SAMPLES, 0), "reflect")

    def shared(self, kind: type[SomeStage]) -> SomeStage:
        """Return this stream's instance of the analysis `kind`, updated once for each step."""
        if kind not in self._updated:
            if kind not in self._stages:
                self._stages[kind] = kind()
            self._stages[kind].update(self)
            self._updated.add(kind)
        return self._stages[kind]  # type: ignore[return-value]


@kernel
def _levels(samples: Floats) -> tuple[float, float, float]:
    """Return the mean, variance and largest magnitude of the samples after HISTORY_SAMPLES.

    The samples before that index belong to the previous step.
    """
    samples = samples[HISTORY_SAMPLES:]
    total = squares = np.float32(0)
    first = samples[0]  # subtracting this makes a constant signal's variance exactly 0
    magnitudes = samples.view(np.int32)  # the bits sort like the floats, and integers vectorise
    largest = np.zeros(1, np.int32)
    top = np.int32(0)
    for i in range(len(samples)):
        total += samples[i] - first
        squares += (samples[i] - first) * (samples[i] - first)
        top = max(top, np.int32(magnitudes[i] & 0x7FFFFFFF))
    largest[0] = top
    mean = float(total) / len(samples)
    variance = max(float(squares) / len(samples) - mean * mean, 0.0)
    return float(first) + mean, variance, float(largest.view(np.float32)[0])
