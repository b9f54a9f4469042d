"""The routes that only read. The guard has let the request in.

The live state, for Prometheus.
"""

from collections.abc import Callable, Iterator

from prometheus_client import PROCESS_COLLECTOR, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from ..outputs.live_state import LiveState, SourceState
from .endpoints import NO_SOURCE, access_of, json, live_state_of, named_sources
from .pages import ASSETS, PAGES, overlay_page, read_options, web_file

LOSSY_OUTPUTS = ("websocket", "webhook", "mqtt", "notify", "history", "stdout")
# A name that ends in `_total` is a counter. None is no sample.
BY_SOURCE: dict[str, tuple[str, Callable[[SourceState], float | None]]] = {
    "source_up": ("1 while predictions flow.", lambda s: s.flowing),
    "dead_air": ("1 during dead air.", lambda s: s.status.status == "dead_air"),
    "predictions_total": ("Predictions made.", lambda s: s.predictions),
    "last_prediction_timestamp_seconds": ("When the last was made.", lambda s: s.predicted_at),
    "interruptions_total": ("Times that the source stalled.", lambda s: s.interruptions),
    "dropped_audio_seconds_total": ("Audio that was not analysed.", lambda s: s.dropped_s),
    "encoded_audio_seconds_total": ("Audio that Whisper's encoder heard.", lambda s: s.encoded_s),
    "confidence_ratio": ("Of the label.", lambda s: getattr(s.prediction, "confidence", None)),
    "level_dbfs": ("RMS level.", lambda s: getattr(s.prediction, "level_db", None)),
    "tempo_bpm": ("Tempo, while there is a pulse.", lambda s: getattr(s.prediction, "bpm", None)),
}


class LiveStateCollector(Collector):
    def __init__(self, live_state: LiveState) -> None:
        self._live_state = live_state

    def collect(self) -> Iterator[Metric]:
        live_state = self._live_state
        for name, (meaning, read) in BY_SOURCE.items():
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            family = kind(f"genrestream_{name}", meaning, labels=["source"])
            for source, station in live_state.stations.items():
                if (value := read(station)) is not None:
                    family.add_metric([source], value)
            yield family
        playing = GaugeMetricFamily(
            "genrestream_playing", "1 for the genre or state now.", labels=["source", "label"]
        )
        for source, station in live_state.stations.items():
            playing.add_metric([source, station.label], 1)
        yield playing
        styles = GaugeMetricFamily(
            "genrestream_style", "1 for the style now, if it is sure.", labels=["source", "style"]
        )
        for source, station in live_state.stations.items():
            if station.style:
                styles.add_metric([source, station.style], 1)
        yield styles
        losses = CounterMetricFamily(
            "genrestream_output_losses", "Messages, rows or clients given up on.", labels=["output"]
        )
        for output in LOSSY_OUTPUTS:
            losses.add_metric([output], live_state.lost(output))
        yield losses
        yield GaugeMetricFamily("genrestream_clients", "WebSocket clients.", live_state.clients)
        yield GaugeMetricFamily("genrestream_workers", "Worker processes.", live_state.workers)
        yield CounterMetricFamily(
            "genrestream_workers_lost", "Workers that crashed or hung.", live_state.workers_lost
        )
        yield CounterMetricFamily(
            "genrestream_worker_cpu_seconds", "CPU time of all workers.", live_state.worker_cpu_s
        )
        yield GaugeMetricFamily(
            "genrestream_history_up",
            "0 while it cannot be written.",
            not live_state.history_trouble,
        )
        yield GaugeMetricFamily(
            "genrestream_undelivered_events",
            "Events that wait for a webhook or a broker.",
            sum(map(len, live_state.outboxes.values())),
        )
        if (share := live_state.encoder_share) is not None:
            yield GaugeMetricFamily(
                "genrestream_encoder_ratio", "Of recent music, what Whisper's encoder heard.", share
            )
        yield from PROCESS_COLLECTOR.collect()


def exposition(live_state: LiveState) -> bytes:
    return generate_latest(LiveStateCollector(live_state))


def _station(request: Request) -> SourceState:
    """The one that is named, or else the first."""
    stations = live_state_of(request).stations
    if not stations:
        raise HTTPException(404, NO_SOURCE)
    return stations[(named_sources(request) or [*stations])[0]]


async def page(request: Request) -> Response:
    return HTMLResponse(web_file(PAGES[request.scope["path"]]))


async def overlay(request: Request) -> Response:
    """An option that makes no sense is left out, and the stream shows no word of it."""
    options, problems = read_options(request.query_params)
    for problem in problems:
        live_state_of(request).complaints.add(f"an overlay's {problem}", shown_s=120)
    return HTMLResponse(overlay_page(options))


async def asset(request: Request) -> Response:
    if (name := request.path_params["name"]) not in ASSETS:
        raise HTTPException(404)
    return Response(web_file(name), media_type=ASSETS[name])


async def now(request: Request) -> Response:
    names, stations = named_sources(request), live_state_of(request).stations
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
    state = live_state_of(request).health()
    return json(state, 503 if state["status"] == "failing" else 200)


async def prometheus(request: Request) -> Response:
    return Response(exposition(live_state_of(request)), media_type="text/plain; version=0.0.4")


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
