"""Computes the families whose descriptors are the outputs of pretrained encoders.

    unit_i = E f_i(patch)

Here f is an encoder from `encoders/`, whose module gives its source, and a patch is a few seconds
of audio. The mean is over the patches that end in the latest 30 s. Patches never overlap. They are
back to back at the start of a track, and then come at growing intervals.

Shapes: the result has `Encoder.width` values, which is 200 for musicnn and 768 for Whisper.
"""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np

from ...audio import STEP_S, Doubles, Floats
from ...audio.ring import RingBuffer
from ...encoders import MUSICNN, WHISPER, Encoder
from ...encoders.runner import shared_runner
from ..steps import HISTORY_SAMPLES, STEP_SAMPLES, Step
from . import Family, combine

STALE_STEPS = 20  # an output that takes longer is dropped: it would count in the wrong windows


class Patch(NamedTuple):
    """A job that runs an encoder on a few seconds of audio, and hands the output to its family."""

    seconds: float
    encode: Callable[[], Floats]  # runs the encoder; it is slow, and may be called in any thread
    deliver: Callable[[Floats], None]  # takes the output; call it in the stream's thread


class EncoderFamily(Family):
    """A family whose descriptors are one encoder's mean output over a window of up to 30 s.

    If no audio in the window was encoded, a slow encoder (`is_costly`) gives NaN, and any other
    repeats its last output.
    """

    encoder: ClassVar[Encoder]

    def __init_subclass__(cls) -> None:
        cls.name, cls.is_costly = cls.encoder.name, cls.encoder.is_costly
        cls.names = combine("unit", range(cls.encoder.width))
        cls.width = 1 + len(cls.names)

    def __init__(self) -> None:
        self._runner = shared_runner(self.encoder)
        self._patch_samples = self.encoder.patch_steps * STEP_SAMPLES
        self._audio = RingBuffer(self._patch_samples)
        self._waiting = 0  # the samples since the last patch, at most the length of a patch
        self._steps_to_patch = self.encoder.first_patch_steps
        self._age = self._patches = 0  # the steps and the patches of the current track
        self._steps = self._last_patch_step = self._sound_start = 0  # in steps since the start
        self._delivered: list[Floats] = []
        self._without_patch = np.full(len(self.names), np.nan if self.is_costly else 0, np.float32)

    @property
    def patch_priority(self) -> float:
        """Return how urgently this stream needs its latest audio encoded, or 0 if none is due.

        The priority rises while the current track waits, and falls each time that the encoder runs
        on that track.
        """
        waited_steps = self._steps - max(self._last_patch_step, self._sound_start) + 1
        return waited_steps / (1 + self._patches) if self._steps_to_patch <= 0 else 0.0

    def measure(self, step: Step, sums: Floats) -> None:
        samples = step.samples[HISTORY_SAMPLES:]
        self._audio.write(samples)
        self._waiting = min(self._waiting + len(samples), self._patch_samples)
        self._steps, self._age = self._steps + 1, self._age + 1
        self._steps_to_patch -= 1
        self._add_outputs(sums)

    def start_new_sound(self, sums: Floats) -> None:
        encoder, waiting_steps = self.encoder, self._waiting // STEP_SAMPLES
        self._age, self._patches, self._sound_start = waiting_steps, 0, self._steps
        is_ready = waiting_steps >= encoder.first_patch_steps
        self._steps_to_patch = (
            0 if is_ready else min(self._steps_to_patch, encoder.patch_steps - waiting_steps)
        )
        self._add_outputs(sums)

    def describe(self, sums: Doubles, out: Floats) -> None:
        out[:] = sums[1:] / sums[0] if sums[0] > 0.5 else self._without_patch

    def take_patch(self) -> Patch:
        """Return a job that encodes the latest audio, and set when the next job is due."""
        encoder, taken_at_step = self.encoder, self._steps
        features = encoder.features(self._audio.latest(self._waiting))
        is_eager = self._age < (encoder.costly_after_steps or self.eager_steps)
        pause = encoder.patch_steps if is_eager else 2 * self._age // 3
        self._waiting, self._steps_to_patch = 0, min(pause, encoder.longest_pause_steps)
        self._patches, self._last_patch_step = self._patches + 1, taken_at_step

        def deliver(output: Floats) -> None:
            if taken_at_step >= max(self._sound_start, self._steps - STALE_STEPS):
                self._delivered.append(output)

        return Patch(encoder.patch_steps * STEP_S, lambda: self._runner.run(features), deliver)

    def _add_outputs(self, sums: Floats) -> None:
        """Run the encoder if it is due, unless the caller runs it. Add new outputs to `sums`."""
        if self._steps_to_patch <= 0 and not self.deferred:
            self._delivered.append(self.take_patch().encode())
        while self._delivered:
            output = self._delivered.pop()
            sums[0] += 1
            sums[1:] += output
            if not self.is_costly:
                self._without_patch = output


class Musicnn(EncoderFamily):
    """The descriptor family of the 200 outputs of the musicnn network."""

    encoder = MUSICNN
    version = 1


class Whisper(EncoderFamily):
    """The descriptor family of the 768 outputs of the Whisper network, which is slow to run."""

    encoder = WHISPER
    version = 1
