"""One answer for a whole recording."""

from collections.abc import Iterable
from statistics import median_low

import numpy as np

from ..audio import Floats
from ..descriptors import LEAST_STEPS, STEP_S, TEXTURE_STEPS
from ..errors import GenrestreamError
from ..events import Answer
from ..manifold.evidence import Evidence
from ..manifold.gate import RECENT_STEPS, STATES
from ..manifold.model import Posterior
from .analysis import Analysis, rounded
from .keys import SteadyKey


class TooShortError(GenrestreamError):
    """There is too little sound to name a genre."""

    def __init__(self) -> None:
        super().__init__(f"too short: a genre takes {LEAST_STEPS * STEP_S} s of sound")


class Tally:
    """Sums over a recording, window after window, each weighted by the music in it."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self.states = np.zeros(len(STATES))
        self.posterior: Posterior | None = None
        self.bpms: list[float] = []
        self.key = SteadyKey()
        self._evidence = Evidence(analysis.model)
        self._music_before = 0.0

    def add_step(self) -> None:
        texture = self._analysis.texture
        # The first few of the gate's windows are short, and so count for less.
        share = min(texture.heard / RECENT_STEPS, 1) ** 2
        self.states += share * self._analysis.gate.chances(texture.describe(RECENT_STEPS))
        self.key.add(self._analysis.chroma.read(texture))
        if texture.steps == TEXTURE_STEPS:
            self.close_window()

    def close_window(self) -> None:
        analysis, steps = self._analysis, self._analysis.texture.steps
        music, self._music_before = self.states[0] - self._music_before, self.states[0]
        if steps >= LEAST_STEPS:
            likelihood = analysis.read(analysis.texture.describe())
            self.posterior = self._evidence.posterior(likelihood, music)
            self._evidence.add(likelihood, music)
            if music > steps / 4 and (bpm := analysis.bpm()):
                self.bpms.append(bpm)
        analysis.texture.resize(0)


def classify(blocks: Iterable[Floats], analysis: Analysis) -> Answer:
    """Judge 16 kHz mono audio with a fresh analysis. Raises TooShortError."""
    tally, model = Tally(analysis), analysis.model
    for _ in analysis.sounding_steps(blocks):
        tally.add_step()
    tally.close_window()

    no_scores = dict.fromkeys(model.genres, 0.0)
    if analysis.step.count < LEAST_STEPS:
        raise TooShortError
    if not tally.states.any():
        return Answer("silence", None, 1.0, True, no_scores, model=model.name)
    if (state := STATES[tally.states.argmax()]) != "music":
        confidence = float(tally.states.max() / tally.states.sum())
        sure = confidence >= 0.5
        return Answer(state, None, round(confidence, 3), sure, no_scores, model=model.name)
    if not (posterior := tally.posterior):
        raise TooShortError
    choice = model.choose(posterior)
    return Answer(
        state="music",
        genre=model.genres[choice.genre],
        confidence=round(choice.confidence, 3),
        sure=choice.sure,
        scores=dict(zip(model.genres, rounded(posterior.tempered, 3), strict=True)),
        bpm=median_low(tally.bpms) if tally.bpms else None,
        style=choice.style,
        style_sure=choice.style_sure,
        key=tally.key.best,
        model=model.name,
    )
