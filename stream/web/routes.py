"""The routes that only read. The guard has let the request in."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from ..service.board import Station
from . import metrics
from .context import NO_SOURCE, access_of, board_of, named_sources
from .overlays import overlay_page, read_options
from .pages import ASSETS, PAGES, web_file
from .replies import json


def _station(request: Request) -> Station:
    """The one that is named, or else the first."""
    stations = board_of(request).stations
    if not stations:
        raise HTTPException(404, NO_SOURCE)
    return stations[(named_sources(request) or [*stations])[0]]


async def page(request: Request) -> Response:
    return HTMLResponse(web_file(PAGES[request.scope["path"]]))


async def overlay(request: Request) -> Response:
    """An option that makes no sense is left out, and the stream shows no word of it."""
    options, problems = read_options(request.query_params)
    for problem in problems:
        board_of(request).complaints.add(f"an overlay's {problem}", shown_s=120)
    return HTMLResponse(overlay_page(options))


async def asset(request: Request) -> Response:
    if (name := request.path_params["name"]) not in ASSETS:
        raise HTTPException(404)
    return Response(web_file(name), media_type=ASSETS[name])


async def now(request: Request) -> Response:
    names, stations = named_sources(request), board_of(request).stations
    if len(names) == 1:
        return json(stations[names[0]].now())
    return json({"sources": {name: stations[name].now() for name in names or stations}})


async def diffusion_map(request: Request) -> Response:
    """A taught model's map comes from the stored corrections, so it needs the token."""
    model = _station(request).model
    is_hidden = model.name != model.base.name and access_of(request).may_read(request)
    points = model.facts.points
    return json({"points": {genre: [] for genre in points} if is_hidden else points})


async def health(request: Request) -> Response:
    state = board_of(request).health()
    return json(state, 503 if state["status"] == "failing" else 200)


async def prometheus(request: Request) -> Response:
    return Response(metrics.exposition(board_of(request)), media_type="text/plain; version=0.0.4")


ROUTES = [
    Route("/", page),
    Route("/send", page),
    Route("/overlay", overlay),
    Route("/web/{name}", asset),
    Route("/now", now),
    Route("/map", diffusion_map),
    Route("/healthz", health),
    Route("/metrics", prometheus),
]
