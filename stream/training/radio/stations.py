"""Chooses the stations to learn from: those that the user names, and those found by a tag."""

import asyncio
import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...common.urls import expand_reference, is_private_host, split_url
from ...errors import GenrestreamError
from ...events import distinct_names
from ...sources.directory import Directory, StationListing
from ...sources.files import File
from ...sources.kinds import make_source
from ...sources.radio import Radio
from ...sources.source import SourceSettings
from ...store.notebook import Notebook
from ...worker.channel import try_station
from ..corpus import LEAST_TRACKS, GenreName, normalise_spelling, resolve_labels
from ..libraries.library import validate_name
from ..recipes import Recipe

MOST_STATIONS = 100  # they all share one core
MOST_LISTED, MOST_TRIED, MOST_USED = 40, 12, 3  # stations for each tag
RECORDING_SPEED = 100_000.0  # play a file as fast as it can be analysed


@dataclass(eq=False)
class TrainingStation:
    """A station, or a recording of one, with its genre and counts of what it has played.

    `tracks` includes earlier runs. `repeats`, `jingles` and `talk_s` cover only this run.
    """

    label: GenreName
    settings: SourceSettings
    name: str  # safe to show, unlike the URL
    status: str = "connecting"
    tracks: int = 0
    repeats: int = 0
    jingles: int = 0
    talk_s: float = 0.0

    @property
    def is_recording(self) -> bool:
        return not Radio.accepts(self.settings.input)

    @property
    def id(self) -> str:
        return hashlib.sha256(os.fsencode(self.settings.input)).hexdigest()[:16]


def parse_station(argument: str, number: int = 1) -> TrainingStation:
    """Parse a GENRE=URL argument. `number` tells stations on the same host apart in messages.

    The URL may also be the path of a recording. Raises GenrestreamError for anything else.
    """
    label, _, address = argument.partition("=")
    if not (label.strip() and address) or re.match(r"\w+://", label):
        raise GenrestreamError("expected GENRE=URL for each station, such as amapiano=https://…")
    source = make_source(SourceSettings(expand_reference(address)))
    if isinstance(source, Radio):
        host = split_url(source.settings.input).hostname  # the rest may hold a secret
        return TrainingStation(_parse_label(label), source.settings, f"{host} ({number})")
    if not isinstance(source, File):
        raise GenrestreamError("`learn` listens to stations' URLs, or to recordings of them")
    source.check()
    settings = SourceSettings(os.path.realpath(address), speed=RECORDING_SPEED)
    return TrainingStation(_parse_label(label), settings, source.name)


def choose_stations(
    named: list[TrainingStation],
    tags: list[str],
    recipe: Recipe,
    notebook: Notebook,
    on_notice: Callable[[str], None],
) -> list[TrainingStation]:
    """Return the named stations and those found for each tag, with one spelling for each genre.

    The stations of each tag are saved in `notebook`, the progress file of `learn`, so that a
    resumed run uses the same stations. Raises GenrestreamError if these stations cannot make a
    model.
    """
    _check_genres([*(station.label.genre for station in named), *tags], recipe)
    stations, found = [*named], notebook.notes.found
    for tag in dict.fromkeys(tags):
        if tag not in found:
            on_notice(f"looking for stations with the tag {tag!r}")
            found[tag] = asyncio.run(_find_stations(tag, [*{*tags} - {tag}]))
        for url, name in found[tag].items():
            shown = name[:40] or split_url(url).hostname or ""
            stations.append(TrainingStation(_parse_label(tag), SourceSettings(url), shown))
    names = resolve_labels([station.label.genre for station in stations], (), recipe.known)
    for station in stations:
        genre, style = names[station.label.genre]
        if not genre:
            raise GenrestreamError(f"{station.label.genre!r} is not a genre: give another name")
        station.label = GenreName(distinct_names([genre])[0], station.label.style or style)
    if len({station.id for station in stations}) < len(stations):
        raise GenrestreamError("a station is given twice: give each one once, with one genre")
    if len(stations) > MOST_STATIONS:
        raise GenrestreamError(f"`learn` takes up to {MOST_STATIONS} stations")
    _check_genres([station.label.genre for station in stations], recipe)
    return stations


def warn_of_single_stations(stations: list[TrainingStation], warn: Callable[[str], None]) -> None:
    for label, size in Counter(station.label for station in stations).items():
        if size == 1:
            warn(f"{label} has one station, so the model may learn its sound instead of the genre")


def _check_genres(genres: list[str], recipe: Recipe) -> None:
    if len(recipe.genres(genres)) < 2:
        raise GenrestreamError("a model takes two genres: name another, or add --extend default")
    recipe.check(dict.fromkeys(genres, LEAST_TRACKS))


async def _find_stations(tag: str, other_tags: Sequence[str]) -> dict[str, str]:
    """Return the names, by URL, of a few working stations that have `tag` but no `other_tags`.

    Stations with few tags come first, since they are more likely to play only this genre. Raises
    GenrestreamError if there is no such station.
    """
    directory, others = Directory(), set(map(normalise_spelling, other_tags))
    listed = await directory.search_by_tag(tag, MOST_LISTED)
    exclusive = [
        station for station in listed if not others & set(map(normalise_spelling, station.tags))
    ]
    # One station is often listed for each of its bit rates.
    distinct = {_base_name(station): station for station in reversed(exclusive)}
    candidates = sorted(distinct.values(), key=lambda s: (len(s.tags) // 3, -s.votes))[:MOST_TRIED]
    plays = await asyncio.gather(*(_is_playable(station.url, directory) for station in candidates))
    working = [station for station, ok in zip(candidates, plays, strict=True) if ok]
    if not working:
        only = " and has none of your other tags" if other_tags else ""
        raise GenrestreamError(
            f"the directory has no station with the tag {tag!r} that plays{only}: "
            f"look with `genrestream stations`, and name some as GENRE=URL"
        )
    return {station.url: station.name for station in working[:MOST_USED]}


def _parse_label(text: str) -> GenreName:
    return GenreName(*(validate_name(part, "a genre") for part in text.split(":", 1)))


def _base_name(station: StationListing) -> str:
    """Return a station's simplified name, without any bit rate or codec."""
    return normalise_spelling(
        re.sub(r"(?i)\b(\d+ ?k\w*|\d{2,3}|aac|mp3|ogg|opus|h[dq]|hls)\b", "", station.name)
    )


async def _is_playable(url: str, directory: Directory) -> bool:
    """Return whether the URL delivers audio. A private host from a public directory is refused."""
    if not directory.is_private and await is_private_host(split_url(url).hostname):
        return False
    try:
        await try_station(SourceSettings(url))
    except GenrestreamError:
        return False
    return True
