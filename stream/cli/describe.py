"""`genrestream describe`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, NamedTuple

from typer import Argument, Option

from ..audio import Floats
from ..errors import GenrestreamError
from . import options
from .batch import FileBatch
from .console import one_format, print_csv, print_json, print_table
from .models import prepare


class Describing(NamedTuple):
    name: str

    def check(self) -> None:
        from ..descriptors import SETS

        for family in SETS[self.name]:
            family()  # it may lack its weights

    def work(self, path: Path, blocks: Iterator[Floats]) -> dict[str, float]:
        from ..descriptors import SETS
        from ..training.extraction import describe_file

        return describe_file(path, blocks, SETS[self.name])


def describe(
    paths: Annotated[list[Path], Argument(metavar="FILE...", help="Files, or folders of them.")],
    name: Annotated[
        str, Option("--set", metavar="SET", help="gain-ratio, paper, light, neural or deep.")
    ] = "gain-ratio",
    json: options.Json = False,
    csv: options.Csv = False,
    no_fetch: options.NoFetch = False,
) -> None:
    """Print the descriptors of files."""
    from ..descriptors import SETS

    form = one_format(json=json, csv=csv)
    name = "light" if name == "default" else name  # its columns must not vary by machine
    if name not in SETS:
        raise GenrestreamError(f"there is no set {name!r}: choose from {', '.join(SETS)}")
    prepare([name], no_fetch)
    batch = FileBatch(paths, Describing(name))
    rows = ({"file": str(path), **values} for path, values, _ in batch)
    if form == "json":
        for row in rows:
            print_json(row)
    elif table := list(rows):
        if form == "csv":
            print_csv(list(table[0]), (list(row.values()) for row in table))
        else:  # a column for each file: there are more descriptors than a terminal is wide
            header, *body = ([key, *(row[key] for row in table)] for key in table[0])
            print_table(list(map(str, header)), body)
    batch.exit_if_any_failed()
