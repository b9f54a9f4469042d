"""Folds that keep each artist, and each recording, on one side."""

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
LEAST_ARTISTS = 3  # in a genre, for its folds to go by artist
FINGERPRINT: Families = (Timbre, Tonal)
SAME_RECORDING = 0.06 / 16  # mean squared difference; other takes by one artist lie just beyond
AFTER_THE_LEAD = re.compile(
    r"(?<=.)(?:[,;&+]|\s[(\[/]|\s(?:and|with|x|vs|feat|ft|featuring|trio|quartet|quintet|band)\b)"
)
NOBODY = {"unknown", "unknown artist", "various", "various artists", "va", "v a"}


def lead_artist(credit: str) -> str:
    """The first name in a credit, in one spelling; empty if nobody is named.

    It errs towards taking two artists for one, which can only make an evaluation stricter.
    """
    letters = unicodedata.normalize("NFKD", credit.casefold().strip())
    lead = AFTER_THE_LEAD.split("".join(c for c in letters if not unicodedata.combining(c)))[0]
    name = " ".join(re.findall(r"\w+", lead)).removeprefix("the ") or lead
    return "" if name in NOBODY else name


def same_recordings(fingerprints: Floats) -> Integers:
    """A number for each track, shared by copies of one recording in any format."""
    # The gate's bounds are a scale that does not depend on how varied this library is.
    metric, columns = (
        gate.bundled_gate().metric,
        columns_of(qualified_names(FINGERPRINT), gate.FAMILIES),
    )
    points = (fingerprints - metric.mean[columns]) / (metric.highest - metric.mean)[columns]
    norms = (points**2).sum(axis=1)
    links = []
    for start in range(0, len(points), 500):
        stop = start + 500
        squared = norms[start:stop, None] + norms[:stop] - 2 * points[start:stop] @ points[:stop].T
        for track, near in enumerate(squared < SAME_RECORDING * points.shape[1], start):
            # A few links join a crowd as well as all.
            links += [(track, other) for other in np.flatnonzero(near)[:8].tolist()]
    return _components(len(points), links)


def group_tracks(
    labels: Integers, artists: Sequence[str] | np.ndarray, recordings: Integers
) -> tuple[Integers, list[int]]:
    """A group for each track, and the genres that had too few artists to be grouped by them."""
    groups = joined_groups(artists, recordings)
    crowded = [g for g in np.unique(labels).tolist() if len({*groups[labels == g]}) < LEAST_ARTISTS]
    if crowded:
        groups = joined_groups(np.where(np.isin(labels, crowded), "", artists), recordings)
    return groups, crowded


def assign_folds(labels: Integers, groups: Integers, *, seed: int = 0) -> Integers:
    """A fold for each track, with the genres spread as evenly as the groups allow."""
    names, members = np.unique(groups, return_inverse=True)
    shares = np.zeros((len(names), labels.max() + 1))  # that each group has of each genre
    np.add.at(shares, (members, labels), 1 / np.bincount(labels)[labels])
    held = np.zeros((min(FOLDS, len(names), int(np.bincount(labels).max())), shares.shape[1]))
    folds, shuffled = (
        np.zeros(len(names), np.int64),
        np.random.default_rng(seed).permutation(len(names)),
    )
    # The largest first, each to the fold that has least of its genres, and then least of all.
    for group in shuffled[np.argsort(-np.bincount(members)[shuffled], kind="stable")]:
        folds[group] = np.argmin(held @ (shares[group] + 1e-9))
        held[folds[group]] += shares[group]
    return folds[members]


def joined_groups(artists: Sequence[str] | np.ndarray, recordings: Integers) -> Integers:
    members = defaultdict(list)
    for track, (artist, recording) in enumerate(zip(artists, recordings.tolist(), strict=True)):
        members[recording].append(track)
        if artist:
            members[artist].append(track)
    links = ((first, other) for first, *others in members.values() for other in others)
    return _components(len(recordings), links)


def _components(count: int, links: Iterable[tuple[int, int]]) -> Integers:
    """For each of `count` things, the lowest one that links join it to."""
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
