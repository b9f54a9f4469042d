"""Splits tracks into cross-validation folds, so that no artist or recording is in two folds."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from ..audio import Floats, Integers
from ..descriptors import Families, qualified_names
from ..descriptors.families.timbre import Timbre
from ..descriptors.families.tonal import Tonal
from ..model import gate
from ..model.storage import columns_of

FOLDS = 5
LEAST_ARTISTS = 3  # a genre with fewer artists is split by track instead
FINGERPRINT: Families = (Timbre, Tonal)  # the descriptors that identify copies of a recording
SAME_RECORDING = 0.06 / 16  # mean squared difference. An artist's other takes differ just more
AFTER_THE_LEAD = re.compile(
    r"(?<=.)(?:[,;&+]|\s[(\[/]|\s(?:and|with|x|vs|feat|ft|featuring|trio|quartet|quintet|band)\b)"
)
NOBODY = {"unknown", "unknown artist", "various", "various artists", "va", "v a"}


def lead_artist(credit: str) -> str:
    """Return the first artist in a credit, normalised, or an empty string if none is named.

    Two artists may get the same name. That is safe, because it only makes an evaluation stricter.
    """
    letters = unicodedata.normalize("NFKD", credit.casefold().strip())
    lead = AFTER_THE_LEAD.split("".join(c for c in letters if not unicodedata.combining(c)))[0]
    name = " ".join(re.findall(r"\w+", lead)).removeprefix("the ") or lead
    return "" if name in NOBODY else name


def number_recordings(fingerprints: Floats) -> Integers:
    """Return a number for each track, which is the same for copies of one recording.

    `fingerprints` has a row of timbre and tonal descriptors (FINGERPRINT) for each track. Copies
    may differ in format.
    """
    # Scale by the gate's bounds, which do not depend on how varied this library is.
    metric = gate.bundled_gate().metric
    columns = columns_of(qualified_names(FINGERPRINT), gate.FAMILIES)
    points = (fingerprints - metric.mean[columns]) / (metric.highest - metric.mean)[columns]
    norms = (points**2).sum(axis=1)
    links = []
    for start in range(0, len(points), 500):
        stop = start + 500
        squared = norms[start:stop, None] + norms[:stop] - 2 * points[start:stop] @ points[:stop].T
        for track, near in enumerate(squared < SAME_RECORDING * points.shape[1], start):
            # A few links per track are enough to connect any number of copies.
            links += [(track, other) for other in np.flatnonzero(near)[:8].tolist()]
    return _components(len(points), links)


def group_tracks(
    labels: Integers, artists: Sequence[str] | np.ndarray, recordings: Integers
) -> tuple[Integers, list[int]]:
    """Group the tracks that must stay in one fold, because they share an artist or a recording.

    Returns each track's group number, and the genres that have too few artists. The tracks of those
    genres are grouped by recording only.
    """
    groups = joined_groups(artists, recordings)
    crowded = [g for g in np.unique(labels).tolist() if len({*groups[labels == g]}) < LEAST_ARTISTS]
    if crowded:
        groups = joined_groups(np.where(np.isin(labels, crowded), "", artists), recordings)
    return groups, crowded


def assign_folds(labels: Integers, groups: Integers, *, seed: int = 0) -> Integers:
    """Return a fold number for each track, keeping groups together and spreading genres evenly."""
    names, members = np.unique(groups, return_inverse=True)
    shares = np.zeros((len(names), labels.max() + 1))  # each group's share of each genre
    np.add.at(shares, (members, labels), 1 / np.bincount(labels)[labels])
    held = np.zeros((min(FOLDS, len(names), int(np.bincount(labels).max())), shares.shape[1]))
    folds = np.zeros(len(names), np.int64)
    shuffled = np.random.default_rng(seed).permutation(len(names))
    # Largest group first, into the fold with least of its genres. Ties go to the smallest fold.
    for group in shuffled[np.argsort(-np.bincount(members)[shuffled], kind="stable")]:
        folds[group] = np.argmin(held @ (shares[group] + 1e-9))
        held[folds[group]] += shares[group]
    return folds[members]


def joined_groups(artists: Sequence[str] | np.ndarray, recordings: Integers) -> Integers:
    """Return each track's group number, equal where tracks share an artist or recording."""
    members = defaultdict(list)
    for track, (artist, recording) in enumerate(zip(artists, recordings.tolist(), strict=True)):
        members[recording].append(track)
        if artist:
            members[artist].append(track)
    links = ((first, other) for first, *others in members.values() for other in others)
    return _components(len(recordings), links)


def _components(count: int, links: Iterable[tuple[int, int]]) -> Integers:
    """Return, for each of `count` graph nodes, the lowest node in its connected component."""
    parents = list(range(count))

    def root(node: int) -> int:
        while parents[node] != node:
            parents[node] = parents[parents[node]]
            node = parents[node]
        return node

    for link in links:
        lower, higher = sorted(map(root, link))
        parents[higher] = lower
    return np.array([*map(root, range(count))])
