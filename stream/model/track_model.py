"""The track model, which divides a stream into *items*: songs, jingles, speech and noise.

A small network gives each half-second step two scores for each kind of item: whether such an item
starts at the step, and whether the step fits that kind. A step is scored again several times as the
audio after it arrives, up to 52 s later. Together with the usual lengths and order of items, these
scores define a semi-Markov model. `tools/track_model.py` fits all of it on assembled radio shows.

The weight of one way to divide a run of steps into items is the product of these factors:

    starts[step, kind]         an item of that kind starts at that step
    fits[step, kind]           that step belongs to an item of that kind
    lengths[kind, steps]       an item ends after that many steps (the last column: or more)
    transitions[kind, next]    one kind follows another

The last item has not ended, so it has no factor for its length. The first item may have started
`age` steps before the run, and `opening` holds the weight of each kind for that item.
"""

import math
from bisect import bisect
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..audio import Doubles, Floats, Integers
from ..common.jit import kernel
from ..events import State
from .cues import AFTER, BEFORE, StepSound, TitleCues, Views
from .diffusion import Metric
from .gate import FAMILIES, STATES
from .storage import AuxiliaryModel, shaped

# The kinds of item. A spot is music that is not a song, such as a jingle or an advert.
SONG, SPOT, SPEECH, NOISE = range(KINDS := 4)
KIND_STATES = np.array([STATES.index(state) for state in ("music", "music", "speech", "noise")])
OPEN_STEPS = 120  # how far back a boundary can be placed
SETTLED_STEPS = int(AFTER[-1])  # a boundary this old is final
LEAST_ITEM_STEPS = 4
# The item lengths, in steps, that have a fitted weight. Other weights are interpolated.
LENGTH_KNOTS = np.array([LEAST_ITEM_STEPS, 8, 14, 24, 40, 70, 120, 200, 300, 420, 600])
MAX_LATE_STEPS, MAX_EARLY_STEPS = 56, 16  # how far a title can be from the start of its track
CALM_CHANCE, CALM_STEPS = 0.99, 4  # while a single item is this likely, divide only every 4 steps
HINT_SHARE = 0.3  # a step stands out if it has this share of the start weight near a title
# Limits on the network's scores, so that no product of their weights can overflow.
MAX_START_SCORE, MAX_FIT_SCORE = 20.0, 1.5


@dataclass(frozen=True, eq=False)
class Network:
    """The weights of the network that scores each step as a possible track boundary.

    Its inputs (cues) are averaged over ranges of steps before and after the step. The first layer
    has weights for each range, and sums over the ranges that have ended. Every layer has a separate
    bias for each number of ended ranges after the step.
    """

    before: Floats = shaped(len(BEFORE), "step cues", "units")
    after: Floats = shaped(len(AFTER), "cues", "units")
    first_bias: Floats = shaped(len(AFTER), "units")
    second: Floats = shaped("units", "second units")
    second_bias: Floats = shaped(len(AFTER), "second units")
    last: Floats = shaped("second units", 2 * KINDS)  # the start scores, then the fit scores
    last_bias: Floats = shaped(len(AFTER), 2 * KINDS)


@dataclass(frozen=True, eq=False)
class ItemPriors:
    """The log weights for how long songs, jingles, speech and noise last, and for their order."""

    lengths: Floats = shaped(KINDS, len(LENGTH_KNOTS))
    transitions: Floats = shaped(KINDS, KINDS)

    @cached_property
    def length_weights(self) -> Doubles:
        """Return each length's weight for songs, jingles, speech and noise, as (kinds, steps)."""
        steps = np.arange(LENGTH_KNOTS[-1] + 1)
        logs = [np.interp(steps, LENGTH_KNOTS, row) for row in self.lengths]
        return np.exp(logs) * (steps >= LEAST_ITEM_STEPS)

    @cached_property
    def transition_weights(self) -> Doubles:
        """Return the weight of each kind following each other kind, shaped (kind, next kind).

        Speech cannot follow speech, nor noise follow noise: talk is not divided by speaker.
        """
        is_possible = ~np.diag([kind in (SPEECH, NOISE) for kind in range(KINDS)])
        return np.exp(self.transitions, dtype=np.float64) * is_possible


@dataclass(frozen=True, eq=False)
class TrackModel(AuxiliaryModel):
    """The fitted parameters for finding track boundaries, which a TrackFilter applies."""

    timbre: Metric
    network: Network
    order: ItemPriors

    kind = "tracks"
    families = FAMILIES


bundled_track_model = TrackModel.bundled


class Item(NamedTuple):
    """One song, jingle, advert, or stretch of speech or noise. `start` is its first step."""

    kind: int
    start: int

    @property
    def state(self) -> State:
        """Return `music`, `speech` or `noise`, according to the item's kind."""
        return STATES[int(KIND_STATES[self.kind])]


class TrackFilter:
    """The running division of unbroken sound into items: songs, jingles, speech and noise.

    The division is updated at each half-second step.

    Attributes:
        items: The open items, whose ends are not final yet. Any item except the first may still
            move or disappear.
        start: The step at which the first open item starts. At first, that is the run's first step.
        chance: The probability that the last open item is right.
    """

    def __init__(self, model: TrackModel, start: int) -> None:
        self._model, self._views = model, Views(model.timbre)
        self._units = np.zeros((SETTLED_STEPS, len(model.network.second)), np.float32)
        self._starts, self._fits = np.ones((2, OPEN_STEPS, KINDS))  # oldest first
        self.start = self._count = start  # `_count` is the number of the next step
        self._opening = np.ones(KINDS)  # the first item's kind weights, from before the open steps
        self._last_reported = -OPEN_STEPS  # the step of the latest `require_start`
        self._required = start  # the latest boundary that a title has made final
        self._ruled_out = range(0)  # steps at which music cannot follow music
        self.items: list[Item] = []
        self.chance = 0.0

    def add(self, sound: StepSound, title: TitleCues) -> None:
        """Add one half-second step, and update `items` and `chance`."""
        self._views.add(sound, title)
        age = self._count - self.start
        is_calm = len(self.items) == 1 and self.chance > CALM_CHANCE
        if age >= OPEN_STEPS and not is_calm:
            self._opening *= self._fits[0] / (self._opening @ self._fits[0])
        cues, net = self._views.cues, self._model.network
        first_layer = net.before, net.after, net.first_bias
        later_layers = net.second, net.second_bias, net.last, net.last_bias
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
        """Return whether the end of `items[0]` is old enough, or forced, to be made final."""
        settled = max(self._count - SETTLED_STEPS, self._required)
        return len(self.items) > 1 and self.items[1].start <= settled

    def close_first(self) -> None:
        """Make the end of the first item final, and remove that item from `items`."""
        del self.items[0]
        self.start, self._opening = self.items[0].start, np.eye(KINDS)[self.items[0].kind]

    def require_start(self, steps_ago: int) -> None:
        """Force a final boundary about `steps_ago` steps ago, as when a new title has arrived.

        An existing boundary near that step is used if there is one. Otherwise an item is split.
        """
        reported = self._count - steps_ago
        # A boundary that is nearer to the previous reported start belongs to that start.
        first = max(reported - MAX_LATE_STEPS, (self._last_reported + reported) // 2)
        last = min(reported + MAX_EARLY_STEPS, self._count - LEAST_ITEM_STEPS)
        index = max(bisect([item.start for item in self.items], last) - 1, 0)
        if (item := self.items[index]).start < min(first, reported - LEAST_ITEM_STEPS):
            item, index = (
                item._replace(start=self._likeliest_start(first, reported) or reported),
                index + 1,
            )
            self.items.insert(index, item)
        if index and abs(item.start - reported) <= 1:  # the reported step is the more exact
            self.items[index] = item._replace(start=reported)
        self._last_reported, self._required = (
            max(reported, self._last_reported),
            self.items[index].start,
        )

    def rule_out_start(self, steps_ago: int, track_steps_ago: int) -> None:
        """Forbid a track boundary about `steps_ago` steps ago.

        Call this when the track that started `track_steps_ago` steps ago is known to continue.
        """
        reported, track_start = self._count - steps_ago, self._count - track_steps_ago
        first = max(reported - MAX_LATE_STEPS, track_start + MAX_EARLY_STEPS)
        self._ruled_out = range(first, reported + MAX_EARLY_STEPS)
        self._join_ruled_out()

    def _join_ruled_out(self) -> None:
        """Merge neighbours in `items` of the same state whose boundary has been ruled out."""
        for index in range(len(self.items) - 1, 0, -1):
            before, item = self.items[index - 1 : index + 1]
            if item.start in self._ruled_out and before.state == item.state:
                self.items[index - 1 : index + 1] = [before._replace(kind=SONG)]

    def _likeliest_start(self, first: int, last: int) -> int | None:
        """Return the step in `first` to `last` where a song likeliest starts, if any stands out."""
        steps = np.arange(max(first, self._count - OPEN_STEPS + 1), last + 1)
        weights = self._starts[steps - self._count, SONG]
        stands_out = weights.max() >= HINT_SHARE * weights.sum()
        return int(steps[weights.argmax()]) if stands_out else None


@kernel
def backward(
    starts: Doubles, fits: Doubles, lengths: Doubles, transitions: Doubles, unfinished: Doubles
) -> tuple[Doubles, Doubles, Doubles]:
    """Run the backward pass: sum the weights of all the divisions that can follow each step.

    A division cuts the steps into items: songs, jingles, speech and noise. `unfinished` holds the
    weight of each of these kinds for the last item. The three results are shaped
    (kinds, steps + 1):

        products: The product of the fits before each step.
        endings: `products` times the weight of all that can follow an item that ends at the step.
        onwards: The weight of an item that starts at the step, with all that can follow it.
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
    """Return the probability of each kind and end step, for the item that starts at `start`.

    An item is a song, a jingle, speech or noise, and `age` is how many steps it has already lasted
    at `start`. The result is shaped (kinds, steps + 1). Its last column means that the item has not
    ended yet. `products` and `endings` come from `backward`.
    """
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
    """Divide a run of half-second steps into items: songs, jingles, speech and noise.

    Returns a (kind, start) row for each item, and the probability that the last item is right.
    Kinds with the same number in `groups` add up their probabilities when a kind is chosen.

    Each item ends at the median of its possible ends. Unlike the single likeliest division, the
    median also finds a boundary that certainly exists but could be anywhere in a long crossfade.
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
            best = pooled[groups[kind]], chances[kind, end]
            if (pooled[groups[other]], chances[other, end]) > best:
                kind = other
        items[count, 0], items[count, 1] = kind, start
        count += 1
        if end == steps:
            return items[:count], has_started * pooled[groups[kind]]
        for other in range(kinds):
            opening[other] = transitions[kind, other] * starts[end, other]
        start, age, has_started = end, 0, 1 - goes_on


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
    """Shift `starts` and `fits` by one step, and rescore the steps that have new inputs."""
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
            starts[step, kind] = math.exp(min(max(scores[kind], -MAX_START_SCORE), MAX_START_SCORE))
            fits[step, kind] = math.exp(MAX_FIT_SCORE * (math.tanh(scores[KINDS + kind]) - 1))


@kernel
def _add_product(inputs: Floats, weights: Floats, floor: float, out: Floats) -> None:
    """Add `maximum(inputs, floor) @ weights` to `out`. A floor of 0 gives a ReLU activation."""
    for i in range(len(inputs)):
        value, row = max(inputs[i], np.float32(floor)), weights[i]
        for j in range(len(out)):
            out[j] += value * row[j]
