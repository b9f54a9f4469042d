"""The options that several commands share, and the functions that interpret their values."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from .. import defaults
from ..errors import GenrestreamError

_MODEL_HELP = "Use this model file, or a model that `genrestream models` lists."
_SILENCE_HELP = f"Treat audio below this level (dBFS) as silence. Default: {defaults.SILENCE_DB:g}."
_BPM_HELP = "Double or halve the tempo so that it fits this range, such as 90-180."
_NO_FETCH_HELP = "Do not download the weights of the neural networks."
_SINCE_HELP = "Start at this time: a date, 2026-03-29T18:00, or 7d for seven days ago."
_ZONE_HELP = (
    "Use this time zone, such as Europe/Berlin. Default: the source's, or else this computer's."
)
_LABELS_HELP = "Choose what names the genres. Default: genre folders, or else tags."
_RENAME_HELP = (
    "Rename or merge genres, as in '*house=House'. 'Acid=techno: acid' makes a style, and "
    "'Intros=' leaves a genre out. You can repeat this option."
)
_RECIPE_HELP = "Train with this method: default, deep, neural, light, paper or gain-ratio."
_EXTEND_HELP = "Keep the genres of this model, such as `default`, and add yours."
_REPORT_HELP = "Write an HTML report with a confusion matrix and a map of the tracks."
CORPUS_HELP = (
    "Give a folder with one subfolder for each genre, a folder of tagged files, a CSV "
    "list, an M3U playlist, or a library of rekordbox, Traktor, Mixxx or Apple Music."
)

# Analysis. Without the explicit name, typer would take the metavar's spelling: --MODEL.
Model = Annotated[str, Option("--model", metavar="MODEL", help=_MODEL_HELP)]
OptionalModel = Annotated[str | None, Option("--model", metavar="MODEL", help=_MODEL_HELP)]
SilenceDb = Annotated[float | None, Option(metavar="DB", help=_SILENCE_HELP)]
BpmRange = Annotated[str | None, Option(metavar="LOW-HIGH", help=_BPM_HELP)]
NoFetch = Annotated[bool, Option("--no-fetch", envvar="GENRESTREAM_NO_FETCH", help=_NO_FETCH_HELP)]

# Output formats
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Csv = Annotated[bool, Option("--csv", help="Print CSV.")]
Chapters = Annotated[bool, Option("--chapters", help="Print the tracks as YouTube chapters.")]
Cue = Annotated[bool, Option("--cue", help="Print the tracks as a cue sheet.")]

# The history, and a period of it
Config = Annotated[Path | None, Option(metavar="FILE", help="Read this TOML configuration file.")]
File = Annotated[
    Path | None, Option(metavar="PATH", help="Use this history file instead of the usual one.")
]
Since = Annotated[str | None, Option(metavar="WHEN", help=_SINCE_HELP)]
Until = Annotated[str | None, Option(metavar="WHEN", help="End just before this date or time.")]
Zone = Annotated[str | None, Option(metavar="ZONE", help=_ZONE_HELP)]

# Training
Labels = Annotated[Literal["tags", "playlists", "folders"] | None, Option(help=_LABELS_HELP)]
Renames = Annotated[list[str] | None, Option("--rename", metavar="OLD=NEW", help=_RENAME_HELP)]
Folder = Annotated[
    Path | None, Option(metavar="DIR", help="Look in this folder for files that have moved.")
]
Recipe = Annotated[str | None, Option("--recipe", metavar="NAME", help=_RECIPE_HELP)]
Extend = Annotated[str | None, Option(metavar="MODEL", help=_EXTEND_HELP)]
FromScratch = Annotated[
    bool, Option("--from-scratch", help="Do not use the training statistics of the bundled model.")
]
Report = Annotated[Path | None, Option("--report", metavar="FILE", help=_REPORT_HELP)]
Select = Annotated[
    int | None,
    Option(min=1, metavar="N", help="Use only the N descriptors with the highest gain ratio."),
]


def without_none(**options: Any) -> dict[str, Any]:
    """Return the keyword arguments that are not None, which are the options that were given."""
    return {name: value for name, value in options.items() if value is not None}


def analysis_settings(silence_db: float | None, bpm_range: str | None) -> dict[str, Any]:
    """Return --silence-db and --bpm-range, if they were given, as keyword arguments of a Tagger."""
    if not bpm_range:
        return without_none(silence_db=silence_db)
    if not (limits := re.fullmatch(r"\s*(\d+\.?\d*)\s*[-–:,]\s*(\d+\.?\d*)\s*", bpm_range)):
        raise GenrestreamError("--bpm-range takes two numbers, such as 90-180")
    return without_none(silence_db=silence_db, bpm_range=(float(limits[1]), float(limits[2])))


def output_format(**flags: bool) -> str:
    """Return the name of the flag that is set, such as `json`, or else `table`.

    Raises GenrestreamError if more than one flag is set.
    """
    chosen = [name for name, is_set in flags.items() if is_set]
    if len(chosen) > 1:
        raise GenrestreamError(f"--{chosen[0]} and --{chosen[1]} exclude each other: give one")
    return chosen[0] if chosen else "table"


def history_path(file: Path | None, config: Path | None) -> Path:
    """Return the history file: --file, or else the one that --config names, or else the default."""
    from ..store.history import default_path

    if file or not config:
        return file or default_path()
    from ..service.config import load_history_settings

    return load_history_settings(config).file


def check_sources(named: list[str], known: list[str]) -> None:
    """Raise GenrestreamError if the user has named a source that the history does not know."""
    if unknown := [name for name in named if name not in known]:
        raise GenrestreamError(
            f"the history has no source {unknown[0]!r}: "
            f"it has {', '.join(known[:20]) or 'none yet'}"
        )
