"""The track model, which divides a stream into items of music, speech and noise.

A small network scores each step: does an item start here, and what kind does the step belong to?
It scores the step again whenever another range after it has been heard, up to 52 s later. With the
usual lengths and order of items, these scores make the semi-Markov model of `sequence`.
`tools/track_model.py` fits all of it together, on assembled radio.

Divides a run of steps into items of several kinds, as a semi-Markov model.

The weight of a division is the product of these factors:

    starts[step, kind]         an item of that kind starts at that step
    fits[step, kind]           that step belongs to an item of that kind
    lengths[kind, steps]       an item ends after so many steps; the last column is for any more
    transitions[kind, next]    one kind follows another

The last item has not ended, so it has no factor for its length. The first one may have begun
`age` steps before the run, and `opening` holds the weight of each kind for it.
"""

import math
from bisect import bisect
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from ..audio import Doubles, Floats, Integers
from ..common.files import replacing
from ..common.jit import kernel
from ..events import State
from . import storage
from .catalogue import bundled_path
from .cues import AFTER, BEFORE, StepSound, TitleCues, Views
from .diffusion import Metric
from .gate import FAMILIES, STATES
from .storage import shaped


@kernel
def backward(
    starts: Doubles, fits: Doubles, lengths: Doubles, transitions: Doubles, unfinished: Doubles
) -> tuple[Doubles, Doubles, Doubles]:
    """Sum over all that can follow each step. Each result is shaped (kinds, steps + 1).

    Returns the product of the fits before each step; that times the weight of all that follows an
    item which ends there; and the weight of all that follows the start of an item there.
    `unfinished` holds the weight of each kind for being the last.
    """
    steps, kinds = fits.shape
    products, endings, onwards = np.zeros((3, kinds, steps + 1))
    for kind in range(kinds):
        products[kind, 0] = 1
        for step in range(steps):
            products[kind, step + 1] = products[kind, step] * fits[step, kind]
        endings[kind, steps] = products[kind, steps] * unfinished[kind]
    for step in range(steps - 1, 0, -1):
        for kind in range(kinds):
            total, later, weights = endings[kind, steps], endings[kind, step:steps], lengths[kind]
            for length in range(len(later)):
                total += later[length] * weights[length]
            onwards[kind, step] = starts[step, kind] * total / products[kind, step]
        for kind in range(kinds):
            total = 0.0
            for following in range(kinds):
                total += transitions[kind, following] * onwards[following, step]
            endings[kind, step] = total * products[kind, step]
    return products, endings, onwards


@kernel
def end_chances(
    start: int, age: int, opening: Doubles, lengths: Doubles, products: Doubles, endings: Doubles
) -> Doubles:
    """Return the chance of each kind and end of one item. The last column is for no end yet."""
    kinds, steps = len(endings), endings.shape[1] - 1
    chances, total = np.zeros((kinds, steps + 1)), 0.0
    for kind in range(kinds):
        scale = opening[kind] / products[kind, start]
        for end in range(start + 1, steps + 1):
            length = min(end - start + age, lengths.shape[1] - 1)
            weight = lengths[kind, length] if end < steps else 1.0
            chances[kind, end] = scale * endings[kind, end] * weight
            total += chances[kind, end]
    for kind in range(kinds):
        for end in range(steps + 1):
            chances[kind, end] /= total
    return chances


@kernel
def divide(
    starts: Doubles,
    fits: Doubles,
    lengths: Doubles,
    transitions: Doubles,
    age: int,
    opening: Doubles,
    groups: Integers,
) -> tuple[Integers, float]:
    """Return a row of (kind, start) for each item, and the chance that the last one is right.

    Kinds with the same number in `groups` pool their chances against the others.

    Each item ends at the median of its possible ends. Unlike the single likeliest division, that
    also finds a boundary that is certain but could be anywhere in a long crossfade.
    """
    steps, kinds = fits.shape
    products, endings, _ = backward(starts, fits, lengths, transitions, np.ones(kinds))
    items, count, start = np.empty((steps, 2), np.int64), 0, 0
    opening, has_started = opening.copy(), 1.0
    while True:
        chances = end_chances(start, age, opening, lengths, products, endings)
        end, so_far, goes_on = start, 0.0, 0.0
        while so_far < 0.5 and end < steps:
            end += 1
            for other in range(kinds):
                so_far += chances[other, end]
        pooled, kind = np.zeros(kinds), 0
        for other in range(kinds):
            pooled[groups[other]] += chances[other, end]
            goes_on += chances[other, steps]
        for other in range(kinds):
            if (pooled[groups[other]], chances[other, end]) > (
                pooled[groups[kind]],
                chances[kind, end],
            ):
                kind = other
        items[count, 0], items[count, 1] = kind, start
        count += 1
        if end == steps:
            return items[:count], has_started * pooled[groups[kind]]
        for other in range(kinds):
            opening[other] = transitions[kind, other] * starts[end, other]
        start, age, has_started = end, 0, 1 - goes_on


# The kinds of item. A spot is music that is no song, such as a jingle or an advert.
SONG, SPOT, SPEECH, NOISE = range(KINDS := 4)
KIND_STATES = np.array([STATES.index(state) for state in ("music", "music", "speech", "noise")])
OPEN_STEPS = 120  # how far back a boundary can be placed
SETTLED_STEPS = int(AFTER[-1])  # a boundary this old is final
LEAST_ITEM_STEPS = 4
# The weights of lengths are fitted at these, and interpolated between them.
LENGTH_KNOTS = np.array([LEAST_ITEM_STEPS, 8, 14, 24, 40, 70, 120, 200, 300, 420, 600])
LATEST_PROOF_STEPS, EARLIEST_PROOF_STEPS = 56, 16  # by which a title can miss its track's start
CALM_CHANCE, CALM_STEPS = 0.99, 4  # while one item is this likely, the steps are divided less often
HINT_SHARE = 0.3  # of the weight of all starts near a title
# The network's scores stay within these, so that no product of their weights can overflow.
MOST_START, MOST_FIT = 20.0, 1.5


@dataclass(frozen=True, eq=False)
class Network:
    """The first layer sums over the ranges that have been heard. Others have a bias for each."""

    before: Floats = shaped(len(BEFORE), "step cues", "units")
    after: Floats = shaped(len(AFTER), "cues", "units")
    first_bias: Floats = shaped(len(AFTER), "units")
    second: Floats = shaped("units", "second units")
    second_bias: Floats = shaped(len(AFTER), "second units")
    last: Floats = shaped("second units", 2 * KINDS)  # the starts, and then the fits
    last_bias: Floats = shaped(len(AFTER), 2 * KINDS)


@dataclass(frozen=True, eq=False)
class Order:
    """Logarithms of weights."""

    lengths: Floats = shaped(KINDS, len(LENGTH_KNOTS))
    transitions: Floats = shaped(KINDS, KINDS)

    @cached_property
    def length_weights(self) -> Doubles:
        steps = np.arange(LENGTH_KNOTS[-1] + 1)
        logs = [np.interp(steps, LENGTH_KNOTS, row) for row in self.lengths]
        return np.exp(logs) * (steps >= LEAST_ITEM_STEPS)

    @cached_property
    def transition_weights(self) -> Doubles:
        """Only music can follow its own kind: talk is not divided by speaker."""
        is_possible = ~np.diag([kind in (SPEECH, NOISE) for kind in range(KINDS)])
        return np.exp(self.transitions, dtype=np.float64) * is_possible


@dataclass(frozen=True, eq=False)
class TrackModel:
    timbre: Metric
    network: Network
    order: Order

    def save(self, path: Path) -> None:
        with replacing(path) as file:
            storage.write(file, {"kind": "tracks"}, FAMILIES, **vars(self))

    @classmethod
    def load(cls, path: Path) -> Self:
        with storage.reading(path.read_bytes(), str(path)) as reader:
            timbre, network = reader.part("timbre", Metric), reader.part("network", Network)
            return cls(timbre, network, reader.part("order", Order))


@cache
def bundled_track_model() -> TrackModel:
    return TrackModel.load(bundled_path("tracks"))


class Item(NamedTuple):
    kind: int
    start: int  # as a count of the steps before it

    @property
    def state(self) -> State:
        return STATES[int(KIND_STATES[self.kind])]


class TrackFilter:
    """Follows one unbroken run of sound, whose first step has the number `start`."""

    def __init__(self, model: TrackModel, start: int) -> None:
        self._model, self._views = model, Views(model.timbre)
        self._units = np.zeros((SETTLED_STEPS, len(model.network.second)), np.float32)
        self._starts, self._fits = np.ones((2, OPEN_STEPS, KINDS))  # oldest first
        self.start = self._count = start  # of the first open item, and of all steps
        self._opening = np.ones(KINDS)  # the weights of its kinds, from before the open steps
        self._proof = -OPEN_STEPS  # the step of the latest proof of a start
        self._required = start  # the latest boundary that a title has made final
        self._ruled_out = range(0)  # steps at which music cannot follow music
        self.items: list[Item] = []  # the open ones. Any but the first may yet move or vanish
        self.chance = 0.0  # that the last of them is right

    def add(self, sound: StepSound, title: TitleCues) -> None:
        self._views.add(sound, title)
        age = self._count - self.start
        is_calm = len(self.items) == 1 and self.chance > CALM_CHANCE
        if age >= OPEN_STEPS and not is_calm:
            self._opening *= self._fits[0] / (self._opening @ self._fits[0])
        cues, n = self._views.cues, self._model.network
        first_layer = n.before, n.after, n.first_bias
        later_layers = n.second, n.second_bias, n.last, n.last_bias
        state = self._units, self._starts, self._fits
        _score(cues.before, cues.after, self._count, *first_layer, *later_layers, *state)
        self._count += 1
        if is_calm and self._count % CALM_STEPS:
            return
        steps, order = min(age + 1, OPEN_STEPS), self._model.order
        items, self.chance = divide(
            self._starts[-steps:],
            self._fits[-steps:],
            order.length_weights,
            order.transition_weights,
            age + 1 - steps,
            self._opening,
            KIND_STATES,
        )
        first = self._count - steps
        self.items = [Item(kind, first + at if at else self.start) for kind, at in items.tolist()]
        self._join_ruled_out()

    @property
    def first_is_settled(self) -> bool:
        """Whether the end of the first item is old enough to be final."""
        settled = max(self._count - SETTLED_STEPS, self._required)
        return len(self.items) > 1 and self.items[1].start <= settled

    def close_first(self) -> None:
        """Make the end of the first item final."""
        del self.items[0]
        self.start, self._opening = self.items[0].start, np.eye(KINDS)[self.items[0].kind]

    def require_start(self, steps_ago: int) -> None:
        """Make an item start for good about then, because a title or the like has proved it."""
        proof = self._count - steps_ago
        # A boundary that is nearer to the proof before this one belongs to that.
        first = max(proof - LATEST_PROOF_STEPS, (self._proof + proof) // 2)
        last = min(proof + EARLIEST_PROOF_STEPS, self._count - LEAST_ITEM_STEPS)
        index = max(bisect([item.start for item in self.items], last) - 1, 0)
        if (item := self.items[index]).start < min(first, proof - LEAST_ITEM_STEPS):
            item, index = item._replace(start=self._hint(first, proof) or proof), index + 1
            self.items.insert(index, item)
        if index and abs(item.start - proof) <= 1:  # the proof is exact, and the sound is not
            self.items[index] = item._replace(start=proof)
        self._proof, self._required = max(proof, self._proof), self.items[index].start

    def rule_out_start(self, steps_ago: int, track_steps_ago: int) -> None:
        """Let no track start about then, because one that began earlier has proved to go on."""
        proof, track_proof = self._count - steps_ago, self._count - track_steps_ago
        first = max(proof - LATEST_PROOF_STEPS, track_proof + EARLIEST_PROOF_STEPS)
        self._ruled_out = range(first, proof + EARLIEST_PROOF_STEPS)
        self._join_ruled_out()

    def _join_ruled_out(self) -> None:
        for index in range(len(self.items) - 1, 0, -1):
            before, item = self.items[index - 1 : index + 1]
            if item.start in self._ruled_out and before.state == item.state:
                self.items[index - 1 : index + 1] = [before._replace(kind=SONG)]

    def _hint(self, first: int, last: int) -> int | None:
        """Return the step among those at which the sound hints at a start, if one stands out."""
        steps = np.arange(max(first, self._count - OPEN_STEPS + 1), last + 1)
        weights = self._starts[steps - self._count, SONG]
        stands_out = weights.max() >= HINT_SHARE * weights.sum()
        return int(steps[weights.argmax()]) if stands_out else None


@kernel
def _score(
    cues_before: Floats,
    cues_after: Floats,
    count: int,
    before: Floats,
    after: Floats,
    first_bias: Floats,
    second: Floats,
    second_bias: Floats,
    last: Floats,
    last_bias: Floats,
    units: Floats,
    starts: Doubles,
    fits: Doubles,
) -> None:
    """Make room for the newest step, and score each step for which a range has just ended."""
    for step in range(OPEN_STEPS - 1):
        for kind in range(KINDS):
            starts[step, kind], fits[step, kind] = starts[step + 1, kind], fits[step + 1, kind]
    units[count % len(units)] = 0
    for n in range(len(BEFORE)):
        _add_product(cues_before[n], before[n], -np.inf, units[count % len(units)])
    for n in range(len(AFTER)):
        sums = units[(count + 1 - AFTER[n]) % len(units)]
        _add_product(cues_after[n], after[n], -np.inf, sums)
        for unit in range(len(sums)):
            sums[unit] += first_bias[n, unit]
        hidden, scores = second_bias[n].copy(), last_bias[n].copy()
        _add_product(sums, second, 0.0, hidden)
        _add_product(hidden, last, 0.0, scores)
        step = OPEN_STEPS - AFTER[n]
        for kind in range(KINDS):
            starts[step, kind] = math.exp(min(max(scores[kind], -MOST_START), MOST_START))
            fits[step, kind] = math.exp(MOST_FIT * (math.tanh(scores[KINDS + kind]) - 1))


@kernel
def _add_product(inputs: Floats, weights: Floats, floor: float, out: Floats) -> None:
    """Inputs count as `floor` at least, so a floor of 0 makes them rectified units."""
    for i in range(len(inputs)):
        value, row = max(inputs[i], np.float32(floor)), weights[i]
        for j in range(len(out)):
            out[j] += value * row[j]
