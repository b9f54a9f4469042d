"""One stream's descriptors, read by the gate and a model."""

import numpy as np

from .. import defaults
from ..audio import Doubles, Floats
from ..descriptors import TEXTURE_STEPS, Extractor, Families
from ..descriptors.chroma import Chroma
from ..descriptors.families.rhythm import Rhythm
from ..descriptors.families.tonal import Tonal
from ..model.cues import StepSound
from ..model.gate import FAMILIES, RECENT_STEPS, Gate, bundled_gate
from ..model.genre_model import Model
from ..model.storage import columns_of
from .play import Reading

SILENCE_STEPS = 4  # anything shorter may be a rest or a breath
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
        self.bpm_range = defaults.checked_bpm_range(bpm_range)
        self.quiet_steps = 0
        self._chroma = Chroma()
        self._reading: Reading | None = None  # the last one, unless it has served twice
        self.use(model)

    def use(self, model: Model) -> None:
        """Its families may differ from those of the first model only in their encoders."""
        if (families := _families(model)) != self.texture.families:
            self.texture.use(families)
        self.model, self._columns = model, columns_of(model.descriptors, self.texture.families)

    def sound(self, sounding: bool) -> StepSound | None:
        """Return what the newest step holds, or None if it is part of a silence."""
        texture, level_db = self.texture, self.step.level_db
        self.quiet_steps = 0 if sounding else self.quiet_steps + 1
        if self.quiet_steps == SILENCE_STEPS:
            texture.reset()
        if not texture.heard:
            return None
        recent = texture.describe(RECENT_STEPS)
        own = texture.newest(Rhythm), self._chroma.read(texture), texture.family(Tonal).salience
        rhythm, chroma, salience = own if sounding else map(np.zeros_like, own)
        return StepSound(level_db, recent, self.gate.chances(recent), rhythm, chroma, salience)

    def read(self) -> Reading:
        """Return what the model reads in the texture window.

        A full window changes little in one step, so its reading serves for the next one too.
        """
        steps, last = self.texture.steps, self._reading
        start, self._reading = self.step.count - steps, None
        if last and (last.model, last.start + 1, last.steps) == (self.model, start, steps):
            return last
        likelihood = self.model.read(self.texture.describe().take(self._columns), steps)
        self._reading = Reading(self.model, likelihood, start, steps)
        return self._reading


def _families(model: Model) -> Families:
    return tuple(dict.fromkeys(FAMILIES + model.families))


def rounded(values: Floats | Doubles, decimals: int) -> list[float]:
    """Numbers that stay short in JSON."""
    scale = 10.0**decimals
    return (np.rint(values * scale, dtype=np.float64) / scale).tolist()  # type: ignore[no-any-return]
