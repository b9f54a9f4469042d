"""Runs `learn`: shows what each station has given, and then how good the model is."""

import asyncio
import signal
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from itertools import count
from pathlib import Path

import typer
from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from ..common.text import clock, percent, printable
from ..errors import GenrestreamError
from ..events import distinct_names
from ..store.notebook import Notebook
from ..tagging.tagger import warm_up
from ..training.corpus import LEAST_TRACKS, Name, names_of
from ..training.radio.fitting import LabelScore, fit, harvest
from ..training.radio.listener import Listener
from ..training.radio.stations import TrainingStation, find_stations, found_station, named_station
from ..training.recipes import Recipe
from .console import announce_compilation, print_json, print_table, report, waiting
from .libraries import choose_recipe
from .options import model_destination
from .train import written

MOST_STATIONS = 100  # they share one core
HEADER = ("genre", "station", "tracks", "repeats", "jingles", "talk", "status")


def run(
    arguments: list[str],
    tags: list[str],
    seconds: float,
    output: Path,
    extend: str | None,
    recipe_name: str | None,
    *,
    json: bool,
    no_fetch: bool,
) -> None:
    stations, notebook = [*map(named_station, arguments, count(1))], Notebook(output)
    recipe = _recipe(notebook, extend, recipe_name, no_fetch)
    assert recipe.base
    _check_genres([*(station.label.genre for station in stations), *tags], recipe)
    for tag in dict.fromkeys(tags):
        if tag not in notebook.notes.found:
            report(f"looking for stations with the tag {tag!r}")
            notebook.notes.found[tag] = asyncio.run(find_stations(tag, [*{*tags} - {tag}]))
        stations += [found_station(tag, *own) for own in notebook.notes.found[tag].items()]
    _settle_labels(stations, recipe)
    model_destination(output, recipe.genres(station.label.genre for station in stations))
    for label, size in Counter(station.label for station in stations).items():
        if size == 1:
            report(f"{label} has one station, whose own sound may be learned in place of the genre")
    announce_compilation()
    warm_up(recipe.base)  # compiling would hold up the stations, and Ctrl-C
    listener = Listener(stations, recipe.base, notebook)
    if others := sum(entry.station not in listener.stations for entry in notebook.entries()):
        report(f"{others} tracks from before are not used: their stations' URLs are not given")
    if listener.waiting(seconds):
        _listen(listener, notebook, seconds)
    _check_tracks(stations)
    with waiting("Fitting"):
        model, scores = fit(recipe, harvest(listener.entries(), listener.stations, recipe.base))
    model.save(model_destination(output, model.genres))
    tracks = sum(score.tracks - score.off_format for score in scores.values())
    if json:
        labels = {str(name): asdict(score) for name, score in scores.items()}
        facts = {"model": str(output), "genres": model.genres, "tracks": tracks}
        return print_json(facts | {"recipe": recipe.name, "labels": labels})
    _print_scores(scores)
    return print(written(output, tracks))


def _recipe(notebook: Notebook, extend: str | None, name: str | None, no_fetch: bool) -> Recipe:
    """`default` stays what it was at the first run: tracks cannot be heard again."""
    if first := notebook.notes.recipe:
        extend = first if extend == "default" else extend
        name = first if not extend and name in (None, "default") else name
    recipe = choose_recipe(name, extend, False, no_fetch)
    if not recipe.base:
        raise GenrestreamError("`learn` takes the recipe default, deep, neural or light")
    if first not in (None, recipe.name):
        raise GenrestreamError(
            f"{notebook.path} was heard as `{first}`: keep to that, or choose another name"
        )
    notebook.notes.recipe = recipe.name
    return recipe


def _settle_labels(stations: list[TrainingStation], recipe: Recipe) -> None:
    names = names_of([station.label.genre for station in stations], (), recipe.known)
    for station in stations:
        genre, style = names[station.label.genre]
        if not genre:
            raise GenrestreamError(f"{station.label.genre!r} stands for no genre: name one")
        station.label = Name(distinct_names([genre])[0], station.label.style or style)
    if len({station.id for station in stations}) < len(stations):
        raise GenrestreamError("a station is given twice: give each one once, with one genre")
    if len(stations) > MOST_STATIONS:
        raise GenrestreamError(f"`learn` takes up to {MOST_STATIONS} stations")
    _check_genres([station.label.genre for station in stations], recipe)


def _check_genres(genres: list[str], recipe: Recipe) -> None:
    if len(recipe.genres(genres)) < 2:
        raise GenrestreamError("a model takes two genres: name another, or add --extend default")
    recipe.check(dict.fromkeys(genres, LEAST_TRACKS))


def _listen(listener: Listener, notebook: Notebook, seconds: float) -> None:
    def passed() -> str:
        return f"{clock(min(notebook.notes.seconds, seconds))} of {clock(seconds)}"

    if notebook.notes.seconds:
        report(f"going on after {passed()}, as {notebook.path} has it")
    notebook.save_notes()
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        with _showing([*listener.stations.values()], passed) as show:
            asyncio.run(listener.run(seconds, show))
    except KeyboardInterrupt:
        report(f"stopped after {passed()}: the same command goes on, and `--for 0` fits at once")
        raise typer.Exit(130) from None


@contextmanager
def _showing(
    stations: list[TrainingStation], passed: Callable[[], str]
) -> Iterator[Callable[[], None]]:
    """A table on a terminal, and elsewhere a line for each change."""

    def table() -> Table:
        shown = Table(*HEADER, caption=f"{passed()}. Ctrl-C keeps all that was heard.", box=None)
        for s in stations:
            cells = (s.label, s.name, s.tracks, s.repeats, s.short, clock(s.talk_s), s.status)
            shown.add_row(*(Text(printable(cell)) for cell in cells))
        return shown

    def lines() -> None:
        for s in stations:
            if told.get(s) != (line := f"{s.label}: {s.name}: {s.tracks} tracks; {s.status}"):
                told[s] = line
                report(line)

    told: dict[TrainingStation, str] = {}
    if not sys.stderr.isatty():
        yield lines
        return
    with Live(table(), console=Console(stderr=True), auto_refresh=False) as live:
        yield lambda: live.update(table(), refresh=True)


def _check_tracks(stations: list[TrainingStation]) -> None:
    counts = Counter[Name]()
    for station in stations:
        counts[station.label] += station.tracks
    if few := [f"{label} has {n}" for label, n in counts.items() if n < LEAST_TRACKS]:
        silent = [f"; {s.name} is {s.status}" for s in stations if s.status.startswith("stalled")]
        causes = ", ".join(few) + "".join(silent[:3])
        raise GenrestreamError(
            f"a genre needs {LEAST_TRACKS} different tracks, and {causes}: "
            f"nothing is lost, so go on with a longer --for, or with other stations"
        )


def _print_scores(scores: dict[Name, LabelScore]) -> None:
    def accuracy(score: LabelScore) -> str:
        if score.held_out:
            return f"{percent(score.right / score.held_out)} of {score.held_out}"
        return "unknown: it has one station" if score.stations == 1 else "unknown: too few tracks"

    rows = ((n, s.stations, s.tracks, s.off_format, accuracy(s)) for n, s in scores.items())
    print_table(("genre", "stations", "tracks", "off format", "right on a held-out station"), rows)
    if held_out := sum(score.held_out for score in scores.values()):
        right = sum(score.right for score in scores.values())
        print(
            f"\nRight on {percent(right / held_out)} of {held_out} tracks from held-out stations. "
            f"Their tracks that are off the format count too, so the model is a little better."
        )
    if unscored := sum(s.tracks - s.held_out for s in scores.values() if s.stations > 1):
        print(
            f"{unscored} are not scored: the other stations gave too few tracks, or their artists."
        )
