"""One answer for a whole recording."""

from collections.abc import Iterable

import numpy as np

from ..audio import Floats
from ..descriptors import LEAST_STEPS, STEP_S, TEXTURE_STEPS
from ..errors import GenrestreamError
from ..events import Answer
from ..model.gate import RECENT_STEPS, STATES
from .analysis import Analysis, rounded
from .play import Play, Reading, sums_of


class TooShortError(GenrestreamError):
    """There is too little sound to name a genre."""

    def __init__(self) -> None:
        super().__init__(f"too short: a genre takes {LEAST_STEPS * STEP_S} s of sound")


class Tally:
    """Sums over a recording, window after window, each weighted by the music in it."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self.states = np.zeros(len(STATES))
        self.play = Play(0)
        self.reading: Reading | None = None
        self._music_before = 0.0

    def add_step(self) -> None:
        texture, sound = self._analysis.texture, self._analysis.sound(sounding=True)
        assert sound
        # The first few of the gate's windows are short, and so count for less.
        self.states += min(texture.heard / RECENT_STEPS, 1) ** 2 * sound.chances
        self.play.add_sound(sums_of(sound))
        if texture.steps == TEXTURE_STEPS:
            self.close_window()

    def close_window(self) -> None:
        analysis = self._analysis
        music, self._music_before = self.states[0] - self._music_before, self.states[0]
        if analysis.texture.steps >= LEAST_STEPS:
            self.reading = analysis.read()
            self.play.evidence(analysis.model).add(self.reading.likelihood, music)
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
    if not tally.reading:
        raise TooShortError
    tags = tally.play.tags(analysis.bpm_range, tally.reading)
    scores = rounded(tally.play.evidence(model).posterior().tempered, 3)
    return Answer(
        scores=dict(zip(model.genres, scores, strict=True)), model=model.name, **tags._asdict()
    )
