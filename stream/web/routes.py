"""The routes that serve the pages and the live state. None of them reads the history."""

import time

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from ..outputs.live_state import LiveState
from ..sources.push import Push
from .endpoints import NO_SOURCE, access_of, json, live_state_of, requested_sources
from .pages import ASSETS, PAGES, overlay_page, parse_overlay_options, read_static


async def page(request: Request) -> Response:
    """Serve the HTML page for the request's path."""
    return HTMLResponse(read_static(PAGES[request.scope["path"]]))


async def overlay(request: Request) -> Response:
    """Serve the overlay page with the options in the query.

    An invalid option is ignored, so that no error appears on a video stream. It is reported in the
    Live tab of the main web page.
    """
    options, problems = parse_overlay_options(request.query_params)
    for problem in problems:
        live_state_of(request).client_problems.add(f"an overlay's {problem}", shown_s=120)
    return HTMLResponse(overlay_page(options))


async def asset(request: Request) -> Response:
    """Serve one of the pages' scripts or style sheets."""
    if (name := request.path_params["name"]) not in ASSETS:
        raise HTTPException(404)
    return Response(read_static(name), media_type=ASSETS[name])


async def now(request: Request) -> Response:
    """Return the present state of one requested source, or of several or all sources by name."""
    names, stations = requested_sources(request), live_state_of(request).stations
    if len(names) == 1:
        return json(stations[names[0]].now())
    return json({"sources": {name: stations[name].now() for name in names or stations}})


async def monitor(request: Request) -> Response:
    """Return the live part of `/api/overview`, for a page that has no token."""
    return json(live_overview(live_state_of(request)))


def live_overview(live_state: LiveState) -> dict[str, object]:
    """Return the names of the sources, and the current problems of sources and clients."""
    sources = live_state.stations.items()
    troubled = {name: s.troubled_since.timestamp() for name, s in sources if s.troubled_since}
    return {
        "now": time.time(),
        "troubled_since": troubled,
        "complaints": live_state.client_problems.current,
        "sources": [*live_state.stations],
        "pushed": [name for name, s in sources if Push.accepts(s.settings.input)],
    }


async def diffusion_map(request: Request) -> Response:
    """Return each genre's points on the diffusion map of the requested or first source's model.

    If the model was retrained on the owner's corrections, its points come from stored data, so
    they are left out unless the request has a token.
    """
    if not (stations := live_state_of(request).stations):
        raise HTTPException(404, NO_SOURCE)
    model = stations[(requested_sources(request) or [*stations])[0]].model
    is_hidden = model.name != model.base.name and access_of(request).check_stored(request)
    points = model.facts.points
    return json({"points": {genre: [] for genre in points} if is_hidden else points})


async def health(request: Request) -> Response:
    """Return the daemon's health, with status 503 if no source delivers audio."""
    state = live_state_of(request).health()
    return json(state, 503 if state["status"] == "failing" else 200)


ROUTES = [
    Route("/", page),
    Route("/send", page),
    Route("/overlay", overlay),
    Route("/web/{name}", asset),
    Route("/now", now),
    Route("/map", diffusion_map),
    Route("/healthz", health),
    Route("/monitor", monitor),
]
