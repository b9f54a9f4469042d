"""Runs the daemon for `listen`, with the display that suits where it was started."""

import asyncio
import logging
import signal
import sys
import threading
import time
import webbrowser
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import typer

from ..events import Published
from ..outputs import Output
from ..service import systemd
from ..service.config import Overrides, load_config
from ..service.supervisor import Supervisor
from ..service.tokens import hide_from_others, token_path
from ..sources.kinds import make_source
from ..sources.push import Push
from ..web.access import KeyPlace
from ..web.server import Server
from . import views
from .console import LogHandler
from .models import prepare, prepare_default_in_background
from .views import View

log = logging.getLogger("genrestream")


def run(
    path: Path | None,
    *,
    json: bool,
    open_monitor: bool,
    no_fetch: bool,
    made_up: bool = False,
    **overrides: Any,
) -> None:
    """With `made_up`, the history is filled for the demo first."""
    journal = systemd.logs_to_journal()
    live_view = sys.stdout.isatty() and not json
    logging.basicConfig(handlers=[LogHandler(journal=journal)])
    log.setLevel(logging.WARNING if live_view else logging.INFO)
    _allow_many_sockets()

    read = partial(load_config, path, Overrides(**overrides))
    config = read()
    # A run that only plays files waits for the weights, so that all of each gets the same model.
    is_live = path or made_up or any(make_source(s).on_air for s in config.sources.values())
    in_background = prepare_default_in_background if is_live and not no_fetch else None
    supervisor = Supervisor(
        config, read if path else None, partial(prepare, no_fetch=no_fetch), in_background
    )
    server, live_state = Server(config.server, supervisor), supervisor.live_state
    if made_up:
        _make_up(config.history.file)
        supervisor.archive.made_up, supervisor.stays = True, open_monitor or live_view

    async def displays() -> list[Output]:
        await server.open()
        pushed = [name for name, own in config.sources.items() if Push.accepts(own.input)]
        addresses = _addresses(server, pushed, _key_to_print(live_view=live_view, journal=journal))
        if open_monitor:
            link = server.sign_in_url(KeyPlace.ARGUMENT)
            threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
        if live_view:
            return [server, View(live_state, addresses)]
        for address in addresses:
            log.info("%s", address)
        render = views.segments_only if path or journal else views.every_prediction
        return [
            server,
            views.Lines(live_state, Published.to_json if json else render, supervisor.stop),
        ]

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        asyncio.run(supervisor.run(displays))
    if supervisor.failed:
        raise typer.Exit(1)


def _addresses(server: Server, pushed: list[str], key: KeyPlace | None) -> list[str]:
    """The lines that say where to connect. Without a kind of key, they hold no secret."""
    private = key is not None
    monitor = server.sign_in_url(key) if key else server.url(with_token=False)
    advice = f"tokens  in {token_path().parent}: add ?token=TOKEN#owner=OWNER-TOKEN to the monitor"
    return [
        f"monitor {monitor}",
        f"events  {server.url('/events', scheme='ws', with_token=private)}",
        *(f"send    {server.sending_url(name, with_token=private)}" for name in pushed),
        *(() if private else [advice]),
    ]


def _key_to_print(*, live_view: bool, journal: bool) -> KeyPlace | None:
    """None for a log that other users can read. A log file of our own is made private first."""
    if live_view or sys.stderr.isatty():
        return KeyPlace.TERMINAL
    return KeyPlace.LOG if not journal and hide_from_others(sys.stderr.fileno()) else None


def _make_up(history: Path) -> None:
    from ..audio.opus import opus
    from ..sources.demo import four_on_the_floor
    from ..store.demo_history import write_demo_history

    write_demo_history(history, time.time(), opus(four_on_the_floor(124, 6)))


def _allow_many_sockets() -> None:
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            wanted = 10_240 if hard == resource.RLIM_INFINITY else hard
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
