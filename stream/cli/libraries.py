"""Prepares the recipe (training method) and tracks for training, and tells the user what is used.

This module is slow to load, so a command imports it inside its function.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from joblib.externals.loky import get_reusable_executor

from ..common.text import printable
from ..descriptors import Families
from ..errors import GenrestreamError
from ..model.catalogue import BUNDLED
from ..model.genre_model import Model
from ..training.augmentation import Condition
from ..training.corpus import (
    LEAST_TRACKS,
    MOST_GENRES,
    MOST_TRACKS,
    Corpus,
    GenreName,
    LibraryOptions,
    Rename,
    read_corpora,
)
from ..training.dataset import Dataset, load_dataset
from ..training.libraries.library import Labels
from ..training.recipes import Recipe, count_recordings, find_recipe, recipe_from_base
from .console import print_json, print_table, progress_bars, report
from .downloads import prepare_weights

MOST_NAMED = 8  # in one message; --list shows them all
ORIGINS = {"tags": "genre tags", "playlists": "playlists' names", "folders": "folders' names"}


@dataclass
class TrackProblems:
    """The messages about tracks that could not be read, or could be read only in part."""

    unreadable: list[str] = field(default_factory=list)
    truncated: list[str] = field(default_factory=list)


def choose_recipe(
    name: str | None, extend: str | None, from_scratch: bool, no_fetch: bool
) -> Recipe:
    """Return the training method that the options ask for, and download its weights.

    The result includes any base model. Raises GenrestreamError if the options conflict, or name an
    unknown recipe or model.
    """
    if extend and (name or from_scratch):
        raise GenrestreamError("--extend excludes --recipe and --from-scratch: leave them out")
    if extend:
        prepare_weights([extend], no_fetch)
        return recipe_from_base(Model.load(extend), extends=True)
    find_recipe(name := name or "default")  # refuse an unknown name before any download
    prepare_weights([name], no_fetch)
    recipe = find_recipe(name)
    if from_scratch or not recipe.inherits:
        return recipe
    return recipe_from_base(Model.load(recipe.name), extends=False)


def read_corpus(
    paths: list[Path],
    labels: Labels | None,
    renames: list[str] | None,
    folder: Path | None,
    known: Sequence[GenreName],
) -> Corpus:
    """List the tracks in the user's libraries and folders with their genres, without the audio.

    `labels`, `renames` and `folder` are the values of --labels, --rename and --folder. `known` has
    the genres and styles that the base model already knows.
    """
    choices = LibraryOptions(labels, [*map(Rename.parse, renames or ())], folder, known)
    return read_corpora(paths, choices, report)


def analyse_tracks(
    corpus: Corpus, families: Families, conditions: tuple[Condition, ...]
) -> tuple[Dataset, TrackProblems]:
    """Compute every track's descriptors, with a progress bar, and report unreadable tracks.

    `conditions` are augmentations (deliberate changes to the audio) to analyse as well.
    """
    for family in families:
        family()  # if weights are missing, fail once here and not for each track
    problems = TrackProblems([f"{path} is missing" for path in corpus.missing])
    with progress_bars() as bars:
        task = bars.add_task("Listening", total=len(corpus.tracks))

        def on_track(problem: GenrestreamError | None) -> None:
            bars.advance(task)
            if problem:
                problems.unreadable.append(str(problem))
                report(f"left out: {problem}")

        def on_truncated(notice: str) -> None:
            problems.truncated.append(notice)
            report(f"used as far as it goes: {notice}")

        data = load_dataset(corpus.tracks, families, conditions, on_track, on_truncated)
    get_reusable_executor(reuse=True).shutdown()  # fitting needs the child processes' memory
    return data, problems


def keep_learnable_genres(corpus: Corpus, recipe: Recipe) -> None:
    """Remove the genres that have too few tracks, and the genres and tracks over a model's limits.

    Raises GenrestreamError if the model would have fewer than two genres.
    """
    corpus.trim(recipe.genres(()))
    counts = Counter(track.label for track in corpus.tracks)
    if not counts or len(recipe.genres(counts)) < 2:
        found = f"only {_short_counts(counts)}" if counts else "none"
        raise GenrestreamError(
            f"a model takes 2 to {MOST_GENRES} genres of {LEAST_TRACKS} tracks or more, and "
            f"{_genre_origins(corpus)} give {found}; "
            + "; ".join([*_left_out_messages(corpus), _advice(corpus)])
        )


def keep_known_genres(corpus: Corpus, genres: Sequence[str]) -> None:
    """Keep only the tracks of `genres`. Raises GenrestreamError if no track is left."""
    unknown = Counter(track.label for track in corpus.tracks if track.label not in genres)
    corpus.tracks = [track for track in corpus.tracks if track.label in genres]
    if not corpus.tracks:
        reasons = [f"the model has no genre {genre!r}" for genre in [*unknown][:1]]
        reasons += [*_left_out_messages(corpus), f"it takes tracks of {', '.join(genres)}"]
        raise GenrestreamError("; ".join(reasons))
    if unknown:
        report(f"left out, since the model has no such genre: {_short_counts(unknown)}")
    corpus.trim(genres)
    for line in _left_out_messages(corpus):
        report(line)


def without_small_genres(data: Dataset, recipe: Recipe) -> Dataset:
    """Return the dataset without the new genres that have too few distinct, readable tracks.

    Duplicates and unreadable files are found only during analysis. Raises GenrestreamError if fewer
    than two genres are left.
    """
    counts, known = count_recordings(data), recipe.genres(())
    few = {g: n for g, n in counts.items() if n < LEAST_TRACKS and g not in known}
    if len(few) == len(counts) or len(recipe.genres(counts.keys() - few)) < 2:
        recipe.check(counts)
    if few:
        report(f"left out, with too few different, readable tracks: {_short_counts(few)}")
    return data.subset(~np.isin(data.genres, [*few])[data.labels]).without_empty_genres()


def report_summary(corpus: Corpus, known: Sequence[GenreName]) -> None:
    """Report the genres that will be learned, the merged spellings, and what is left out."""
    counts = Counter(track.label for track in corpus.tracks)
    report(
        f"genres, from {_genre_origins(corpus)}: "
        + ", ".join(_with_counts(dict(sorted(counts.items()))))
    )
    merged = [
        f"{name} ← {' | '.join(spellings)}"
        for name, spellings in corpus.spellings.items()
        if name.genre in counts and [*spellings] != [name.genre]
    ]
    if merged:
        report(f"merged, unless --rename says otherwise: {_short_list(merged)}")
    styles = Counter(GenreName(track.label, track.style) for track in corpus.tracks if track.style)
    if few := sorted(n.style for n, k in styles.items() if k < LEAST_TRACKS and n not in known):
        report(f"a style needs {LEAST_TRACKS} tracks, so these are not learned: {', '.join(few)}")
    for line in _left_out_messages(corpus):
        report(line)


def print_listing(corpus: Corpus, recipe: Recipe, json: bool) -> None:
    """Print the output of `train --list`: every genre, and every file that is left out."""
    corpus.trim(recipe.genres(()))
    return print_json(_listing_json(corpus)) if json else _print_listing_table(corpus, recipe.known)


def saved_model_message(output: Path, tracks: int, unreadable: int = 0) -> str:
    name = f"./{output}" if str(output) in BUNDLED else output
    left_out = f" ({unreadable} could not be read: see above)" if unreadable else ""
    return f"Wrote {output}, from {tracks} tracks{left_out}. Use it with --model {name}"


def _listing_json(corpus: Corpus) -> dict[str, object]:
    counts = Counter(track.label for track in corpus.tracks)
    return {
        "labels": sorted(corpus.labels),
        "genres": dict(sorted(counts.items())),
        "spellings": {str(name): dict(used) for name, used in sorted(corpus.spellings.items())},
        "too_few": corpus.too_few,
        "too_many": corpus.too_many,
        "missing": [*map(str, corpus.missing)],
        "unlabelled": [*map(str, corpus.unlabelled)],
        "disputed": {str(path): genres for path, genres in corpus.disputed.items()},
    }


def _print_listing_table(corpus: Corpus, known: Sequence[GenreName]) -> None:
    counts = Counter(track.label for track in corpus.tracks)
    outcomes = dict.fromkeys(counts, "new" if known else "learned")
    outcomes |= {name.genre: "known" for name in known if name.genre in counts}
    outcomes |= dict.fromkeys(corpus.too_many, f"left out: not among the {MOST_GENRES} largest")
    outcomes |= dict.fromkeys(corpus.too_few, f"left out: under {LEAST_TRACKS} tracks")
    counts.update(corpus.too_few | corpus.too_many)
    spellings: dict[str, list[str]] = {}
    for name, used in corpus.spellings.items():
        style = f" ({used.total()}, as its style {name.style})" if name.style else ""
        listed = " | ".join(spelling for spelling, _ in used.most_common())
        spellings.setdefault(name.genre, []).append(listed + style)
    print(f"Genres come from {_genre_origins(corpus)}.\n")
    rows = (
        (*(("", "", "") if line else (genre, count, outcomes[genre])), listed)
        for genre, count in counts.most_common()
        for line, listed in enumerate(spellings[genre])
    )
    print_table(("genre", "tracks", "fate", "spellings"), rows)
    disputed = [f"{path} ({', '.join(genres)})" for path, genres in corpus.disputed.items()]
    lists: dict[str, Sequence[object]] = {
        "Missing": corpus.missing,
        "In two genres": disputed,
        "No genre": corpus.unlabelled,
    }
    for heading, files in lists.items():
        if files:
            print(
                f"\n{heading}, and left out ({len(files):,}):", *map(printable, files), sep="\n  "
            )


def _left_out_messages(corpus: Corpus) -> Iterator[str]:
    """Yield one message for each reason why some tracks are left out."""
    if missing := corpus.missing:
        yield f"missing files are left out ({len(missing):,}), such as {missing[0]}"
    if unlabelled := corpus.unlabelled:
        yield f"tracks with no genre are left out ({len(unlabelled):,}), such as {unlabelled[0]}"
    for path, genres in [*corpus.disputed.items()][:1]:
        yield (
            f"tracks in two genres are left out ({len(corpus.disputed):,}), such as {path}, "
            f"which is both {genres[0]!r} and {genres[1]!r}"
        )
    if corpus.too_few:
        yield f"genres of under {LEAST_TRACKS} tracks are left out: {_short_counts(corpus.too_few)}"
    if corpus.too_many:
        yield f"beyond {MOST_GENRES} genres, these are left out: {_short_counts(corpus.too_many)}"
    if corpus.surplus:
        yield f"a model takes {MOST_TRACKS:,} tracks, so the largest genres lose {corpus.surplus:,}"


def _advice(corpus: Corpus) -> str:
    if len(corpus.missing) > len(corpus.tracks):
        return "if the music has moved, name its folder with --folder"
    return "see --list, choose other --labels, or add to the bundled genres with --extend default"


def _genre_origins(corpus: Corpus) -> str:
    """Return the words that say where the genres came from, such as "genre tags"."""
    return " and ".join(ORIGINS[labels] for labels in sorted(corpus.labels))


def _with_counts(counts: dict[str, int]) -> list[str]:
    return [f"{genre} ({count})" for genre, count in counts.items()]


def _short_counts(counts: dict[str, int]) -> str:
    return _short_list(_with_counts(counts))


def _short_list(names: list[str]) -> str:
    """Join the first few names, and say how many more there are."""
    rest = f" and {len(names) - MOST_NAMED} more (see --list)" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + rest
