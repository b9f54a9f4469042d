"""`genrestream evaluate`."""

from dataclasses import asdict
from typing import Annotated

from typer import Option

from ..errors import GenrestreamError
from . import options
from .console import print_json, progress
from .models import prepare
from .options import report_destination


def evaluate(
    corpora: options.Corpora,
    recipe: options.Recipe = None,
    model: Annotated[str | None, Option(metavar="M", help="Score this model instead.")] = None,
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
    """Measure a recipe on unheard artists, or score a model."""
    from ..model.genre_model import Model
    from ..training.evaluation import cross_validate, score
    from ..training.grouping import FOLDS
    from ..training.recipes import names_in
    from . import libraries
    from .libraries import choose_recipe, print_evaluation, read_tracks, write_report

    if model and (recipe or select or extend or from_scratch):
        raise GenrestreamError("--model is scored as it is: leave out the options of a recipe")
    if page:
        report_destination(page)
    if model:
        prepare([model], no_fetch)
        shown = Model.load(model)
        corpus = libraries.read(corpora, labels, renames, folder, names_in(shown))
        libraries.keep_known(corpus, shown.genres)
        data, problems = read_tracks(corpus, shown.families, ())
        result = score(shown, data)
    else:
        chosen = choose_recipe(recipe, extend, from_scratch, no_fetch)
        corpus = libraries.read(corpora, labels, renames, folder, chosen.known)
        libraries.keep_learnable(corpus, chosen)
        libraries.announce(corpus, chosen.known)
        data, problems = read_tracks(corpus, chosen.families, chosen.conditions)
        data = libraries.learnable(data, chosen)
        with progress() as bars:
            task = bars.add_task("Folds", total=FOLDS)
            result = cross_validate(chosen, data, select, lambda: bars.advance(task))
    if json:
        print_json(asdict(result) | asdict(problems))
    else:
        print_evaluation(result)
    if page:
        write_report(page, result, shown if model else chosen.train(data, select))
