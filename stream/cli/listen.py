"""`genrestream listen` and `genrestream demo`."""

import re
import signal
import tempfile
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .. import defaults
from ..errors import GenrestreamError
from . import options
from .console import report
from .options import given

Host = Annotated[
    str | None,
    Option(help=f"Beyond loopback, live data needs the token too.  [default: {defaults.HOST}]"),
]
Port = Annotated[int | None, Option(help=f"0 takes any free one.  [default: {defaults.PORT}]")]
Model = Annotated[str | None, Option(metavar="M", help=options.MODEL_HELP)]
Events = Annotated[bool, Option("--json", help="Print the events, one a line.")]
Speed = Annotated[float | None, Option(metavar="N", help="Play files N times as fast.")]
Open = Annotated[bool, Option("--open", help="Open the monitor in a browser.")]
Osc = Annotated[list[str] | None, Option(metavar="HOST:PORT", help="Send OSC there.")]
TextFile = Annotated[str | None, Option(metavar="FILE", help="Keep the genre in a text file.")]


def listen(
    sources: Annotated[
        list[str] | None,
        Argument(
            metavar="[NAME=]SOURCE", help="mic (the default), mic:DEVICE, push, a URL, a file or -."
        ),
    ] = None,
    config: options.Config = None,
    model: Model = None,
    host: Host = None,
    port: Port = None,
    json: Events = False,
    open_monitor: Open = False,
    speed: Speed = None,
    channels: Annotated[
        str | None, Option(metavar="3,4", help="A sound card's channels.  [default: stereo]")
    ] = None,
    pcm: Annotated[
        str | None,
        Option(
            metavar="FORMAT:RATE:CHANNELS", help="Standard input is raw, such as s16le:48000:2."
        ),
    ] = None,
    title_file: Annotated[
        str | None, Option(metavar="FILE", help="Take titles from this now-playing text file.")
    ] = None,
    silence_db: options.SilenceDb = None,
    bpm_range: options.BpmRange = None,
    osc: Osc = None,
    text_file: TextFile = None,
    webhook: Annotated[
        list[str] | None, Option(metavar="URL", help="Post segments and alerts there.")
    ] = None,
    mqtt: Annotated[str | None, Option(metavar="URL", help="Publish to this broker.")] = None,
    notify: Annotated[
        list[str] | None, Option(metavar="URL", help="Send alerts to this Apprise URL.")
    ] = None,
    no_history: Annotated[bool, Option("--no-history", help="Store no segments.")] = False,
    no_fetch: options.NoFetch = False,
    workers: Annotated[
        int | None,
        Option(metavar="N", help="Processes to analyse in.  [default: by cores and sources]"),
    ] = None,
) -> None:
    """Name the genre of live audio, and publish it."""
    _run(
        config,
        inputs=tuple(sources or ()),
        defaults=given(model=model, speed=speed, pcm=pcm, channels=_numbers(channels))
        | given(title_file=title_file)
        | options.hearing(silence_db, bpm_range),
        server=given(host=host, port=port, workers=workers),
        history={"enabled": False} if no_history else {},
        outputs=(
            *_local_outputs(osc, text_file),
            *(("webhook", {"url": url}) for url in webhook or ()),
            *(("notify", {"url": url}) for url in notify or ()),
            *([("mqtt", {"url": mqtt})] if mqtt else ()),
        ),
        json=json,
        no_fetch=no_fetch,
        open_monitor=open_monitor,
    )


def demo(
    model: Model = None,
    host: Host = None,
    port: Port = None,
    json: Events = False,
    open_monitor: Open = False,
    speed: Speed = None,
    osc: Osc = None,
    text_file: TextFile = None,
    no_fetch: options.NoFetch = False,
) -> None:
    """Listen to a synthesised set, beside two made-up weeks on the desk."""
    report("this demo's audio is synthesised, and is not played aloud; the analysis is real")
    with tempfile.TemporaryDirectory(prefix="genrestream-demo-") as folder:
        _run(
            None,
            inputs=("demo:",),
            defaults=given(model=model, speed=speed),
            server=given(host=host, port=port),
            history={"path": str(Path(folder, "made-up.sqlite"))},
            outputs=_local_outputs(osc, text_file),
            json=json,
            no_fetch=no_fetch,
            open_monitor=open_monitor,
            made_up=True,
        )


def _run(config: Path | None, **options: Any) -> None:
    # There is nothing to tidy up yet, and an exception inside the compiler prints a traceback.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    from . import listening

    listening.run(config, **options)


def _local_outputs(osc: list[str] | None, text_file: str | None) -> list[tuple[str, Any]]:
    files = [("text_file", {"path": text_file})] if text_file else []
    return [*(("osc", {"address": address}) for address in osc or ()), *files]


def _numbers(channels: str | None) -> list[int] | None:
    if channels is None:
        return None
    if not re.fullmatch(r" *\d{1,4}( *, *\d{1,4})* *", channels):
        raise GenrestreamError("--channels takes numbers from 1, such as 3,4")
    return [int(number) for number in channels.split(",")]
