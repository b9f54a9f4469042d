"""Folds that keep each artist, and each recording, on one side."""

import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from sklearn.model_selection import StratifiedGroupKFold

from ..audio import Floats, Integers
from ..descriptors import Families
from ..descriptors.timbre import Timbre
from ..descriptors.tonal import Tonal

FOLDS = 5
LEAST_ARTISTS = 3  # in a genre, for its folds to go by artist
FINGERPRINT: Families = (Timbre, Tonal)
SAME_RECORDING = 0.1  # mean squared difference of standardised fingerprints
NOBODY = {"unknown", "unknown artist", "various", "various artists", "va", "v a"}


def lead_artist(credit: str) -> str:
    """One spelling for an artist, without guests or a backing band; empty if nobody is named."""
    plain = "".join(
        c for c in unicodedata.normalize("NFKD", credit) if not unicodedata.combining(c)
    )
    lead = re.split(
        r"[\s(\[](?:feat|ft|featuring|(?:&|and) (?:the|his|her))[. ]", plain.casefold()
    )[0]
    name = " ".join(re.findall(r"\w+", lead)).removeprefix("the ") or lead.strip()
    return "" if name in NOBODY else name


def same_recordings(fingerprints: Floats) -> Integers:
    """A number for each track, shared by copies of one recording in any format."""
    points = (fingerprints - fingerprints.mean(axis=0)) / (fingerprints.std(axis=0) + 1e-3)
    norms = (points**2).sum(axis=1)
    copies = DisjointSet(range(len(points)))
    for start in range(0, len(points), 500):
        stop = start + 500
        squared = norms[start:stop, None] + norms[:stop] - 2 * points[start:stop] @ points[:stop].T
        for track, near in enumerate(squared < SAME_RECORDING * points.shape[1], start):
            for other in np.flatnonzero(near)[:8]:  # a few links join a crowd as well as all
                copies.merge(track, int(other))
    return np.array([copies[track] for track in range(len(points))])


def group_tracks(
    labels: Integers, artists: Sequence[str] | np.ndarray, recordings: Integers
) -> tuple[Integers, list[int]]:
    """A group for each track, and the genres that had too few artists to be grouped by them."""
    groups = _joined(artists, recordings)
    crowded = [g for g in np.unique(labels).tolist() if len({*groups[labels == g]}) < LEAST_ARTISTS]
    if crowded:
        groups = _joined(np.where(np.isin(labels, crowded), "", artists), recordings)
    return groups, crowded


def assign_folds(labels: Integers, groups: Integers, *, seed: int = 0) -> Integers:
    """A fold for each track, with the genres spread as evenly as the groups allow."""
    folds = np.zeros(len(labels), np.int64)
    count = min(FOLDS, len(set(groups.tolist())), int(np.bincount(labels).max()))
    splitter = StratifiedGroupKFold(count, shuffle=True, random_state=seed)
    with warnings.catch_warnings(action="ignore"):  # of genres with fewer tracks than folds
        for fold, (_, held_out) in enumerate(splitter.split(labels, labels, groups)):
            folds[held_out] = fold
    return folds


def _joined(artists: Sequence[str] | np.ndarray, recordings: Integers) -> Integers:
    members = defaultdict(list)
    for track, (artist, recording) in enumerate(zip(artists, recordings.tolist(), strict=True)):
        members[recording].append(track)
        if artist:
            members[artist].append(track)
    groups = DisjointSet(range(len(recordings)))
    for first, *others in members.values():
        for other in others:
            groups.merge(first, other)
    return np.array([groups[track] for track in range(len(recordings))])
