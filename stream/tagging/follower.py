"""Follows a stream step by step: its state, its track changes and its genre."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

from ..audio import Floats
from ..events import State
from ..manifold.gate import RECENT_STEPS, STATES
from .ear import LEAST_STEPS, Ear, rounded
from .steadiness import Steady

GAP_STEPS = 2  # a second without sound parts two tracks
SILENCE_STEPS = 4  # anything shorter may be a rest or a breath
CHANGE_LOG_ODDS = 5.5  # above this, the window lets go of the old track
# A new verse can sound as different as a new track, but seldom like another genre. So a rival
# genre's lead in the latest 3 s, in log odds, counts towards a change too.
RIVAL_WEIGHT, LARGEST_LEAD = 1.5, 5.0
KEPT_STEPS = 4  # by the time a change is noticed, this much of the new track has played
LEAST_STEPS_BEFORE = 8  # for the window that a change is measured against

Label = tuple[State, int | None]  # a state and, for music, a genre's index


class Opinion(NamedTuple):
    """What is believed after one step."""

    state: State
    confidence: float = 0.0
    genre: int | None = None
    steps: int = 0
    scores: list[float] | None = None
    embedding: list[float] | None = None
    bpm: float | None = None


@dataclass
class Glimpse:
    """What the latest 3 s alone suggest. It is noisy but prompt, so it can place a boundary."""

    states: list[float]
    judge: Callable[[], list[float]] | None = None  # of music; few glimpses are ever asked

    @cached_property
    def _genres(self) -> list[float] | None:
        return self.judge() if self.judge else None

    def support(self, label: Label) -> float:
        state, genre = label
        chance = self.states[STATES.index(state)] if state in STATES else 0.0
        return chance * self._genres[genre] if genre is not None and self._genres else chance


class Follower:
    def __init__(self, ear: Ear) -> None:
        self._ear = ear
        self._state = Steady(enough=8, narrow=0.5, most=3)
        self._genre = Steady(enough=20, narrow=1.5, most=7)
        self._windows: deque[tuple[Floats, int]] = deque(maxlen=RECENT_STEPS)
        self.quiet_steps = 0
        self.forget()

    def forget(self) -> None:
        """Start again from nothing."""
        self._ear.texture.clear()
        self._state.release()
        self._start_track(0)
        self._opinion = Opinion("warming")
        self._retitled = False

    def retitle(self) -> None:
        """Another track starts during the step that is under way."""
        self._retitled = True

    def _start_track(self, kept_steps: int) -> None:
        """Let go of all but the latest steps, and of the genre."""
        self._restart_window(kept_steps)
        self._genre.release()

    def follow(self) -> tuple[Opinion, Glimpse | None]:
        """Take in the ear's newest step. There is no glimpse of silence or while warming."""
        texture = self._ear.texture
        if not self._ear.take_step():
            self.quiet_steps += 1
            if self.quiet_steps == SILENCE_STEPS:
                self.forget()
            if not texture.heard:
                self._opinion = Opinion("silence", 1.0, steps=min(self.quiet_steps, SILENCE_STEPS))
            return self._opinion, None
        if self.quiet_steps >= GAP_STEPS or self._retitled:
            self._start_track(0)
        self.quiet_steps, self._retitled = 0, False
        if texture.heard < LEAST_STEPS:
            self._opinion = Opinion("warming", steps=texture.heard)
            return self._opinion, None
        glimpse = self._listen()
        return self._opinion, glimpse

    def _listen(self) -> Glimpse:
        ear = self._ear
        recent = ear.texture.describe(RECENT_STEPS)
        chances = ear.gate.chances(recent).tolist()
        state = self._state.choose(chances)
        if STATES[state] != "music":
            self._start_track(min(ear.texture.steps, LEAST_STEPS))
            self._opinion = Opinion(STATES[state], chances[state], steps=RECENT_STEPS)
            return Glimpse(chances)
        if self._has_changed(recent):
            self._restart_window(KEPT_STEPS)
        if ear.texture.steps >= LEAST_STEPS:  # until then, the last opinion stands
            self._opinion = self._name_genre()
        return Glimpse(chances, partial(ear.scores, recent, RECENT_STEPS))

    def _has_changed(self, recent: Floats) -> bool:
        if len(self._windows) < RECENT_STEPS:
            return False
        before, steps = self._windows[0]
        if steps < LEAST_STEPS_BEFORE:
            return False
        lacking = CHANGE_LOG_ODDS - self._ear.gate.change.log_odds(recent, before, steps)
        if lacking >= RIVAL_WEIGHT * LARGEST_LEAD:
            return False
        scores = self._ear.scores(recent, RECENT_STEPS)
        assert self._opinion.genre is not None
        return RIVAL_WEIGHT * math.log(max(scores) / scores[self._opinion.genre]) > lacking

    def _name_genre(self) -> Opinion:
        values, steps = self._ear.texture.describe(), self._ear.texture.steps
        self._windows.append((values, steps))
        verdict = self._ear.judge(values, steps)
        scores = verdict.scores.tolist()
        genre = self._genre.choose(scores)
        confidence = scores[genre] * verdict.familiarity
        shown, embedding = rounded(verdict.scores, 3), rounded(verdict.embedding, 5)
        return Opinion("music", confidence, genre, steps, shown, embedding, self._ear.bpm())

    def _restart_window(self, kept_steps: int) -> None:
        self._ear.texture.resize(kept_steps)
        self._windows.clear()
