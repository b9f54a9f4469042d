"""The public functions `classify` and `listen`, which run in the caller's own process."""

import asyncio
import json
import os
from collections.abc import AsyncGenerator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from . import defaults, tagging
from .audio.decoding import decode_file
from .audio.files import truncation_notice
from .errors import GenrestreamError
from .events import Answer, Event, Status
from .model.genre_model import Model, load_model
from .sources.kinds import make_source
from .sources.push import Push
from .sources.source import SourceSettings
from .tagging.analysis import Analysis
from .tagging.tagger import warm_up
from .worker.channel import SourceRunner, make_tagger
from .worker.messages import Predicted, SegmentEnded, SourceReport, StartSource, StatusChanged
from .worker.scheduler import Scheduler

MOST_WAITING = 1_000  # unread events (eight minutes), above which the analysis waits
KEYS = ("silence_db", "bpm_range", "dead_air_s", "stall_s", "channels", "charset", "pcm", "speed")


def classify(
    path: str | Path,
    model: str | Path | Model = defaults.MODEL,
    *,
    silence_db: float = defaults.SILENCE_DB,
    bpm_range: tuple[float, float] = defaults.BPM_RANGE,
) -> Answer:
    """Classify an audio file, and return one Answer that is computed from all of its audio.

    `model` is a bundled model's name, a model file's path or a loaded model. Audio below
    `silence_db` (RMS, in dB relative to full scale) is ignored. The tempo is doubled or halved to
    bring it into `bpm_range`. A file that is shorter than its header says still gets an answer,
    with `truncated` set.

    Raises GenrestreamError if an argument is not valid, the model cannot be loaded, `path` is a
    URL, or the file cannot be read or has less than 2.5 s of sound.
    """
    if "://" in str(path):
        raise GenrestreamError("`classify` takes a file: give a URL to `listen`")
    settings = _parse_settings(path, {"silence_db": silence_db, "bpm_range": bpm_range})
    analysis = Analysis(load_model(model), None, settings.silence_db, settings.bpm_range)
    path, decoded_shares = Path(path), list[float]()
    answer = tagging.classify(decode_file(path, decoded_shares.append), analysis)
    truncated = any(truncation_notice(path, share) for share in decoded_shares)
    return replace(answer, truncated=truncated)


async def listen(
    url: str | Path,
    model: str | Path | Model = defaults.MODEL,
    *,
    source: str | None = None,
    **settings: Any,
) -> AsyncGenerator[Event, None]:
    """Yield the Prediction, Segment and Status events of a station, a sound card or a file.

    `source` is the source's name in the events. `settings` may hold the configuration keys
    `silence_db`, `bpm_range`, `dead_air_s`, `stall_s`, `channels`, `charset`, `pcm` and `speed`.

    The first event is the status "connecting", and a file's last event is the status "ended". A
    station or a sound card that fails gives the status "stalled", and is retried until the
    generator is closed. The analysis runs on the caller's event loop, and pauses while more than
    1,000 events are unread. A station's audio is dropped during such a pause.

    Iterating raises GenrestreamError if a setting is not valid, the model cannot be loaded, the
    source can never work (such as a missing file), or reading a file fails part-way.
    """
    order = await asyncio.to_thread(_start_order, url, source, settings)
    tagger = await asyncio.to_thread(_warm_tagger, model, order)
    waiting, taken = asyncio.Queue[Event | asyncio.Task[None]](), asyncio.Event()

    def send(news: SourceReport) -> None:
        match news:
            case Predicted(event) | SegmentEnded(event) | StatusChanged(event):
                waiting.put_nowait(event)

    async def flush() -> None:
        while waiting.qsize() > MOST_WAITING:
            taken.clear()
            await taken.wait()

    scheduler = Scheduler(flush)
    channel = SourceRunner(order, tagger, scheduler, send)
    tasks = [asyncio.create_task(part.run()) for part in (channel, scheduler)]
    for task in tasks:
        task.add_done_callback(waiting.put_nowait)
    try:
        yield Status(order.source, datetime.now(UTC), "connecting")
        while not isinstance(event := await waiting.get(), asyncio.Task):
            taken.set()
            yield event
        event.result()
        yield Status(order.source, datetime.now(UTC), "ended", "the audio has ended")
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


def _parse_settings(input: str | Path, keys: dict[str, Any]) -> SourceSettings:
    """Return a source's settings from keyword arguments, or raise GenrestreamError."""
    if unknown := keys.keys() - {*KEYS}:
        raise GenrestreamError(f"unknown setting `{min(unknown)}`: expected {', '.join(KEYS)}")
    try:  # the round trip through JSON turns numpy's floats into plain ones
        plain = json.loads(json.dumps(keys | {"input": os.fspath(input)}))
        return msgspec.convert(plain, SourceSettings)
    except (msgspec.ValidationError, TypeError) as error:
        raise GenrestreamError(f"an argument is not valid: {error}") from error


def _start_order(input: str | Path, name: str | None, keys: dict[str, Any]) -> StartSource:
    """Check that the source can work, and return the message that starts it."""
    source = make_source(_parse_settings(input, keys))
    if isinstance(source, Push):
        raise GenrestreamError("`push` needs the daemon: give your own audio to a Tagger")
    source.check()
    return StartSource(str(name or source.name), source.settings, digest="")


def _warm_tagger(model: str | Path | Model, order: StartSource) -> tagging.Tagger:
    """Load the model and the compiled numba functions, and return a tagger for the source."""
    warm_up(model := load_model(model))
    return make_tagger(model, order)
