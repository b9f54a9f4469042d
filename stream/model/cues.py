"""Computes the track model's inputs, called *cues*: signs that a track starts at a given step.

A step lasts half a second. A *view* is a vector that describes one aspect of a step, such as its
timbre, pulse, notes or title. Each step's views are compared with *snapshots* of the views from the
last few minutes. After a real boundary, nothing resembles what came before. Within a song, a
returning chorus does. Pulse and notes have separate views because the genre descriptors ignore
tempo and key, which the parts of one song share and two songs seldom do.

Every recent step is a *candidate* for a boundary. The similarities, and a few plain *measures* such
as loudness, are averaged over ranges of steps before and after each candidate. The mean of a range
is available as soon as the range has ended.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..audio import Doubles, Floats, Integers
from ..common.jit import kernel
from ..descriptors.chroma import NOTES, REGISTERS
from ..descriptors.dsp import dot
from ..descriptors.families.rhythm import SHORTEST_LAG
from ..descriptors.simd.periodicity import LAGS
from ..descriptors.simd.spectrum import PEAK_BINS
from .diffusion import Metric

# Where the ranges after and before a candidate end, in steps from the candidate.
AFTER = np.array([1, 2, 3, 4, 6, 8, 11, 15, 20, 28, 40, 56, 80, 104])
BEFORE = np.array([1, 2, 4, 6, 10, 16, 28, 60])
SNAPSHOT_STEPS, SNAPSHOTS = 3, 100  # one snapshot every 1.5 s, kept for two and a half minutes
NEAR_SNAPSHOTS, FAR_SNAPSHOTS = 6, 40
OVERLAP_STEPS = 6  # a view that is newer than this shares audio with the newest view
STEP_CUES, PAIR_CUES = 3, 4  # how many cues of each sort one view gives
UNIT = 127  # a view's norm in a snapshot. Bytes are precise enough, and quick to compare

PULSE_WIDTH = LAGS - SHORTEST_LAG
# A title is a one-hot view, which differs from those of the 15 titles before it.
TITLE_WIDTH = 16
# The views after the timbre view: onset pulse, timbre pulse, notes, spectral peaks and title.
WIDTHS = (PULSE_WIDTH, PULSE_WIDTH, REGISTERS * NOTES, PEAK_BINS, TITLE_WIDTH)
MEASURES = 10
VIEW_MEMORY = np.float32(0.7)  # decay per step, so that a view covers about the latest 3 s
LEVEL_MEMORY = 0.98  # decay per step, so that the mean level covers about half a minute
PEAK_REACH = 8  # a spectral peak is measured against this many bins on each side

Bytes = NDArray[np.int8]


class StepSound(NamedTuple):
    """The features of one half-second step of audio that the track model needs.

    Attributes:
        descriptors: The descriptor vector of the latest 3 s.
        chances: The probabilities of music, speech and noise for those 3 s.
        rhythm: The step's sums from the rhythm descriptors, which hold its pulse at each lag.
        salience: The strength of the spectral peak in each frequency bin.
    """

    level_db: float
    descriptors: Floats
    chances: Doubles
    rhythm: Floats
    chroma: Floats
    salience: Floats


class TitleCues(NamedTuple):
    """What a source's stream titles say, at one step, about the start of a track.

    Attributes:
        number: A serial number for the current title, or 0 if there is no title.
        is_new: Whether the title has just arrived, and had not been shown recently.
        has_changed: Whether the title differs from that of the previous step.
        known_s: The time since the title was first shown.
        since_new_s: The time since any new title arrived, or 0 if none has.
        recent_count: How many new titles arrived recently. A station that sends many titles
            probably sends one for every track.
    """

    number: int = 0
    is_new: bool = False
    has_changed: bool = False
    known_s: float = 0.0
    since_new_s: float = 0.0
    recent_count: float = 0.0


class Views:
    """The running state that builds each step's features for finding track boundaries.

    The features are vectors (views) such as timbre and pulse, and scalars (measures) such as
    loudness. They are passed to `cues`. The metric `timbre` projects descriptors on the directions
    that best tell songs apart.
    """

    def __init__(self, timbre: Metric) -> None:
        self._timbre = timbre
        self._views = np.zeros(len(timbre.projection) + sum(WIDTHS), np.float32)
        self._measures = np.zeros(MEASURES, np.float32)
        self._levels = np.zeros(3)  # the previous level, and the mean level's sum and weight
        self.cues = Cues([len(timbre.projection), *WIDTHS], MEASURES)

    def add(self, sound: StepSound, title: TitleCues) -> None:
        """Add one half-second step, and update the track model's inputs in `cues`."""
        timbre = self._timbre.project(sound.descriptors[: len(self._timbre.mean)])
        _update_views(timbre, sound.rhythm, sound.chroma, sound.salience, title.number, self._views)
        _update_measures(sound.level_db, sound.chances, *title[1:], self._levels, self._measures)
        self.cues.add(self._views, self._measures)


class Cues:
    """The running state that turns each step's features into the track model's inputs (cues).

    Every recent step is a candidate for a track boundary. The cues are averaged over ranges of
    steps before and after each candidate.

    Attributes:
        before: Row n holds the mean cues of range n before the newest step.
        after: Row n holds the mean cues of the range that has just ended, for the candidate that is
            AFTER[n] steps old.
    """

    def __init__(self, view_widths: list[int], measures: int) -> None:
        views = len(view_widths)
        step_width = measures + 1 + views * STEP_CUES
        self._edges = np.cumsum([0, *view_widths])
        self._count = 0
        self._previous = np.zeros(sum(view_widths), np.float32)
        self._snapshots = np.zeros((SNAPSHOTS, sum(view_widths)), np.int8)
        self._totals = np.zeros((BEFORE[-1] + 2, step_width))  # running totals of the step cues
        self._pair_sums = np.zeros((AFTER[-1], views * PAIR_CUES), np.float32)  # per candidate
        self.before = np.zeros((len(BEFORE), step_width), np.float32)
        self.after = np.zeros((len(AFTER), step_width + views * PAIR_CUES), np.float32)

    def add(self, views: Floats, measures: Floats) -> None:
        """Add one step's joined feature vectors and scalars, and update `before` and `after`."""
        state = self._previous, self._snapshots, self._totals, self._pair_sums
        _add(views, measures, self._edges, self._count, *state, self.before, self.after)
        self._count += 1


@kernel
def _update_views(
    timbre: Floats, rhythm: Floats, chroma: Floats, salience: Floats, title: int, views: Floats
) -> None:
    """Update the joined feature vectors in `views`, in place, with one step's features."""
    for i in range(len(timbre)):
        views[i] = timbre[i]
    rest = _smooth(views[len(timbre) :], rhythm[SHORTEST_LAG:LAGS])
    rest = _smooth(rest, rhythm[len(rhythm) - PULSE_WIDTH :])
    rest = _smooth(rest, chroma.ravel())
    rest = _smooth(rest, _peaks(salience))
    rest[:] = 0
    rest[title % TITLE_WIDTH] = title > 0


@kernel
def _smooth(views: Floats, values: Floats) -> Floats:
    """Decay the start of `views` and add `values` to it. Return the rest of `views`."""
    for i in range(len(values)):
        views[i] = VIEW_MEMORY * views[i] + values[i]
    return views[len(values) :]


@kernel
def _peaks(salience: Floats) -> Floats:
    """Return how far the square root of each bin stands above the mean of its neighbourhood."""
    width = 2 * PEAK_REACH + 1
    padded, peaks = np.zeros(PEAK_BINS + width, np.float32), np.empty(PEAK_BINS, np.float32)
    for i in range(PEAK_BINS):
        peaks[i] = padded[PEAK_REACH + i] = math.sqrt(salience[i])
    for offset in range(width):
        around = padded[offset:]
        for i in range(PEAK_BINS):
            peaks[i] -= around[i] * np.float32(1 / width)
    return peaks


@kernel
def _update_measures(
    level_db: float,
    chances: Doubles,
    is_new: bool,
    has_changed: bool,
    known_s: float,
    since_new_s: float,
    recent_count: float,
    levels: Doubles,
    measures: Floats,
) -> None:
    """Write a step's loudness, music/speech/noise and title values into `measures`.

    `levels` holds the previous level and the running mean level, and is updated.
    """
    rise_db = level_db - levels[0] if levels[2] else 0.0
    levels[0] = level_db
    levels[1] = LEVEL_MEMORY * levels[1] + level_db
    levels[2] = LEVEL_MEMORY * levels[2] + 1
    measures[0] = math.asinh((level_db - levels[1] / levels[2]) / 6)
    measures[1] = math.asinh(max(rise_db, 0) / 6)
    for state in range(3):
        measures[2 + state] = math.log(chances[state] + 1e-4)
    measures[5], measures[6] = is_new, has_changed
    measures[7], measures[8] = math.log1p(known_s / 10), math.log1p(since_new_s / 10)
    measures[9] = math.log1p(recent_count)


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
    """Add step number `count` to the state arrays of a Cues, and fill `before` and `after`."""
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
    """Store each vector of `views` in `previous` at unit length. Return how much each changed."""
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
    """Return each feature vector's cosine similarity to its earlier snapshots, newest first."""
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
    """Summarise how similar the newest step is to the audio around each candidate boundary.

    `cosines` compares the step with snapshots of earlier features. Row n of the result is for a
    candidate that has n snapshots after it. For each feature vector, the row holds four values: the
    mean similarity to the 9 s before the candidate, the mean to the 60 s before it, the highest to
    any snapshot before it, and the mean to the snapshots after it.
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
    """Return how many feature snapshots were taken in the `steps` steps up to step `count`."""
    return (steps - count % SNAPSHOT_STEPS + SNAPSHOT_STEPS - 1) // SNAPSHOT_STEPS


@kernel
def _average(totals: Doubles, earlier: int, later: int, means: Floats) -> None:
    """Write into `means` the means over steps `earlier` + 1 to `later`, from running `totals`."""
    first, last = totals[earlier % len(totals)], totals[later % len(totals)]
    share = 1 / (later - earlier)
    for i in range(len(first)):
        means[i] = share * (last[i] - first[i])


@kernel
def _average_pairs(pairs: Floats, count: int, sums: Floats, after: Floats) -> None:
    """Add the similarities in `pairs` to the `sums` of each candidate boundary.

    Where a range of steps after a candidate has just ended, its mean is written to `after`.
    """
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
