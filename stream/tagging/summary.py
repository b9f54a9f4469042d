"""Computes a segment's genre, tempo, key and signature from all of its music."""

from collections import Counter
from copy import copy
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np

from ..audio import Floats
from ..descriptors import LEAST_STEPS
from ..descriptors.chroma import NOTES, REGISTERS
from ..manifold.evidence import Evidence
from ..manifold.model import Likelihood, Model, Posterior
from ..signatures import signature_of
from . import keys
from .follower import Reading, Tags


class Coverage(NamedTuple):
    """One model's evidence from texture windows that cover a segment, each step once.

    The texture window moves on by one step at a time. A window is added to the evidence when
    the next one no longer reaches back to the steps that are already covered.
    """

    evidence: Evidence
    covered_until: int  # a count of the stream's steps
    likelihood: Likelihood  # of the latest window, which is not in the evidence yet
    end: int  # of that window

    @property
    def steps(self) -> float:
        return self.evidence.steps + self.end - self.covered_until

    def with_window(self, reading: Reading) -> "Coverage":
        if reading.start <= self.covered_until:
            return Coverage(self.evidence, self.covered_until, reading.likelihood, reading.end)
        evidence = copy(self.evidence)
        evidence.add(self.likelihood, self.end - self.covered_until)
        return Coverage(evidence, max(self.end, reading.start), reading.likelihood, reading.end)

    def posterior(self) -> Posterior:
        return self.evidence.posterior(self.likelihood, self.end - self.covered_until)


class MusicSummary:
    def __init__(self, start: int) -> None:
        """`start` is the count of the stream's steps before the segment."""
        self._start = start
        self._coverage: dict[Model, Coverage] = {}  # the model can be switched within a segment
        self._bpms = Counter[float]()  # the steps at which each tempo was shown
        self._chroma = np.zeros((REGISTERS, NOTES), np.float32)
        self._steps = 0

    def add(self, readings: list[Reading]) -> None:
        if readings:
            self._chroma = self._chroma + np.sum([r.chroma for r in readings], axis=0)
            self._steps += len(readings)
        # A window that begins well before the segment describes the previous track.
        for reading in (r for r in readings if r.start >= self._start - LEAST_STEPS):
            model = reading.model
            self._coverage[model] = (
                self._coverage[model].with_window(reading)
                if model in self._coverage
                else Coverage(Evidence(model), reading.start, reading.likelihood, reading.end)
            )
            if reading.bpm:
                self._bpms[reading.bpm] += 1

    def with_readings(self, readings: list[Reading]) -> Self:
        """Return a copy that also holds these readings."""
        summary = copy(self)
        summary._coverage, summary._bpms = self._coverage.copy(), self._bpms.copy()
        summary.add(readings)
        return summary

    def tags(self) -> Tags | None:
        """Return None if the segment is too short to hold a window of its own."""
        if not self._coverage:
            return None
        model, coverage = max(self._coverage.items(), key=lambda pair: pair[1].steps)
        choice = model.choose(coverage.posterior())
        return Tags(
            state="music",
            confidence=choice.confidence,
            sure=choice.sure,
            genre=model.genres[choice.genre],
            style=choice.style,
            style_sure=choice.style_sure,
            bpm=_median(self._bpms),
            key=keys.best_key(self._mean_chroma) if self._steps >= keys.LEAST_STEPS else None,
        )

    def signature(self) -> bytes | None:
        return signature_of(self._mean_chroma) if self._steps >= keys.LEAST_STEPS else None

    @property
    def _mean_chroma(self) -> Floats:
        return self._chroma / np.float32(self._steps)


def _median(counts: Counter[float]) -> float | None:
    values, half = sorted(counts), counts.total() / 2
    totals = accumulate(counts[value] for value in values)
    return next((v for v, total in zip(values, totals, strict=True) if total >= half), None)
