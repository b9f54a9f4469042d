"""Fits the track model's network and order together, as a conditional random field.

An example is a window of open steps, scored as it would be live at its last step. The loss is the
negative logarithm of the chance of all divisions that agree with the running order: each boundary
may lie anywhere in its crossfade.
"""

from typing import NamedTuple

import numba
import numpy as np
from genrestream.model.cues import AFTER
from genrestream.model.track_model import (
    KIND_STATES,
    KINDS,
    LENGTH_KNOTS,
    MAX_FIT_SCORE,
    MAX_START_SCORE,
    OPEN_STEPS,
    ItemPriors,
    Network,
    backward,
    end_chances,
)

UNITS, SECOND_UNITS = 64, 32
BATCHES, WINDOWS_IN_A_BATCH = 9000, 24
LEARNING_RATE, WEIGHT_DECAY = 0.003, 0.35
INPUT_DROPOUT, CUE_DROPOUT = 0.1, 0.05
OPENING_SHARE, OPENING_STEPS = 0.13, 80  # the start of a run is rare, but every user sees it
STATE_LOSS_WEIGHT, STATE_SHARPNESS = 0.05, 6
WRONG_AGE_SHARE = 0.1  # in use, a boundary that was missed leaves an item's age wrong
# Row n holds the share of each knot in the weight of an item that lasts n steps.
KNOT_SHARES = np.array(
    [
        np.interp(np.arange(LENGTH_KNOTS[-1] + 1), LENGTH_KNOTS, row)
        for row in np.eye(len(LENGTH_KNOTS))
    ]
).T


class Run(NamedTuple):
    """An unbroken run of sound, with its true items."""

    before: np.ndarray  # (steps, ranges, cues)
    after: np.ndarray  # the same, with each range in the row of its candidate
    kinds: np.ndarray  # of each item
    zones: np.ndarray  # the first and the last step at which each item may start
    weight: float = 1.0  # how likely each of the run's steps is to be drawn


class Window(NamedTuple):
    """One training example: the steps of a run in which boundaries can still move."""

    run: Run
    first: int  # step
    end: int
    item: int  # the index of the item that plays at the first step
    age: int  # the number of steps for which that item has already played


def draw_window(run, end, rng):
    """Return the example that ends at step `end`, sometimes with a wrong age on purpose."""
    first = max(end - OPEN_STEPS, 0)
    item = np.searchsorted(run.zones[:, 1], first, "right") - 1
    age = max(first - run.zones[item].sum() // 2, 0)
    if first and rng.random() < WRONG_AGE_SHARE:
        age = rng.integers(LENGTH_KNOTS[-1])
    return Window(run, first, end, item, age)


@numba.njit(cache=True)
def expectations(starts, fits, lengths, transitions, unfinished, age, opening):
    """Return the logarithm of the total weight, and the expected count of each factor in it."""
    steps, kinds = fits.shape
    products, endings, onwards = backward(starts, fits, lengths, transitions, unfinished)
    started, covered = np.zeros((steps + 1, kinds)), np.zeros((steps + 1, kinds))
    ended, lasted, followed = np.zeros((steps, kinds)), np.zeros(lengths.shape), 0 * transitions
    total = 0.0
    for kind in range(kinds):
        for end in range(1, steps + 1):
            weight = lengths[kind, min(end + age, lengths.shape[1] - 1)] if end < steps else 1.0
            total += opening[kind] * endings[kind, end] * weight
    for start in range(steps if total else 0):
        for kind in np.flatnonzero(ended[start]):
            shares = transitions[kind] * onwards[:, start]
            shares *= ended[start, kind] / shares.sum()
            followed[kind] += shares
            started[start] += shares
        mass = started[start].sum() if start else 1.0
        if mass < 1e-6:
            continue
        weights = (started[start] > 0) * started[start] / (onwards[:, start] + 1e-300)
        weights = weights * starts[start] if start else opening
        offset = 0 if start else age
        chances = mass * end_chances(start, offset, weights, lengths, products, endings)
        for kind in range(kinds):
            for end in range(start + 1, steps + 1):
                covered[start, kind] += chances[kind, end]
                covered[end, kind] -= chances[kind, end]
                if end < steps and chances[kind, end] > 1e-9:
                    ended[end, kind] += chances[kind, end]
                    lasted[kind, min(end - start + offset, lengths.shape[1] - 1)] += chances[
                        kind, end
                    ]
    for step in range(1, steps):
        covered[step] += covered[step - 1]
    return np.log(total + 1e-300), started[:steps], covered[:steps], lasted, followed


def sequence_gradient(window, starts, fits, order):
    """Return the loss, and its gradients by the logarithms of the four factors."""
    run, steps = window.run, np.arange(window.first, window.end)[:, None]
    lengths, transitions, ones = order.length_weights, order.transition_weights, np.ones(KINDS)
    # In the true divisions, each item is a kind of its own that only the next one can follow.
    last = np.searchsorted(run.zones[:, 0], window.end)
    kinds, zones = run.kinds[window.item : last], run.zones[window.item : last]
    true_total, *true_counts = expectations(
        starts[:, kinds] * ((zones[:, 0] <= steps) & (steps <= zones[:, 1])),
        np.ascontiguousarray(fits[:, kinds]),
        lengths[kinds],
        transitions[np.ix_(kinds, kinds)] * np.eye(len(kinds), k=1),
        np.append(zones[1:, 1] >= window.end - 1, True).astype(float),
        window.age,
        np.eye(len(kinds))[0],
    )
    opening = np.eye(KINDS)[kinds[0]] if window.first else ones
    total, *counts = expectations(starts, fits, lengths, transitions, ones, window.age, opening)
    if true_total < -600:  # the running order has an item that is too short for the model
        return 0.0, *(0 * count for count in counts)
    merge = np.eye(KINDS)[kinds]
    started, covered, lasted, followed = true_counts
    merged = started @ merge, covered @ merge, merge.T @ lasted, merge.T @ followed @ merge
    return total - true_total, *(a - b for a, b in zip(counts, merged, strict=True))


def state_gradient(windows, fits):
    """Return the gradient of a second loss, which makes each step's fits predict its state.

    Without this loss, only the starts would tell the states, and one missed start would lose a
    whole period of talk.
    """
    steps = (np.arange(w.first, w.end) for w in windows)
    kinds = np.concatenate(
        [
            w.run.kinds[np.searchsorted(w.run.zones.mean(1), at, "right") - 1]
            for w, at in zip(windows, steps, strict=True)
        ]
    )
    odds = fits**STATE_SHARPNESS
    true_odds = odds * (KIND_STATES[kinds, None] == KIND_STATES)
    errors = odds / odds.sum(1, keepdims=True) - true_odds / true_odds.sum(1, keepdims=True)
    return STATE_LOSS_WEIGHT * STATE_SHARPNESS * errors


class Learner:
    """The track model's parameters during training, with the optimiser's state."""

    def __init__(self, runs, rng):
        self._rng, self._batches = rng, 0
        sample = np.concatenate([self._rows(run, slice(0, None, 20)) for run in runs])
        self._mean, self._scale = sample.mean(axis=0), 1 / (sample.std(axis=0) + 0.1)
        self._shapes = runs[0].before.shape[1:], runs[0].after.shape[1:]
        # For each age of a candidate: the last range that it has, and which inputs that gives it.
        self._ranges = np.searchsorted(AFTER, np.arange(OPEN_STEPS + 1), "right") - 1
        known = np.repeat(np.arange(len(AFTER)), self._shapes[1][1])
        known = np.concatenate([np.zeros(np.prod(self._shapes[0])), known])
        self._scales = ((known <= self._ranges[:, None]) * self._scale).astype(np.float32)

        def drawn(rows, columns):
            return rng.normal(0, 0.5 * rows**-0.5, (rows, columns))

        values = {
            "first": drawn(len(self._mean), UNITS),
            "first_bias": np.zeros((len(AFTER), UNITS)),
            "second": drawn(UNITS, SECOND_UNITS),
            "second_bias": np.zeros((len(AFTER), SECOND_UNITS)),
            "last": drawn(SECOND_UNITS, 2 * KINDS),
            "last_bias": np.tile(np.repeat([-2, 0], KINDS), (len(AFTER), 1)),
            "lengths": np.full((KINDS, len(LENGTH_KNOTS)), -4),
            "transitions": np.full((KINDS, KINDS), -1),
        }
        self._values = {name: value.astype(np.float32) for name, value in values.items()}
        self._moments = {name: np.zeros((2, *v.shape), np.float32) for name, v in values.items()}

    @staticmethod
    def _rows(run, steps):
        parts = (run.before[steps], run.after[steps])
        return np.hstack([part.reshape(len(part), -1) for part in parts], dtype=np.float32)

    def _dropout(self):
        """Return factors that hide some cues in some ranges, and some cues in all of them."""
        (before, step_cues), (after, cues) = self._shapes
        kept = self._rng.random(cues) >= CUE_DROPOUT
        kept = np.concatenate([np.tile(kept[:step_cues], before), np.tile(kept, after)])
        kept &= self._rng.random(len(kept)) >= INPUT_DROPOUT
        return kept / np.float32((1 - CUE_DROPOUT) * (1 - INPUT_DROPOUT))

    def gradients(self, windows, dropout=True):
        """Return the mean loss, and its gradients by name."""
        v, order = self._values, self.order()
        ages = np.concatenate([np.arange(w.end - w.first, 0, -1) for w in windows])
        ranges = self._ranges[ages]
        inputs = []
        for w in windows:
            rows = self._rows(w.run, slice(w.first, w.end)) - self._mean
            rows *= self._scales[len(rows) : 0 : -1]
            if dropout:
                rows *= self._dropout()
            inputs.append(rows)
        inputs = np.concatenate(inputs)
        first = np.maximum(inputs @ v["first"] + v["first_bias"][ranges], 0)
        second = np.maximum(first @ v["second"] + v["second_bias"][ranges], 0)
        scores = (second @ v["last"] + v["last_bias"][ranges]).astype(float)
        starts = np.exp(scores[:, :KINDS].clip(-MAX_START_SCORE, MAX_START_SCORE))
        bounded = np.tanh(scores[:, KINDS:])
        fits = np.exp(MAX_FIT_SCORE * (bounded - 1))

        edges = np.cumsum([w.end - w.first for w in windows])[:-1]
        parts = zip(windows, np.split(starts, edges), np.split(fits, edges), strict=True)
        losses, by_starts, by_fits, by_lengths, by_transitions = zip(
            *(sequence_gradient(*part, order) for part in parts), strict=True
        )
        by_fits = np.concatenate(by_fits) + state_gradient(windows, fits)
        by_fits *= MAX_FIT_SCORE * (1 - bounded**2)
        by_scores = np.hstack([np.concatenate(by_starts), by_fits], dtype=np.float32)
        by_scores[np.abs(by_scores) < 1e-8] = 0  # tinier numbers slow the products down
        by_second = by_scores @ v["last"].T * (second > 0)
        by_first = by_second @ v["second"].T * (first > 0)
        in_range = np.eye(len(AFTER), dtype=np.float32)[ranges].T
        return np.mean(losses), {
            "first": inputs.T @ by_first,
            "first_bias": in_range @ by_first,
            "second": first.T @ by_second,
            "second_bias": in_range @ by_second,
            "last": second.T @ by_scores,
            "last_bias": in_range @ by_scores,
            "lengths": sum(by_lengths) @ KNOT_SHARES,
            "transitions": sum(by_transitions),
        }

    def learn(self, windows, rate):
        """Take one step of AdamW. Return the loss."""
        loss, gradients = self.gradients(windows)
        self._batches += 1
        for name, gradient in gradients.items():
            value, (mean, square) = self._values[name], self._moments[name]
            mean += 0.1 * (gradient - mean)
            square += max(0.005, 1 / self._batches) * (gradient**2 - square)
            is_order = name in ("lengths", "transitions")
            value -= rate * (5 if is_order else 1) * mean / (np.sqrt(square) + 1e-6)
            if is_order:
                np.minimum(value, 0, out=value)
            elif "bias" not in name:
                value *= 1 - rate * WEIGHT_DECAY
        return loss

    def order(self):
        """Return the fitted weights of the items' lengths and transitions."""
        return ItemPriors(self._values["lengths"], self._values["transitions"])

    def network(self):
        """Return the fitted network, with the scaling of the inputs folded into its first layer."""
        v, (before_shape, after_shape) = self._values, self._shapes
        first = v["first"] * self._scale[:, None]
        before, after = np.split(first, [np.prod(before_shape)])
        sums = v["first_bias"] - (self._scales[AFTER] * self._mean) @ v["first"]
        return Network(
            before.reshape(*before_shape, UNITS),
            after.reshape(*after_shape, UNITS),
            np.diff(sums, axis=0, prepend=np.float32(0)),
            *(v[name] for name in ("second", "second_bias", "last", "last_bias")),
        )


def draw_windows(runs, count, rng):
    """Draw a batch of examples, with a fixed share from the starts of runs."""
    weights = np.array([run.weight * len(run.before) for run in runs])
    drawn = (runs[n] for n in rng.choice(len(runs), count, p=weights / weights.sum()))
    windows = [draw_window(run, rng.integers(len(run.before)) + 1, rng) for run in drawn]
    for number in range(int(OPENING_SHARE * count)):
        run = runs[rng.integers(len(runs))]
        windows[number] = draw_window(
            run, rng.integers(min(len(run.before), OPENING_STEPS)) + 1, rng
        )
    return windows


def fit(runs, rng):
    """Train on the runs, and return the track model's network and order."""
    learner = Learner(runs, rng)
    for batch in range(BATCHES):
        rate = LEARNING_RATE * min(batch / 100, 1) * (1 - batch / BATCHES)
        learner.learn(draw_windows(runs, WINDOWS_IN_A_BATCH, rng), rate)
    return learner.network(), learner.order()
