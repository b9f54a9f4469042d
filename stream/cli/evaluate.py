"""The command `genrestream evaluate`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ..common.files import atomic_write
from ..common.text import format_percent, printable
from ..errors import GenrestreamError
from . import options
from .console import print_json, print_table, progress_bars, report
from .destinations import check_report_path

if TYPE_CHECKING:
    from ..model.genre_model import Model
    from ..training.evaluation import Evaluation

SHOWN_SUSPECTS = 15  # tracks that may be mislabelled


def evaluate(
    corpora: Annotated[list[Path], Argument(metavar="CORPUS...", help=options.CORPUS_HELP)],
    recipe_name: options.Recipe = None,
    model_name: Annotated[
        str | None, Option("--model", metavar="MODEL", help="Test this model, and train none.")
    ] = None,
    extend: options.Extend = None,
    from_scratch: options.FromScratch = False,
    labels: options.Labels = None,
    renames: options.Renames = None,
    folder: options.Folder = None,
    select: options.Select = None,
    json: options.Json = False,
    page: options.Report = None,
    no_fetch: options.NoFetch = False,
) -> None:
    """Measure the accuracy of a model on your music.

    This trains on part of your music, and tests on the artists that were left out. It repeats that
    until every track has been tested. It also lists tracks that may have the wrong genre.

    \b
    Examples:
      genrestream evaluate rekordbox.xml --report report.html
      genrestream evaluate ~/Music --model club.npz
    """
    from ..model.genre_model import Model
    from ..training.evaluation import cross_validate, score_model
    from ..training.grouping import FOLDS
    from ..training.recipes import names_in
    from . import libraries
    from .downloads import prepare_weights

    if model_name and (recipe_name or select or extend or from_scratch):
        raise GenrestreamError("--model excludes --recipe, --extend, --from-scratch and --select")
    if page:
        check_report_path(page)
    if model_name:
        prepare_weights([model_name], no_fetch)
        model = Model.load(model_name)
        corpus = libraries.read_corpus(corpora, labels, renames, folder, names_in(model))
        libraries.keep_known_genres(corpus, model.genres)
        data, problems = libraries.analyse_tracks(corpus, model.families, ())
        result = score_model(model, data)
    else:
        recipe = libraries.choose_recipe(recipe_name, extend, from_scratch, no_fetch)
        corpus = libraries.read_corpus(corpora, labels, renames, folder, recipe.known)
        libraries.keep_learnable_genres(corpus, recipe)
        libraries.report_summary(corpus, recipe.known)
        data, problems = libraries.analyse_tracks(corpus, recipe.families, recipe.conditions)
        data = libraries.without_small_genres(data, recipe)
        with progress_bars() as bars:
            task = bars.add_task("Folds", total=FOLDS)
            result = cross_validate(recipe, data, select, lambda: bars.advance(task))
    if json:
        print_json(asdict(result) | asdict(problems))
    else:
        _print_evaluation(result)
    if page:
        write_report(page, result, model if model_name else recipe.train(data, select))


def write_report(path: Path, result: "Evaluation", model: "Model") -> None:
    """Write the HTML page for --report. Raises GenrestreamError if the path cannot be used."""
    from ..training.report import report_page

    check_report_path(path)
    with atomic_write(path) as file:
        file.write(report_page(result, model).encode(errors="replace"))
    report(f"wrote {path}")


def _print_evaluation(result: "Evaluation") -> None:
    print(*map(printable, result.summary()), "", sep="\n")
    rows = (
        (name, genre.tracks, format_percent(genre.recall), format_percent(genre.precision))
        for name, genre in (result.genres | result.styles).items()
        if genre.tracks or genre.precision is not None
    )
    print_table(("genre", "tracks", "recall", "precision"), rows)
    if shown := result.suspects[:SHOWN_SUSPECTS]:
        print(f"\nThese may be mislabelled ({len(result.suspects)} in all):")
        suspects = ((s.label, s.sounds_like, f"{s.confidence:.0%}", s.file) for s in shown)
        print_table(("label", "sounds like", "confidence", "file"), suspects)
