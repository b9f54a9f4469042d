"""The command `genrestream describe`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from typer import Argument, Option

from ..errors import GenrestreamError
from . import options
from .batch import FileBatch
from .console import print_csv, print_json, print_table

if TYPE_CHECKING:
    from ..audio import Floats

_SET_HELP = "Print this set of descriptors: gain-ratio, paper, light, neural or deep."


def describe(
    paths: Annotated[list[Path], Argument(metavar="FILE...", help="Give audio files or folders.")],
    name: Annotated[str, Option("--set", metavar="SET", help=_SET_HELP)] = "gain-ratio",
    json: options.Json = False,
    csv: options.Csv = False,
    no_fetch: options.NoFetch = False,
) -> None:
    """Print the descriptors of audio files.

    Descriptors are the measurements from which a model decides the genre.

    \b
    Example:
      genrestream describe song.mp3 --set paper --csv
    """
    from ..descriptors import SETS
    from .downloads import prepare_weights

    form = options.output_format(json=json, csv=csv)
    name = "light" if name == "default" else name  # the columns must not vary by machine
    if name not in SETS:
        raise GenrestreamError(f"there is no set {name!r}: choose from {', '.join(SETS)}")
    prepare_weights([name], no_fetch)
    batch = FileBatch(paths, _DescribeJob(name))
    rows = ({"file": str(path), **values} for path, values, _ in batch)
    if form == "json":
        for row in rows:
            print_json(row)
    elif table := list(rows):
        if form == "csv":
            print_csv(list(table[0]), (list(row.values()) for row in table))
        else:  # one column for each file, since the descriptors do not fit across a terminal
            header, *body = ([key, *(row[key] for row in table)] for key in table[0])
            print_table(list(map(str, header)), body)
    batch.exit_if_any_failed()


class _DescribeJob(NamedTuple):
    """The FileJob that computes the named set of descriptors for a whole file."""

    set_name: str

    def check(self) -> None:
        from ..descriptors import SETS

        for family in SETS[self.set_name]:
            family()  # raises if the family's weights are missing

    def analyse(self, path: Path, blocks: Iterator["Floats"]) -> dict[str, float]:
        from ..descriptors import SETS
        from ..training.extraction import describe_file

        return describe_file(path, blocks, SETS[self.set_name])
