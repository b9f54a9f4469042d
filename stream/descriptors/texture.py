"""The rolling texture window.

The one way from samples to a texture, for listening, classifying, describing and training.

Low energy, the one descriptor that sums cannot give: it needs each frame's RMS.
"""

import math
from collections.abc import Iterable, Iterator
from typing import TypeVar, cast

import numpy as np

from .. import defaults
from ..audio import Doubles, Floats
from ..audio.ring import Ring
from ..common.jit import kernel
from ..errors import GenrestreamError
from .dsp import add_up
from .families import Family, qualified_names
from .families.encoded import EncoderFamily
from .steps import FRAME_SAMPLES, HISTORY_SAMPLES, MOST_FRAMES, Step

TEXTURE_STEPS = 60  # 30 s

SomeFamily = TypeVar("SomeFamily", bound=Family)


class Texture:
    """Descriptors of the latest 30 s of a stream, or of any shorter stretch that ends now."""

    def __init__(
        self,
        families: Iterable[type[Family]],
        eager_steps: float = math.inf,
        *,
        deferred: bool = False,
    ) -> None:
        """`eager_steps` and `deferred` are passed on to the families."""
        self._eager_steps, self._deferred = eager_steps, deferred
        self._parts: list[tuple[Family, slice, slice]] = []
        self._rows = np.zeros((TEXTURE_STEPS + 1, 0), np.float32)
        self._newest = self.steps = 0
        self.heard = 0  # steps that are still on record, in or out of the window
        self.use(families)

    def use(self, families: Iterable[type[Family]]) -> None:
        """Go on with these families. Those that are new start with the next step."""
        self.families = tuple(families)
        self.names = qualified_names(self.families)
        self._sums_at = _slices(kind.width for kind in self.families)
        values_at = _slices(len(kind.names) for kind in self.families)
        rows = np.zeros((TEXTURE_STEPS + 1, self._sums_at[-1].stop), np.float32)
        known = {type(family): (family, self._rows[:, at]) for family, at, _ in self._parts}
        self._parts = []
        for kind, at, values in zip(self.families, self._sums_at, values_at, strict=True):
            family, rows[:, at] = known.get(kind) or (self._new_family(kind), 0)
            self._parts.append((family, at, values))
        self._rows, self._total = rows, np.zeros(rows.shape[1])
        self.resize(self.steps)

    def reset(self) -> None:
        """Forget everything heard so far."""
        self._parts = [(self._new_family(type(old)), at, to) for old, at, to in self._parts]
        self.heard = 0
        self.resize(0)

    def add(self, step: Step) -> None:
        if not self.heard:
            step.reset()
        self._newest = (self._newest + 1) % len(self._rows)
        row = self._rows[self._newest]
        row.fill(0)
        for family, at, _ in self._parts:
            family.measure(step, row[at])
        full = self.steps == TEXTURE_STEPS
        _roll(self._rows, self._newest, full, self._total)
        self.steps += not full
        self.heard = min(self.heard + 1, TEXTURE_STEPS)
        if self._newest == 0:  # summing afresh once a lap stops rounding errors from piling up
            self.resize(self.steps)

    def attend(self) -> None:
        """The sound may be new, so no family should skip any of it for a while."""
        for family, at, _ in self._parts:
            family.attend(self._rows[self._newest, at])
        self.resize(self.steps)

    def resize(self, steps: int) -> None:
        """Make the window hold just the latest `steps`. It grows again from there."""
        self.steps = min(steps, self.heard)
        _sum_latest(self._rows, self._newest, self.steps, self._total)

    def describe(self, steps: int | None = None) -> Floats:
        """The descriptors of the window, or of the latest `steps`, in the order of `names`."""
        total = self._total
        if steps is not None:
            total = np.empty_like(total)
            _sum_latest(self._rows, self._newest, min(steps, self.heard), total)
        values = np.empty(len(self.names), np.float32)
        for family, sums_at, values_at in self._parts:
            family.describe(total[sums_at], values[values_at])
        return values

    @property
    def deferred_family(self) -> EncoderFamily | None:
        last = self._parts[-1][0]
        return last if last.deferred and isinstance(last, EncoderFamily) else None

    def family(self, kind: type[SomeFamily]) -> SomeFamily:
        return cast(SomeFamily, self._parts[self.families.index(kind)][0])

    def sums(self, kind: type[Family]) -> Doubles:
        """One family's sums over the window."""
        return self._total[self._sums_at[self.families.index(kind)]]

    def newest(self, kind: type[Family]) -> Floats:
        """One family's sums of the latest step."""
        return self._rows[self._newest, self._sums_at[self.families.index(kind)]]

    def _new_family(self, kind: type[Family]) -> Family:
        family = kind()
        family.eager_steps, family.deferred = self._eager_steps, self._deferred and kind.is_costly
        return family


def _slices(widths: Iterable[int]) -> list[slice]:
    edges = np.cumsum([0, *widths]).tolist()
    return list(map(slice, edges, edges[1:]))


@kernel
def _roll(rows: Floats, newest: int, full: bool, total: Doubles) -> None:
    """Add the row that enters and, from a full window, drop the one that leaves."""
    entering, leaving = rows[newest], rows[(newest + 1) % len(rows)]
    for i in range(len(total)):
        total[i] += np.float64(entering[i]) - (np.float64(leaving[i]) if full else 0.0)


@kernel
def _sum_latest(rows: Floats, newest: int, steps: int, total: Doubles) -> None:
    for i in range(len(total)):
        total[i] = 0.0
    for age in range(steps):
        row = rows[(newest - age) % len(rows)]
        for i in range(len(total)):
            total[i] += row[i]


LEAST_STEPS = 5  # no answer rests on less than 2.5 s


class Extractor:
    """Cuts a stream into steps, and adds those that are not silent to its texture."""

    def __init__(
        self,
        families: Iterable[type[Family]],
        silence_db: float = defaults.SILENCE_DB,
        *,
        eager_steps: float = math.inf,
        deferred: bool = False,
    ) -> None:
        """`Family` explains `eager_steps` and `deferred`."""
        if not (math.isfinite(silence_db) and -120 < silence_db < 0):
            raise GenrestreamError(
                f"a silence threshold of {silence_db:g} dB is not usable: "
                f"give one between -120 and 0, such as {defaults.SILENCE_DB:g}"
            )
        self.step, self.texture = Step(), Texture(families, eager_steps, deferred=deferred)
        self._silence_db = silence_db
        self._passed_over = False

    def advance(self, samples: Floats) -> Iterator[bool]:
        """Pause after each step that these samples finish, and say whether it has sound."""
        return (self._take_step() for _ in self.step.advance(samples))

    def sounding_steps(
        self, blocks: Iterable[Floats], *, to_the_end: bool = False
    ) -> Iterator[int]:
        """Count the steps of a recording as they enter the texture, perhaps with a short last."""

        def steps() -> Iterator[bool]:
            for block in blocks:
                yield from self.advance(block)
            if to_the_end and self.step.finish():
                yield self._take_step()

        entered = (None for sounding in steps() if sounding and not self._passed_over)
        return (count for count, _ in enumerate(entered, 1))

    def _take_step(self) -> bool:
        sounding = self.step.level_db >= self._silence_db
        # A sound that starts well into its step would look like one huge onset, for 30 s.
        if sounding:
            first = not (self.texture.heard or self._passed_over)
            self._passed_over = first and self.step.opening_db < self._silence_db
            if not self._passed_over:
                self.texture.add(self.step)
        return sounding


class FrameLoudness:
    """The RMS of the `size` samples that end with each recent frame."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._rms = Ring(TEXTURE_STEPS * MOST_FRAMES)

    def update(self, step: Step) -> None:
        self._rms.write(_frame_rms(step.samples, step.offset, self._size))

    def low_energy(self, frames: int) -> float:
        """The share of the latest frames whose RMS is below the mean of theirs."""
        return _share_below_mean(self._rms.latest(frames))


@kernel
def _frame_rms(samples: Floats, offset: float, size: int) -> Floats:
    rms = np.empty((len(samples) - HISTORY_SAMPLES) // FRAME_SAMPLES, np.float32)
    for t in range(len(rms)):
        frame = samples[HISTORY_SAMPLES + (t + 1) * FRAME_SAMPLES - size :]
        squares = np.float32(0)
        for i in range(size):
            squares += (frame[i] - np.float32(offset)) * (frame[i] - np.float32(offset))
        rms[t] = np.sqrt(squares / size)
    return rms


@kernel
def _share_below_mean(rms: Floats) -> float:
    mean = add_up(rms) / np.float32(len(rms))
    below = np.float32(0)
    for i in range(len(rms)):
        below += np.float32(rms[i] < mean)
    return float(below) / len(rms)
