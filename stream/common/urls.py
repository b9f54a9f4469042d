"""http(s) URLs. They may hold passwords and tokens, so errors name only the host.

Keeps the passwords and tokens in URLs out of messages, and out of the list of processes.

Tells the public internet from this machine and its own networks.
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
SEMICOLON = "\ue03b"  # stands in for one, since `urljoin` would drop it from Shoutcast's `/;`


def split_url(url: str) -> SplitResult:
    """The parts of an http(s) URL. Raises GenrestreamError for anything else."""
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
    """Follow a link to an http(s) URL. Credentials go along only to the very same server."""
    try:
        joined = urljoin(base.replace(";", SEMICOLON), reference.replace(";", SEMICOLON))
        origin, target = split_url(base), split_url(joined.replace(SEMICOLON, ";"))
    except ValueError as error:
        raise GenrestreamError("expected an http or https URL") from error
    same = (origin.scheme, origin.hostname, origin.port) == (
        target.scheme,
        target.hostname,
        target.port,
    )
    return (
        target._replace(netloc=origin.netloc) if same and not target.username else target
    ).geturl()


LONGEST_SECRET_BYTES = 8_192
LONGEST_WORD = 4_096  # no path or URL is longer
# A URL, also without its scheme, or with the single slash that a Path leaves it.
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


def may_hold_a_secret(text: str) -> bool:
    """Whether this is a URL, however mistyped, and not a file's name."""
    return not os.path.exists(text) and without_secrets(text) != text


def without_secrets(text: str) -> str:
    """With anything like a URL cut down to its scheme or its host."""

    def cut(word: re.Match[str]) -> str:
        url = _URL.search(word[0][:LONGEST_WORD])
        if not url:
            return word[0]
        if _ends_in_a_path(text[: word.start() + url.start()] + url[0].partition("/")[0]):
            return word[0]
        return f"{word[0][: url.start()]}{url['scheme'] or url['host'] or ''}…"

    return _WORD.sub(cut, text)


def _ends_in_a_path(text: str) -> bool:
    """A real file or folder may look like a URL from its last space on: Hits feat.Anna/1.mp3."""
    text = text[-LONGEST_WORD:]
    starts = re.finditer(r"""(?<![^\s'"(])""", text)
    return any(os.path.exists(text[start.start() :]) for start in starts)


def is_reference(value: str) -> bool:
    return bool(re.match("env:|file:(?!//)", value)) and not os.path.exists(value)


def revealed(value: str) -> str:
    """The URL that `env:NAME` or `file:PATH` stands for. Any other value stands for itself."""
    if not is_reference(value):
        return value
    kind, _, name = value.partition(":")
    if kind == "env" and name not in os.environ:
        raise GenrestreamError(f"the variable {name} is not set: put the URL in it")
    url = (os.environ[name] if kind == "env" else _text(Path(os.path.expanduser(name)))).strip()
    if not re.fullmatch(r"\w+://.+", url):
        raise GenrestreamError(f"{value} holds no URL: it takes one, whole, and nothing else")
    return url


def _text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.read(LONGEST_SECRET_BYTES)
    except OSError as error:
        raise GenrestreamError(f"cannot read {path}: {error.strerror}; check the path") from error
    except ValueError as error:
        raise GenrestreamError(f"{path} is not UTF-8 text: save it as UTF-8") from error


WRAPPING_IPV4 = [*map(IPv6Network, ("::ffff:0:0/96", "64:ff9b::/96", "::/96"))]


class Boundary:
    """The first host that is met decides: a public one cannot lead to a private one.

    The methods that admit raise GenrestreamError.
    """

    def __init__(self) -> None:
        self._public: bool | None = None

    def settle(self, *, public: bool) -> None:
        self._public = public if self._public is None else self._public

    def admit_name(self, host: str) -> None:
        if is_private_name(host):
            self._admit_private(host)
        elif _number(host):  # it will not be looked up
            self.settle(public=True)

    def admit_addresses(self, host: str, addresses: list[str]) -> None:
        if any(map(is_private_address, addresses)):
            self._admit_private(host)
        self.settle(public=True)

    def _admit_private(self, host: str) -> None:
        self.settle(public=False)
        if self._public:
            raise GenrestreamError(f"a public station leads to {host}, which is a private address")


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def is_private_address(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        if address.is_site_local:
            return True
        wrapped = any(address in network for network in WRAPPING_IPV4)
        address = IPv4Address(address.packed[-4:]) if wrapped else address.sixtofour or address
    return not address.is_global or address.is_multicast


def is_private_name(host: str | None) -> bool:
    """As far as can be told without asking a name server."""
    name = (host or "").rstrip(".")
    if address := _number(name):
        return is_private_address(address)
    return "." not in name or name.endswith((".localhost", ".local", ".internal", ".home.arpa"))


def _number(host: str) -> str | None:
    """The address, if the name is one. That includes 127.1 and 2130706433."""
    with suppress(OSError, ValueError):
        (*_, address), *_ = socket.getaddrinfo(host, None, flags=socket.AI_NUMERICHOST)
        return str(address[0])
    return None


async def is_private_host(host: str | None) -> bool:
    with suppress(OSError, ValueError):  # connecting explains
        found = await asyncio.get_running_loop().getaddrinfo(host, None)
        return any(is_private_address(str(address[0])) for *_, address in found)
    return False
