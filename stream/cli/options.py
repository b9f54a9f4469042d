"""Options that several commands share."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from .. import defaults
from ..errors import GenrestreamError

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
