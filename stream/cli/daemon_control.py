"""The commands `genrestream reload` and `genrestream health`, which call a running daemon."""

import json
import os
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from .. import defaults
from ..errors import GenrestreamError
from .console import print_json, report

LONGEST_ANSWER_BYTES = 1_000_000
RELOAD_TIMEOUT_S, HEALTH_TIMEOUT_S = 300, 10  # a reload may have to download weights
WRONG_SERVER = "the server at that address is not genrestream: check --port"

_PORT_HELP = f"Connect to the daemon on this port. Default: {defaults.PORT}."
Host = Annotated[str, Option(metavar="ADDRESS", help="Connect to the daemon on this host.")]
Port = Annotated[int | None, Option(metavar="N", min=1, max=65535, help=_PORT_HELP)]


def reload(host: Host = defaults.HOST, port: Port = None) -> None:
    """Make a running daemon read its configuration file again.

    The daemon is a running `genrestream listen --config FILE`. Run this command as the same user.
    """
    from ..service.tokens import owner_token_path

    answer = _call(
        "POST", daemon_url(host, port), "/api/reload", owner_token_path(), RELOAD_TIMEOUT_S
    )
    if "needs_restart" not in answer:
        raise GenrestreamError(answer.get("detail", WRONG_SERVER))
    print(f"Reloaded. Sources: {answer['sources']}.")
    if answer["needs_restart"]:
        report("[server] has changed, which takes a restart")


def health(
    host: Host = defaults.HOST,
    port: Port = None,
    alive: Annotated[bool, Option("--alive", help="Fail only if there is no answer.")] = False,
) -> None:
    """Check that a running daemon receives audio.

    This prints the daemon's health as JSON. The exit status is 1 if the daemon does not answer, or
    if none of its sources delivers audio.
    """
    from ..service.tokens import token_path

    answer = _call("GET", daemon_url(host, port), "/healthz", token_path(), HEALTH_TIMEOUT_S)
    if "not_flowing" not in answer:
        raise GenrestreamError(WRONG_SERVER)
    print_json(answer)
    raise typer.Exit(int(answer["status"] == "failing" and not alive))


def daemon_url(host: str, port: int | None) -> str:
    """Return the daemon's base URL. `host` may be a name, a name and a port, or a whole URL."""
    from ..common.urls import split_url
    from ..web.access import reachable_host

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
    return f"{url.scheme}://{reachable_host(url.hostname or '')}:{port}"


def _call(method: str, daemon: str, path: str, token: Path, seconds: int) -> dict[str, Any]:
    """Send one request with the token in the file `token`, and return the answer's JSON.

    Raises GenrestreamError if the daemon refuses the token, or does not answer within `seconds`.
    """
    import asyncio

    from ..common.http_client import HttpClient
    from ..service.tokens import read_or_create_token

    headers = (
        {"Authorization": f"Bearer {read_or_create_token(token)}"} if os.path.exists(token) else {}
    )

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
        raise GenrestreamError(WRONG_SERVER) from error
    raise GenrestreamError(
        f"the daemon's tokens are not in {token.parent}: run this as its user, with its "
        f"GENRESTREAM_DATA"
    )
