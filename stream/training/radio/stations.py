"""The stations to learn from: those that the user names, and those that a tag finds."""

import asyncio
import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from ...common.urls import is_private_host, revealed, split_url
from ...errors import GenrestreamError
from ...sources.directory import Directory, Listing
from ...sources.files import File
from ...sources.kinds import make_source
from ...sources.radio import Radio
from ...sources.source import SourceSettings
from ...worker.channel import try_station
from ..corpus import Name, gist
from ..libraries.library import exact_name

FOUND_PER_TAG = 3
LOOKED_AT, TRIED = 40, 12  # of a tag's most voted stations
RECORDING_SPEED = 100_000.0


@dataclass(eq=False)
class TrainingStation:
    label: Name
    settings: SourceSettings
    name: str  # holds no secret
    status: str = "connecting"
    tracks: int = 0
    repeats: int = 0  # since the start of this run, as are the next two
    short: int = 0
    talk_s: float = 0.0

    @property
    def is_recording(self) -> bool:
        return not Radio.accepts(self.settings.input)

    @property
    def id(self) -> str:
        return hashlib.sha256(os.fsencode(self.settings.input)).hexdigest()[:16]


def named_station(argument: str, number: int = 1) -> TrainingStation:
    """From LABEL=URL, at that place in the command. Raises GenrestreamError."""
    label, _, address = argument.partition("=")
    if not (label.strip() and address) or re.match(r"\w+://", label):
        raise GenrestreamError("expected GENRE=URL for each station, such as amapiano=https://…")
    source = make_source(SourceSettings(revealed(address)))
    if isinstance(source, Radio):
        host = split_url(source.settings.input).hostname  # the rest may hold a secret
        return TrainingStation(_label(label), source.settings, f"{host} ({number})")
    if not isinstance(source, File):
        raise GenrestreamError("`learn` listens to stations' URLs, or to recordings of them")
    source.check()
    settings = SourceSettings(os.path.realpath(address), speed=RECORDING_SPEED)
    return TrainingStation(_label(label), settings, source.name)


def found_station(tag: str, url: str, name: str) -> TrainingStation:
    return TrainingStation(
        _label(tag), SourceSettings(url), name[:40] or split_url(url).hostname or ""
    )


async def find_stations(tag: str, other_tags: Sequence[str]) -> dict[str, str]:
    """Names by URL. A station with few tags is likelier to keep to this one."""
    directory, others = Directory(), set(map(gist, other_tags))
    listed = await directory.tagged(tag, LOOKED_AT)
    own = [station for station in listed if not others & set(map(gist, station.tags))]
    # One station is often listed for each of its bit rates.
    distinct = {_family(station): station for station in reversed(own)}
    candidates = sorted(distinct.values(), key=lambda s: (len(s.tags) // 3, -s.votes))[:TRIED]
    plays = await asyncio.gather(*(_plays(station.url, directory) for station in candidates))
    working = [station for station, ok in zip(candidates, plays, strict=True) if ok]
    if not working:
        only = " and has none of your other tags" if other_tags else ""
        raise GenrestreamError(
            f"the directory has no station with the tag {tag!r} that plays{only}: "
            f"look with `genrestream stations`, and name some as GENRE=URL"
        )
    return {station.url: station.name for station in working[:FOUND_PER_TAG]}


def _label(text: str) -> Name:
    return Name(*(exact_name(part, "a genre") for part in text.split(":", 1)))


def _family(station: Listing) -> str:
    return gist(re.sub(r"(?i)\b(\d+ ?k\w*|\d{2,3}|aac|mp3|ogg|opus|h[dq]|hls)\b", "", station.name))


async def _plays(url: str, directory: Directory) -> bool:
    if not directory.is_private and await is_private_host(split_url(url).hostname):
        return False
    try:
        await try_station(SourceSettings(url))
    except GenrestreamError:
        return False
    return True
