"""Signing in, and the sources. For any method but GET, the guard has made sure of the owner."""

from asyncio import shield  # half of a change must not stay
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..common.text import tidy_title
from ..common.urls import split_url, without_secrets
from ..service.config import ADDED_KEYS
from ..service.stations import AddedStations
from ..sources.directory import Directory
from .access import SIGN_IN
from .endpoints import NO_SOURCE, access_of, body_of, json, live_state_of, supervisor_of
from .pages import overlay_file

SHOWN_KEYS = [key for key in ADDED_KEYS if key not in ("input", "model")]  # they may be secrets
FOUND_STATIONS = 30


class Search(msgspec.Struct, forbid_unknown_fields=True):
    words: str


class Titled(msgspec.Struct, forbid_unknown_fields=True):
    title: str | None
    artist: str | None = None


class Overlay(msgspec.Struct, forbid_unknown_fields=True):
    url: str


async def sign_in(request: Request) -> Response:
    access = access_of(request)
    access.spend_key(request)
    return json({"token": access.owner_token, "read_token": access.token})


async def sources(request: Request) -> Response:
    if request.method != "POST":
        return json({"sources": [_described(request, n) for n in live_state_of(request).stations]})
    table = await _table(request)
    if not isinstance(name := table.pop("name", None), str | None):
        raise HTTPException(400, "`name`: expected text")
    return _created(request, await shield(_additions(request).put(name, table, replace=False)))


async def source(request: Request) -> Response:
    name = request.path_params["name"]
    exists = name in live_state_of(request).stations
    if request.method == "PUT":
        await shield(_additions(request).put(name, await _keys(request, name), replace=True))
        return json(_described(request, name)) if exists else _created(request, name)
    if not exists:
        raise HTTPException(404, NO_SOURCE)
    if request.method == "DELETE":
        await shield(_additions(request).remove(name))
        return Response(status_code=204)
    if request.method == "PATCH":
        await shield(_additions(request).patch(name, await _keys(request, name)))
    return json(_described(request, name))


async def trial(request: Request) -> Response:
    answer = await _additions(request).try_out(await _table(request))
    reason = answer.refusal and without_secrets(answer.refusal)
    return json({"plays": not reason, "reason": reason, "title": answer.title})


async def search(request: Request) -> Response:
    """A POST, since it makes the daemon ask another host, which only the owner may do."""
    found = await Directory().search((await body_of(request, Search)).words, FOUND_STATIONS)
    return json({"stations": [station._asdict() for station in found]})


async def title(request: Request) -> Response:
    if (name := request.path_params["name"]) not in live_state_of(request).stations:
        raise HTTPException(404, NO_SOURCE)
    given = await body_of(request, Titled)
    artist, song = map(tidy_title, (given.artist, given.title))
    supervisor_of(request).retitle(
        name, "API", tidy_title(f"{artist} - {song}") if artist and song else song
    )
    return Response(status_code=204)


async def reload(request: Request) -> Response:
    needs_restart = await shield(supervisor_of(request).reload())
    return json({"sources": len(live_state_of(request).stations), "needs_restart": needs_restart})


async def push_token(request: Request) -> Response:
    return json({"token": access_of(request).push_token})


async def overlay(request: Request) -> Response:
    """The overlay as one file, which holds the read token."""
    address = split_url((await body_of(request, Overlay)).url)
    options = dict(parse_qsl(address.query))
    query = {"source": options.get("source", ""), "token": access_of(request).token}
    query = {name: value for name, value in query.items() if value}
    return json({"html": overlay_file(address._replace(query=urlencode(query)).geturl(), options)})


def _additions(request: Request) -> AddedStations:
    additions: AddedStations = request.app.state.additions
    return additions


def _described(request: Request, name: str) -> dict[str, object]:
    """Without its input, which may hold a password."""
    if not (station := live_state_of(request).stations.get(name)):
        raise HTTPException(404, NO_SOURCE)
    return {
        "name": name,
        "added": station.added,
        "kept": not station.added or _additions(request).kept,
        "model": station.model.name.name,
        "status": station.status.status,
        "reason": station.status.reason,
        "settings": {key: getattr(station.settings, key) for key in SHOWN_KEYS},
    }


def _created(request: Request, name: str) -> Response:
    return json(_described(request, name), 201, {"Location": f"/api/sources/{quote(name)}"})


async def _table(request: Request) -> dict[str, Any]:
    return await body_of(request, dict[str, Any])


async def _keys(request: Request, name: str) -> dict[str, Any]:
    table = await _table(request)
    if table.pop("name", None) not in (name, None):
        raise HTTPException(400, "`name` differs from the address: a source cannot be renamed")
    return table


ROUTES = [
    Route(SIGN_IN, sign_in, methods=["POST"]),
    Route("/api/sources", sources, methods=["GET", "POST"]),
    Route("/api/sources/{name}", source, methods=["GET", "PUT", "PATCH", "DELETE"]),
    Route("/api/sources/{name}/title", title, methods=["PUT"]),
    Route("/api/reload", reload, methods=["POST"]),
    Route("/api/push-token", push_token, methods=["POST"]),
    Route("/api/overlays", overlay, methods=["POST"]),
    Route("/api/trials", trial, methods=["POST"]),
    Route("/api/searches", search, methods=["POST"]),
]
