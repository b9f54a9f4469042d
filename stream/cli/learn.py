"""The command `genrestream learn`."""

import re
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from ..common.calendars import UNITS_S
from ..common.text import format_duration, format_percent, printable
from ..errors import GenrestreamError
from . import options
from .console import announce_compilation, print_json, print_table, report, spinner
from .destinations import check_model_path

if TYPE_CHECKING:
    from ..training.corpus import GenreName
    from ..training.radio.fitting import LabelScore
    from ..training.radio.listener import Listener
    from ..training.radio.stations import TrainingStation

_DURATION_PART = r"(\d{1,6}(?:\.\d+)?) ?(s|m|h|d|w)(?:ec|in|ours?|r|ays?)?s? ?"
_COLUMNS = ("genre", "station", "tracks", "repeats", "jingles", "talk", "status")
_STATIONS_HELP = "Give a genre and a station that plays it. Two or more for each genre are best."
_TAG_HELP = "Find stations of this genre in the Radio Browser directory. You can repeat this."
_FOR_HELP = "Listen for this long in total, such as 90m or 6h. Earlier runs count too."
_RECIPE_HELP = "Train with this method: default, deep, neural or light."


def learn(
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="Write the model here.")],
    urls: Annotated[list[str] | None, Argument(metavar="GENRE=URL...", help=_STATIONS_HELP)] = None,
    tags: Annotated[list[str] | None, Option("--tag", metavar="TAG", help=_TAG_HELP)] = None,
    duration: Annotated[str, Option("--for", metavar="TIME", help=_FOR_HELP)] = "6h",
    extend: options.Extend = None,
    recipe_name: Annotated[
        str | None, Option("--recipe", metavar="NAME", help=_RECIPE_HELP)
    ] = None,
    json: options.Json = False,
    no_fetch: options.NoFetch = False,
) -> None:
    """Train a model by listening to radio stations.

    Each station should play one genre. No audio is saved. You can stop with Ctrl-C, and run the
    same command later to continue.

    \b
    Examples:
      genrestream learn --tag amapiano --extend default -o radio.npz
      genrestream learn salsa=URL1 salsa=URL2 tango=URL3 tango=URL4 -o latin.npz
    """
    if not (urls or tags):
        raise GenrestreamError("name some stations as GENRE=URL, or a genre with --tag")
    seconds = _parse_duration(duration)
    from ..store.notebook import Notebook
    from ..tagging.tagger import warm_up
    from ..training.radio import fitting
    from ..training.radio.listener import Listener
    from ..training.radio.stations import choose_stations, parse_station, warn_of_single_stations
    from .libraries import choose_recipe, saved_model_message

    named = [parse_station(argument, number) for number, argument in enumerate(urls or (), 1)]
    notebook = Notebook(output)
    recipe = fitting.resume_recipe(
        notebook, recipe_name, extend, lambda name, base: choose_recipe(name, base, False, no_fetch)
    )
    assert recipe.base
    stations = choose_stations(named, tags or [], recipe, notebook, report)
    check_model_path(output, recipe.genres(station.label.genre for station in stations))
    warn_of_single_stations(stations, report)
    announce_compilation()
    warm_up(recipe.base)  # compiling later would delay the stations' audio, and Ctrl-C
    listener = Listener(stations, recipe.base, notebook)
    if unused := sum(entry.station not in listener.stations for entry in notebook.entries()):
        report(f"{unused} tracks from earlier runs are not used: their stations are not given")
    if listener.unfinished_stations(seconds):
        _listen(listener, seconds)
    fitting.check_track_counts(stations)
    with spinner("Fitting"):
        heard = fitting.collect_tracks(listener.entries(), listener.stations, recipe.base)
        model, scores = fitting.fit(recipe, heard)
    check_model_path(output, model.genres)  # another run may have written the file meanwhile
    model.save(output)
    tracks = sum(score.tracks - score.off_format for score in scores.values())
    if json:
        labels = {str(name): asdict(score) for name, score in scores.items()}
        facts = {"model": str(output), "genres": model.genres, "tracks": tracks}
        print_json(facts | {"recipe": recipe.name, "labels": labels})
    else:
        _print_scores(scores)
        print(saved_model_message(output, tracks))


def _parse_duration(text: str) -> float:
    """Return the seconds in a length of time such as `1h30m`."""
    if not re.fullmatch(f"0|(?:{_DURATION_PART})+", text := text.strip().lower()):
        raise GenrestreamError("--for takes a length of time, such as 6h, 90m or 1h30m")
    units_s = UNITS_S | {"s": 1}
    return sum(float(number) * units_s[unit] for number, unit in re.findall(_DURATION_PART, text))


def _listen(listener: "Listener", seconds: float) -> None:
    """Listen until this and earlier runs of `learn` total `seconds`. Ctrl-C exits with 130."""
    import asyncio

    def elapsed() -> str:
        return (
            f"{format_duration(min(notebook.notes.seconds, seconds))} of {format_duration(seconds)}"
        )

    notebook = listener.notebook
    if notebook.notes.seconds:
        report(f"continuing after {elapsed()}, with the tracks in {notebook.path}")
    notebook.save_notes()
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        with _station_display([*listener.stations.values()], elapsed) as refresh:
            asyncio.run(listener.run(seconds, refresh))
    except KeyboardInterrupt:
        advice = "run the same command to continue, or add `--for 0` to train the model now"
        report(f"stopped after {elapsed()}: {advice}")
        raise Exit(130) from None


@contextmanager
def _station_display(
    stations: list["TrainingStation"], elapsed: Callable[[], str]
) -> Iterator[Callable[[], None]]:
    """Show each station's progress, and yield a function that refreshes the display.

    A terminal gets a live table. Any other output gets one line for each change.
    """
    from rich.console import Console
    from rich.live import Live
    from rich.table import Table
    from rich.text import Text

    def make_table() -> Table:
        table = Table(*_COLUMNS, caption=f"{elapsed()}. Ctrl-C keeps all that was heard.", box=None)
        for s in stations:
            cells = (
                s.label,
                s.name,
                s.tracks,
                s.repeats,
                s.jingles,
                format_duration(s.talk_s),
                s.status,
            )
            table.add_row(*(Text(printable(cell)) for cell in cells))
        return table

    def print_changes() -> None:
        for s in stations:
            if printed.get(s) != (line := f"{s.label}: {s.name}: {s.tracks} tracks; {s.status}"):
                printed[s] = line
                report(line)

    printed: dict[TrainingStation, str] = {}
    if not sys.stderr.isatty():
        yield print_changes
        return
    with Live(make_table(), console=Console(stderr=True), auto_refresh=False) as live:
        yield lambda: live.update(make_table(), refresh=True)


def _print_scores(scores: dict["GenreName", "LabelScore"]) -> None:
    def accuracy(score: "LabelScore") -> str:
        if score.held_out:
            return f"{format_percent(score.right / score.held_out)} of {score.held_out}"
        return "unknown: it has one station" if score.stations == 1 else "unknown: too few tracks"

    rows = ((n, s.stations, s.tracks, s.off_format, accuracy(s)) for n, s in scores.items())
    print_table(("genre", "stations", "tracks", "off format", "right on a held-out station"), rows)
    if held_out := sum(score.held_out for score in scores.values()):
        right = sum(score.right for score in scores.values())
        print(
            f"\nRight on {format_percent(right / held_out)} of {held_out} "
            "tracks from held-out stations. "
            f"This includes off-format tracks, so the true accuracy is a little higher."
        )
    if unscored := sum(s.tracks - s.held_out for s in scores.values() if s.stations > 1):
        reason = "the other stations played the same artists, or too few tracks"
        print(f"{unscored} tracks are not scored: {reason}.")
