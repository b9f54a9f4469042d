"""The one way from samples to a texture, for listening, classifying, describing and training."""

import math
from collections.abc import Iterable, Iterator

from .. import defaults
from ..audio import Floats
from ..errors import GenrestreamError
from .family import Family
from .steps import Step
from .texture import Texture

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
