"""The routes that manage the daemon: signing in, its sources, reloading and tests.

For any method but GET, the guard in `app` has already checked that the owner sent the request.
Changes run under `asyncio.shield`, so that a cancelled request cannot leave one half done.
"""

import asyncio
from datetime import UTC, datetime
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..common.text import tidy_title
from ..common.timing import new_id
from ..common.urls import split_url, without_secrets
from ..errors import GenrestreamError
from ..events import Alert, Status
from ..outputs import Output
from ..outputs.notices import alert_message
from ..service.config import API_SOURCE_KEYS
from ..service.stations import StationManager
from ..sources.directory import Directory
from ..store.records import QueuedMessage
from .access import SIGN_IN
from .endpoints import NO_SOURCE, access_of, json, live_state_of, read_json, supervisor_of
from .pages import overlay_file

# The input and the model's path may be secret.
SHOWN_KEYS = [key for key in API_SOURCE_KEYS if key not in ("input", "model")]
MAX_SEARCH_RESULTS = 30
ALERT_TEST_TIMEOUT_S = 30


class _SearchBody(msgspec.Struct, forbid_unknown_fields=True):
    words: str


class _TitleBody(msgspec.Struct, forbid_unknown_fields=True):
    title: str | None
    artist: str | None = None


class _OverlayBody(msgspec.Struct, forbid_unknown_fields=True):
    url: str


async def sign_in(request: Request) -> Response:
    """Exchange the key from a sign-in link for the owner's token and the read token."""
    access = access_of(request)
    access.spend_key(request)
    return json({"token": access.owner_token, "read_token": access.token})


async def sources(request: Request) -> Response:
    """List the sources (GET), or add a station (POST)."""
    if request.method != "POST":
        names = live_state_of(request).stations
        return json({"sources": [_source_object(request, name) for name in names]})
    table = await _read_table(request)
    if not isinstance(name := table.pop("name", None), str | None):
        raise HTTPException(400, "`name`: expected text")
    name = await asyncio.shield(_station_manager(request).put(name, table, replace=False))
    return _created(request, name)


async def source(request: Request) -> Response:
    """Describe one source (GET), or PUT, PATCH or DELETE a station added through the API."""
    name, manager = request.path_params["name"], _station_manager(request)
    exists = name in live_state_of(request).stations
    if request.method == "PUT":
        await asyncio.shield(manager.put(name, await _read_settings(request, name), replace=True))
        return json(_source_object(request, name)) if exists else _created(request, name)
    if not exists:
        raise HTTPException(404, NO_SOURCE)
    if request.method == "DELETE":
        await asyncio.shield(manager.remove(name))
        return Response(status_code=204)
    if request.method == "PATCH":
        await asyncio.shield(manager.patch(name, await _read_settings(request, name)))
    return json(_source_object(request, name))


async def try_station(request: Request) -> Response:
    """Report whether a station plays, without adding it."""
    answer = await _station_manager(request).test_station(await _read_table(request))
    reason = answer.refusal and without_secrets(answer.refusal)
    return json({"plays": not reason, "reason": reason, "title": answer.title})


async def search_directory(request: Request) -> Response:
    """Search the public directory of radio stations.

    This is a POST because it makes the daemon contact another host, which only the owner may do.
    """
    body = await read_json(request, _SearchBody)
    found = await Directory().search(body.words, MAX_SEARCH_RESULTS)
    return json({"stations": [station._asdict() for station in found]})


async def set_title(request: Request) -> Response:
    """Override the title of what a source is playing. A null title removes the override."""
    if (name := request.path_params["name"]) not in live_state_of(request).stations:
        raise HTTPException(404, NO_SOURCE)
    body = await read_json(request, _TitleBody)
    artist, song = map(tidy_title, (body.artist, body.title))
    title = tidy_title(f"{artist} - {song}") if artist and song else song
    supervisor_of(request).retitle(name, "API", title)
    return Response(status_code=204)


async def reload(request: Request) -> Response:
    """Reload the configuration file."""
    needs_restart = await asyncio.shield(supervisor_of(request).reload())
    return json({"sources": len(live_state_of(request).stations), "needs_restart": needs_restart})


async def push_token(request: Request) -> Response:
    """Return the token for sending audio. This is a POST so that only the owner gets it."""
    return json({"token": access_of(request).push_token})


async def make_overlay_file(request: Request) -> Response:
    """Return the overlay as one self-contained HTML file, which includes the read token."""
    address = split_url((await read_json(request, _OverlayBody)).url)
    options = dict(parse_qsl(address.query))
    query = {"source": options.get("source", ""), "token": access_of(request).token}
    query = {name: value for name, value in query.items() if value}
    return json({"html": overlay_file(address._replace(query=urlencode(query)).geturl(), options)})


async def test_alert_outputs(request: Request) -> Response:
    """Send a test alert through every output that sends alerts, and return each result."""
    now = datetime.now(UTC)
    reason = "This is a test: genrestream's alerts reach you."
    alert = Alert(new_id(now.timestamp()), "test", "test", now, now, reason, recovered=True)
    message = alert_message(alert, Status("test", now, "live"))
    senders = [output for output in supervisor_of(request).outputs if output.name]
    results = await asyncio.gather(*(_send_test(output, message) for output in senders))
    return json({"outputs": results})


async def _send_test(output: Output, message: QueuedMessage) -> dict[str, object]:
    """Send a test message through one output, and return the output's name and any problem."""
    problem = None
    try:
        await asyncio.wait_for(output.test(message), ALERT_TEST_TIMEOUT_S)
    except (GenrestreamError, TimeoutError) as error:
        problem = without_secrets(str(error)) or f"no answer in {ALERT_TEST_TIMEOUT_S} s"
    return {"name": output.name, "problem": problem}


def _station_manager(request: Request) -> StationManager:
    station_manager: StationManager = request.app.state.station_manager
    return station_manager


def _source_object(request: Request, name: str) -> dict[str, object]:
    """Return a source's JSON object. Its input is left out, because it may hold a password."""
    if not (station := live_state_of(request).stations.get(name)):
        raise HTTPException(404, NO_SOURCE)
    return {
        "name": name,
        "added": station.added,
        "kept": not station.added or _station_manager(request).kept,
        "model": station.model.name.name,
        "status": station.status.status,
        "reason": station.status.reason,
        "settings": {key: getattr(station.settings, key) for key in SHOWN_KEYS},
    }


def _created(request: Request, name: str) -> Response:
    """Return the 201 response for a station that was just added."""
    return json(_source_object(request, name), 201, {"Location": f"/api/sources/{quote(name)}"})


async def _read_table(request: Request) -> dict[str, Any]:
    return await read_json(request, dict[str, Any])


async def _read_settings(request: Request, name: str) -> dict[str, Any]:
    """Return the station settings in the request's body, refusing any attempt to rename it."""
    table = await _read_table(request)
    if table.pop("name", None) not in (name, None):
        raise HTTPException(400, "`name` differs from the address: a source cannot be renamed")
    return table


ROUTES = [
    Route(SIGN_IN, sign_in, methods=["POST"]),
    Route("/api/sources", sources, methods=["GET", "POST"]),
    Route("/api/sources/{name}", source, methods=["GET", "PUT", "PATCH", "DELETE"]),
    Route("/api/sources/{name}/title", set_title, methods=["PUT"]),
    Route("/api/reload", reload, methods=["POST"]),
    Route("/api/alerts/test", test_alert_outputs, methods=["POST"]),
    Route("/api/push-token", push_token, methods=["POST"]),
    Route("/api/overlays", make_overlay_file, methods=["POST"]),
    Route("/api/trials", try_station, methods=["POST"]),
    Route("/api/searches", search_directory, methods=["POST"]),
]
