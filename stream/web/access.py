"""Decides which requests may read live data, read stored data, make changes or send audio."""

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
from ..service.tokens import (
    new_token,
    owner_token_path,
    push_token_path,
    read_or_create_token,
    token_path,
)

SOCKET_TABLES = (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))
ROOT_UID = 0
SIGN_IN = "/api/sign-in"
PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP")
# How another site may open our pages without a token, as values of Sec-Fetch-Dest. The main page
# is never framed, since the other site could then trick the owner into clicking on it.
LINKED_PAGES = {"/": ("document",), "/overlay": ("document", "iframe")}


class Refusal(Enum):
    """A reason to refuse a request. Each value is an HTTP status, a heading and advice."""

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
    """Where a sign-in link is shown, which limits how the key in it may be used."""

    TERMINAL = auto()  # It works until the daemon stops.
    LOG = auto()  # It works once.
    ARGUMENT = auto()  # It works once and only for our user, since `ps` shows it to every user.


class Access:
    """The daemon's tokens and sign-in keys, and the checks of requests against them.

    `token` allows reading, `push_token` allows sending audio, and `owner_token` allows everything.
    The owner's token counts only in the Authorization header, which a browser never adds by itself.
    `exposed` is true if the server listens beyond loopback. Each `check_` method returns a
    `Refusal`, or None to admit the request.
    """

    def __init__(self, host: str) -> None:
        self.exposed = not is_loopback(host)
        try:
            tokens = [
                *map(read_or_create_token, (token_path(), owner_token_path(), push_token_path()))
            ]
        except GenrestreamError:
            if self.exposed:
                raise
            # A daemon without a home folder uses temporary tokens, which its printed link fetches.
            tokens = [new_token() for _ in range(3)]
        self.token, self.owner_token, self.push_token = tokens
        self._keys: dict[str, KeyPlace] = {}

    def new_key(self, place: KeyPlace) -> str:
        """Create a key for a sign-in link, which the page exchanges for the tokens.

        Unlike the tokens, a key stops working when the daemon stops.
        """
        self._keys[key := new_token()] = place
        return key

    def spend_key(self, request: HTTPConnection) -> None:
        """Invalidate the request's sign-in key, if it is a single-use key."""
        if self._keys.get(_bearer(request)) in (KeyPlace.LOG, KeyPlace.ARGUMENT):
            del self._keys[_bearer(request)]

    def check_live(self, request: HTTPConnection) -> Refusal | None:
        """Return why a request may not read live data, or None if it may.

        On loopback, local programs and our own pages need no token.
        """
        if self._has_token(request):
            return None
        key = request.query_params.get("token")
        if request.scope["path"] == "/" and self._is_key(request, key):
            return None
        if self.exposed or any(name in request.headers for name in PROXY_HEADERS):
            return _token_refusal(request)
        # After DNS rebinding, another site's page still sends that site's name as Host.
        hosts = (urlsplit(f"//{host}").hostname for host in request.headers.getlist("Host"))
        is_allowed = _is_same_origin(request) or _is_page_navigation(request)
        if is_allowed and all(is_loopback(host or "") for host in hosts):
            return None
        return Refusal.OTHER_SITE_OUTDATED if _offered_tokens(request) else Refusal.OTHER_SITE

    def check_stored(self, request: HTTPConnection) -> Refusal | None:
        """Return why a request may not read stored data, or None if it may.

        A token is needed even on loopback, because proxies and other users also connect from there.
        """
        if self._has_token(request):
            return None
        return self.check_live(request) or _token_refusal(request)

    def check_change(self, request: HTTPConnection) -> Refusal | None:
        """Return why a request may not change anything, or None if it comes from the owner.

        The request needs the owner's token, and must not come from another site's page. Behind a
        proxy that rewrites Host, only the header Sec-Fetch-Site shows which site sent it.
        """
        if not (_is_same_origin(request) or request.headers.get("Sec-Fetch-Site") == "same-origin"):
            return Refusal.OTHER_SITE_CHANGE
        if self._is_owner(request):
            return None
        if request.scope["path"] == SIGN_IN and self._is_key(request, _bearer(request)):
            return None
        if _matches(self.token, _bearer(request) or request.query_params.get("token")):
            return Refusal.READ_ONLY
        is_outdated = _bearer(request) and not _matches(self.push_token, _bearer(request))
        return Refusal.OUTDATED_OWNER if is_outdated else Refusal.NO_OWNER

    def may_push(self, request: HTTPConnection) -> bool:
        """Return whether a request may send audio to `/push`, for a source to play."""
        offered = _bearer(request) or request.query_params.get("token")
        return _matches(self.push_token, offered) or self._is_owner(request)

    def _has_token(self, request: HTTPConnection) -> bool:
        """Return whether a request carries the read token or the owner's token."""
        offered = _offered_tokens(request)
        return self._is_owner(request) or any(_matches(self.token, token) for token in offered)

    def _is_owner(self, request: HTTPConnection) -> bool:
        return _matches(self.owner_token, _bearer(request))

    def _is_key(self, request: HTTPConnection, offered: str | None) -> bool:
        """Return whether `offered` is a sign-in key that this client may use."""
        return any(
            _matches(key, offered) and (place is not KeyPlace.ARGUMENT or _is_our_user(request))
            for key, place in self._keys.items()
        )


def _offered_tokens(request: HTTPConnection) -> list[str]:
    """Return every token in the request's query and Authorization header."""
    return [*filter(None, [*request.query_params.getlist("token"), _bearer(request)])]


def _token_refusal(request: HTTPConnection) -> Refusal:
    return Refusal.OUTDATED_TOKEN if _offered_tokens(request) else Refusal.NO_TOKEN


def _bearer(request: HTTPConnection) -> str:
    """Return the token in the request's Authorization header, or "" if there is none."""
    scheme, _, token = request.headers.get("Authorization", "").rpartition(" ")
    return token if scheme.strip().lower() in ("bearer", "") else ""


def _is_same_origin(request: HTTPConnection) -> bool:
    """Return whether a request comes from one of our pages, or from no page at all.

    A page on another port or subdomain (`same-site`) counts as another site.
    """
    headers = request.headers
    origins = ([urlsplit(origin).netloc] for origin in headers.getlist("Origin"))
    # A request for an image, a script or a frame has no Origin, but it has Sec-Fetch-Site.
    sites = {*headers.getlist("Sec-Fetch-Site")}
    return all(o == headers.getlist("Host") for o in origins) and sites <= {"same-origin", "none"}


def _is_page_navigation(request: HTTPConnection) -> bool:
    """Return whether a browser follows a link to the main page or overlay, or frames the overlay.

    That is safe, because the linking site cannot read the response.
    """
    headers, destinations = request.headers, LINKED_PAGES.get(request.scope["path"], ())
    navigates = headers.get("Sec-Fetch-Mode") == "navigate" and "Origin" not in headers
    return navigates and headers.get("Sec-Fetch-Dest") in destinations


def _matches(token: str, candidate: str | None) -> bool:
    """Compare a token with what a client offered, in constant time."""
    return hmac.compare_digest(token.encode(), (candidate or "").encode(errors="replace"))


def _is_our_user(request: HTTPConnection) -> bool:
    """Return whether the client is on this machine and, on Linux, runs as our user or as root."""
    client_host, client_port = request.scope["client"]
    server_host, server_port = request.scope["server"]
    if client_host != server_host and not is_loopback(client_host):
        return False
    if sys.platform == "linux":
        return _socket_owners(client_port, server_port) <= {os.geteuid(), ROOT_UID}
    return True


def _socket_owners(local_port: int, remote_port: int) -> set[int]:
    """Return the user ids that own TCP sockets between these two ports. Works only on Linux."""
    owners = set()
    for table in SOCKET_TABLES:
        with suppress(OSError):  # there is no second table without IPv6
            for line in table.read_text("ascii").splitlines():
                _, local, remote, _, _, _, _, uid, *_ = line.split()
                if local.endswith(f":{local_port:04X}") and remote.endswith(f":{remote_port:04X}"):
                    owners.add(int(uid))
    return owners


def reachable_host(host: str) -> str:
    """Return the host to put in a URL for a server that listens on `host`.

    For 0.0.0.0 and ::, this is the machine's address on the local network.
    """
    if host in ("0.0.0.0", "::"):
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            try:
                # This only asks the routing table: no packet is sent to the reserved address.
                probe.connect(("192.0.2.1", 9))
                return str(probe.getsockname()[0])
            except OSError:
                return defaults.HOST
    return f"[{host}]" if ":" in host else host
