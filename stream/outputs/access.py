"""Who may connect."""

import hmac
import ipaddress
import secrets
import socket
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

from websockets.datastructures import Headers

from .. import defaults
from ..errors import GenrestreamError
from ..files import data_folder, replacing

SHORTEST_TOKEN = 16


def token_path() -> Path:
    return data_folder() / "token"


def stored_token() -> str:
    """This user's token, made on first use. Deleting its file makes a new one."""
    path = token_path()
    try:
        token = path.read_text("utf-8-sig", "replace").strip()
    except FileNotFoundError:
        token = secrets.token_urlsafe(18)
        with replacing(path, mode=0o600, make_folder=True) as file:
            file.write(f"{token}\n".encode())
    except OSError as error:
        raise GenrestreamError(f"cannot read the token in {path}: {error.strerror}") from error
    if len(token) < SHORTEST_TOKEN:
        raise GenrestreamError(f"the token in {path} is too short: delete the file for a new one")
    return token


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def refusal(
    headers: Headers, offered: list[str], token: str | None, *, exposed: bool
) -> tuple[HTTPStatus, str] | None:
    """Why a request is refused, if it is. The token admits anyone, from anywhere."""
    offered = offered + [v.removeprefix("Bearer ") for v in headers.get_all("Authorization")]
    if token and any(_same(token, candidate) for candidate in offered):
        return None
    if exposed:
        return HTTPStatus.UNAUTHORIZED, "Add ?token=... to the address: `listen` says where it is."
    # A page of another site sends its Origin; one that has rebound its name to us, its Host.
    hosts = headers.get_all("Host")
    own_pages = all([urlsplit(origin).netloc] == hosts for origin in headers.get_all("Origin"))
    if own_pages and all(is_loopback(urlsplit(f"//{host}").hostname or "") for host in hosts):
        return None
    return HTTPStatus.FORBIDDEN, "Other sites' pages and other host names need the token."


def _same(token: str, candidate: str) -> bool:
    return hmac.compare_digest(token.encode(), candidate.encode(errors="replace"))


def reachable(host: str) -> str:
    """The host as it stands in a URL; for "every address", the one on the local network."""
    if host in ("0.0.0.0", "::"):
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            try:
                # This only asks the routing table: no packet is sent to the reserved address.
                probe.connect(("192.0.2.1", 9))
                return str(probe.getsockname()[0])
            except OSError:
                return defaults.HOST
    return f"[{host}]" if ":" in host else host
