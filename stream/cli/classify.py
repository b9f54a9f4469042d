"""`genrestream classify`."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Argument

from .. import defaults
from ..audio import Floats
from ..common.text import printable
from ..events import Answer, with_camelot
from . import options
from .batch import FileBatch
from .console import guess, print_json
from .models import prepare

if TYPE_CHECKING:
    from ..tagging.analysis import Analysis


class Classifying(NamedTuple):
    model: str
    hearing: dict[str, Any]

    def check(self) -> None:
        _analysis_maker(self.model, **self.hearing)

    def work(self, path: Path, blocks: Iterator[Floats]) -> Answer:
        from ..tagging import classify

        return classify(blocks, _analysis_maker(self.model, **self.hearing)())


@cache
def _analysis_maker(model: str, **hearing: Any) -> Callable[[], "Analysis"]:
    from ..model.genre_model import Model
    from ..tagging.analysis import Analysis

    (make := partial(Analysis, Model.load(model), **hearing))()
    return make


def classify(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Files, or folders of them.")],
    model: options.Model = defaults.MODEL,
    json: options.Json = False,
    silence_db: options.SilenceDb = None,
    bpm_range: options.BpmRange = None,
    no_fetch: options.NoFetch = False,
) -> None:
    """Give one answer for each file, drawn from all of it."""
    prepare([model], no_fetch)
    batch = FileBatch(paths, Classifying(model, options.hearing(silence_db, bpm_range)))
    for path, answer, truncated in batch:
        if json:
            print_json({"file": str(path), **vars(answer), "truncated": truncated})
        else:
            bpm = f"{answer.bpm:5.1f} BPM" if answer.bpm else ""
            facts = f"{answer.confidence:4.0%}  {bpm:9}  {with_camelot(answer.key):14}"
            print(printable(f"{guess(answer):<26} {facts}  {path}"), flush=True)
    batch.exit_if_any_failed()
