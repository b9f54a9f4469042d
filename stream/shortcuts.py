"""What the commands `classify` and `listen` do, in the caller's own process."""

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
from .worker.channel import Channel
from .worker.messages import Changed, Finished, News, Predicted, Start
from .worker.scheduler import Scheduler

MOST_WAITING = 1_000  # events, or eight minutes; past this, the analysis waits for the caller
KEYS = ("silence_db", "bpm_range", "dead_air_s", "stall_s", "channels", "charset", "pcm", "speed")


def classify(
    path: str | Path,
    model: str | Path | Model = defaults.MODEL,
    *,
    silence_db: float = defaults.SILENCE_DB,
    bpm_range: tuple[float, float] = defaults.BPM_RANGE,
) -> Answer:
    """One answer for a file, drawn from all of it.

    Raises GenrestreamError if it cannot be read, or is too short.
    """
    if "://" in str(path):
        raise GenrestreamError("`classify` takes a file: give a URL to `listen`")
    settings = _settings(path, {"silence_db": silence_db, "bpm_range": bpm_range})
    analysis = Analysis(load_model(model), None, settings.silence_db, settings.bpm_range)
    path, shares = Path(path), list[float]()
    answer = tagging.classify(decode_file(path, shares.append), analysis)
    return replace(answer, truncated=any(truncation_notice(path, share) for share in shares))


async def listen(
    url: str | Path,
    model: str | Path | Model = defaults.MODEL,
    *,
    source: str | None = None,
    **settings: Any,
) -> AsyncGenerator[Event, None]:
    """The events of a station, a sound card or a file. `settings` are among KEYS.

    A station or a card is tried again for ever, and a Status tells of each outage. Raises
    GenrestreamError for what can never work, and if a file breaks off.
    """
    order = await asyncio.to_thread(_order, url, source, settings)
    tagger = await asyncio.to_thread(_warm_tagger, model, order)
    waiting, taken = asyncio.Queue[Event | asyncio.Task[None]](), asyncio.Event()

    def send(news: News) -> None:
        match news:
            case Predicted(event) | Finished(event) | Changed(event):
                waiting.put_nowait(event)

    async def flush() -> None:
        while waiting.qsize() > MOST_WAITING:
            taken.clear()
            await taken.wait()

    scheduler = Scheduler(flush)
    channel = Channel(order, tagger, scheduler, send)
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


def _settings(input: str | Path, keys: dict[str, Any]) -> SourceSettings:
    if unknown := keys.keys() - {*KEYS}:
        raise GenrestreamError(f"unknown setting `{min(unknown)}`: expected {', '.join(KEYS)}")
    try:  # by way of JSON, which takes numpy's floats for floats
        plain = json.loads(json.dumps(keys | {"input": os.fspath(input)}))
        return msgspec.convert(plain, SourceSettings)
    except (msgspec.ValidationError, TypeError) as error:
        raise GenrestreamError(f"an argument does not fit: {error}") from error


def _order(input: str | Path, name: str | None, keys: dict[str, Any]) -> Start:
    source = make_source(_settings(input, keys))
    if isinstance(source, Push):
        raise GenrestreamError("`push` needs the daemon: give your own audio to a Tagger")
    source.check()
    return Start(str(name or source.name), source.settings, digest="")


def _warm_tagger(model: str | Path | Model, order: Start) -> tagging.Tagger:
    settings, model = order.settings, load_model(model)
    warm_up(model)
    return tagging.Tagger(
        model,
        source=order.source,
        silence_db=settings.silence_db,
        bpm_range=settings.bpm_range,
        defer_encoder=True,
    )
