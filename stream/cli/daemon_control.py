"""`genrestream reload` and `genrestream health`, which ask a daemon on this machine.

Where a running `listen` is.
"""

import asyncio
import json
import os
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from .. import defaults
from ..common.urls import split_url
from ..errors import GenrestreamError
from .console import print_json, report

Host = Annotated[str, Option(help="Where `listen` runs.")]
Port = Annotated[int | None, Option(min=1, max=65535, help=f"[default: {defaults.PORT}]")]


def daemon_url(host: str, port: int | None) -> str:
    """From a name, a name with its port, or the monitor's address."""
    from ..web.access import reachable

    host = host.strip()
    is_ipv6 = host.count(":") > 1 and not {"[", "/"} & set(host)
    try:
        url = split_url(
            host if "://" in host else f"http://[{host}]" if is_ipv6 else f"http://{host}"
        )
    except GenrestreamError as error:
        raise GenrestreamError("--host takes a name or an address, such as 192.168.1.20") from error
    if port and url.port not in (None, port):
        raise GenrestreamError("--host and --port name two ports: give one")
    port = port or url.port or (443 if url.scheme == "https" else defaults.PORT)
    return f"{url.scheme}://{reachable(url.hostname or '')}:{port}"


LONGEST_ANSWER_BYTES = 1_000_000
RELOAD_S, HEALTH_S = 300, 10  # a reload may have the network's weights to fetch
STRANGER = "that is no genrestream: check --port"


def reload(host: Host = defaults.HOST, port: Port = None) -> None:
    """Have a running daemon read its configuration file again."""
    from ..service.tokens import owner_token_path

    answer = _ask("POST", daemon_url(host, port), "/api/reload", owner_token_path(), RELOAD_S)
    if "needs_restart" not in answer:
        raise GenrestreamError(answer.get("detail", STRANGER))
    print(f"Reloaded. Sources: {answer['sources']}.")
    if answer["needs_restart"]:
        report("[server] has changed, which takes a restart")


def health(
    host: Host = defaults.HOST,
    port: Port = None,
    alive: Annotated[bool, typer.Option("--alive", help="Fail only without an answer.")] = False,
) -> None:
    """Print a running daemon's health, and fail if no source flows."""
    from ..service.tokens import token_path

    answer = _ask("GET", daemon_url(host, port), "/healthz", token_path(), HEALTH_S)
    if "not_flowing" not in answer:
        raise GenrestreamError(STRANGER)
    print_json(answer)
    raise typer.Exit(int(answer["status"] == "failing" and not alive))


def _ask(method: str, daemon: str, path: str, token: Path, seconds: int) -> dict[str, Any]:
    from ..common.http_client import HttpClient
    from ..service.tokens import stored_token

    headers = {"Authorization": f"Bearer {stored_token(token)}"} if os.path.exists(token) else {}

    async def request() -> tuple[int, bytes]:
        async with (
            HttpClient() as client,
            client.request(method, daemon + path, headers) as response,
        ):
            return response.status, await response.read_all("an answer", LONGEST_ANSWER_BYTES)

    try:
        status, body = asyncio.run(asyncio.wait_for(request(), seconds))
        if status not in (401, 403):
            return dict(json.loads(body))
    except TimeoutError as error:
        raise GenrestreamError(f"the daemon gave no answer in {seconds} s") from error
    except GenrestreamError as error:
        port = daemon.rpartition(":")[2]
        raise GenrestreamError(f"{error}; is `listen` running on port {port}?") from error
    except (ValueError, TypeError) as error:
        raise GenrestreamError(STRANGER) from error
    raise GenrestreamError(
        f"the daemon's tokens are not in {token.parent}: run this as its user, with its "
        f"GENRESTREAM_DATA"
    )
