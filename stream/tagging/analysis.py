"""Computes one stream's descriptors, and runs the music detector and the genre model on them."""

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

SILENCE_STEPS = 4  # a shorter quiet period may be a musical rest or a breath
LIVE_EAGER_STEPS = 16  # musicnn skips nothing in a live track's first 8 s, or a file's first 30 s


class Analysis(Extractor):
    """The descriptor extractor of one stream or file, with the models that read the descriptors.

    `gate` is the model that tells music, speech and noise apart. With `live`, the neural encoders
    start to skip audio sooner after a track begins. With `deferred`, a slow encoder is not run
    here: the caller runs it.
    """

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
        self._reading: Reading | None = None  # the last reading, if it can be used once more
        self.use(model)

    def use(self, model: Model) -> None:
        """Switch to a genre model with the same descriptors, apart from its neural encoders."""
        if (families := _families(model)) != self.texture.families:
            self.texture.use(families)
        self.model, self._columns = model, columns_of(model.descriptors, self.texture.families)

    def step_sound(self, sounding: bool) -> StepSound | None:
        """Return the measurements of the newest 0.5 s step, or None if it is part of a silence.

        Call this method once for each step. `sounding` says whether the step is louder than the
        silence threshold. After 2 s of quiet (SILENCE_STEPS), the earlier audio is forgotten.
        """
        texture, level_db = self.texture, self.step.level_db
        self.quiet_steps = 0 if sounding else self.quiet_steps + 1
        if self.quiet_steps == SILENCE_STEPS:
            texture.reset()
        if not texture.heard:
            return None
        recent = texture.describe(RECENT_STEPS)
        arrays = texture.newest(Rhythm), self._chroma.read(texture), texture.family(Tonal).salience
        rhythm, chroma, salience = arrays if sounding else map(np.zeros_like, arrays)
        return StepSound(level_db, recent, self.gate.chances(recent), rhythm, chroma, salience)

    def read(self) -> Reading:
        """Run the genre model on the window of recent audio (up to 30 s), and return the result.

        A full window changes little in one step, so each result is reused for the next step.
        """
        steps, last = self.texture.steps, self._reading
        start, self._reading = self.step.count - steps, None
        if last and (last.model, last.start + 1, last.steps) == (self.model, start, steps):
            return last
        likelihood = self.model.read(self.texture.describe().take(self._columns), steps)
        self._reading = Reading(self.model, likelihood, start, steps)
        return self._reading


def _families(model: Model) -> Families:
    """Return the descriptor families of the music detector, and then those of the genre model."""
    return tuple(dict.fromkeys(FAMILIES + model.families))


def rounded(values: Floats | Doubles, decimals: int) -> list[float]:
    """Return an array as a list of rounded floats, which stay short in JSON."""
    scale = 10.0**decimals
    return (np.rint(values * scale, dtype=np.float64) / scale).tolist()  # type: ignore[no-any-return]
