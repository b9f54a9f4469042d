"""Options that several commands share.

The options that name a history and a period of it.

Where commands may write: nowhere that holds anything but an earlier result of the same kind.

Each function returns the file to write, or raises GenrestreamError.
"""

import filecmp
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from .. import defaults
from ..common.files import check_replaceable
from ..errors import GenrestreamError
from ..store.history import default_path

MODEL_HELP = "A bundled model's name (see `models`), or a model file."
SILENCE_HELP = (
    f"Anything quieter is silence, in dB from full scale.  [default: {defaults.SILENCE_DB:g}]"
)

Model = Annotated[str, Option(metavar="M", help=MODEL_HELP)]
SilenceDb = Annotated[float | None, Option(metavar="DB", help=SILENCE_HELP)]
BpmRange = Annotated[
    str | None,
    Option(metavar="LOW-HIGH", help="Double or halve the tempo to fit a range, such as 90-180."),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
NoFetch = Annotated[
    bool,
    Option(
        "--no-fetch", envvar="GENRESTREAM_NO_FETCH", help="Do not download the network's weights."
    ),
]
Csv = Annotated[bool, Option("--csv", help="Print CSV.")]
Config = Annotated[Path | None, Option(metavar="FILE", help="A TOML file of sources and outputs.")]
CORPUS_HELP = (
    "A folder of genres' folders or of tagged files, a CSV list, an M3U playlist, or a library "
    "of rekordbox, Traktor, Mixxx or Apple Music."
)
Corpora = Annotated[list[Path], Argument(metavar="CORPUS...", help=CORPUS_HELP)]
Labels = Annotated[
    Literal["tags", "playlists", "folders"] | None,
    Option(help="What names the genres.  [default: genres' folders, or else tags]"),
]
Renames = Annotated[
    list[str] | None,
    Option(
        "--rename",
        metavar="OLD=NEW",
        help="Such as '*house=House', 'Acid=techno: acid' for a style, or 'Intros=' to leave out.",
    ),
]
Folder = Annotated[
    Path | None, Option(metavar="DIR", help="Where to look for a library's missing files.")
]
Recipe = Annotated[
    str | None, Option(metavar="R", help="default, deep, neural, light, paper or gain-ratio.")
]
Extend = Annotated[
    str | None, Option(metavar="M", help="Add to this model's genres, such as `default`.")
]
FromScratch = Annotated[
    bool, Option("--from-scratch", help="Borrow nothing from the bundled model.")
]
Report = Annotated[
    Path | None,
    Option("--report", metavar="FILE", help="Write an HTML page: confusion matrix and map."),
]
Select = Annotated[
    int | None,
    Option(min=1, metavar="N", help="Use only the N descriptors with the highest gain ratio."),
]


def hearing(silence_db: float | None, bpm_range: str | None) -> dict[str, Any]:
    """Those of these two options that were given, as keyword arguments."""
    if not bpm_range:
        return given(silence_db=silence_db)
    if not (limits := re.fullmatch(r"\s*(\d+\.?\d*)\s*[-–:,]\s*(\d+\.?\d*)\s*", bpm_range)):
        raise GenrestreamError("--bpm-range takes two numbers, such as 90-180")
    return given(silence_db=silence_db, bpm_range=(float(limits[1]), float(limits[2])))


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


Since = Annotated[str | None, Option(metavar="WHEN", help="A day, 7d or 2026-03-29T18:00.")]
Until = Annotated[str | None, Option(metavar="WHEN", help="The same; it is left out.")]
Zone = Annotated[
    str | None,
    Option(
        metavar="ZONE", help="Such as Europe/Berlin.  [default: the source's, or this machine's]"
    ),
]
File = Annotated[Path | None, Option(help="The history, if it is not the usual one.")]


def history_path(file: Path | None, config: Path | None) -> Path:
    if file or not config:
        return file or default_path()
    from ..service.config import load_history_settings

    return load_history_settings(config).file


def check_sources(named: list[str], known: list[str]) -> None:
    if unknown := [name for name in named if name not in known]:
        raise GenrestreamError(
            f"the history has no source {unknown[0]!r}: "
            f"it has {', '.join(known[:20]) or 'none yet'}"
        )


def model_destination(path: Path, genres: Iterable[str]) -> Path:
    from ..model.catalogue import bundled_path
    from ..model.genre_model import Model

    file = _destination(path, "a model", b"header.npy")
    if _is_vacant(file):
        return file
    shipped = bundled_path("gate").parent.glob("*.npz")
    if any(filecmp.cmp(file, other, shallow=False) for other in shipped):
        raise GenrestreamError(f"{path} is a model that genrestream ships: choose another name")
    try:
        stored = Model.load(file).genres
    except GenrestreamError as error:
        raise GenrestreamError(
            f"{path} exists and is not a model that opens here: choose another name, or delete it"
        ) from error
    if set(map(str.casefold, stored)) != set(map(str.casefold, genres)):
        raise GenrestreamError(
            f"{path} is a model of other genres ({', '.join(stored)}): "
            f"choose another name, or delete it"
        )
    return file


def report_destination(path: Path) -> Path:
    return _destination(path, "a report", b"<title>genrestream evaluation</title><style>")


def overlay_destination(path: Path) -> Path:
    file = _destination(path, "an overlay", b"<title>genrestream overlay</title>")
    # The page that `listen` serves has that title too, as has one that somebody has made from it.
    if not _is_vacant(file) and b"<body data-address=" not in file.read_bytes():
        raise GenrestreamError(
            f"{path} is not an overlay that `overlay` wrote: choose another name"
        )
    return file


def _destination(path: Path, kind: str, signature: bytes) -> Path:
    if os.path.exists(path) and not os.path.isfile(path):
        raise GenrestreamError(f"{path} is a folder, a pipe or a device: name a file")
    check_replaceable(path, kind, signature)  # it refuses links that run in a circle
    return path


def _is_vacant(file: Path) -> bool:
    return not file.exists() or not file.stat().st_size
