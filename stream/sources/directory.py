"""Searches Radio Browser, the public directory of stations, by the rules of its API."""

import asyncio
import os
import random
from contextlib import suppress
from typing import NamedTuple, TypeVar
from urllib.parse import urlencode, urlsplit

import msgspec

from ..common.text import printable
from ..common.urls import is_private_name, split_url
from ..errors import GenrestreamError

ANY_SERVER = "https://all.api.radio-browser.info"
PAGE, MOST_PAGES = 100, 20
MOST_SERVERS = 4  # that are tried
PATIENCE_S = 10.0  # with each
LARGEST_BYTES = 4_000_000
LONGEST_WORDS = 200

Kind = TypeVar("Kind")


class Listing(NamedTuple):
    id: str
    name: str
    url: str
    tags: list[str]
    country: str
    codec: str
    bitrate: int  # kbit/s; 0 if unknown
    votes: int


class _Server(msgspec.Struct):
    name: str


class _Station(msgspec.Struct):
    stationuuid: str
    name: str | None = None
    url: str | None = None
    tags: str | None = None
    countrycode: str | None = None
    codec: str | None = None
    bitrate: int | None = None
    votes: int | None = None
    lastcheckok: int | None = 1


class Directory:
    """Every method raises GenrestreamError. GENRESTREAM_DIRECTORY may name other servers."""

    def __init__(self) -> None:
        self._servers = [url.rstrip("/") for url in os.getenv("GENRESTREAM_DIRECTORY", "").split()]
        # Anyone can add a station, so a public directory must not point at our own network.
        self.is_private = any(is_private_name(split_url(url).hostname) for url in self._servers)

    async def search(self, words: str, most: int) -> list[Listing]:
        """Stations that work, with those words in a tag or their name; the most voted first."""
        if not 0 < len(words := " ".join(words.split())) <= LONGEST_WORDS:
            raise GenrestreamError(f"give a genre or a name, of up to {LONGEST_WORDS} letters")
        found = await self._first(most, tag=words.lower()) + await self._first(most, name=words)
        return sorted({own.url: own for own in found}.values(), key=lambda own: -own.votes)[:most]

    async def tagged(self, tag: str, most: int) -> list[Listing]:
        return await self._first(most, tag=tag.lower(), tagExact="true")

    async def _first(self, most: int, **conditions: str) -> list[Listing]:
        found: dict[str, Listing] = {}
        query = conditions | {"hidebroken": "true", "order": "votes", "reverse": "true"}
        for page in range(MOST_PAGES):
            paged = urlencode(query | {"offset": page * PAGE, "limit": PAGE}, errors="replace")
            stations = await self._ask(f"/json/stations/search?{paged}")
            for listing in filter(None, map(self._listing, stations)):
                found.setdefault(listing.url, listing)
            if len(found) >= most or len(stations) < PAGE:
                break
        return [*found.values()][:most]

    async def _ask(self, path: str) -> list[_Station]:
        self._servers = self._servers or await _public_servers()
        for server in self._servers[:MOST_SERVERS]:
            try:
                return await _fetch(server + path, list[_Station])
            except GenrestreamError as error:
                failure = error
                self._servers.append(self._servers.pop(0))
        raise GenrestreamError(f"the directory of stations does not answer: {failure}")

    def _listing(self, station: _Station) -> Listing | None:
        url, name, tags, country, codec = (
            printable(text or "").strip()
            for text in (
                station.url,
                station.name,
                station.tags,
                station.countrycode,
                station.codec,
            )
        )
        with suppress(GenrestreamError):
            if station.lastcheckok and (
                self.is_private >= is_private_name(split_url(url).hostname)
            ):
                facts = (country, codec, station.bitrate or 0, station.votes or 0)
                return Listing(
                    station.stationuuid, name, url, [*filter(None, tags.split(","))], *facts
                )
        return None


async def _public_servers() -> list[str]:
    """In random order, to spread the load."""
    names: list[str] = []
    with suppress(GenrestreamError):
        names = [*{s.name for s in await _fetch(f"{ANY_SERVER}/json/servers", list[_Server])}]
    random.shuffle(names)
    any_name = urlsplit(ANY_SERVER).hostname or ""
    return [ANY_SERVER.replace(any_name, name) for name in (*names[: MOST_SERVERS - 1], any_name)]


async def _fetch(url: str, kind: type[Kind]) -> Kind:
    from ..common.http_client import HttpClient  # slow to load, and seldom needed

    host = split_url(url).hostname
    try:
        async with asyncio.timeout(PATIENCE_S), HttpClient() as client:
            body = await client.fetch(url, "a list of stations", LARGEST_BYTES)
        return msgspec.json.decode(body, type=kind, strict=False)
    except TimeoutError as error:
        raise GenrestreamError(f"{host} took more than {PATIENCE_S:g} s") from error
    except (ValueError, RecursionError) as error:
        raise GenrestreamError(f"{host} sent something else than a list of stations") from error
