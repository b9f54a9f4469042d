"""Keeps the texture window: the latest 30 s of a stream, from which descriptors are computed.

Listening, classifying, describing and training all get their descriptors through `Extractor`.
"""

import math
from collections.abc import Iterable, Iterator
from typing import TypeVar, cast

import numpy as np

from .. import defaults
from ..audio import Doubles, Floats
from ..common.jit import kernel
from ..errors import GenrestreamError
from .families import Family, qualified_names
from .families.encoded import EncoderFamily
from .steps import TEXTURE_STEPS, Step

LEAST_STEPS = 5  # no answer is based on less than 2.5 s

SomeFamily = TypeVar("SomeFamily", bound=Family)


class Texture:
    """The latest 30 s of one stream, stored as each descriptor family's sums per half second.

    `names` lists the descriptors, and `steps` is the window's current length in half-second steps.
    A neural encoder skips no audio in the first `eager_steps` steps of a track. With `deferred`,
    the caller runs any slow encoder.
    """

    def __init__(
        self,
        families: Iterable[type[Family]],
        eager_steps: float = math.inf,
        *,
        deferred: bool = False,
    ) -> None:
        self._eager_steps, self._deferred = eager_steps, deferred
        self._parts: list[tuple[Family, slice, slice]] = []  # with its sums and its descriptors
        self._rows = np.zeros((TEXTURE_STEPS + 1, 0), np.float32)
        self._newest = self.steps = 0
        self.heard = 0  # the steps whose sums are still stored; the window may hold fewer
        self.use(families)

    def use(self, families: Iterable[type[Family]]) -> None:
        """Switch to these descriptor families. Those in use keep their sums; new ones are empty."""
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
        """Empty the window, and discard the state of every descriptor family."""
        self._parts = [(self._new_family(type(old)), at, to) for old, at, to in self._parts]
        self.heard = 0
        self.resize(0)

    def add(self, step: Step) -> None:
        """Measure a half-second step and add it to the window, dropping the oldest step if full."""
        if not self.heard:
            step.reset()
        self._newest = (self._newest + 1) % len(self._rows)
        row = self._rows[self._newest]
        row.fill(0)
        for family, at, _ in self._parts:
            family.measure(step, row[at])
        full = self.steps == TEXTURE_STEPS
        _update_total(self._rows, self._newest, full, self._total)
        self.steps += not full
        self.heard = min(self.heard + 1, TEXTURE_STEPS)
        if self._newest == 0:  # recompute the total every 30 s, so rounding errors cannot build up
            self.resize(self.steps)

    def start_new_sound(self) -> None:
        """Tell the families that a new track may have begun, so encoders stop skipping audio."""
        for family, at, _ in self._parts:
            family.start_new_sound(self._rows[self._newest, at])
        self.resize(self.steps)

    def resize(self, steps: int) -> None:
        """Set the window to the latest `steps` half seconds. It grows again as audio is added."""
        self.steps = min(steps, self.heard)
        _sum_latest(self._rows, self._newest, self.steps, self._total)

    def describe(self, steps: int | None = None) -> Floats:
        """Return the descriptors of the window, or of the latest `steps` half seconds.

        The values are in the order of `names`.
        """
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
        """Return the descriptor family whose slow encoder the caller must run, or None."""
        last = self._parts[-1][0]
        return last if last.deferred and isinstance(last, EncoderFamily) else None

    def family(self, kind: type[SomeFamily]) -> SomeFamily:
        """Return this window's instance of a descriptor family's class."""
        return cast(SomeFamily, self._parts[self.families.index(kind)][0])

    def sums(self, kind: type[Family]) -> Doubles:
        """Return the sums over the whole window from which one family computes its descriptors."""
        return self._total[self._sums_at[self.families.index(kind)]]

    def newest(self, kind: type[Family]) -> Floats:
        """Return one descriptor family's sums for the latest half-second step."""
        return self._rows[self._newest, self._sums_at[self.families.index(kind)]]

    def _new_family(self, kind: type[Family]) -> Family:
        family = kind()
        family.eager_steps, family.deferred = self._eager_steps, self._deferred and kind.is_costly
        return family


class Extractor:
    """A pipeline that cuts a stream into 0.5 s steps, and adds the non-silent ones to a `Texture`.

    A neural encoder skips no audio in the first `eager_steps` steps of a track. With `deferred`,
    the caller runs any slow encoder. Creating an extractor raises GenrestreamError unless
    `silence_db` is between -120 and 0.
    """

    def __init__(
        self,
        families: Iterable[type[Family]],
        silence_db: float = defaults.SILENCE_DB,
        *,
        eager_steps: float = math.inf,
        deferred: bool = False,
    ) -> None:
        if not (math.isfinite(silence_db) and -120 < silence_db < 0):
            raise GenrestreamError(
                f"a silence threshold of {silence_db:g} dB is not usable: "
                f"give one between -120 and 0, such as {defaults.SILENCE_DB:g}"
            )
        self.step, self.texture = Step(), Texture(families, eager_steps, deferred=deferred)
        self._silence_db = silence_db
        self._step_skipped = False

    def advance(self, samples: Floats) -> Iterator[bool]:
        """Feed in samples, and yield whether each 0.5 s step that they complete has sound."""
        return (self._take_step() for _ in self.step.advance(samples))

    def sounding_steps(
        self, blocks: Iterable[Floats], *, to_the_end: bool = False
    ) -> Iterator[int]:
        """Feed in all blocks, and yield 1, 2, 3 and so on as each non-silent 0.5 s step is added.

        With `to_the_end`, the samples left over at the end make a last, shorter step.
        """

        def steps() -> Iterator[bool]:
            for block in blocks:
                yield from self.advance(block)
            if to_the_end and self.step.finish():
                yield self._take_step()

        entered = (None for sounding in steps() if sounding and not self._step_skipped)
        return (count for count, _ in enumerate(entered, 1))

    def _take_step(self) -> bool:
        """Add the finished step to the window unless it is silent. Return whether it has sound."""
        sounding = self.step.level_db >= self._silence_db
        # Skip a first step that opens in silence: it would look like one huge onset for 30 s.
        if sounding:
            first = not (self.texture.heard or self._step_skipped)
            self._step_skipped = first and self.step.opening_db < self._silence_db
            if not self._step_skipped:
                self.texture.add(self.step)
        return sounding


def _slices(widths: Iterable[int]) -> list[slice]:
    """Return consecutive slices with these widths."""
    edges = np.cumsum([0, *widths]).tolist()
    return list(map(slice, edges, edges[1:]))


@kernel
def _update_total(rows: Floats, newest: int, full: bool, total: Doubles) -> None:
    """Add the newest row to `total` and, if the window is full, subtract the row that leaves."""
    entering, leaving = rows[newest], rows[(newest + 1) % len(rows)]
    for i in range(len(total)):
        total[i] += np.float64(entering[i]) - (np.float64(leaving[i]) if full else 0.0)


@kernel
def _sum_latest(rows: Floats, newest: int, steps: int, total: Doubles) -> None:
    """Set `total` to the sum of the latest `steps` rows of the circular buffer `rows`."""
    for i in range(len(total)):
        total[i] = 0.0
    for age in range(steps):
        row = rows[(newest - age) % len(rows)]
        for i in range(len(total)):
            total[i] += row[i]
