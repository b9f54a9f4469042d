"""The commands `genrestream listen` and `genrestream demo`, which run the daemon."""

import logging
import re
import signal
import sys
import tempfile
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from .. import defaults
from ..errors import GenrestreamError
from ..events import Published
from . import options
from .console import report
from .options import without_none

if TYPE_CHECKING:
    from ..outputs import Output
    from ..web.server import WebServer

_SOURCE_HELP = (
    "Give mic (the default), mic:DEVICE, a station's URL, an audio file, push for audio from a "
    "browser, or - for standard input. NAME= gives the source a name."
)
_HOST_HELP = (
    "Serve the monitor at this address. With 0.0.0.0, other computers can connect, and live data "
    f"also needs the read token. Default: {defaults.HOST}."
)
_PORT_HELP = f"Serve the monitor on this port. 0 picks a free port. Default: {defaults.PORT}."
_CHANNELS_HELP = "Use these channels of the sound card, such as 3,4. Default: stereo."
_PCM_HELP = "Read standard input as raw audio in this format, such as s16le:48000:2."
_WORKERS_HELP = "Analyse in N processes. Default: chosen from the number of cores and sources."

Sources = Annotated[list[str] | None, Argument(metavar="[NAME=]SOURCE", help=_SOURCE_HELP)]
Host = Annotated[str | None, Option(metavar="ADDRESS", help=_HOST_HELP)]
Port = Annotated[int | None, Option(metavar="N", help=_PORT_HELP)]
Events = Annotated[bool, Option("--json", help="Print each event as one line of JSON.")]
Speed = Annotated[float | None, Option(metavar="N", help="Play files N times as fast.")]
Open = Annotated[bool, Option("--open", help="Open the monitor in a browser.")]
Osc = Annotated[list[str] | None, Option(metavar="HOST:PORT", help="Send OSC to this address.")]
TextFile = Annotated[str | None, Option(metavar="FILE", help="Write the genre to this text file.")]

log = logging.getLogger("genrestream")


def listen(
    sources: Sources = None,
    config: options.Config = None,
    model: options.OptionalModel = None,
    host: Host = None,
    port: Port = None,
    json: Events = False,
    open_monitor: Open = False,
    speed: Speed = None,
    channels: Annotated[str | None, Option(metavar="N,N", help=_CHANNELS_HELP)] = None,
    pcm: Annotated[str | None, Option(metavar="FORMAT:RATE:CHANNELS", help=_PCM_HELP)] = None,
    title_file: Annotated[
        str | None, Option(metavar="FILE", help="Read song titles from this now-playing text file.")
    ] = None,
    silence_db: options.SilenceDb = None,
    bpm_range: options.BpmRange = None,
    osc: Osc = None,
    text_file: TextFile = None,
    webhook: Annotated[
        list[str] | None, Option(metavar="URL", help="Post segments and alerts to this URL.")
    ] = None,
    mqtt: Annotated[str | None, Option(metavar="URL", help="Publish to this MQTT broker.")] = None,
    notify: Annotated[
        list[str] | None, Option(metavar="URL", help="Send alerts to this Apprise URL.")
    ] = None,
    no_history: Annotated[bool, Option("--no-history", help="Do not save a history.")] = False,
    no_fetch: options.NoFetch = False,
    workers: Annotated[int | None, Option(metavar="N", help=_WORKERS_HELP)] = None,
) -> None:
    """Name the genre of live audio, twice a second.

    The genre is shown in the terminal and on a web page, the monitor. What has played is saved in
    the history. Press Ctrl-C to stop.

    \b
    Examples:
      genrestream listen --open
      genrestream listen mic:USB --channels 3,4
      genrestream listen jazz=https://radio.example/live
      genrestream listen --config stations.toml
    """
    _run_daemon(
        config,
        inputs=tuple(sources or ()),
        defaults=without_none(model=model, speed=speed, pcm=pcm, title_file=title_file)
        | without_none(channels=_parse_channels(channels))
        | options.analysis_settings(silence_db, bpm_range),
        server=without_none(host=host, port=port, workers=workers),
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
    model: options.OptionalModel = None,
    host: Host = None,
    port: Port = None,
    json: Events = False,
    open_monitor: Open = False,
    speed: Speed = None,
    osc: Osc = None,
    text_file: TextFile = None,
    no_fetch: options.NoFetch = False,
) -> None:
    """Try genrestream without any audio of your own.

    The demo analyses a synthesised DJ set, and plays no sound. The monitor also shows two weeks of
    example history. Your own history is not changed.

    \b
    Example:
      genrestream demo --open
    """
    report("this demo's audio is synthesised, and is not played aloud; the analysis is real")
    with tempfile.TemporaryDirectory(prefix="genrestream-demo-") as folder:
        _run_daemon(
            None,
            inputs=("demo:",),
            defaults=without_none(model=model, speed=speed),
            server=without_none(host=host, port=port),
            history={"path": str(Path(folder, "made-up.sqlite"))},
            outputs=_local_outputs(osc, text_file),
            json=json,
            no_fetch=no_fetch,
            open_monitor=open_monitor,
            is_demo=True,
        )


def _local_outputs(osc: list[str] | None, text_file: str | None) -> list[tuple[str, Any]]:
    """Return the kind and the settings of each output that --osc and --text-file ask for."""
    files = [("text_file", {"path": text_file})] if text_file else []
    return [*(("osc", {"address": address}) for address in osc or ()), *files]


def _parse_channels(channels: str | None) -> list[int] | None:
    if channels is None:
        return None
    if not re.fullmatch(r" *\d{1,4}( *, *\d{1,4})* *", channels):
        raise GenrestreamError("--channels takes numbers from 1, such as 3,4")
    return [int(number) for number in channels.split(",")]


def _run_daemon(
    config_path: Path | None,
    *,
    json: bool,
    open_monitor: bool,
    no_fetch: bool,
    is_demo: bool = False,
    **overrides: Any,
) -> None:
    """Run the daemon until it stops, with a live display in a terminal and plain lines elsewhere.

    `overrides` are the fields of `service.config.Overrides`.
    """
    # Until the daemon runs, Ctrl-C has nothing to clean up, and would print a traceback.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    import asyncio
    import webbrowser

    from ..service import systemd
    from ..service.config import Overrides, load_config
    from ..service.supervisor import Supervisor
    from ..sources.kinds import make_source
    from ..sources.push import Push
    from ..web.access import KeyPlace
    from ..web.server import WebServer
    from . import views
    from .downloads import prepare_default_in_background, prepare_weights

    journal = systemd.logs_to_journal()
    live_view = sys.stdout.isatty() and not json
    logging.basicConfig(handlers=[views.LogHandler(journal=journal)])
    log.setLevel(logging.WARNING if live_view else logging.INFO)
    _raise_open_file_limit()

    read_config = partial(load_config, config_path, Overrides(**overrides))
    config = read_config()
    # A run that only plays files waits for the weights, so that one model analyses all its audio.
    is_live = config_path or is_demo or any(make_source(s).on_air for s in config.sources.values())
    in_background = prepare_default_in_background if is_live and not no_fetch else None
    prepare = partial(prepare_weights, no_fetch=no_fetch)
    supervisor = Supervisor(config, read_config if config_path else None, prepare, in_background)
    server, live_state = WebServer(config.server, supervisor), supervisor.live_state
    if is_demo:
        _fill_demo_history(config.history.file)
        supervisor.history_reader.made_up, supervisor.keep_running = True, open_monitor or live_view

    async def open_displays() -> list["Output"]:
        await server.open()
        pushed = [name for name, source in config.sources.items() if Push.accepts(source.input)]
        addresses = _address_lines(server, pushed, live_view=live_view, journal=journal)
        if open_monitor:
            link = server.sign_in_url(KeyPlace.ARGUMENT)
            threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
        if live_view:
            return [server, views.LiveView(live_state, addresses)]
        for address in addresses:
            log.info("%s", address)
        as_text = views.segment_line if config_path or journal else views.prediction_line
        render = Published.to_json if json else as_text
        return [server, views.EventPrinter(live_state, render, supervisor.stop)]

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        asyncio.run(supervisor.run(open_displays))
    if supervisor.failed:
        raise Exit(1)


def _address_lines(
    server: "WebServer", pushed: list[str], *, live_view: bool, journal: bool
) -> list[str]:
    """Return the lines that tell the user where to connect.

    Each source in `pushed` gets a line with the address to which a browser sends its audio. The
    addresses hold secrets only if they go to a terminal, or to a log file that this function was
    able to hide from other users.
    """
    from ..service.tokens import hide_from_others, token_path
    from ..web.access import KeyPlace

    in_terminal = live_view or sys.stderr.isatty()
    private = in_terminal or (not journal and hide_from_others(sys.stderr.fileno()))
    place = KeyPlace.TERMINAL if in_terminal else KeyPlace.LOG
    advice = f"tokens  in {token_path().parent}: add ?token=TOKEN#owner=OWNER-TOKEN to the monitor"
    return [
        f"monitor {server.sign_in_url(place) if private else server.url(with_token=False)}",
        f"events  {server.url('/events', scheme='ws', with_token=private)}",
        *(f"send    {server.sending_url(name, with_token=private)}" for name in pushed),
        *(() if private else [advice]),
    ]


def _fill_demo_history(path: Path) -> None:
    from ..audio.opus import encode_opus
    from ..sources.demo import four_on_the_floor
    from ..store.demo_history import write_demo_history

    write_demo_history(path, time.time(), encode_opus(four_on_the_floor(124, 6)))


def _raise_open_file_limit() -> None:
    """Allow as many open files as the system permits, since each connection takes one."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            wanted = 10_240 if hard == resource.RLIM_INFINITY else hard
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
