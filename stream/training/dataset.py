"""The descriptors of many labelled tracks, as one table.

A dataset of music that was heard live, of which only descriptors were kept.

Estimates a costly encoder's descriptors for windows that it did not hear.

A busy daemon leaves such windows, and a model without that encoder leaves whole tracks. They can
teach all the same.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import joblib
import numpy as np

from ..audio import Doubles, Floats, Integers
from ..audio.files import truncation_notice
from ..descriptors import FAMILIES, Families, qualified_names, without_costly
from ..errors import GenrestreamError
from ..model.genre_model import TrainingStats
from ..store.records import Window
from .augmentation import Condition
from .corpus import Track
from .extraction import Description, describe_track
from .grouping import FINGERPRINT, lead_artist, same_recordings

MOST_WINDOWS = (
    120_000  # in all: 470 MB for `neural` and 840 MB for `deep`, which is held twice at times
)


@dataclass(frozen=True)
class Dataset:
    """Tracks, and for each of their windows a row of `values`.

    Subsets share `values`, and find their own windows in it through `rows`.
    """

    families: Families
    descriptors: tuple[str, ...]
    genres: tuple[str, ...]
    values: Floats
    # By track:
    paths: np.ndarray
    labels: Integers
    styles: np.ndarray  # empty where there is none
    eras: np.ndarray
    artists: np.ndarray  # empty where unknown
    recordings: Integers  # equal for copies of one recording
    inherited: np.ndarray  # whether it is an example of the model that is extended
    # By window:
    rows: Integers
    tracks: Integers
    steps: Integers
    whole: np.ndarray
    emphasis: Doubles  # of its condition
    twins: Integers  # the row of the same window as recorded; -1 unless it is of a copy
    heritage: TrainingStats | None = None  # of the model that is borrowed from, or extended

    @property
    def cheap_descriptors(self) -> tuple[str, ...]:
        """Those that every window has. They come first, and the others may be NaN."""
        return without_costly(self.descriptors)

    def subset(self, tracks: np.ndarray) -> Self:
        """Only the tracks marked True."""
        windows = tracks[self.tracks]
        return replace(
            self,
            paths=self.paths[tracks],
            labels=self.labels[tracks],
            styles=self.styles[tracks],
            eras=self.eras[tracks],
            artists=self.artists[tracks],
            recordings=self.recordings[tracks],
            inherited=self.inherited[tracks],
            rows=self.rows[windows],
            tracks=(np.cumsum(tracks) - 1)[self.tracks[windows]],
            steps=self.steps[windows],
            whole=self.whole[windows],
            emphasis=self.emphasis[windows],
            twins=self.twins[windows],
        )

    def joined(self, other: Self) -> Self:
        """With another's tracks after its own."""
        genres = tuple(sorted({*self.genres, *other.genres}))
        first, second = (
            replace(data, labels=np.array([*map(genres.index, data.genres)])[data.labels])
            for data in (self, other)
        )
        second = replace(
            second,
            recordings=other.recordings + self.recordings.max() + 1,
            rows=other.rows + len(self.values),
            tracks=other.tracks + len(self.labels),
            twins=np.where(other.twins < 0, -1, other.twins + len(self.values)),
        )
        arrays: dict[str, Any] = {
            name: np.concatenate([array, getattr(second, name)])
            for name, array in vars(first).items()
            if isinstance(array, np.ndarray)
        }
        return replace(self, genres=genres, **arrays)

    def without_empty_genres(self) -> Self:
        present, labels = np.unique(self.labels, return_inverse=True)
        return replace(self, genres=tuple(self.genres[n] for n in present), labels=labels)

    def only(self, descriptors: Sequence[str]) -> Self:
        """Only these descriptors, in this order."""
        if tuple(descriptors) == self.descriptors:
            return self
        columns = [self.descriptors.index(name) for name in descriptors]
        return replace(
            self,
            descriptors=tuple(descriptors),
            values=self.values.take(columns, axis=1),
            heritage=self.heritage and self.heritage.only(columns),
        )

    def track_values(self) -> Floats:
        """A row for each track: the mean of its whole windows."""
        totals = np.zeros((len(self.labels), len(self.descriptors)), np.float32)
        for row, track in zip(self.rows[self.whole], self.tracks[self.whole], strict=True):
            totals[track] += self.values[row]
        totals /= np.bincount(self.tracks[self.whole])[:, None]
        return totals

    def weights(self) -> Doubles:
        """Each window's share. A prolific genre or artist counts for less than its tracks."""
        _, artists, counts = np.unique(self.artists, return_inverse=True, return_counts=True)
        of_tracks = np.where(self.artists == "", 1.0, counts[artists] ** -0.3)
        of_tracks /= np.sqrt(np.bincount(self.labels, of_tracks))[self.labels]
        shares = np.sqrt(self.steps)
        shares *= (of_tracks / np.bincount(self.tracks, shares))[self.tracks]
        return np.asarray(shares / shares.sum())


def load_dataset(
    tracks: Sequence[Track],
    families: Families,
    conditions: Sequence[Condition],
    on_track: Callable[[GenrestreamError | None], None] = lambda problem: None,
    on_truncated: Callable[[str], None] = lambda notice: None,
) -> Dataset:
    """Describe tracks on every core. `on_track` hears of each, and why if it is left out."""
    most_windows = MOST_WINDOWS // len(tracks)
    jobs = (joblib.delayed(_describe)(t.path, families, conditions, most_windows) for t in tracks)
    # The system takes back one large array once it is let go, but not thousands of small ones.
    room = np.empty((MOST_WINDOWS, len(qualified_names(families))), np.float32)
    described = []
    for track, result in zip(tracks, joblib.Parallel(-1, return_as="generator")(jobs), strict=True):
        on_track(result if isinstance(result, GenrestreamError) else None)
        if isinstance(result, Description):
            windows, room = np.split(room, [len(result.steps)])
            windows[:], result.values["windows"] = result.values["windows"], windows
            described.append((track, result))
            if notice := truncation_notice(track.path, result.share_present):
                on_truncated(notice)
    if not described:
        raise GenrestreamError("none of the tracks could be read: see the reasons above")
    described.sort(key=lambda pair: (pair[0].label, pair[1].digest))
    return assemble(described, families)


def _describe(
    path: Path, families: Families, conditions: Sequence[Condition], most_windows: int
) -> Description | GenrestreamError:
    try:
        full = describe_track(path, tuple(dict.fromkeys(families + FINGERPRINT)), conditions)
    except GenrestreamError as error:
        return error
    # A large library needs few windows of each track: its whole ones, and a random few more.
    chance = np.random.default_rng(int(full.digest, 16)).random(len(full.steps))
    copies = full.twins >= 0
    np.minimum.at(
        chance, full.twins[copies], chance[copies]
    )  # a copy tells little without its twin
    kept = np.sort(np.argsort(chance - full.whole)[:most_windows])
    values = {
        "windows": np.hstack([full.values[family.name][kept] for family in families]),
        "fingerprint": np.hstack([full.values[f.name][full.whole] for f in FINGERPRINT]).mean(0),
    }
    places = np.full(len(full.steps) + 1, -1)  # with one for no twin
    places[kept] = np.arange(len(kept))
    by_window = {name: getattr(full, name)[kept] for name in ("steps", "whole", "emphasis")}
    return replace(full, **by_window, twins=places[full.twins[kept]], values=values)


def assemble(described: list[tuple[Track, Description]], families: Families) -> Dataset:
    genres = tuple(sorted({track.label for track, _ in described}))
    descriptions = [description for _, description in described]
    counts = [len(description.steps) for description in descriptions]
    names = qualified_names(families)
    values = np.empty((sum(counts), len(names)), np.float32)
    for description, end in zip(descriptions, np.cumsum(counts), strict=True):
        values[end - len(description.steps) : end] = description.values.pop("windows")
    twins = np.concatenate([description.twins for description in descriptions])
    return Dataset(
        families=families,
        descriptors=names,
        genres=genres,
        values=values,
        paths=np.array([track.path for track, _ in described]),
        labels=np.array([genres.index(track.label) for track, _ in described]),
        styles=np.array([track.style for track, _ in described], object),
        eras=np.array([track.era for track, _ in described], object),
        artists=np.array([lead_artist(t.artist or d.tagged_artist) for t, d in described], object),
        recordings=same_recordings(np.array([d.values["fingerprint"] for d in descriptions])),
        inherited=np.zeros(len(described), bool),
        rows=np.arange(len(values)),
        tracks=np.repeat(np.arange(len(counts)), counts),
        steps=np.concatenate([description.steps for description in descriptions]),
        whole=np.concatenate([description.whole for description in descriptions]),
        emphasis=np.concatenate([description.emphasis for description in descriptions]),
        twins=np.where(twins < 0, -1, twins + np.repeat(np.cumsum(counts) - counts, counts)),
    )


class LiveWindows(NamedTuple):
    name: str  # stands in for a path
    label: str
    style: str
    artist: str
    windows: list[Window]  # the longest of them count as whole


def holds(window: Window, families: Families) -> bool:
    """Whether this release can read the window, and it has all but the costly of those families."""
    versions = {name: family.version for name, family in FAMILIES.items()}
    wanted = {family.name for family in families + FINGERPRINT if not family.is_costly}
    return wanted <= window.families.keys() and window.families.items() <= versions.items()


def values_of(window: Window, families: Families) -> Floats:
    """Return NaN for a costly family that the window lacks."""
    edges = np.cumsum([len(FAMILIES[name].names) for name in window.families])[:-1]
    parts = np.split(np.frombuffer(window.values, "<f4"), edges)
    by_name = dict(zip(window.families, parts, strict=True))
    return np.concatenate(
        [by_name.get(f.name, np.full(len(f.names), np.nan, np.float32)) for f in families]
    )


def dataset_of(tracks: Sequence[LiveWindows], families: Families) -> Dataset:
    """In their order."""
    return assemble([_described(track, families) for track in tracks], families)


def _described(track: LiveWindows, families: Families) -> tuple[Track, Description]:
    steps = np.array([window.steps for window in track.windows])
    values = {
        "windows": np.array([values_of(window, families) for window in track.windows]),
        "fingerprint": values_of(track.windows[steps.argmax()], FINGERPRINT),
    }
    whole, none = steps == steps.max(), np.zeros(len(steps), np.int64)
    description = Description("", "", steps, whole, none.astype(float), none - 1, values)
    return Track(Path(track.name), track.label, track.artist, track.style), description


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
