"""One answer for a whole recording."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median_low

import numpy as np

from ..audio import Floats
from ..descriptors import STEP_S, TEXTURE_STEPS
from ..errors import GenrestreamError
from ..events import State
from ..manifold.gate import RECENT_STEPS, STATES
from .ear import LEAST_STEPS, Ear, rounded


class TooShortError(GenrestreamError):
    """There is too little sound to name a genre."""

    def __init__(self) -> None:
        super().__init__(f"too short: a genre takes {LEAST_STEPS * STEP_S} s of sound")


@dataclass(frozen=True)
class Answer:
    state: State
    genre: str | None
    confidence: float
    sure: bool
    scores: dict[str, float]
    bpm: float | None


class Tally:
    """Sums over a recording, window after window, each weighted by the music in it."""

    def __init__(self, ear: Ear) -> None:
        self._ear = ear
        self.states = np.zeros(len(STATES))
        self.scores = np.zeros(len(ear.model.genres))
        self.confidences = np.zeros(len(ear.model.genres))
        self.bpms: list[float] = []
        self._music_before = 0.0

    def add_step(self) -> None:
        texture = self._ear.texture
        # The first few glimpses are short, and so count for less.
        share = min(texture.heard / RECENT_STEPS, 1) ** 2
        self.states += share * self._ear.gate.chances(texture.describe(RECENT_STEPS))
        if texture.steps == TEXTURE_STEPS:
            self.close_window()

    def close_window(self) -> None:
        ear, steps = self._ear, self._ear.texture.steps
        music, self._music_before = self.states[0] - self._music_before, self.states[0]
        if steps >= LEAST_STEPS:
            verdict = ear.judge(ear.texture.describe(), steps)
            self.scores += music * verdict.scores
            self.confidences += music * verdict.scores * verdict.familiarity
            if music > steps / 4 and (bpm := ear.bpm()):
                self.bpms.append(bpm)
        ear.texture.resize(0)


def classify(blocks: Iterable[Floats], ear: Ear) -> Answer:
    """Judge 16 kHz mono audio with a fresh ear. Raises TooShortError."""
    tally, model = Tally(ear), ear.model
    for block in blocks:
        for _ in ear.step.advance(block):
            if ear.take_step() and ear.texture.heard:
                tally.add_step()
    tally.close_window()

    no_scores = dict.fromkeys(model.genres, 0.0)
    if ear.step.count < LEAST_STEPS:
        raise TooShortError
    if not tally.states.any():
        return Answer("silence", None, 1.0, True, no_scores, None)
    if (state := STATES[tally.states.argmax()]) != "music":
        confidence = float(tally.states.max() / tally.states.sum())
        sure = confidence >= model.threshold
        return Answer(state, None, round(confidence, 3), sure, no_scores, None)
    if not (music := tally.scores.sum()):
        raise TooShortError
    genre = int(tally.scores.argmax())
    confidence = float(tally.confidences[genre] / music)
    return Answer(
        state="music",
        genre=model.genres[genre],
        confidence=round(confidence, 3),
        sure=confidence >= model.threshold,
        scores=dict(zip(model.genres, rounded(tally.scores / music, 3), strict=True)),
        bpm=median_low(tally.bpms) if tally.bpms else None,
    )
