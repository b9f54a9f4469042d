"""Who may read, and who may change things.

Tells whether a connection comes from the user who runs the daemon.
"""

import hmac
import os
import socket
import sys
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection

from .. import defaults
from ..common.urls import is_loopback
from ..errors import GenrestreamError
from ..service.tokens import new_token, owner_token_path, push_token_path, stored_token, token_path

SOCKET_TABLES = (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))
ROOT_UID = 0


def is_own_user(request: HTTPConnection) -> bool:
    """Whether the client is on this machine and, on Linux, belongs to our user or to root."""
    client_host, client_port = request.scope["client"]
    server_host, server_port = request.scope["server"]
    if client_host != server_host and not is_loopback(client_host):
        return False
    if sys.platform == "linux":
        return _socket_owners(client_port, server_port) <= {os.geteuid(), ROOT_UID}
    return True


def _socket_owners(local_port: int, remote_port: int) -> set[int]:
    owners = set()
    for table in SOCKET_TABLES:
        with suppress(OSError):  # there is no second table without IPv6
            for line in table.read_text("ascii").splitlines():
                _, local, remote, _, _, _, _, uid, *_ = line.split()
                if local.endswith(f":{local_port:04X}") and remote.endswith(f":{remote_port:04X}"):
                    owners.add(int(uid))
    return owners


SIGN_IN = "/api/sign-in"
PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP")
# How another site may open our pages without a token, as values of Sec-Fetch-Dest. The desk is
# never framed, since the other site could then trick the owner into clicking on it.
LINKED_PAGES = {"/": ("document",), "/overlay": ("document", "iframe")}


class Refusal(Enum):
    """Its HTTP status, a heading, and what to do."""

    NO_TOKEN = (
        401,
        "This address needs a token",
        "Open the whole link that `genrestream listen` printed, or add ?token=... to the address, "
        "with the token from the file `token` in its data folder. "
        "Whoever runs genrestream can send you a link.",
    )
    OUTDATED_TOKEN = (
        401,
        "This link is out of date",
        "Its token has been replaced, or a part of it is missing. "
        "Ask whoever runs genrestream for a new link, and write any overlay file again.",
    )
    OTHER_SITE = (
        403,
        "This request came from elsewhere",
        "Other sites' pages and other host names need the token: add ?token=... to the address.",
    )
    OTHER_SITE_OUTDATED = (403, *OUTDATED_TOKEN[1:])
    NO_OWNER = (
        401,
        "Only the owner may change this",
        "Sign in with the link that `genrestream listen` printed, "
        "or send the owner's token as `Authorization: Bearer ...`.",
    )
    OUTDATED_OWNER = (
        401,
        "This sign-in is out of date",
        "Open the link that `genrestream listen` printed at its latest start, "
        "or send the token that is now in the file `owner-token`.",
    )
    READ_ONLY = (403, "This token can only read", NO_OWNER[2])
    OTHER_SITE_CHANGE = (403, "Other sites may change nothing", "Use genrestream's own page.")


class KeyPlace(Enum):
    """Where the key in a sign-in link is shown, which limits how it may be used."""

    TERMINAL = auto()  # It works until the daemon stops.
    LOG = auto()  # It works once.
    ARGUMENT = auto()  # It works once and only for our user, since `ps` shows it to every user.


class Access:
    """The token reads. Changes take the owner's, which a browser never sends by itself.

    Each `may_` method that returns a `Refusal` returns None to admit the request.
    """

    def __init__(self, host: str) -> None:
        self.exposed = not is_loopback(host)
        try:
            tokens = [*map(stored_token, (token_path(), owner_token_path(), push_token_path()))]
        except GenrestreamError:
            if self.exposed:
                raise
            # A daemon without a home folder uses temporary tokens, which its printed link fetches.
            tokens = [new_token() for _ in range(3)]
        self.token, self.owner_token, self.push_token = tokens
        self._keys: dict[str, KeyPlace] = {}

    def new_key(self, kind: KeyPlace) -> str:
        """For a link. Unlike the tokens that it fetches, it is useless once this run has ended."""
        self._keys[key := new_token()] = kind
        return key

    def spend_key(self, request: HTTPConnection) -> None:
        """Forget the request's key, if it is one that works only once."""
        if self._keys.get(_bearer(request)) in (KeyPlace.LOG, KeyPlace.ARGUMENT):
            del self._keys[_bearer(request)]

    def may_watch(self, request: HTTPConnection) -> Refusal | None:
        """For live data, which programs on this machine and our own pages get without a token."""
        if self._has_token(request):
            return None
        if request.scope["path"] == "/" and self._is_key(
            request, request.query_params.get("token")
        ):
            return None
        if self.exposed or any(name in request.headers for name in PROXY_HEADERS):
            return _token_refusal(request)
        # A page of another site that has rebound its name to us still sends that name as Host.
        hosts = (urlsplit(f"//{host}").hostname for host in request.headers.getlist("Host"))
        is_welcome = _from_own_page(request) or _opens_a_page(request)
        if is_welcome and all(is_loopback(host or "") for host in hosts):
            return None
        return Refusal.OTHER_SITE_OUTDATED if _offered(request) else Refusal.OTHER_SITE

    def may_read(self, request: HTTPConnection) -> Refusal | None:
        """For stored data. Loopback proves nothing: proxies and other users connect from there."""
        if self._has_token(request):
            return None
        return self.may_watch(request) or _token_refusal(request)

    def may_change(self, request: HTTPConnection) -> Refusal | None:
        # Behind a proxy that rewrites Host, only the browser's own word tells that it is our page.
        if not (_from_own_page(request) or request.headers.get("Sec-Fetch-Site") == "same-origin"):
            return Refusal.OTHER_SITE_CHANGE
        if self._is_owner(request):
            return None
        if request.scope["path"] == SIGN_IN and self._is_key(request, _bearer(request)):
            return None
        if _same(self.token, _bearer(request) or request.query_params.get("token", "")):
            return Refusal.READ_ONLY
        return Refusal.OUTDATED_OWNER if _bearer(request) else Refusal.NO_OWNER

    def may_push(self, request: HTTPConnection) -> bool:
        offered = _bearer(request) or request.query_params.get("token", "")
        return _same(self.push_token, offered) or self._is_owner(request)

    def _has_token(self, request: HTTPConnection) -> bool:
        return self._is_owner(request) or any(_same(self.token, t) for t in _offered(request))

    def _is_owner(self, request: HTTPConnection) -> bool:
        return _same(self.owner_token, _bearer(request))

    def _is_key(self, request: HTTPConnection, offered: str | None) -> bool:
        return any(
            _same(key, offered or "") and (kind is not KeyPlace.ARGUMENT or is_own_user(request))
            for key, kind in self._keys.items()
        )


def _offered(request: HTTPConnection) -> list[str]:
    return [*filter(None, [*request.query_params.getlist("token"), _bearer(request)])]


def _token_refusal(request: HTTPConnection) -> Refusal:
    return Refusal.OUTDATED_TOKEN if _offered(request) else Refusal.NO_TOKEN


def _bearer(request: HTTPConnection) -> str:
    scheme, _, token = request.headers.get("Authorization", "").rpartition(" ")
    return token if scheme.strip().lower() in ("bearer", "") else ""


def _from_own_page(request: HTTPConnection) -> bool:
    """Or from no page at all. Another port or subdomain (`same-site`) counts as another site."""
    headers = request.headers
    origins = ([urlsplit(origin).netloc] for origin in headers.getlist("Origin"))
    # A request for an image, a script or a frame has no Origin, but it has Sec-Fetch-Site.
    sites = {*headers.getlist("Sec-Fetch-Site")}
    return all(o == headers.getlist("Host") for o in origins) and sites <= {"same-origin", "none"}


def _opens_a_page(request: HTTPConnection) -> bool:
    """Whether a browser follows a link or shows a frame. The other site can read neither."""
    headers, destinations = request.headers, LINKED_PAGES.get(request.scope["path"], ())
    navigates = headers.get("Sec-Fetch-Mode") == "navigate" and "Origin" not in headers
    return navigates and headers.get("Sec-Fetch-Dest") in destinations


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
