"""All that is known of the track that is playing."""

from collections import deque

from ..audio import Floats
from ..descriptors import TEXTURE_STEPS
from ..descriptors.likeness import Likeness
from ..manifold.evidence import Evidence
from ..manifold.gate import RECENT_STEPS
from ..manifold.model import Likelihood, Posterior
from .analysis import Analysis
from .keys import SteadyKey
from .novelty import Novelty
from .steadiness import SteadyTempo

MEMORY = 0.85  # each 30 s, so that a change that nobody noticed is outgrown
LEAST_STEPS_BEFORE = 8  # of the window that a change is measured against
# The log odds of a change: a constant, the gate's own, and how alike onsets, timbre and key are.
CHANGE_BIAS, GATE_WEIGHT, LIKENESS_WEIGHTS = 4.4, 0.9, (-7.1, -3.8, -2.9)


class Track:
    def __init__(self, analysis: Analysis, start: int, likeness: Likeness) -> None:
        """`start` is the count of the stream's steps before it."""
        self.start, self.likeness = start, likeness
        self.tempo, self.key, self.novelty = SteadyTempo(), SteadyKey(), Novelty(analysis)
        self._analysis = analysis
        self._windows: deque[tuple[Floats, int]] = deque(maxlen=RECENT_STEPS)
        self.forget_evidence()

    def forget_evidence(self) -> None:
        self._evidence = Evidence(self._analysis.model, MEMORY)
        self._likelihood: Likelihood | None = None  # of the texture window
        self._fresh_steps = 0  # in that window, and not yet in the evidence

    def judge(self) -> tuple[Likelihood, Posterior]:
        """Take in the texture window. Returns its likelihood, and the whole track's posterior."""
        texture = self._analysis.texture
        values = texture.describe()
        if texture.steps >= LEAST_STEPS_BEFORE:
            self._windows.append((values, texture.steps))
        self._fresh_steps = self._fresh_steps + 1 if self._likelihood else texture.steps
        self._likelihood = self._analysis.read(values)
        posterior = self._evidence.posterior(self._likelihood, self._fresh_steps)
        if self._fresh_steps == TEXTURE_STEPS:
            self._evidence.add(self._likelihood, self._fresh_steps)
            self._fresh_steps = 0
        return self._likelihood, posterior

    def close_window(self) -> None:
        """The texture window is about to start again."""
        if self._likelihood:
            self._evidence.add(self._likelihood, self._fresh_steps)
        self._likelihood = None

    def change(self, recent: Floats, likeness: Likeness) -> float | None:
        """The log odds that the latest 3 s are another track's; None while this is too young."""
        if len(self._windows) < RECENT_STEPS:
            return None
        gate = self._analysis.gate.change.log_odds(recent, *self._windows[0])
        alike = zip(LIKENESS_WEIGHTS, likeness.to(self.likeness), strict=True)
        return CHANGE_BIAS + GATE_WEIGHT * gate + sum(weight * cosine for weight, cosine in alike)
