"""HTTP, through aiohttp. URLs may hold passwords and tokens, so errors name only the host.

Whom TLS trusts, and why it failed.
"""

import asyncio
import os
import re
import socket
import ssl
import sys
from base64 import b64encode
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import cache, partial
from typing import Self
from urllib.parse import SplitResult, quote, unquote_to_bytes
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
from aiohttp.abc import ResolveResult
from aiohttp.client_proto import ResponseHandler
from yarl import URL

from .. import __version__
from ..errors import GenrestreamError
from .urls import Boundary, is_loopback, resolve, split_url

NOT_TLS = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE", "PACKET_LENGTH_TOO_LONG")
TOO_OLD = ("PROTOCOL", "HANDSHAKE_FAILURE", "TOO_SMALL", "LEGACY")  # parts of OpenSSL's reasons


@cache
def tls_context() -> ssl.SSLContext:
    """The system's own roots, which OpenSSL finds by itself only on Linux."""
    if sys.platform == "linux":
        context = ssl.create_default_context()
    else:
        import truststore

        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # As in browsers, a server without forward secrecy is the last choice, but is not refused.
    usual = [cipher["name"] for cipher in context.get_ciphers()]
    context.set_ciphers(":".join([*usual, "kRSA+AES"]))
    return context


def tls_failure(host: str | None, error: ssl.SSLError, plain_scheme: str = "http") -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"{host} has an invalid TLS certificate: {getattr(error, 'verify_message', error)}"
    reason = getattr(error, "reason", None) or "no reason given"
    if reason in NOT_TLS:
        return (
            f"{host} does not speak TLS there: is its address {plain_scheme}, not {plain_scheme}s?"
        )
    cause = ": its TLS is too old to be safe" * any(words in reason for words in TOO_OLD)
    return f"TLS with {host} failed ({reason.lower().replace('_', ' ')}){cause}"


AGENT = f"genrestream/{__version__}"
LARGEST_HEADER_BYTES, MOST_HEADERS = 32_768, 128
MOST_REDIRECTS = 8
MOST_COOKIES = 200
READ_BYTES = 65_536
URL_SAFE = "%/:=&?~+!$,;'@()*[]"
HEADER = re.compile(rb"(?!(?i:content-length)\s*:\s*-)([\w.-]+)[ \t]*:(.*)")
HINTS = {
    400: "check the URL; or it may be full",
    401: "check the user name and password; or its source may be off",
    403: "access is refused",
    407: "that was the proxy, which wants a user name and password",
}

Span = tuple[int, int]  # of bytes: the first, and how many


class RefusedError(GenrestreamError):
    """The server finds fault with the request, as when its token has expired."""


class Response:
    def __init__(self, url: str, answer: aiohttp.ClientResponse) -> None:
        self.url, self.host = url, split_url(url).hostname
        self.status, self.headers, self.length = (
            answer.status,
            answer.headers,
            answer.content_length,
        )
        self._answer = answer

    async def rest(self, seconds: float) -> None:
        """Let the kernel gather packets for a while, which costs less than waking for each."""
        connection = self._answer.connection
        if connection and connection.transport and connection.transport.is_reading():
            connection.transport.pause_reading()
            await asyncio.sleep(seconds)
            if connection.transport:
                connection.transport.resume_reading()

    async def read(self, most: int | None = None) -> bytes:
        """Whatever of the body has arrived; empty at its end."""
        with _explained(self.host):
            return await self._answer.content.read(most or READ_BYTES)

    async def read_all(self, what: str, most_bytes: int, start: bytes = b"") -> bytes:
        body = bytearray(start)
        while len(body) <= most_bytes and (data := await self.read()):
            body += data
        if len(body) > most_bytes:
            raise GenrestreamError(f"{self.host} sent {what} of more than {most_bytes:,} bytes")
        return bytes(body)


class HttpClient:
    """One visit to a URL that the user has named, with its cookies and its connections.

    Every method raises GenrestreamError. The caller sets the time limits.
    """

    async def __aenter__(self) -> Self:
        self._boundary = Boundary()
        self._resolver = _Resolver(self._boundary)
        connector = aiohttp.TCPConnector(resolver=self._resolver, ssl=tls_context())
        handler: type[ResponseHandler] = _IcyHandler
        connector._factory = partial(handler, loop=asyncio.get_running_loop())
        self._session = aiohttp.ClientSession(
            connector=connector,
            cookie_jar=aiohttp.CookieJar(
                unsafe=True, quote_cookie=False
            ),  # from bare addresses too
            headers={"User-Agent": AGENT},
            timeout=aiohttp.ClientTimeout(),
            max_line_size=LARGEST_HEADER_BYTES,
            max_field_size=LARGEST_HEADER_BYTES,
            max_headers=MOST_HEADERS,
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    @asynccontextmanager
    async def get(self, url: str, headers: dict[str, str] | None = None) -> AsyncIterator[Response]:
        """Follow redirects to a successful response."""
        for _ in range(MOST_REDIRECTS + 1):
            async with self.request("GET", url, headers or {}) as response:
                if response.status in (200, 203, 206):
                    yield response
                    return
            location = response.headers.get("location")
            if response.status not in (301, 302, 303, 307, 308) or not location:
                raise _failure(response)
            try:
                url = resolve(url, quote(location, URL_SAFE + "#", errors="surrogateescape"))
            except GenrestreamError as error:
                raise GenrestreamError(f"{response.host} redirects to no http(s) URL") from error
        raise GenrestreamError(f"{response.host} redirects more than {MOST_REDIRECTS} times")

    async def fetch(self, url: str, what: str, most_bytes: int, span: Span | None = None) -> bytes:
        """All of a body, or that span of it."""
        async with self.get(url, range_headers(span) if span else {}) as response:
            body = await response.read_all(what, most_bytes)
        return body[span[0] :][: span[1]] if span and response.status != 206 else body

    @asynccontextmanager
    async def request(
        self, method: str, url: str, headers: dict[str, str], body: bytes | None = None
    ) -> AsyncIterator[Response]:
        parts = split_url(url)
        self._boundary.admit_name(parts.hostname or "")
        if proxy := _proxy_for(parts):
            self._boundary.settle(public=True)  # unless its name has said otherwise
            self._resolver.proxies.add(proxy.raw_host)
        if len(self._session.cookie_jar) > MOST_COOKIES:
            self._session.cookie_jar.clear()
        with _explained(f"the proxy of {parts.hostname}" if proxy else parts.hostname):
            answer = await self._session.request(
                method,
                _as_sent(parts),
                headers=headers | _credentials(parts),
                data=body,
                allow_redirects=False,
                proxy=proxy,
            )
        async with answer:
            yield Response(url, answer)


def _failure(response: Response) -> GenrestreamError:
    status = response.status
    hint = HINTS.get(status, "it is down or full" if status >= 500 else "check the URL")
    kind = RefusedError if 400 <= status < 500 else GenrestreamError
    return kind(f"{response.host} answered HTTP {status}: {hint}")


def range_headers(span: Span) -> dict[str, str]:
    return {"Range": f"bytes={span[0]}-{sum(span) - 1}", "Accept-Encoding": "identity"}


class _IcyHandler(ResponseHandler):
    """Radio servers answer `ICY 200 OK`, and put whatever a station has typed in their headers."""

    _head: bytes | None = b""  # of a connection's first response, until it is whole

    def data_received(self, data: bytes) -> None:
        if self._head is not None:
            data = self._head + data
            head, *body = re.split(rb"\r?\n\r?\n", data, maxsplit=1)
            if not body and len(data) <= LARGEST_HEADER_BYTES:
                self._head = data
                return
            self._head, data = None, _as_http(head) + body[0] if body else data
        super().data_received(data)


def _as_http(head: bytes) -> bytes:
    status, *lines = re.sub(rb"[\0-\x08\x0b-\x1f\x7f]", b"", head).split(b"\n")
    fields = (field for line in lines if (field := HEADER.fullmatch(line)))
    kept = (b"%b:%b" % field.groups() for field in fields)
    return b"\r\n".join([re.sub(rb"^ICY", b"HTTP/1.0", status), *kept, b"", b""])


class _Resolver(aiohttp.ThreadedResolver):
    """The addresses that are checked are the very ones that are connected to."""

    def __init__(self, boundary: Boundary) -> None:
        super().__init__()
        self._boundary = boundary
        self.proxies: set[str | None] = set()

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        found = await super().resolve(host, port, family)
        if host not in self.proxies:
            self._boundary.admit_addresses(host, [own["host"] for own in found])
        return found


def _as_sent(parts: SplitResult) -> URL:
    """Escapes stay as they are, since a signature may cover them."""
    host = (parts.hostname or "").encode("idna").decode()
    authority = (f"[{host}]" if ":" in host else host) + (f":{parts.port}" if parts.port else "")
    target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    escaped = quote(target, URL_SAFE, errors="surrogateescape")
    return URL(f"{parts.scheme}://{authority}{escaped}", encoded=True)


def _credentials(parts: SplitResult) -> dict[str, str]:
    if parts.username is None:
        return {}
    secret = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
    return {"Authorization": f"Basic {b64encode(secret).decode()}"}


def _proxy_for(parts: SplitResult) -> URL | None:
    """Not aiohttp's own choice, which would also hand any station the passwords in `.netrc`."""
    proxies, host = getproxies_environment(), parts.netloc.rpartition("@")[2]
    if not (text := proxies.get(parts.scheme)) or proxy_bypass_environment(host, proxies):
        return None
    try:
        proxy = split_url(text if "://" in text else f"http://{text}")
    except GenrestreamError as error:
        raise GenrestreamError(f"{parts.scheme.upper()}_PROXY is no http(s) URL") from error
    reaches_it = is_loopback(proxy.hostname or "") or not is_loopback(parts.hostname or "")
    return URL(proxy.geturl()) if reaches_it else None


@contextmanager
def _explained(host: str | None) -> Iterator[None]:
    try:
        yield
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, ValueError) as error:
        raise GenrestreamError(_explanation(host, error)) from error


def _explanation(host: str | None, error: Exception) -> str:
    cause = error.__cause__ if isinstance(error.__cause__, OSError) else error
    if isinstance(cause, ssl.SSLError):
        return tls_failure(host, cause)
    if isinstance(cause, socket.gaierror):
        return f"cannot find {host}: check its name, and the network"
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"{host} answered HTTP {error.status}"
    if isinstance(cause, OSError) and cause.errno:
        return f"cannot reach {host}: {os.strerror(cause.errno)}"
    if isinstance(error, OSError | aiohttp.ClientConnectionError | aiohttp.ClientPayloadError):
        return f"cannot reach {host}: the connection broke off"
    limits = f"{MOST_HEADERS}, of {LARGEST_HEADER_BYTES:,} bytes each"
    return f"{host} sent malformed HTTP, or else more headers than {limits}"
