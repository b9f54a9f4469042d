"""Divides a run of steps into items of several kinds, as a semi-Markov model.

The weight of a division is the product of these factors:

    starts[step, kind]         an item of that kind starts at that step
    fits[step, kind]           that step belongs to an item of that kind
    lengths[kind, steps]       an item ends after so many steps; the last column is for any more
    transitions[kind, next]    one kind follows another

The last item has not ended, so it has no factor for its length. The first one may have begun
`age` steps before the run, and `opening` holds the weight of each kind for it.
"""

import numpy as np

from ..audio import Doubles, Integers
from ..common.jit import kernel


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
