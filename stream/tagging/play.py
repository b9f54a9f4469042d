"""Computes one genre, tempo and key from all the audio of a play."""

from copy import copy
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ..audio import Doubles, Floats
from ..descriptors import LEAST_STEPS
from ..descriptors.chroma import NOTES, REGISTERS
from ..descriptors.tempo import PULSE_WIDTH, find_tempo, in_octave
from ..events import KEYS, State
from ..model.confidence import softmax
from ..model.cues import StepSound
from ..model.evidence import Evidence
from ..model.gate import STATES
from ..model.genre_model import Likelihood, Model
from ..model.key import bundled_templates
from ..signatures import signature_of
from .clock import Moment
from .titles import ShownTitle

LEAST_MUSIC_SHARE = 0.02  # hiss may yet prove to be an intro, but until then it has no genre
LEAST_KEY_STEPS = 20
LEAST_KEY_CHANCE = 0.12  # of the best of the 24: drums alone have no key


class Tags(NamedTuple):
    """What a prediction, a segment and an answer all say."""

    state: State
    confidence: float = 0.0
    sure: bool = False
    genre: str | None = None
    style: str | None = None
    style_sure: bool = False
    bpm: float | None = None
    key: str | None = None


class Reading(NamedTuple):
    """What a model read in the texture window."""

    model: Model
    likelihood: Likelihood
    start: int  # of the window, as a count of the stream's steps
    steps: int  # of the window


@dataclass(slots=True)
class StepEntry:
    """What one step adds to its play and its segment."""

    start: Moment
    title: ShownTitle | None
    chances: Doubles | None = None  # of the gate's states; None unless the step has sound
    sums: Floats | None = None
    reading: Reading | None = None


def sums_of(sound: StepSound) -> Floats:
    """Return what a step adds to its play's tempo and key."""
    return np.concatenate((sound.rhythm[:PULSE_WIDTH], sound.chroma.ravel()))


class Play:
    def __init__(self, start: int) -> None:
        """`start` is the count of the stream's steps before the play."""
        self.start = start
        self.steps = 0.0
        self._sums = np.zeros(PULSE_WIDTH + REGISTERS * NOTES, np.float32)
        self.chances = np.zeros(len(STATES))  # the gate's, summed
        self._evidence: dict[Model, Evidence] = {}  # the model can be switched within a play

    def copy(self) -> Self:
        play = copy(self)
        play._sums = self._sums.copy()
        play._evidence = {model: copy(evidence) for model, evidence in self._evidence.items()}
        return play

    def add(self, entry: StepEntry) -> None:
        if entry.sums is not None and entry.chances is not None:
            self.add_sound(entry.sums)
            self.chances = self.chances + entry.chances
        # A window that begins well before the play describes the one before.
        if (reading := entry.reading) and reading.start >= self.start - LEAST_STEPS:
            self.evidence(reading.model).slide(reading.likelihood, reading.steps)

    def add_sound(self, sums: Floats) -> None:
        self.steps += 1
        self._sums += sums

    def fade(self, kept: float) -> None:
        """Let all that was heard so far count for only this share."""
        self.steps *= kept
        self._sums *= kept
        for evidence in self._evidence.values():
            evidence.fade(kept)

    def supported(self, state: State) -> State:
        """Return that state, unless it is music and the gate has heard next to none."""
        if state == "music" and self.chances[0] < LEAST_MUSIC_SHARE * sum(self.chances.tolist()):
            return STATES[self.chances.argmax()]
        return state

    def evidence(self, model: Model) -> Evidence:
        if model not in self._evidence:
            self._evidence[model] = Evidence(model)
        return self._evidence[model]

    @property
    def pulse(self) -> Doubles:
        return self._sums[:PULSE_WIDTH].astype(np.float64)

    def key_chances(self) -> Doubles | None:
        """Return the chance of each of KEYS, or None if the play is too short or has no key."""
        if self.steps < LEAST_KEY_STEPS:
            return None
        chances = softmax(bundled_templates().log_odds(self._mean_chroma), 1.0)
        return chances if chances.max() >= LEAST_KEY_CHANCE else None

    def signature(self) -> bytes | None:
        return signature_of(self._mean_chroma) if self.steps >= LEAST_KEY_STEPS else None

    def tags(self, bpm_range: tuple[float, float], latest: Reading) -> Tags:
        """Return the answer of the model that heard most.

        A play too short for a window of its own has only its share of the `latest` one.
        """
        evidence = max(self._evidence.values(), key=lambda one: one.steps, default=None)
        if evidence and evidence.steps:
            model, choice = evidence.model, evidence.choose()
        else:
            model, posterior = latest.model, latest.model.conclude(latest.likelihood)
            share = min(self.steps / latest.steps, 1)
            choice = model.choose(posterior._replace(familiarity=share * posterior.familiarity))
        tempo, keys = find_tempo(self.pulse, self.steps), self.key_chances()
        return Tags(
            state="music",
            confidence=round(choice.confidence, 3),
            sure=choice.sure,
            genre=model.genres[choice.genre],
            style=choice.style,
            style_sure=choice.style_sure,
            bpm=tempo
            and in_octave(tempo.bpm, choice.style if choice.style_sure else None, bpm_range),
            key=None if keys is None else KEYS[keys.argmax()],
        )

    @property
    def _mean_chroma(self) -> Floats:
        return self._sums[PULSE_WIDTH:] / np.float32(self.steps)
