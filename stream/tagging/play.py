"""Computes one genre, tempo and key from all the audio of a play."""

from copy import copy
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ..audio import Doubles, Floats
from ..descriptors import LEAST_STEPS
from ..descriptors.chroma import NOTES, REGISTERS
from ..descriptors.tempo import PULSE_WIDTH, find_tempo, fold_tempo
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

LEAST_MUSIC_SHARE = 0.1  # at 0.02, everyday noises pass for music; at 0.2, some intros do not
LEAST_KEY_STEPS = 20
LEAST_KEY_CHANCE = 0.12  # the best of the 24 keys must reach this: drums alone have no key


class Tags(NamedTuple):
    """The fields that a Prediction, a Segment and an Answer have in common."""

    state: State
    confidence: float = 0.0
    sure: bool = False
    genre: str | None = None
    style: str | None = None
    style_sure: bool = False
    bpm: float | None = None
    key: str | None = None


class Reading(NamedTuple):
    """A genre model's output for one window of audio, and the window's place in the stream."""

    model: Model
    likelihood: Likelihood
    start: int  # the number of the stream's steps before the window
    steps: int  # the window's length


@dataclass(slots=True)
class StepEntry:
    """The data that one 0.5 s step adds to its play and to its segment."""

    start: Moment
    title: ShownTitle | None
    chances: Doubles | None = None  # the gate's probabilities; None for a quiet step
    sums: Floats | None = None  # from `tempo_and_key_sums`
    reading: Reading | None = None


def tempo_and_key_sums(sound: StepSound) -> Floats:
    """Return a step's pulse (for the tempo) and chroma (for the key) as one vector to add up."""
    return np.concatenate((sound.rhythm[:PULSE_WIDTH], sound.chroma.ravel()))


class Play:
    """The running totals for one play of a track, which give its genre, tempo and key."""

    def __init__(self, start: int) -> None:
        """Start an empty play. `start` is the number of the stream's steps before the play."""
        self.start = start
        self.steps = 0.0
        self._sums = np.zeros(PULSE_WIDTH + REGISTERS * NOTES, np.float32)
        self.chances = np.zeros(len(STATES))  # the gate's probabilities, summed over the steps
        self._evidence: dict[Model, Evidence] = {}  # the model can be switched within a play

    def copy(self) -> Self:
        play = copy(self)
        play._sums, play.chances = self._sums.copy(), self.chances.copy()
        play._evidence = {model: copy(evidence) for model, evidence in self._evidence.items()}
        return play

    def add(self, entry: StepEntry) -> None:
        """Add one step of a live stream, with the genre model's output if the step has one."""
        if entry.sums is not None and entry.chances is not None:
            self.add_sound(entry.sums, entry.chances)
        # A window that begins well before the play describes the previous play.
        if (reading := entry.reading) and reading.start >= self.start - LEAST_STEPS:
            self.evidence(reading.model).slide(reading.likelihood, reading.steps)

    def add_sound(self, sums: Floats, chances: Doubles) -> None:
        """Add one step's tempo and key measurements, and its chances of music, speech and noise."""
        self.steps += 1
        self._sums += sums
        self.chances += chances

    def fade(self, kept: float) -> None:
        """Multiply the weight of the genre, tempo and key evidence so far by `kept`."""
        self.steps *= kept
        self._sums *= kept
        for evidence in self._evidence.values():
            evidence.fade(kept)

    def checked_state(self, state: State) -> State:
        """Return `state`, but overrule "music" if the music detector found almost none in the play.

        In that case, return the state that the detector finds most likely. The model that finds
        track boundaries tends to take any sound at the start of a stream for the intro of a song.
        """
        if state == "music" and self.chances[0] < LEAST_MUSIC_SHARE * sum(self.chances.tolist()):
            return STATES[self.chances.argmax()]
        return state

    def evidence(self, model: Model) -> Evidence:
        """Return the genre evidence that a model has gathered in this play, which may be empty."""
        if model not in self._evidence:
            self._evidence[model] = Evidence(model)
        return self._evidence[model]

    @property
    def pulse(self) -> Doubles:
        """Return the sum of the steps' rhythm measurements, from which the tempo is found."""
        return self._sums[:PULSE_WIDTH].astype(np.float64)

    def key_chances(self) -> Doubles | None:
        """Return each of the 24 keys' probability, or None if the play is short or has no key."""
        if self.steps < LEAST_KEY_STEPS:
            return None
        chances = softmax(bundled_templates().log_odds(self._mean_chroma), 1.0)
        return chances if chances.max() >= LEAST_KEY_CHANCE else None

    def signature(self) -> bytes | None:
        """Return a compact summary of the play's pitches, or None if it has under 10 s of sound."""
        return signature_of(self._mean_chroma) if self.steps >= LEAST_KEY_STEPS else None

    def tags(self, bpm_range: tuple[float, float], latest: Reading) -> Tags:
        """Return the play's genre, style, tempo and key, using the model that has read most of it.

        A play that is too short to have its own window of audio uses `latest`, the model's most
        recent output. The confidence is then reduced to the play's share of that output's window.
        """
        evidence = max(self._evidence.values(), key=lambda evidence: evidence.steps, default=None)
        if evidence and evidence.steps:
            model, choice = evidence.model, evidence.choose()
        else:
            model, posterior = latest.model, latest.model.apply_priors(latest.likelihood)
            share = min(self.steps / latest.steps, 1)
            choice = model.choose(posterior._replace(familiarity=share * posterior.familiarity))
        tempo, keys = find_tempo(self.pulse, self.steps), self.key_chances()
        sure_style = choice.style if choice.style_sure else None
        return Tags(
            state="music",
            confidence=round(choice.confidence, 3),
            sure=choice.sure,
            genre=model.genres[choice.genre],
            style=choice.style,
            style_sure=choice.style_sure,
            bpm=tempo and fold_tempo(tempo.bpm, sure_style, bpm_range),
            key=None if keys is None else KEYS[keys.argmax()],
        )

    @property
    def _mean_chroma(self) -> Floats:
        return self._sums[PULSE_WIDTH:] / np.float32(self.steps)
