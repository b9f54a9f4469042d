"""The training dataset: a table of descriptors for the windows of many labelled tracks.

A dataset is built from audio files by `load_dataset`, or from descriptors that were stored while
listening.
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
from ..store.records import StoredWindow
from .augmentation import Condition
from .corpus import Track
from .extraction import TrackWindows, describe_track
from .grouping import FINGERPRINT, lead_artist, number_recordings

# In one dataset. That is 470 MB for `neural` and 840 MB for `deep`, held twice at times.
MOST_WINDOWS = 120_000
RIDGE = 0.3  # the ridge penalty, as a share of each descriptor's variance
MOST_KNOWN_WINDOWS = 10_000  # that the ridge regression is fitted to

TRACK_FIELDS = ("paths", "labels", "styles", "eras", "artists", "recordings", "inherited")
WINDOW_FIELDS = ("rows", "tracks", "steps", "whole", "emphasis", "twins")


@dataclass(frozen=True)
class Dataset:
    """Labelled tracks, with a descriptor vector for each of their windows.

    A window is a stretch of a track's audio. The arrays from `paths` to `inherited` have an entry
    for each track, and those from `rows` to `twins` have an entry for each window.

    Attributes:
        values: The descriptor vectors, one per row. Subsets share this array.
        labels: The track's genre, as an index into `genres`.
        styles, eras, artists: Strings, which are empty where unknown.
        recordings: A number that is equal for copies of the same recording.
        inherited: Whether the track is an example from the base model that is being extended.
        rows: The window's row in `values`.
        tracks: The index of the window's track.
        steps: The window's length, in half-second steps.
        whole: Whether the window is full-length (up to 30 s) and not augmented.
        emphasis: How strongly training learns to ignore the window's augmentation, or 0 if none.
        twins: For an augmented window, the row of the same window in the original. Otherwise -1.
        base_stats: The training statistics of the base model, if there is one.
    """

    families: Families
    descriptors: tuple[str, ...]
    genres: tuple[str, ...]
    values: Floats
    paths: np.ndarray
    labels: Integers
    styles: np.ndarray
    eras: np.ndarray
    artists: np.ndarray
    recordings: Integers
    inherited: np.ndarray
    rows: Integers
    tracks: Integers
    steps: Integers
    whole: np.ndarray
    emphasis: Doubles
    twins: Integers
    base_stats: TrainingStats | None = None

    @property
    def cheap_descriptors(self) -> tuple[str, ...]:
        """Return the descriptors that do not need the costly encoder, Whisper.

        They come first, and every window has them. The other descriptors may be NaN.
        """
        return without_costly(self.descriptors)

    def subset(self, tracks: np.ndarray) -> Self:
        """Return a dataset of the tracks that are True in the mask `tracks`."""
        windows = tracks[self.tracks]
        arrays = {name: getattr(self, name)[tracks] for name in TRACK_FIELDS}
        arrays |= {name: getattr(self, name)[windows] for name in WINDOW_FIELDS}
        arrays["tracks"] = (np.cumsum(tracks) - 1)[arrays["tracks"]]  # renumber the kept tracks
        return replace(self, **arrays)

    def joined(self, other: Self) -> Self:
        """Return a dataset with this dataset's tracks, followed by those of `other`."""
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
            name: np.concatenate([getattr(first, name), getattr(second, name)])
            for name in ("values", *TRACK_FIELDS, *WINDOW_FIELDS)
        }
        return replace(self, genres=genres, **arrays)

    def without_empty_genres(self) -> Self:
        """Return the dataset without the genres that have no track, with its labels renumbered."""
        present, labels = np.unique(self.labels, return_inverse=True)
        return replace(self, genres=tuple(self.genres[n] for n in present), labels=labels)

    def only(self, descriptors: Sequence[str]) -> Self:
        """Return the dataset with only these descriptors, in this order."""
        if tuple(descriptors) == self.descriptors:
            return self
        columns = [self.descriptors.index(name) for name in descriptors]
        return replace(
            self,
            descriptors=tuple(descriptors),
            values=self.values.take(columns, axis=1),
            base_stats=self.base_stats and self.base_stats.only(columns),
        )

    def track_values(self) -> Floats:
        """Return one descriptor vector for each track: the mean of its full-length windows."""
        totals = np.zeros((len(self.labels), len(self.descriptors)), np.float32)
        for row, track in zip(self.rows[self.whole], self.tracks[self.whole], strict=True):
            totals[track] += self.values[row]
        totals /= np.bincount(self.tracks[self.whole])[:, None]
        return totals

    def weights(self) -> Doubles:
        """Return the weight of each window in training. The weights sum to 1.

        A track weighs less if its genre or its artist has many tracks.
        """
        _, artists, counts = np.unique(self.artists, return_inverse=True, return_counts=True)
        track_weights = np.where(self.artists == "", 1.0, counts[artists] ** -0.3)
        track_weights /= np.sqrt(np.bincount(self.labels, track_weights))[self.labels]
        shares = np.sqrt(self.steps)
        shares *= (track_weights / np.bincount(self.tracks, shares))[self.tracks]
        return np.asarray(shares / shares.sum())


def load_dataset(
    tracks: Sequence[Track],
    families: Families,
    conditions: Sequence[Condition],
    on_track: Callable[[GenrestreamError | None], None] = lambda problem: None,
    on_truncated: Callable[[str], None] = lambda notice: None,
) -> Dataset:
    """Compute the descriptors of audio files on every core, and return them as a dataset.

    `conditions` are the augmentations to apply. `on_track` is called for each track, with None or
    with the error for which the track is left out. `on_truncated` gets a notice for each file that
    is cut short. Raises GenrestreamError if no track can be read.
    """
    most_windows = MOST_WINDOWS // len(tracks)
    jobs = (
        joblib.delayed(_describe_file)(t.path, families, conditions, most_windows) for t in tracks
    )
    # Use one large array: the system reclaims that when freed, but not thousands of small ones.
    free = np.empty((MOST_WINDOWS, len(qualified_names(families))), np.float32)
    described = []
    for track, result in zip(tracks, joblib.Parallel(-1, return_as="generator")(jobs), strict=True):
        on_track(result if isinstance(result, GenrestreamError) else None)
        if isinstance(result, TrackWindows):
            windows, free = np.split(free, [len(result.steps)])
            windows[:], result.values["windows"] = result.values["windows"], windows
            described.append((track, result))
            if notice := truncation_notice(track.path, result.share_present):
                on_truncated(notice)
    if not described:
        raise GenrestreamError("none of the tracks could be read: see the reasons above")
    described.sort(key=lambda pair: (pair[0].label, pair[1].digest))
    return _assemble(described, families)


def _describe_file(
    path: Path, families: Families, conditions: Sequence[Condition], most_windows: int
) -> TrackWindows | GenrestreamError:
    """Return at most `most_windows` windows of one file, or the error that prevents reading it."""
    try:
        full = describe_track(path, tuple(dict.fromkeys(families + FINGERPRINT)), conditions)
    except GenrestreamError as error:
        return error
    # For a large library, keep only each track's whole windows and a random few others.
    chance = np.random.default_rng(int(full.digest, 16)).random(len(full.steps))
    copies = full.twins >= 0
    # An augmented window is of little use without its original, so keep the two together.
    np.minimum.at(chance, full.twins[copies], chance[copies])
    kept = np.sort(np.argsort(chance - full.whole)[:most_windows])
    values = {
        "windows": np.hstack([full.values[family.name][kept] for family in families]),
        "fingerprint": np.hstack([full.values[f.name][full.whole] for f in FINGERPRINT]).mean(0),
    }
    places = np.full(len(full.steps) + 1, -1)  # the extra entry maps -1 (no twin) to -1
    places[kept] = np.arange(len(kept))
    by_window = {name: getattr(full, name)[kept] for name in ("steps", "whole", "emphasis")}
    return replace(full, **by_window, twins=places[full.twins[kept]], values=values)


def _assemble(described: list[tuple[Track, TrackWindows]], families: Families) -> Dataset:
    """Join the windows of many tracks into one dataset, keeping the order of the tracks."""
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
        recordings=number_recordings(np.array([d.values["fingerprint"] for d in descriptions])),
        inherited=np.zeros(len(described), bool),
        rows=np.arange(len(values)),
        tracks=np.repeat(np.arange(len(counts)), counts),
        steps=np.concatenate([description.steps for description in descriptions]),
        whole=np.concatenate([description.whole for description in descriptions]),
        emphasis=np.concatenate([description.emphasis for description in descriptions]),
        twins=np.where(twins < 0, -1, twins + np.repeat(np.cumsum(counts) - counts, counts)),
    )


class LiveWindows(NamedTuple):
    """A labelled track that was heard live, of which only the descriptors were stored.

    `name` is used in place of a path. The longest of the `windows` count as full-length.
    """

    name: str
    label: str
    style: str
    artist: str
    windows: list[StoredWindow]


def is_trainable(window: StoredWindow, families: Families) -> bool:
    """Return whether a stored window can be used to train on these descriptor families.

    The window must have every family except the costly one (Whisper's), in the versions of this
    release.
    """
    versions = {name: family.version for name, family in FAMILIES.items()}
    wanted = {family.name for family in families + FINGERPRINT if not family.is_costly}
    return wanted <= window.families.keys() and window.families.items() <= versions.items()


def window_descriptors(window: StoredWindow, families: Families) -> Floats:
    """Return a stored window's descriptors for these families, with NaN for a missing family."""
    edges = np.cumsum([len(FAMILIES[name].names) for name in window.families])[:-1]
    parts = np.split(np.frombuffer(window.values, "<f4"), edges)
    by_name = dict(zip(window.families, parts, strict=True))
    return np.concatenate(
        [by_name.get(f.name, np.full(len(f.names), np.nan, np.float32)) for f in families]
    )


def live_dataset(tracks: Sequence[LiveWindows], families: Families) -> Dataset:
    """Return a dataset of tracks that were heard live, in the order given."""
    return _assemble([_describe_live(track, families) for track in tracks], families)


def _describe_live(track: LiveWindows, families: Families) -> tuple[Track, TrackWindows]:
    steps = np.array([window.steps for window in track.windows])
    values = {
        "windows": np.array([window_descriptors(window, families) for window in track.windows]),
        "fingerprint": window_descriptors(track.windows[steps.argmax()], FINGERPRINT),
    }
    whole, none = steps == steps.max(), np.zeros(len(steps), np.int64)
    description = TrackWindows("", "", steps, whole, none.astype(float), none - 1, values)
    return Track(Path(track.name), track.label, track.artist, track.style), description


def fill_costly_descriptors(data: Dataset) -> Dataset:
    """Return the dataset with estimates in place of missing costly (Whisper) descriptors.

    They are missing where a busy daemon skipped the encoder, or ran a model without it. A window
    gets the mean of its track's other windows. If the whole track lacks the descriptors, they are
    predicted from its other descriptors.

    Raises GenrestreamError if no window has the descriptors and there is no base model.
    """
    is_missing, first = np.isnan(data.values[data.rows, -1]), len(data.cheap_descriptors)
    if not is_missing.any():
        return data
    values, heard = data.values.copy(), data.rows[~is_missing]
    has_heard = np.isin(data.tracks, data.tracks[~is_missing])
    for track in np.unique(data.tracks[is_missing & has_heard]):
        in_track = data.tracks == track
        mean = values[data.rows[in_track & ~is_missing], first:].mean(axis=0)
        values[data.rows[in_track & is_missing], first:] = mean
    if len(unheard := data.rows[~has_heard]):
        sample = heard[:: 1 + len(heard) // MOST_KNOWN_WINDOWS]
        known = data.base_stats.examples if data.base_stats else values[sample]
        if not len(known):
            raise GenrestreamError("the tracks are too short for `deep`, which needs 5 s of each")
        values[unheard, first:] = _predict_columns(values[unheard, :first], known)
    return replace(data, values=values)


def _predict_columns(inputs: Floats, known: Floats) -> Floats:
    """Predict the columns that `known` has and `inputs` lacks, by ridge regression on `known`."""
    size = inputs.shape[1]
    mean, deviation = known.mean(axis=0), known[:, :size].std(axis=0) + 1e-6
    scores = (known[:, :size] - mean[:size]) / deviation
    gram = scores.T @ scores + RIDGE * len(known) * np.eye(size)
    weights = np.linalg.solve(gram, scores.T @ (known[:, size:] - mean[size:]))
    return np.asarray(mean[size:] + (inputs - mean[:size]) / deviation @ weights, np.float32)
