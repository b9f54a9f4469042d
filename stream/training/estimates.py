"""Estimates a costly encoder's descriptors for windows that it did not hear.

A busy daemon leaves such windows, and a model without that encoder leaves whole tracks. They can
teach all the same.
"""

from dataclasses import replace

import numpy as np

from ..audio import Floats
from ..errors import GenrestreamError
from .dataset import Dataset

RIDGE = 0.3  # of the regression, as a share of each descriptor's variance
MOST_KNOWN_WINDOWS = 10_000


def with_estimates(data: Dataset) -> Dataset:
    """Use the mean of the track's other windows, or else predict from the other descriptors."""
    is_missing, first = np.isnan(data.values[data.rows, -1]), len(data.cheap_descriptors)
    if not is_missing.any():
        return data
    values, heard = data.values.copy(), data.rows[~is_missing]
    has_heard = np.isin(data.tracks, data.tracks[~is_missing])
    for track in np.unique(data.tracks[is_missing & has_heard]):
        own = data.tracks == track
        mean = values[data.rows[own & ~is_missing], first:].mean(axis=0)
        values[data.rows[own & is_missing], first:] = mean
    if len(unheard := data.rows[~has_heard]):
        sample = heard[:: 1 + len(heard) // MOST_KNOWN_WINDOWS]
        known = data.heritage.examples if data.heritage else values[sample]
        if not len(known):
            raise GenrestreamError("the tracks are too short for `deep`, which needs 5 s of each")
        values[unheard, first:] = _predicted(values[unheard, :first], known)
    return replace(data, values=values)


def _predicted(inputs: Floats, known: Floats) -> Floats:
    """Return the columns that `known` has beyond those of `inputs`, by ridge regression."""
    size = inputs.shape[1]
    mean, deviation = known.mean(axis=0), known[:, :size].std(axis=0) + 1e-6
    scores = (known[:, :size] - mean[:size]) / deviation
    gram = scores.T @ scores + RIDGE * len(known) * np.eye(size)
    weights = np.linalg.solve(gram, scores.T @ (known[:, size:] - mean[size:]))
    return np.asarray(mean[size:] + (inputs - mean[:size]) / deviation @ weights, np.float32)
