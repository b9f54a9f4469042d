"""The outputs of pretrained encoders, averaged over the window like any other descriptor.

    unit_i = E f_i(patch)

The mean is over the patches that end in the window, and f is an encoder from `encoders/`. Patches
never overlap. They follow each other at the start of a sound, and then come at growing intervals.
"""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np

from ...audio import STEP_S, Doubles, Floats
from ...audio.ring import Ring
from ...encoders import MUSICNN, WHISPER, Encoder
from ...encoders.runner import shared_runner
from ..steps import HISTORY_SAMPLES, STEP_SAMPLES, Step
from . import Family, combine

STALE_STEPS = 20  # an output that comes later than this would be counted in the wrong windows


class Patch(NamedTuple):
    """Work that a deferred family hands out."""

    seconds: float
    encode: Callable[[], Floats]  # is slow, and may run in any thread
    deliver: Callable[[Floats], None]  # takes the result, in the stream's own thread


class EncoderFamily(Family):
    """In a window without a patch, a costly encoder's values are NaN. Others repeat their last."""

    encoder: ClassVar[Encoder]

    def __init_subclass__(cls) -> None:
        cls.name, cls.is_costly = cls.encoder.name, cls.encoder.is_costly
        cls.names = combine("unit", range(cls.encoder.width))
        cls.width = 1 + len(cls.names)

    def __init__(self) -> None:
        self._runner = shared_runner(self.encoder)
        self._patch_samples = self.encoder.patch_steps * STEP_SAMPLES
        self._audio = Ring(self._patch_samples)
        self._waiting = 0  # samples that the encoder has not heard, up to a patch
        self._steps_to_patch = self.encoder.first_patch_steps
        self._age = self._patches = 0  # of this sound: its steps, and the patches that were taken
        self._steps = self._last_patch_step = self._sound_start = 0  # as counts of all steps
        self._delivered: list[Floats] = []
        self._without_patch = np.full(len(self.names), np.nan if self.is_costly else 0, np.float32)

    @property
    def need(self) -> float:
        """How much this sound needs a patch: more the longer it waits, less the more it has had."""
        waited_steps = self._steps - max(self._last_patch_step, self._sound_start) + 1
        return waited_steps / (1 + self._patches) if self._steps_to_patch <= 0 else 0.0

    def measure(self, step: Step, sums: Floats) -> None:
        own = step.samples[HISTORY_SAMPLES:]
        self._audio.write(own)
        self._waiting = min(self._waiting + len(own), self._patch_samples)
        self._steps, self._age = self._steps + 1, self._age + 1
        self._steps_to_patch -= 1
        self._add_outputs(sums)

    def attend(self, sums: Floats) -> None:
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
        """Hand out the latest audio, and schedule the next patch."""
        encoder, taken = self.encoder, self._steps
        features = encoder.features(self._audio.latest(self._waiting))
        is_eager = self._age < (encoder.costly_after_steps or self.eager_steps)
        pause = encoder.patch_steps if is_eager else 2 * self._age // 3
        self._waiting, self._steps_to_patch = 0, min(pause, encoder.longest_pause_steps)
        self._patches, self._last_patch_step = self._patches + 1, taken

        def deliver(output: Floats) -> None:
            if taken >= max(self._sound_start, self._steps - STALE_STEPS):
                self._delivered.append(output)

        return Patch(encoder.patch_steps * STEP_S, lambda: self._runner.run(features), deliver)

    def _add_outputs(self, sums: Floats) -> None:
        if self._steps_to_patch <= 0 and not self.deferred:
            self._delivered.append(self.take_patch().encode())
        while self._delivered:
            output = self._delivered.pop()
            sums[0] += 1
            sums[1:] += output
            if not self.is_costly:
                self._without_patch = output


class Musicnn(EncoderFamily):
    encoder = MUSICNN
    version = 1


class Whisper(EncoderFamily):
    encoder = WHISPER
    version = 1
