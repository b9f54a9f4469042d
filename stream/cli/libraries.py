"""What `train` and `evaluate` share: a recipe, reading tracks with progress, and a result.

Tells what a library holds: its genres, what was merged, and what is left out.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from joblib.externals.loky import get_reusable_executor

from ..common.files import replacing
from ..common.text import percent, printable
from ..descriptors import Families
from ..errors import GenrestreamError
from ..model.genre_model import Model
from ..training.augmentation import Condition
from ..training.corpus import (
    LEAST_TRACKS,
    MOST_GENRES,
    MOST_TRACKS,
    Choices,
    Corpus,
    Name,
    Rename,
    read_corpora,
)
from ..training.dataset import Dataset, load_dataset
from ..training.evaluation import Evaluation
from ..training.libraries.library import Labels
from ..training.recipes import Recipe, count_recordings, find_recipe, starting_from
from ..training.report import report_page
from .console import print_json, print_table, progress, report
from .models import prepare
from .options import report_destination

SHOWN_SUSPECTS = 15


@dataclass
class Problems:
    """A message for each track that is missing from a dataset, or only partly there."""

    unreadable: list[str] = field(default_factory=list)
    truncated: list[str] = field(default_factory=list)


def choose_recipe(
    name: str | None, extend: str | None, from_scratch: bool, no_fetch: bool
) -> Recipe:
    """With the model that it starts from."""
    if extend and (name or from_scratch):
        raise GenrestreamError("--extend follows its model: leave out --recipe and --from-scratch")
    if extend:
        prepare([extend], no_fetch)
        return starting_from(Model.load(extend), extends=True)
    find_recipe(name := name or "default")
    prepare([name], no_fetch)
    recipe = find_recipe(name)
    if from_scratch or not recipe.inherits:
        return recipe
    return starting_from(Model.load(recipe.name), extends=False)


def read_tracks(
    corpus: Corpus, families: Families, conditions: tuple[Condition, ...]
) -> tuple[Dataset, Problems]:
    tracks = corpus.tracks
    for family in families:
        family()  # one that lacks its weights says so once, not for each track
    problems = Problems([f"{path} is missing" for path in corpus.missing])
    with progress() as bars:
        task = bars.add_task("Listening", total=len(tracks))

        def on_track(problem: GenrestreamError | None) -> None:
            bars.advance(task)
            if problem:
                problems.unreadable.append(str(problem))
                report(f"left out: {problem}")

        def on_truncated(notice: str) -> None:
            problems.truncated.append(notice)
            report(f"used as far as it goes: {notice}")

        data = load_dataset(tracks, families, conditions, on_track, on_truncated)
    get_reusable_executor(reuse=True).shutdown()  # fitting needs the helpers' memory
    return data, problems


def print_evaluation(result: Evaluation) -> None:
    print(*map(printable, result.summary()), "", sep="\n")
    print_table(
        ("genre", "tracks", "recall", "precision"),
        (
            (name, own.tracks, percent(own.recall), percent(own.precision))
            for name, own in (result.genres | result.styles).items()
            if own.tracks or own.precision is not None
        ),
    )
    if result.suspects:
        print(f"\nThese may be mislabelled ({len(result.suspects)} in all):")
        print_table(
            ("label", "sounds like", "confidence", "file"),
            (
                (s.label, s.sounds_like, f"{s.confidence:.0%}", s.file)
                for s in result.suspects[:SHOWN_SUSPECTS]
            ),
        )


def write_report(path: Path, result: Evaluation, model: Model) -> None:
    with replacing(report_destination(path)) as file:
        file.write(report_page(result, model).encode(errors="replace"))
    report(f"wrote {path}")


MOST_NAMED = 8  # in one line; --list has them all
SOURCES = {"tags": "genre tags", "playlists": "playlists' names", "folders": "folders' names"}


def read(
    paths: list[Path],
    labels: Labels | None,
    renames: list[str] | None,
    folder: Path | None,
    known: Sequence[Name],
) -> Corpus:
    choices = Choices(labels, [*map(Rename.parse, renames or ())], folder, known)
    return read_corpora(paths, choices, report)


def keep_learnable(corpus: Corpus, recipe: Recipe) -> None:
    """Raises GenrestreamError if too little is left."""
    corpus.trim(recipe.genres(()))
    counts = Counter(track.label for track in corpus.tracks)
    if not counts or len(recipe.genres(counts)) < 2:
        found = f"only {_counted(counts)}" if counts else "none"
        raise GenrestreamError(
            f"a model takes 2 to {MOST_GENRES} genres of {LEAST_TRACKS} tracks or more, and "
            f"{_sources(corpus)} give {found}; " + "; ".join([*_left_out(corpus), _advice(corpus)])
        )


def keep_known(corpus: Corpus, genres: Sequence[str]) -> None:
    unknown = Counter(track.label for track in corpus.tracks if track.label not in genres)
    corpus.tracks = [track for track in corpus.tracks if track.label in genres]
    if not corpus.tracks:
        reasons = [f"the model has no genre {genre!r}" for genre in [*unknown][:1]]
        reasons += [*_left_out(corpus), f"it takes tracks of {', '.join(genres)}"]
        raise GenrestreamError("; ".join(reasons))
    if unknown:
        report(f"left out, since the model has no such genre: {_counted(unknown)}")
    corpus.trim(genres)
    for line in _left_out(corpus):
        report(line)


def learnable(data: Dataset, recipe: Recipe) -> Dataset:
    """Once the tracks are heard, some genres may prove to be too few different ones."""
    counts, known = count_recordings(data), recipe.genres(())
    few = {g: n for g, n in counts.items() if n < LEAST_TRACKS and g not in known}
    if len(few) == len(counts) or len(recipe.genres(counts.keys() - few)) < 2:
        recipe.check(counts)
    if few:
        report(f"left out, with too few different, readable tracks: {_counted(few)}")
    return data.subset(~np.isin(data.genres, [*few])[data.labels]).without_empty_genres()


def announce(corpus: Corpus, known: Sequence[Name]) -> None:
    counts = Counter(track.label for track in corpus.tracks)
    report(f"genres, from {_sources(corpus)}: " + ", ".join(_each(dict(sorted(counts.items())))))
    merged = [
        f"{name} ← {' | '.join(spellings)}"
        for name, spellings in corpus.spellings.items()
        if name.genre in counts and [*spellings] != [name.genre]
    ]
    if merged:
        report(f"merged, unless --rename says otherwise: {_some(merged)}")
    styles = Counter(Name(track.label, track.style) for track in corpus.tracks if track.style)
    if few := sorted(n.style for n, k in styles.items() if k < LEAST_TRACKS and n not in known):
        report(f"a style needs {LEAST_TRACKS} tracks, so these are not learned: {', '.join(few)}")
    for line in _left_out(corpus):
        report(line)


def show(corpus: Corpus, recipe: Recipe, json: bool) -> None:
    corpus.trim(recipe.genres(()))
    return print_json(_facts(corpus)) if json else _print_listing(corpus, recipe.known)


def _facts(corpus: Corpus) -> dict[str, object]:
    counts = Counter(track.label for track in corpus.tracks)
    return {
        "labels": sorted(corpus.labels),
        "genres": dict(sorted(counts.items())),
        "spellings": {str(name): dict(own) for name, own in sorted(corpus.spellings.items())},
        "too_few": corpus.too_few,
        "too_many": corpus.too_many,
        "missing": [*map(str, corpus.missing)],
        "unlabelled": [*map(str, corpus.unlabelled)],
        "disputed": {str(path): genres for path, genres in corpus.disputed.items()},
    }


def _print_listing(corpus: Corpus, known: Sequence[Name]) -> None:
    counts = Counter(track.label for track in corpus.tracks)
    fates = dict.fromkeys(counts, "new" if known else "learned")
    fates |= {name.genre: "known" for name in known if name.genre in counts}
    fates |= dict.fromkeys(corpus.too_many, f"left out: not among the {MOST_GENRES} largest")
    fates |= dict.fromkeys(corpus.too_few, f"left out: under {LEAST_TRACKS} tracks")
    counts.update(corpus.too_few | corpus.too_many)
    spellings: dict[str, list[str]] = {}
    for name, own in corpus.spellings.items():
        style = f" ({own.total()}, as its style {name.style})" if name.style else ""
        listed = " | ".join(spelling for spelling, _ in own.most_common())
        spellings.setdefault(name.genre, []).append(listed + style)
    print(f"Genres come from {_sources(corpus)}.\n")
    rows = (
        (*(("", "", "") if line else (genre, count, fates[genre])), listed)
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


def _left_out(corpus: Corpus) -> Iterator[str]:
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
        yield f"genres of under {LEAST_TRACKS} tracks are left out: {_counted(corpus.too_few)}"
    if corpus.too_many:
        yield f"beyond {MOST_GENRES} genres, these are left out: {_counted(corpus.too_many)}"
    if corpus.surplus:
        yield f"a model takes {MOST_TRACKS:,} tracks, so the largest genres lose {corpus.surplus:,}"


def _advice(corpus: Corpus) -> str:
    if len(corpus.missing) > len(corpus.tracks):
        return "if the music has moved, name its folder with --folder"
    return "see --list, choose other --labels, or add to the bundled genres with --extend default"


def _sources(corpus: Corpus) -> str:
    return " and ".join(SOURCES[labels] for labels in sorted(corpus.labels))


def _each(counts: dict[str, int]) -> list[str]:
    return [f"{genre} ({count})" for genre, count in counts.items()]


def _counted(counts: dict[str, int]) -> str:
    return _some(_each(counts))


def _some(names: Iterable[str]) -> str:
    names = list(names)
    rest = f" and {len(names) - MOST_NAMED} more (see --list)" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + rest
