"""Handles untrusted URLs: validates them, hides their secrets and detects private addresses.

A URL may hold a password or a token, so an error message names only its host.
"""

import asyncio
import os
import re
import socket
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address
from pathlib import Path
from urllib.parse import SplitResult, urljoin, urlsplit

from ..errors import GenrestreamError

LONGEST_URL = 4_096
SEMICOLON = "\ue03b"  # a placeholder for ";", which `urljoin` would drop from Shoutcast's `/;`

LONGEST_SECRET_BYTES = 8_192
LONGEST_WORD = 4_096  # characters; no path or URL is longer
# Matches a URL, even without its scheme, or with `//` reduced to `/` by pathlib.
_URL = re.compile(
    r"""
      (?P<scheme>\b[a-z][a-z0-9+]+:/+)[^/].*
    | (?<![^'"(=]) (?:
          (?P<host>(?:[\w-]+(?:\.[\w-]+)+(?::\d+)?|[\w-]+:\d+|localhost)/).+
        | (?![a-z]:[\\/])[^'"(/:]+:.*@.+
        | [^'"(/@]+@[\w.:-]+/.*
      )
    | \?[\w.-]+=.*
    """,
    re.IGNORECASE | re.VERBOSE,
)
_WORD = re.compile(r"""\S*[^\s:;,.'"`)]""")

NETWORKS_WRAPPING_IPV4 = [*map(IPv6Network, ("::ffff:0:0/96", "64:ff9b::/96", "::/96"))]


def split_url(url: str) -> SplitResult:
    """Split an http(s) URL into its parts. Raises GenrestreamError for any other text."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.port != 0 and len(url) <= LONGEST_URL
        if usable and re.fullmatch(rb"[\w.:-]+", (parts.hostname or "").encode("idna")):
            return parts
    except ValueError:
        pass
    raise GenrestreamError(
        "expected an http or https URL with a valid host and port "
        "(in a password, write / ? # as %2F %3F %23)"
    )


def resolve(base: str, reference: str) -> str:
    """Return the absolute URL of a link that was found at `base`.

    The user name and password of `base` are kept only if the scheme, host and port stay the same.
    Raises GenrestreamError unless the result is an http(s) URL.
    """
    try:
        joined = urljoin(base.replace(";", SEMICOLON), reference.replace(";", SEMICOLON))
        origin, target = split_url(base), split_url(joined.replace(SEMICOLON, ";"))
    except ValueError as error:
        raise GenrestreamError("expected an http or https URL") from error
    servers = {(url.scheme, url.hostname, url.port) for url in (origin, target)}
    if len(servers) == 1 and not target.username:
        target = target._replace(netloc=origin.netloc)
    return target.geturl()


def may_hold_a_secret(text: str) -> bool:
    """Return whether the text looks like a URL, even a mistyped one, and names no existing file."""
    return not os.path.exists(text) and without_secrets(text) != text


def without_secrets(text: str) -> str:
    """Return the text with everything that looks like a URL shortened to its scheme or host."""

    def cut(word: re.Match[str]) -> str:
        url = _URL.search(word[0][:LONGEST_WORD])
        if not url:
            return word[0]
        if _ends_in_a_path(text[: word.start() + url.start()] + url[0].partition("/")[0]):
            return word[0]
        return f"{word[0][: url.start()]}{url['scheme'] or url['host'] or ''}…"

    return _WORD.sub(cut, text)


def _ends_in_a_path(text: str) -> bool:
    """Return whether the last words of the text name an existing file or folder.

    Such a path must not be hidden, though its end may look like a URL: `Hits feat.Anna/1.mp3`.
    """
    text = text[-LONGEST_WORD:]
    starts = re.finditer(r"""(?<![^\s'"(])""", text)
    return any(os.path.exists(text[start.start() :]) for start in starts)


def is_reference(value: str) -> bool:
    """Return whether the value is `env:NAME` or `file:PATH`, and no file has that whole name."""
    return bool(re.match("env:|file:(?!//)", value)) and not os.path.exists(value)


def expand_reference(value: str) -> str:
    """Return the URL stored in `env:NAME` or `file:PATH`. Return any other value unchanged.

    These forms keep a secret URL out of the process list. Raises GenrestreamError if the variable
    or file is missing or holds no URL.
    """
    if not is_reference(value):
        return value
    kind, _, name = value.partition(":")
    if kind == "env" and name not in os.environ:
        raise GenrestreamError(f"the variable {name} is not set: put the URL in it")
    text = os.environ[name] if kind == "env" else _read_secret(Path(os.path.expanduser(name)))
    if not re.fullmatch(r"\w+://.+", url := text.strip()):
        raise GenrestreamError(
            f"{value} holds no URL: put one complete URL in it, and nothing else"
        )
    return url


def _read_secret(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.read(LONGEST_SECRET_BYTES)
    except OSError as error:
        raise GenrestreamError(f"cannot read {path}: {error.strerror}; check the path") from error
    except ValueError as error:
        raise GenrestreamError(f"{path} is not UTF-8 text: save it as UTF-8") from error


class PrivateAddressGuard:
    """A check that stops a public server from sending a client to a private address.

    The first host that the client visits decides. If that host is public, the `admit_` methods
    raise GenrestreamError for any later private host. If it is private, every host is allowed.
    """

    def __init__(self) -> None:
        self._public: bool | None = None

    def settle(self, *, public: bool) -> None:
        """Record whether the first host is public. Only the first call has an effect."""
        self._public = public if self._public is None else self._public

    def admit_name(self, host: str) -> None:
        """Before any DNS lookup, refuse a private name or address if the first host was public."""
        if is_private_name(host):
            self._admit_private(host)
        elif _numeric_address(host):  # a numeric address is never looked up, so decide now
            self.settle(public=True)

    def admit_addresses(self, host: str, addresses: list[str]) -> None:
        """After a DNS lookup, refuse a host with a private address if the first was public."""
        if any(map(is_private_address, addresses)):
            self._admit_private(host)
        self.settle(public=True)

    def _admit_private(self, host: str) -> None:
        self.settle(public=False)
        if self._public:
            raise GenrestreamError(f"a public station leads to {host}, which is a private address")


def is_loopback(host: str) -> bool:
    """Return whether the host is `localhost` or a loopback IP address."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def is_private_address(text: str) -> bool:
    """Return whether an IP address is outside the public internet, even if wrapped in IPv6."""
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        if address.is_site_local:
            return True
        wrapped = any(address in network for network in NETWORKS_WRAPPING_IPV4)
        address = IPv4Address(address.packed[-4:]) if wrapped else address.sixtofour or address
    return not address.is_global or address.is_multicast


def is_private_name(host: str | None) -> bool:
    """Return whether a host is private, judging by its name alone, without a DNS lookup."""
    name = (host or "").rstrip(".")
    if address := _numeric_address(name):
        return is_private_address(address)
    return "." not in name or name.endswith((".localhost", ".local", ".internal", ".home.arpa"))


def _numeric_address(host: str) -> str | None:
    """Return the IP address if the host is numeric, even as 127.1 or 2130706433, or else None."""
    with suppress(OSError, ValueError):
        (*_, address), *_ = socket.getaddrinfo(host, None, flags=socket.AI_NUMERICHOST)
        return str(address[0])
    return None


async def is_private_host(host: str | None) -> bool:
    """Look up a host, and return whether any of its addresses is private."""
    with suppress(OSError, ValueError):  # the attempt to connect will report the failure
        found = await asyncio.get_running_loop().getaddrinfo(host, None)
        return any(is_private_address(str(address[0])) for *_, address in found)
    return False
