"""An HTTP client for untrusted servers, built on aiohttp.

A URL may hold a password or a token, so an error message names only its host. This module is slow
to import: code that the service loads at start imports it inside a function.
"""

import asyncio
import os
import re
import socket
import ssl
from base64 import b64encode
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, Self, cast
from urllib.parse import SplitResult, quote, unquote_to_bytes
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
from aiohttp.abc import ResolveResult
from aiohttp.connector import Connection
from yarl import URL

from .. import __version__
from ..errors import GenrestreamError
from .tls import tls_context, tls_failure
from .urls import PrivateAddressGuard, is_loopback, resolve, split_url

USER_AGENT = f"genrestream/{__version__}"
LARGEST_HEADER_BYTES, MOST_HEADERS = 32_768, 128
MOST_REDIRECTS = 8
MOST_COOKIES = 200
READ_BYTES = 65_536
URL_SAFE = "%/:=&?~+!$,;'@()*[]"
HEADER = re.compile(rb"(?!(?i:content-length)\s*:\s*-)([\w.-]+)[ \t]*:(.*)")
HINTS = {
    400: "check the URL, or the server may be full",
    401: "check the user name and password, or the stream may be off the air",
    403: "access is refused",
    407: "the proxy needs a user name and password",
}

Span = tuple[int, int]  # a range of bytes: its offset and its length


class RefusedError(GenrestreamError):
    """An HTTP 4xx reply: the server rejects the request, for example for an expired token."""


class Response:
    """An HTTP response whose body is still to be read. `length` is its Content-Length."""

    def __init__(self, url: str, response: aiohttp.ClientResponse) -> None:
        self.url, self.host = url, split_url(url).hostname
        self.status, self.headers = response.status, response.headers
        self.length = response.content_length
        self._response = response

    async def pause(self, seconds: float) -> None:
        """Stop reading from the socket for `seconds`, so that packets collect in the kernel.

        One large read costs less CPU than waking up for each packet.
        """
        connection = self._response.connection
        if connection and connection.transport and connection.transport.is_reading():
            connection.transport.pause_reading()
            await asyncio.sleep(seconds)
            if connection.transport:
                connection.transport.resume_reading()

    async def read(self, most: int | None = None) -> bytes:
        """Return up to `most` more bytes of the body, or no bytes once the body has ended."""
        with _translate_errors(self.host):
            return await self._response.content.read(most or READ_BYTES)

    async def read_all(self, what: str, most_bytes: int, start: bytes = b"") -> bytes:
        """Return `start` followed by the rest of the body.

        Raises GenrestreamError if that exceeds `most_bytes`. `what` names the content in the error.
        """
        body = bytearray(start)
        while len(body) <= most_bytes and (data := await self.read()):
            body += data
        if len(body) > most_bytes:
            raise GenrestreamError(f"{self.host} sent {what} of more than {most_bytes:,} bytes")
        return bytes(body)


class HttpClient:
    """An HTTP session for one URL that the user gave, and for the URLs that it leads to.

    Use it with `async with`. It keeps cookies and connections, and refuses to go from a public host
    to a private one. Its methods raise GenrestreamError. It has no timeouts: the caller sets them.
    """

    async def __aenter__(self) -> Self:
        self._guard = PrivateAddressGuard()
        self._resolver = _Resolver(self._guard)
        self._session = aiohttp.ClientSession(
            connector=_IcyConnector(resolver=self._resolver, ssl=tls_context()),
            # `unsafe` accepts cookies from hosts that are given as IP addresses.
            cookie_jar=aiohttp.CookieJar(unsafe=True, quote_cookie=False),
            headers={"User-Agent": USER_AGENT},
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
        """Send a GET request, follow redirects, and yield the successful response."""
        for _ in range(MOST_REDIRECTS + 1):
            async with self.request("GET", url, headers or {}) as response:
                if response.status in (200, 203, 206):
                    yield response
                    return
            location = response.headers.get("location")
            if response.status not in (301, 302, 303, 307, 308) or not location:
                raise _status_error(response)
            try:
                url = resolve(url, quote(location, URL_SAFE + "#", errors="surrogateescape"))
            except GenrestreamError as error:
                raise GenrestreamError(f"{response.host} redirects to no http(s) URL") from error
        raise GenrestreamError(f"{response.host} redirects more than {MOST_REDIRECTS} times")

    async def fetch(self, url: str, what: str, most_bytes: int, span: Span | None = None) -> bytes:
        """Download a whole body of at most `most_bytes`, or only the byte range `span`.

        `what` names the content in error messages.
        """
        async with self.get(url, range_headers(span) if span else {}) as response:
            body = await response.read_all(what, most_bytes)
        return body[span[0] :][: span[1]] if span and response.status != 206 else body

    @asynccontextmanager
    async def request(
        self, method: str, url: str, headers: dict[str, str], body: bytes | None = None
    ) -> AsyncIterator[Response]:
        """Send one request and yield its response, whatever its status. No redirect is followed."""
        parts = split_url(url)
        self._guard.admit_name(parts.hostname or "")
        if proxy := _proxy_for(parts):
            self._guard.settle(public=True)  # the proxy does the lookup, so assume a public host
            self._resolver.proxies.add(proxy.raw_host)
        if len(self._session.cookie_jar) > MOST_COOKIES:
            self._session.cookie_jar.clear()
        with _translate_errors(f"the proxy of {parts.hostname}" if proxy else parts.hostname):
            response = await self._session.request(
                method,
                _request_url(parts),
                headers=headers | _authorization(parts),
                data=body,
                allow_redirects=False,
                proxy=proxy,
            )
        async with response:
            yield Response(url, response)


def _status_error(response: Response) -> GenrestreamError:
    status = response.status
    hint = HINTS.get(status, "it is down or full" if status >= 500 else "check the URL")
    kind = RefusedError if 400 <= status < 500 else GenrestreamError
    return kind(f"{response.host} answered HTTP {status}: {hint}")


def range_headers(span: Span) -> dict[str, str]:
    """Return the request headers that ask for a range of bytes."""
    return {"Range": f"bytes={span[0]}-{sum(span) - 1}", "Accept-Encoding": "identity"}


class _IcyConnector(aiohttp.TCPConnector):
    """A connector that rewrites each response's head, such as Shoutcast's, as valid HTTP."""

    async def connect(self, *arguments: Any, **options: Any) -> Connection:
        connection = await super().connect(*arguments, **options)
        if transport := connection.transport:
            transport.set_protocol(_IcyHeadFilter(transport))
        return connection


class _IcyHeadFilter(asyncio.Protocol):
    """A protocol that rewrites one response head as valid HTTP, and then removes itself.

    Shoutcast servers answer `ICY 200 OK`, and radio servers copy whatever a station has typed into
    their headers. aiohttp's parser rejects both, and has no option to accept them. So this filter
    takes the place of aiohttp's protocol on the asyncio transport until the head has arrived.
    """

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._received = transport, b""
        self._http = cast(asyncio.Protocol, transport.get_protocol())

    def data_received(self, data: bytes) -> None:
        self._received += data
        head, *body = re.split(rb"\r?\n\r?\n", self._received, maxsplit=1)
        if body or len(self._received) > LARGEST_HEADER_BYTES:
            self._transport.set_protocol(self._http)
            self._http.data_received(_as_http(head) + body[0] if body else self._received)

    def eof_received(self) -> bool | None:
        return self._http.eof_received()

    def connection_lost(self, error: Exception | None) -> None:
        self._http.connection_lost(error)

    def pause_writing(self) -> None:
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._http.resume_writing()


def _as_http(head: bytes) -> bytes:
    """Return a response head with an HTTP status line, and without its malformed headers."""
    status, *lines = re.sub(rb"[\0-\x08\x0b-\x1f\x7f]", b"", head).split(b"\n")
    fields = (field for line in lines if (field := HEADER.fullmatch(line)))
    kept = (b"%b:%b" % field.groups() for field in fields)
    return b"\r\n".join([re.sub(rb"^ICY", b"HTTP/1.0", status), *kept, b"", b""])


class _Resolver(aiohttp.ThreadedResolver):
    """A DNS resolver that checks its results for private addresses.

    Checking here ensures that the checked addresses are the ones that aiohttp connects to.
    """

    def __init__(self, guard: PrivateAddressGuard) -> None:
        super().__init__()
        self._guard = guard
        self.proxies: set[str | None] = set()

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        found = await super().resolve(host, port, family)
        if host not in self.proxies:
            self._guard.admit_addresses(host, [result["host"] for result in found])
        return found


def _request_url(parts: SplitResult) -> URL:
    """Return the URL to request, without credentials. Escapes are kept, as they may be signed."""
    host = (parts.hostname or "").encode("idna").decode()
    authority = (f"[{host}]" if ":" in host else host) + (f":{parts.port}" if parts.port else "")
    target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    escaped = quote(target, URL_SAFE, errors="surrogateescape")
    return URL(f"{parts.scheme}://{authority}{escaped}", encoded=True)


def _authorization(parts: SplitResult) -> dict[str, str]:
    """Return the Basic authentication header for a URL's user name and password, if any."""
    if parts.username is None:
        return {}
    secret = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
    return {"Authorization": f"Basic {b64encode(secret).decode()}"}


def _proxy_for(parts: SplitResult) -> URL | None:
    """Return the proxy that the environment sets for this URL, or None.

    aiohttp's `trust_env` is not used, because it would also send stations the passwords in
    `.netrc`.
    """
    proxies, host = getproxies_environment(), parts.netloc.rpartition("@")[2]
    if not (text := proxies.get(parts.scheme)) or proxy_bypass_environment(host, proxies):
        return None
    try:
        proxy = split_url(text if "://" in text else f"http://{text}")
    except GenrestreamError as error:
        raise GenrestreamError(f"{parts.scheme.upper()}_PROXY is no http(s) URL") from error
    is_usable = is_loopback(proxy.hostname or "") or not is_loopback(parts.hostname or "")
    return URL(proxy.geturl()) if is_usable else None


@contextmanager
def _translate_errors(host: str | None) -> Iterator[None]:
    """Turn network and HTTP errors in the block into a GenrestreamError that names the host."""
    try:
        yield
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, ValueError) as error:
        raise GenrestreamError(_error_message(host, error)) from error


def _error_message(host: str | None, error: Exception) -> str:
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
