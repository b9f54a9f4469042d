"""One stream's descriptors, read by the gate and a model."""

import numpy as np

from .. import defaults
from ..audio import SAMPLE_RATE_HZ, Doubles, Floats
from ..audio.conversion import Converter
from ..descriptors import LEAST_STEPS, TEXTURE_STEPS, Extractor, Families
from ..descriptors.chroma import Chroma
from ..descriptors.likeness import Likeness
from ..descriptors.tempo import TempoReader
from ..manifold.confidence import softmax
from ..manifold.gate import FAMILIES, RECENT_STEPS, Gate, bundled_gate
from ..manifold.key import bundled_templates
from ..manifold.model import Likelihood, Model
from ..manifold.storage import columns_of

LIVE_EAGER_STEPS = 16  # musicnn hears all of a track's first 8 s, and of a file's first 30


class Analysis(Extractor):
    """What following a live stream and judging a whole recording have in common."""

    def __init__(
        self,
        model: Model,
        gate: Gate | None = None,
        silence_db: float = defaults.SILENCE_DB,
        bpm_range: tuple[float, float] = defaults.BPM_RANGE,
        *,
        live: bool = False,
        deferred: bool = False,
    ) -> None:
        eager_steps = LIVE_EAGER_STEPS if live else TEXTURE_STEPS
        super().__init__(_families(model), silence_db, eager_steps=eager_steps, deferred=deferred)
        self.gate = gate or bundled_gate()
        self.chroma = Chroma()
        self._tempo = TempoReader(bpm_range)
        self.use(model)

    def use(self, model: Model) -> None:
        """Its families may differ from those of the first model only in their encoders."""
        if (families := _families(model)) != self.texture.families:
            self.texture.use(families)
        self.model, self._columns = model, columns_of(model.descriptors, self.texture.families)

    def read(self, values: Floats) -> Likelihood:
        """The model's likelihood of the texture window, whose descriptors these are."""
        return self.model.read(values.take(self._columns), self.texture.steps)

    def bpm(self) -> float | None:
        return self._tempo.read(self.texture)

    def warm_up(self) -> None:
        """Compile or load every kernel now, rather than while live audio waits."""
        noise = np.random.default_rng(0).normal(0, 0.1, (3 * SAMPLE_RATE_HZ, 2))
        list(self.advance(Converter(SAMPLE_RATE_HZ).convert(noise)))
        values = self.texture.describe(LEAST_STEPS)
        self.gate.chances(values)
        self.gate.change.log_odds(values, values, LEAST_STEPS)
        likeness = Likeness(RECENT_STEPS)
        likeness.add(self.texture)
        likeness.to(likeness)
        self.model.conclude(self.read(values))
        self.bpm()
        softmax(bundled_templates().log_odds(self.chroma.read(self.texture)), 1.0)


def _families(model: Model) -> Families:
    return tuple(dict.fromkeys(FAMILIES + model.families))


def rounded(values: Floats | Doubles, decimals: int) -> list[float]:
    """Numbers that stay short in JSON."""
    scale = 10.0**decimals
    return (np.rint(values * scale, dtype=np.float64) / scale).tolist()  # type: ignore[no-any-return]
