"""The command `genrestream train`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ..errors import GenrestreamError
from . import options
from .console import print_json, print_table, report, spinner
from .destinations import check_model_path, check_report_path
from .evaluate import write_report

if TYPE_CHECKING:
    from ..training.dataset import Dataset
    from ..training.recipes import Recipe

_LIST_HELP = "Do not train. Only list the genres, and what would be merged or left out."
_CORRECTIONS_HELP = "Learn from the genres that you corrected in the browser. This needs --extend."


def train(
    corpora: Annotated[
        list[Path] | None, Argument(metavar="CORPUS...", help=options.CORPUS_HELP)
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write the model here.")
    ] = None,
    only_list: Annotated[bool, Option("--list", help=_LIST_HELP)] = False,
    labels: options.Labels = None,
    renames: options.Renames = None,
    folder: options.Folder = None,
    extend: options.Extend = None,
    corrections: Annotated[bool, Option("--corrections", help=_CORRECTIONS_HELP)] = False,
    config: options.Config = None,
    file: options.File = None,
    recipe_name: options.Recipe = None,
    from_scratch: options.FromScratch = False,
    select: options.Select = None,
    json: options.Json = False,
    page: options.Report = None,
    no_fetch: options.NoFetch = False,
) -> None:
    """Train a model of your own genres from your music.

    Your music files and your library are only read, and never changed. Use the new model with
    --model, as in `genrestream listen --model club.npz`.

    \b
    Examples:
      genrestream train rekordbox.xml --list
      genrestream train rekordbox.xml -o club.npz
      genrestream train ~/Music --extend default -o club.npz
    """
    if not (corpora or (corrections and not only_list)):
        raise GenrestreamError("name a library or a folder to learn from, or give --corrections")
    if not (output or only_list):
        raise GenrestreamError("name the model to write with -o, or just look with --list")
    if (corrections and not extend) or (select and extend):
        raise GenrestreamError("--corrections needs --extend, and --extend excludes --select")
    if page and output:
        check_report_path(page)
        if page.resolve() == output.resolve():
            raise GenrestreamError("the model and the report need a file each: rename one")
    from ..training.corrections import compare_models
    from ..training.evaluation import cross_validate
    from . import libraries

    recipe = libraries.choose_recipe(recipe_name, extend, from_scratch, no_fetch)
    corpus = None
    if corpora:
        corpus = libraries.read_corpus(corpora, labels, renames, folder, recipe.known)
        if only_list:
            libraries.print_listing(corpus, recipe, json)
            return
    assert output
    history = options.history_path(file, config)
    corrected = _read_corrections(recipe, history, alone=not corpus) if corrections else None
    genres = set(corrected.genres if corrected else ())
    if corpus:
        libraries.keep_learnable_genres(corpus, recipe)
        genres |= {track.label for track in corpus.tracks}
    check_model_path(output, recipe.genres(genres))
    if corpus:
        libraries.report_summary(corpus, recipe.known)
        data, problems = libraries.analyse_tracks(corpus, recipe.families, recipe.conditions)
        data = data.joined(corrected) if corrected else data
    else:
        assert corrected
        data, problems = corrected, libraries.TrackProblems()
    data = libraries.without_small_genres(data, recipe)
    count = len(recipe.genres(data.genres))
    report(f"fitting {count} genres to {len(data.labels)} tracks, as `{recipe.name}`")
    with spinner("Fitting"):
        model, ranking = recipe.train(data, select), recipe.ranking(data, select)
    check_model_path(output, model.genres)  # another run may have written the file meanwhile
    model.save(output)
    comparison = None
    if recipe.base and not corpus:
        with spinner("Comparing"):
            comparison = compare_models(recipe, data, ~data.inherited, recipe.base, model)
    if page:
        write_report(page, cross_validate(recipe, data, select), model)
    if json:
        facts = {"model": str(output), "genres": model.genres, "tracks": len(data.labels)}
        facts |= {"recipe": recipe.name, "comparison": comparison and comparison._asdict()}
        print_json(facts | {"ranking": ranking} | asdict(problems))
        return
    if ranking:
        rows = ((n, name, f"{score:.4f}") for n, (name, score) in enumerate(ranking.items(), 1))
        print_table(("rank", "descriptor", "gain ratio"), rows)
    if comparison:
        print(
            f"On {comparison.corrections} corrections, each held out with its artist, the new "
            f"model is right on {comparison.new_right}, and {extend} on "
            f"{comparison.present_right}. They agree on {comparison.agreement:.0%} of other music."
        )
    print(libraries.saved_model_message(output, len(data.labels), len(problems.unreadable)))


def _read_corrections(recipe: "Recipe", path: Path, *, alone: bool) -> "Dataset":
    """Return the corrections in the history at `path`, and report those that cannot be used.

    `alone` says that the corrections are the only new training data.
    """
    from ..store.corrections import teaching_examples
    from ..store.history import History
    from ..training.corrections import read_corrections

    with History.reading(path) as history:
        data, _, left_out = read_corrections(teaching_examples(history), recipe, alone=alone)
    for reason in left_out:
        report(f"some corrections are left out: {reason}")
    return data
