"""What `train` and `evaluate` share: reading a library with progress, and showing a result."""

from collections import Counter
from pathlib import Path

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from ..descriptors import Families
from ..errors import GenrestreamError
from ..files import check_replaceable, replacing
from ..manifold.model import Model
from ..text import percent, printable
from ..training.augmentation import Condition
from ..training.corpus import read_corpora
from ..training.dataset import Dataset, load_dataset
from ..training.evaluation import Evaluation
from ..training.recipes import check_genres, count_recordings
from .console import print_table, report

SHOWN_SUSPECTS = 15


def progress() -> Progress:
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(*columns, console=Console(stderr=True, soft_wrap=True), redirect_stdout=False)


def read_library(
    corpora: list[Path], families: Families, conditions: tuple[Condition, ...], *, training: bool
) -> tuple[Dataset, list[str]]:
    """The dataset, and why each track that is missing from it could not be read."""
    tracks = read_corpora(corpora, on_left_out=report)
    listed = Counter(track.label for track in tracks)
    if training:
        check_genres(listed)  # before the long wait, and again after it
        report("genres: " + ", ".join(f"{genre} ({n})" for genre, n in sorted(listed.items())))
    for family in families:
        family()  # one that lacks its weights says so once, not for each track
    problems: list[str] = []
    with progress() as bars:
        task = bars.add_task("Listening", total=len(tracks))

        def on_track(problem: GenrestreamError | None) -> None:
            bars.advance(task)
            if problem:
                problems.append(str(problem))
                report(f"left out: {problem}")

        data = load_dataset(tracks, families, conditions, on_track)
    if training:
        check_genres(dict.fromkeys(listed, 0) | count_recordings(data))
    return data, problems


def check_report(path: Path | None) -> None:
    if path:
        check_replaceable(path, "a report", b"<title>genrestream evaluation")


def print_evaluation(result: Evaluation) -> None:
    print(*map(printable, result.summary()), "", sep="\n")
    print_table(
        ("genre", "tracks", "recall", "precision"),
        (
            (name, own.tracks, percent(own.recall), percent(own.precision))
            for name, own in result.genres.items()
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
    from ..training.report import report_page  # matplotlib is slow to load

    with replacing(path) as file:
        file.write(report_page(result, model).encode(errors="replace"))
    report(f"wrote {path}")
