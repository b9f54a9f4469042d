"""One module for each family of descriptors, with its formula and its source.

What a family of descriptors must offer.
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
    """Related descriptors of one stream.

    Each step is reduced once to a row of sums. Rows add up, so the sums of any run of recent
    steps describe that run without a second look at its audio.
    """

    name: ClassVar[str]
    version: ClassVar[int]  # raise it whenever the values change: models record it
    names: ClassVar[tuple[str, ...]]
    width: ClassVar[int]  # of a row of sums
    # A costly family cannot describe every window, and gives NaN for those that it has not heard.
    is_costly: ClassVar[bool] = False
    eager_steps = math.inf  # of a new sound; after them, an encoder may skip more and more of it
    deferred = False  # a costly family then leaves its slow work to the stream's owner

    @abstractmethod
    def measure(self, step: Step, sums: Floats) -> None:
        """Add the step's share to `sums`, which arrives zeroed."""

    @abstractmethod
    def describe(self, sums: Doubles, out: Floats) -> None:
        """Write the descriptors of the latest steps, whose rows add up to `sums`."""

    def attend(self, sums: Floats) -> None:  # noqa: B027
        """The sound may be new. An encoder catches up, in the `sums` of the latest step."""


@cache
def qualified_names(families: tuple[type[Family], ...]) -> tuple[str, ...]:
    """Every descriptor of these families, as `family.name`."""
    return tuple(f"{family.name}.{name}" for family in families for name in family.names)


def combine(*parts: str | Iterable[object]) -> tuple[str, ...]:
    """All names of one word from each part: combine("band", range(2)) is band_0 and band_1."""
    words = [part.split() if isinstance(part, str) else map(str, part) for part in parts]
    return tuple(map("_".join, product(*words)))
