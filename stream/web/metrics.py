"""The `/metrics` route, which reports the live state in Prometheus's format.

To add a metric, add a line to `BY_SOURCE` or `WHOLE_DAEMON`. Each maps a name to its help text and
a function that reads its value, or returns None if there is none. A name that ends in `_total` is
a counter, and any other is a gauge.
"""

from collections.abc import Callable, Iterator

from prometheus_client import PROCESS_COLLECTOR, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..outputs.live_state import LiveState, SourceState
from .endpoints import live_state_of

LOSSY_OUTPUTS = ("websocket", "webhook", "mqtt", "notify", "history", "stdout")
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
WHOLE_DAEMON: dict[str, tuple[str, Callable[[LiveState], float | None]]] = {
    "clients": ("WebSocket clients.", lambda s: s.clients),
    "workers": ("Worker processes.", lambda s: s.workers),
    "workers_lost_total": ("Workers that crashed or hung.", lambda s: s.workers_lost),
    "worker_cpu_seconds_total": ("CPU time of all workers.", lambda s: s.worker_cpu_s),
    "history_up": ("0 while it cannot be written.", lambda s: not s.history_error),
    "undelivered_events": ("Events that wait for a webhook or a broker.", lambda s: s.undelivered),
    "encoder_ratio": ("Of recent music, what Whisper's encoder heard.", lambda s: s.encoder_share),
}

Samples = dict[tuple[str, ...], float | None]  # a metric's values, by the values of its labels


async def metrics(request: Request) -> Response:
    """Return every metric in Prometheus's text format."""
    text = generate_latest(_LiveStateCollector(live_state_of(request)))
    return Response(text, media_type="text/plain; version=0.0.4")


class _LiveStateCollector(Collector):
    def __init__(self, live_state: LiveState) -> None:
        self._live_state = live_state

    def collect(self) -> Iterator[Metric]:
        live_state, sources = self._live_state, self._live_state.stations.items()
        for name, (meaning, read) in BY_SOURCE.items():
            yield _metric(name, meaning, ["source"], {(n,): read(s) for n, s in sources})
        playing: Samples = {(n, s.label): 1 for n, s in sources}
        yield _metric("playing", "1 for the genre or state now.", ["source", "label"], playing)
        styles: Samples = {(n, s.style): 1 for n, s in sources if s.style}
        yield _metric("style", "1 for the style now, if it is sure.", ["source", "style"], styles)
        losses: Samples = {(output,): live_state.lost(output) for output in LOSSY_OUTPUTS}
        meaning = "Messages, rows or clients given up on."
        yield _metric("output_losses_total", meaning, ["output"], losses)
        for name, (meaning, read_daemon) in WHOLE_DAEMON.items():
            if (value := read_daemon(live_state)) is not None:
                yield _metric(name, meaning, [], {(): value})
        yield from PROCESS_COLLECTOR.collect()


def _metric(name: str, meaning: str, labels: list[str], samples: Samples) -> Metric:
    """Build a counter or a gauge, leaving out the samples whose value is None."""
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"genrestream_{name}", meaning, labels=labels)
    for label_values, value in samples.items():
        if value is not None:
            family.add_metric(label_values, value)
    return family


ROUTES = [Route("/metrics", metrics)]
