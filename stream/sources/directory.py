"""Searches Radio Browser, the public directory of stations, following the rules of its API."""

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
SEARCH_PATH = "/json/stations/search"
PAGE_SIZE, MOST_PAGES = 100, 20
MOST_SERVERS = 4  # to try before giving up
TIMEOUT_S = 10.0  # for each request
LARGEST_BYTES = 4_000_000
LONGEST_QUERY = 200

T = TypeVar("T")


class StationListing(NamedTuple):
    """One station that a search of the directory found."""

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
    """A client for the Radio Browser directory. Its methods raise GenrestreamError.

    The variable GENRESTREAM_DIRECTORY may list other servers to use. Anyone can add a station to a
    public directory, so stations at private addresses are left out, unless the directory is itself
    at a private address (`is_private`).
    """

    def __init__(self) -> None:
        self._servers = [url.rstrip("/") for url in os.getenv("GENRESTREAM_DIRECTORY", "").split()]
        self.is_private = any(is_private_name(split_url(url).hostname) for url in self._servers)

    async def search(self, words: str, most: int) -> list[StationListing]:
        """Return up to `most` working stations with `words` in a tag or the name, by votes."""
        if not 0 < len(words := " ".join(words.split())) <= LONGEST_QUERY:
            raise GenrestreamError(f"give a genre or a name, of up to {LONGEST_QUERY} letters")
        found = await self._query(most, tag=words.lower()) + await self._query(most, name=words)
        by_url = {listing.url: listing for listing in found}
        return sorted(by_url.values(), key=lambda listing: -listing.votes)[:most]

    async def search_by_tag(self, tag: str, most: int) -> list[StationListing]:
        """Return up to `most` working stations that have exactly this tag, most votes first."""
        return await self._query(most, tag=tag.lower(), tagExact="true")

    async def _query(self, most: int, **conditions: str) -> list[StationListing]:
        found: dict[str, StationListing] = {}
        query = conditions | {"hidebroken": "true", "order": "votes", "reverse": "true"}
        for page in range(MOST_PAGES):
            paged = query | {"offset": page * PAGE_SIZE, "limit": PAGE_SIZE}
            stations = await self._request(f"{SEARCH_PATH}?{urlencode(paged, errors='replace')}")
            for listing in filter(None, map(self._listing, stations)):
                found.setdefault(listing.url, listing)
            if len(found) >= most or len(stations) < PAGE_SIZE:
                break
        return [*found.values()][:most]

    async def _request(self, path: str) -> list[_Station]:
        """Request a list of stations. A server that fails moves to the end of the server list."""
        self._servers = self._servers or await _public_servers()
        for server in self._servers[:MOST_SERVERS]:
            try:
                return await _fetch(server + path, list[_Station])
            except GenrestreamError as error:
                failure = error
                self._servers.append(self._servers.pop(0))
        raise GenrestreamError(f"the directory of stations does not answer: {failure}")

    def _listing(self, station: _Station) -> StationListing | None:
        """Convert a station to a listing, or return None if it is broken or not allowed."""
        texts = (station.url, station.name, station.tags, station.countrycode, station.codec)
        url, name, tags, country, codec = (printable(text or "").strip() for text in texts)
        try:
            host = split_url(url).hostname
        except GenrestreamError:
            return None
        if not station.lastcheckok or (is_private_name(host) and not self.is_private):
            return None
        details = (country, codec, station.bitrate or 0, station.votes or 0)
        return StationListing(
            station.stationuuid, name, url, [*filter(None, tags.split(","))], *details
        )


async def _public_servers() -> list[str]:
    """Return the URLs of some of the directory's servers, in random order to spread the load."""
    names: list[str] = []
    with suppress(GenrestreamError):
        names = [*{s.name for s in await _fetch(f"{ANY_SERVER}/json/servers", list[_Server])}]
    random.shuffle(names)
    any_name = urlsplit(ANY_SERVER).hostname or ""
    return [ANY_SERVER.replace(any_name, name) for name in (*names[: MOST_SERVERS - 1], any_name)]


async def _fetch(url: str, kind: type[T]) -> T:
    from ..common.http_client import HttpClient  # slow to load, and seldom needed

    host = split_url(url).hostname
    try:
        async with asyncio.timeout(TIMEOUT_S), HttpClient() as client:
            body = await client.fetch(url, "a list of stations", LARGEST_BYTES)
        return msgspec.json.decode(body, type=kind, strict=False)
    except TimeoutError as error:
        raise GenrestreamError(f"{host} took more than {TIMEOUT_S:g} s") from error
    except (ValueError, RecursionError) as error:
        raise GenrestreamError(f"{host} sent something else than a list of stations") from error
