"""One stream's descriptors, read by the gate and a model."""

import math

import numpy as np

from .. import defaults
from ..audio import SAMPLE_RATE_HZ, Doubles, Floats
from ..audio.conversion import Converter
from ..descriptors import Step, Texture
from ..descriptors.tempo import TempoReader
from ..errors import GenrestreamError
from ..manifold.gate import FAMILIES, Gate, bundled_gate
from ..manifold.model import Model, Verdict
from ..manifold.storage import columns_of

LEAST_STEPS = 5  # no genre rests on less than 2.5 s


class Ear:
    """What following a live stream and judging a whole recording have in common."""

    def __init__(
        self,
        model: Model,
        gate: Gate | None = None,
        silence_db: float = defaults.SILENCE_DB,
        bpm_range: tuple[float, float] = defaults.BPM_RANGE,
    ) -> None:
        if not (math.isfinite(silence_db) and -120 < silence_db < 0):
            raise GenrestreamError(
                f"a silence threshold of {silence_db:g} dB is not usable: "
                f"give one between -120 and 0, such as {defaults.SILENCE_DB:g}"
            )
        families = tuple(dict.fromkeys(FAMILIES + model.families))
        self.model = model
        self.gate = gate or bundled_gate()
        self.step = Step()
        self.texture = Texture(families)
        self._tempo = TempoReader(bpm_range)
        self._silence_db = silence_db
        self._passed_over = False
        self._columns = columns_of(model.descriptors, families)

    def take_step(self) -> bool:
        """Add the step to the texture, unless it is silent. Returns whether it has sound."""
        sounding = self.step.level_db >= self._silence_db
        # A sound that starts well into its step would look like one huge onset, for 30 s.
        if sounding:
            first = not (self.texture.heard or self._passed_over)
            self._passed_over = first and self.step.opening_db < self._silence_db
            if not self._passed_over:
                self.texture.add(self.step)
        return sounding

    def judge(self, values: Floats, steps: int) -> Verdict:
        return self.model.judge(values.take(self._columns), steps)

    def scores(self, values: Floats, steps: int) -> list[float]:
        return self.model.scores(values.take(self._columns), steps).tolist()  # type: ignore[no-any-return]

    def bpm(self) -> float | None:
        return self._tempo.read(self.texture)

    def warm_up(self) -> None:
        """Compile or load every kernel now, rather than while live audio waits."""
        noise = np.random.default_rng(0).normal(0, 0.1, (3 * SAMPLE_RATE_HZ, 2))
        for _ in self.step.advance(Converter(SAMPLE_RATE_HZ).convert(noise)):
            self.texture.add(self.step)
        values = self.texture.describe(LEAST_STEPS)
        self.gate.chances(values)
        self.gate.change.log_odds(values, values, LEAST_STEPS)
        self.judge(values, LEAST_STEPS)
        self.bpm()


def rounded(values: Floats | Doubles, decimals: int) -> list[float]:
    """Numbers that stay short in JSON."""
    scale = 10**decimals
    return [round(value * scale) / scale for value in values.tolist()]
