"""Defines `Family`, the base class of the descriptor families. Each module here holds a family.

Each module's docstring gives the formula, source and shapes. In the formulas, E is the mean and Var
is the variance over the texture window, which is the latest 30 s.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cache
from itertools import product
from typing import ClassVar

from ...audio import Doubles, Floats
from ..steps import Step


class Family(ABC):
    """A group of related descriptors, with the state needed to compute them for one stream.

    Each half-second step is reduced once to a row of sums. The rows of any run of recent steps can
    be added up, and the descriptors of that run are computed from the total, without analysing its
    audio again.
    """

    name: ClassVar[str]
    version: ClassVar[int]  # models record this, so raise it whenever the values change
    names: ClassVar[tuple[str, ...]]  # of its descriptors
    width: ClassVar[int]  # the length of a row of sums
    # A costly family is too slow to analyse every window, and gives NaN for the windows it skips.
    is_costly: ClassVar[bool] = False
    eager_steps = math.inf  # an encoder skips no audio in this many first steps of a track
    deferred = False  # if true, a costly family leaves it to the caller to run its encoder

    @abstractmethod
    def measure(self, step: Step, sums: Floats) -> None:
        """Write what the descriptors need from this step into `sums`, which starts as zeros."""

    @abstractmethod
    def describe(self, sums: Doubles, out: Floats) -> None:
        """Write the descriptors to `out`, given the total of `measure`'s sums for recent steps."""

    def start_new_sound(self, sums: Floats) -> None:  # noqa: B027
        """Note that a new track may have begun. An encoder may add to the latest step's `sums`."""


@cache
def qualified_names(families: tuple[type[Family], ...]) -> tuple[str, ...]:
    """Return the name of every descriptor of these families, in the form `family.name`."""
    return tuple(f"{family.name}.{name}" for family in families for name in family.names)


def combine(*parts: str | Iterable[object]) -> tuple[str, ...]:
    """Return every name made of one word from each part, joined by underscores.

    A string is split into words. For example, `combine("band", range(2))` is `band_0` and `band_1`.
    """
    words = [part.split() if isinstance(part, str) else map(str, part) for part in parts]
    return tuple(map("_".join, product(*words)))
