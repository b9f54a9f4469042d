"""`genrestream train`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ..errors import GenrestreamError
from ..model.catalogue import BUNDLED
from . import options
from .console import print_json, print_table, report, waiting
from .options import model_destination, report_destination

if TYPE_CHECKING:
    from ..model.genre_model import Model
    from ..store.records import Comparison
    from ..training.dataset import Dataset
    from ..training.recipes import Recipe


def train(
    corpora: Annotated[
        list[Path] | None, Argument(metavar="CORPUS...", help=options.CORPUS_HELP)
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="MODEL", help="The file to write.")
    ] = None,
    only_list: Annotated[
        bool, Option("--list", help="Only show the genres, and what is merged or left out.")
    ] = False,
    labels: options.Labels = None,
    renames: options.Renames = None,
    folder: options.Folder = None,
    extend: options.Extend = None,
    corrections: Annotated[
        bool, Option("--corrections", help="Learn the desk's corrections; it takes --extend.")
    ] = False,
    config: options.Config = None,
    file: options.File = None,
    recipe: options.Recipe = None,
    from_scratch: options.FromScratch = False,
    select: options.Select = None,
    json: options.Json = False,
    page: options.Report = None,
    no_fetch: options.NoFetch = False,
) -> None:
    """Make a model of your own genres."""
    if not (corpora or (corrections and not only_list)):
        raise GenrestreamError("name a library or a folder to learn from, or give --corrections")
    if not (output or only_list):
        raise GenrestreamError("name the model to write with -o, or just look with --list")
    if (corrections and not extend) or (select and extend):
        raise GenrestreamError("--corrections takes --extend, and --extend takes no --select")
    if page and output and report_destination(page).resolve() == output.resolve():
        raise GenrestreamError("the model and the report need a file each: rename one")
    from ..training.evaluation import cross_validate
    from . import libraries
    from .libraries import Problems, choose_recipe, read_tracks, write_report

    chosen = choose_recipe(recipe, extend, from_scratch, no_fetch)
    corpus = libraries.read(corpora, labels, renames, folder, chosen.known) if corpora else None
    if corpus and only_list:
        return libraries.show(corpus, chosen, json)
    assert output
    history = options.history_path(file, config)
    corrected = [_corrections(chosen, history, alone=not corpus)] if corrections else []
    genres = [genre for part in corrected for genre in part.genres]
    if corpus:
        libraries.keep_learnable(corpus, chosen)
        genres += {track.label for track in corpus.tracks}
    model_destination(output, chosen.genres(genres))
    if corpus:
        libraries.announce(corpus, chosen.known)
        data, problems = read_tracks(corpus, chosen.families, chosen.conditions)
        data = data.joined(*corrected) if corrected else data
    else:
        data, problems = corrected[0], Problems()
    data = libraries.learnable(data, chosen)
    count = len(chosen.genres(data.genres))
    report(f"fitting {count} genres to {len(data.labels)} tracks, as `{chosen.name}`")
    with waiting("Fitting"):
        model, ranking = chosen.train(data, select), chosen.ranking(data, select)
    model.save(model_destination(output, model.genres))  # another run may have taken it since
    comparison = _compared(chosen, data, model) if corrections and not corpus else None
    if page:
        write_report(page, cross_validate(chosen, data, select), model)
    if json:
        facts = {"model": str(output), "genres": model.genres, "tracks": len(data.labels)}
        facts |= {"recipe": chosen.name, "comparison": comparison and comparison._asdict()}
        return print_json(facts | {"ranking": ranking} | asdict(problems))
    if ranking:
        rows = [
            (rank, name, f"{score:.4f}") for rank, (name, score) in enumerate(ranking.items(), 1)
        ]
        print_table(("rank", "descriptor", "gain ratio"), rows)
    if comparison:
        print(
            f"On {comparison.corrections} corrections, each held out with its artist, the new "
            f"model is right on {comparison.new_right}, and {extend} on "
            f"{comparison.present_right}. They agree on {comparison.agreement:.0%} of other music."
        )
    print(written(output, len(data.labels), len(problems.unreadable)))
    return None


def written(output: Path, tracks: int, unreadable: int = 0) -> str:
    name = f"./{output}" if str(output) in BUNDLED else output
    left_out = f" ({unreadable} could not be read: see above)" if unreadable else ""
    return f"Wrote {output}, from {tracks} tracks{left_out}. Use it with --model {name}"


def _corrections(recipe: "Recipe", path: Path, *, alone: bool) -> "Dataset":
    from ..store.corrections import examples
    from ..store.history import History
    from ..training.corrections import read_corrections

    with History.reading(path) as history:
        data, _, left_out = read_corrections(examples(history), recipe, alone=alone)
    for reason in left_out:
        report(f"some corrections are left out: {reason}")
    return data


def _compared(recipe: "Recipe", data: "Dataset", model: "Model") -> "Comparison":
    from ..training.corrections import compare

    assert recipe.base
    with waiting("Comparing"):
        return compare(recipe, data, ~data.inherited, recipe.base, model)
