"""The inputs of the track model: what the sound around a step says about a boundary there.

Every step is compared with the last few minutes in several *views*, such as its timbre, its pulse
and its title. After a real boundary, nothing resembles what came before. Within a song, a chorus
that returns does. These similarities and a few plain measures are averaged over ranges of steps
before and after each candidate, and a range is handed out as soon as it has been heard.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ..audio import Doubles, Floats, Integers
from ..common.jit import kernel
from ..descriptors.dsp import dot

# Where the ranges end, in steps from the candidate.
AFTER = np.array([1, 2, 3, 4, 6, 8, 11, 15, 20, 28, 40, 56, 80, 104])
BEFORE = np.array([1, 2, 4, 6, 10, 16, 28, 60])
SNAPSHOT_STEPS, SNAPSHOTS = 3, 100  # the views are kept every 1.5 s, for two and a half minutes
NEAR_SNAPSHOTS, FAR_SNAPSHOTS = 6, 40
OVERLAP_STEPS = 6  # a view that is younger than this shares audio with the newest
STEP_CUES, PAIR_CUES = 3, 4  # for each view
UNIT = 127  # the length of a view in a snapshot. Bytes are precise enough, and quick to compare

Bytes = NDArray[np.int8]


class Cues:
    def __init__(self, view_widths: list[int], measures: int) -> None:
        views = len(view_widths)
        step_width = measures + 1 + views * STEP_CUES
        self._edges = np.cumsum([0, *view_widths])
        self._count = 0
        self._previous = np.zeros(sum(view_widths), np.float32)
        self._snapshots = np.zeros((SNAPSHOTS, sum(view_widths)), np.int8)
        self._totals = np.zeros((BEFORE[-1] + 2, step_width))  # of the step cues, up to each step
        self._sums = np.zeros((AFTER[-1], views * PAIR_CUES), np.float32)  # of each candidate
        # The ranges before the newest step.
        self.before = np.zeros((len(BEFORE), step_width), np.float32)
        # Row n is the range that has just ended for the candidate that is AFTER[n] steps old.
        self.after = np.zeros((len(AFTER), step_width + views * PAIR_CUES), np.float32)

    def add(self, views: Floats, measures: Floats) -> None:
        """Take in a step, and update `before` and `after`."""
        state = self._previous, self._snapshots, self._totals, self._sums
        _add(views, measures, self._edges, self._count, *state, self.before, self.after)
        self._count += 1


@kernel
def _add(
    views: Floats,
    measures: Floats,
    edges: Integers,
    count: int,
    previous: Floats,
    snapshots: Bytes,
    totals: Doubles,
    sums: Floats,
    before: Floats,
    after: Floats,
) -> None:
    changes = _normalise(views, edges, previous)
    snapshot = np.empty(len(previous), np.int8)
    for i in range(len(previous)):
        snapshot[i] = np.int32(np.rint(np.float32(UNIT) * previous[i]))
    if count % SNAPSHOT_STEPS == 0:
        kept = snapshots[count // SNAPSHOT_STEPS % SNAPSHOTS]
        for i in range(len(snapshot)):
            kept[i] = snapshot[i]
    pairs = _pair_cues(_similarities(snapshot, edges, snapshots, count))

    newest, distinct = totals[count % len(totals)], pairs[_snapshots_within(OVERLAP_STEPS, count)]
    for i in range(len(measures)):
        newest[i] = measures[i]
    newest[len(measures)] = math.log(2 + min(count, SNAPSHOTS * SNAPSHOT_STEPS))
    for view in range(len(changes)):
        at = len(measures) + 1 + view * STEP_CUES
        newest[at], newest[at + 1] = changes[view], distinct[view * PAIR_CUES]
        newest[at + 2] = distinct[view * PAIR_CUES + 2]
    for i in range(len(newest)):
        newest[i] += totals[(count - 1) % len(totals), i]

    for n in range(len(BEFORE)):
        _average(totals, count - 1 - BEFORE[n], count - 1 - (BEFORE[n - 1] if n else 0), before[n])
    for n in range(len(AFTER)):
        _average(totals, count - AFTER[n] + (AFTER[n - 1] if n else 0), count, after[n])
    _average_pairs(pairs, count, sums, after)


@kernel
def _normalise(views: Floats, edges: Integers, previous: Floats) -> Floats:
    """Replace `previous` by the views at unit length. Return how far each has turned."""
    changes = np.empty(len(edges) - 1, np.float32)
    for view in range(len(changes)):
        new, old = views[edges[view] : edges[view + 1]], previous[edges[view] : edges[view + 1]]
        scale = np.float32(1 / math.sqrt(dot(new, new) + 1e-20))
        changes[view] = math.sqrt(max(1 - float(scale * dot(new, old)), 0.0))
        for i in range(len(new)):
            old[i] = scale * new[i]
    return changes


@kernel
def _similarities(views: Bytes, edges: Integers, snapshots: Bytes, count: int) -> Floats:
    """Return the cosine of each view with each snapshot, newest first."""
    newest = count // SNAPSHOT_STEPS
    cosines = np.empty((min(newest + 1, SNAPSHOTS), len(edges) - 1), np.float32)
    for age in range(len(cosines)):
        snapshot = snapshots[(newest - age) % SNAPSHOTS]
        for view in range(len(edges) - 1):
            total = np.int32(0)
            for i in range(np.uint64(edges[view]), np.uint64(edges[view + 1])):
                total = np.int32(total + np.int32(views[i]) * np.int32(snapshot[i]))
            cosines[age, view] = total * np.float32(1 / UNIT**2)
    return cosines


@kernel
def _pair_cues(cosines: Floats) -> Floats:
    """Row n is for a candidate that has n snapshots after it.

    For each view, it holds the mean similarity to the 9 s and the 60 s before the candidate, the
    highest to anything before it, and the mean to what came after it.
    """
    known, views = cosines.shape
    pairs = np.zeros((AFTER[-1] // SNAPSHOT_STEPS + 2, views * PAIR_CUES), np.float32)
    totals = np.zeros(known + 1, np.float32)
    overlap = OVERLAP_STEPS // SNAPSHOT_STEPS
    for view in range(views):
        for n in range(known):
            totals[n + 1] = totals[n] + cosines[n, view]
        highest = np.float32(-1)
        for n in range(known - 1, -1, -1):
            highest = max(highest, cosines[n, view])
            if n < len(pairs):
                near, far = min(n + NEAR_SNAPSHOTS, known), min(n + FAR_SNAPSHOTS, known)
                cues = pairs[n, view * PAIR_CUES :]
                cues[0] = (totals[near] - totals[n]) / (near - n)
                cues[1] = (totals[far] - totals[n]) / (far - n)
                cues[2] = highest
                cues[3] = (totals[n] - totals[overlap]) / (n - overlap) if n > overlap else 0
    return pairs


@kernel
def _snapshots_within(steps: int, count: int) -> int:
    return (steps - count % SNAPSHOT_STEPS + SNAPSHOT_STEPS - 1) // SNAPSHOT_STEPS


@kernel
def _average(totals: Doubles, earlier: int, later: int, means: Floats) -> None:
    """Write the mean cues of the steps after the `earlier` one, up to the `later` one."""
    first, last, share = (
        totals[earlier % len(totals)],
        totals[later % len(totals)],
        1 / (later - earlier),
    )
    for i in range(len(first)):
        means[i] = share * (last[i] - first[i])


@kernel
def _average_pairs(pairs: Floats, count: int, sums: Floats, after: Floats) -> None:
    n, candidate, width = 0, count % len(sums), sums.shape[1]
    for age in range(1, len(sums) + 1):
        total, pair = sums[candidate], pairs[_snapshots_within(age, count)]
        for i in range(width):
            total[i] += pair[i]
        if age == AFTER[n]:
            share, means = np.float32(1 / (age - (AFTER[n - 1] if n else 0))), after[n, -width:]
            for i in range(width):
                means[i], total[i] = share * total[i], 0
            n += 1
        candidate = candidate - 1 if candidate else len(sums) - 1
