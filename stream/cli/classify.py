"""The command `genrestream classify`."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Argument

from .. import defaults
from ..common.text import printable
from ..events import Answer, with_camelot
from . import options
from .batch import FileBatch
from .console import print_json, printable_label

if TYPE_CHECKING:
    from ..audio import Floats
    from ..tagging.analysis import Analysis


def classify(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Give audio files or folders.")],
    model: options.Model = defaults.MODEL,
    json: options.Json = False,
    silence_db: options.SilenceDb = None,
    bpm_range: options.BpmRange = None,
    no_fetch: options.NoFetch = False,
) -> None:
    """Name the genre, tempo and key of each audio file.

    Each file gets one result, which is computed from all of its audio. For a mix or a show with
    many tracks, use `genrestream timeline`.

    \b
    Examples:
      genrestream classify song.mp3
      genrestream classify ~/Music --json
    """
    from .downloads import prepare_weights

    prepare_weights([model], no_fetch)
    batch = FileBatch(paths, _ClassifyJob(model, options.analysis_settings(silence_db, bpm_range)))
    for path, answer, truncated in batch:
        if json:
            print_json({"file": str(path), **vars(answer), "truncated": truncated})
        else:
            bpm = f"{answer.bpm:5.1f} BPM" if answer.bpm else ""
            facts = f"{answer.confidence:4.0%}  {bpm:9}  {with_camelot(answer.key):14}"
            print(printable(f"{printable_label(answer):<26} {facts}  {path}"), flush=True)
    batch.exit_if_any_failed()


class _ClassifyJob(NamedTuple):
    """The FileJob that classifies a whole file with the named model."""

    model: str
    settings: dict[str, Any]

    def check(self) -> None:
        _analysis_factory(self.model, **self.settings)

    def analyse(self, path: Path, blocks: Iterator["Floats"]) -> Answer:
        from ..tagging import classify

        return classify(blocks, _analysis_factory(self.model, **self.settings)())


@cache
def _analysis_factory(model: str, **settings: Any) -> Callable[[], "Analysis"]:
    """Load the model, once in each process, and return a function that makes a new Analysis."""
    from ..model.genre_model import Model
    from ..tagging.analysis import Analysis

    factory = partial(Analysis, Model.load(model), **settings)
    factory()  # raises now if the settings or the weights are unusable
    return factory
