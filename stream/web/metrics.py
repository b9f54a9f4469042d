"""The board, for Prometheus."""

from collections.abc import Callable, Iterator

from prometheus_client import PROCESS_COLLECTOR, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from ..service.board import Board, Station

LOSSY_OUTPUTS = ("websocket", "webhook", "mqtt", "notify", "history", "stdout")
# A name that ends in `_total` is a counter. None is no sample.
BY_SOURCE: dict[str, tuple[str, Callable[[Station], float | None]]] = {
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


class BoardCollector(Collector):
    def __init__(self, board: Board) -> None:
        self._board = board

    def collect(self) -> Iterator[Metric]:
        board = self._board
        for name, (meaning, read) in BY_SOURCE.items():
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            family = kind(f"genrestream_{name}", meaning, labels=["source"])
            for source, station in board.stations.items():
                if (value := read(station)) is not None:
                    family.add_metric([source], value)
            yield family
        playing = GaugeMetricFamily(
            "genrestream_playing", "1 for the genre or state now.", labels=["source", "label"]
        )
        for source, station in board.stations.items():
            playing.add_metric([source, station.label], 1)
        yield playing
        styles = GaugeMetricFamily(
            "genrestream_style", "1 for the style now, if it is sure.", labels=["source", "style"]
        )
        for source, station in board.stations.items():
            if station.style:
                styles.add_metric([source, station.style], 1)
        yield styles
        losses = CounterMetricFamily(
            "genrestream_output_losses", "Messages, rows or clients given up on.", labels=["output"]
        )
        for output in LOSSY_OUTPUTS:
            losses.add_metric([output], board.lost(output))
        yield losses
        yield GaugeMetricFamily("genrestream_clients", "WebSocket clients.", board.clients)
        yield GaugeMetricFamily("genrestream_workers", "Worker processes.", board.workers)
        yield CounterMetricFamily(
            "genrestream_workers_lost", "Workers that crashed or hung.", board.workers_lost
        )
        yield CounterMetricFamily(
            "genrestream_worker_cpu_seconds", "CPU time of all workers.", board.worker_cpu_s
        )
        yield GaugeMetricFamily(
            "genrestream_history_up", "0 while it cannot be written.", not board.history_trouble
        )
        yield GaugeMetricFamily(
            "genrestream_undelivered_events",
            "Events that wait for a webhook or a broker.",
            sum(map(len, board.outboxes.values())),
        )
        if (share := board.encoder_share) is not None:
            yield GaugeMetricFamily(
                "genrestream_encoder_ratio", "Of recent music, what Whisper's encoder heard.", share
            )
        yield from PROCESS_COLLECTOR.collect()


def exposition(board: Board) -> bytes:
    return generate_latest(BoardCollector(board))
