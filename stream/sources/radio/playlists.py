"""Parses playlists: M3U, PLS, XSPF and ASX lists of URLs, and HLS (RFC 8216).

The format is detected from the content, because stations often mislabel it. `Manifest` and `Part`
describe the result for both HLS and DASH. A *part* is what those standards call a segment.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple
from xml.sax.saxutils import unescape

import m3u8

from ...common.http_client import Span
from ...common.urls import resolve
from ...errors import GenrestreamError
from .titles import LONGEST_ADVERTS_S

LARGEST_BYTES = 1_000_000  # enough for an HLS playlist with a long window
MOST_ENTRIES = 16  # only the first entries of a playlist are tried
MARKUP_LINK = re.compile(
    r"""<location>(?:<!\[CDATA\[)?([^<\]]*)|<(?:entry)?ref\s+href\s*=\s*["']?([^"'<>]*)""", re.I
)
PLS_LINK = re.compile(r"^[ \t]*(?:File|Ref)\d+[ \t]*=(.*)", re.I | re.M)
PLAYLIST_START = re.compile(rb"(\xef\xbb\xbf)?\s*(#|;|<|/|\[playlist|\[reference|\w+://)", re.I)
SENTENCE = re.compile(r"[^/]* [^/.]*\.?")  # such as "Stream is offline"

LONGEST_PART_S = 120
DRM = "the station is protected by DRM, which only its own player can open"

USED_TAG = re.compile(
    r"#EXT(INF|-X-(MEDIA|MEDIA-SEQUENCE|STREAM-INF|ENDLIST|BYTERANGE|KEY|MAP|GAP|CUE-[-A-Z]+))(:|$)"
)
MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)  # m3u8's errors
SHORTEST_PART_S = 0.1
IV_BYTES = 16
LONGEST_NUMBER = 64  # characters; an IV, range or cue is parsed again for each part it covers
MOST_AUDIO_BITS_PER_S = 700_000
DRM_KEY = re.compile(r'#EXT-X-KEY:.*KEYFORMAT="(?!identity)')
AES_KEY = re.compile(r'^#EXT-X-KEY:(?=.*METHOD=AES-128)(?!.*KEYFORMAT="(?!identity))', re.MULTILINE)
AFTER_THE_LENGTH = re.compile(r"^(#EXTINF:[-\d.]{1,30}) [^,\n]*", re.MULTILINE)  # IPTV's attributes
# Python's `splitlines` ends a line at these characters, but HLS does not.
NO_LINE_ENDS = dict.fromkeys(map(ord, "\v\f\x1c\x1d\x1e\x85\u2028\u2029"), " ")


def is_text(head: bytes, *, whole: bool) -> bool:
    """Return whether a body that starts with `head` is a playlist or a web page, and not audio.

    `whole` says that `head` is the entire body.
    """
    has_control_bytes = re.search(rb"[\0-\x08\x0e-\x1f]", head.rstrip(b"\0"))
    return bool(whole or PLAYLIST_START.match(head)) and not has_control_bytes


def entries(text: str, base: str) -> list[str]:
    """Return the http(s) URLs in an M3U, PLS, XSPF or ASX playlist, in order."""
    text = text.strip().replace("\r", "\n")
    if text.startswith("<"):
        # Unescape as XML, not as HTML, which would turn `&region=` into `®ion=`.
        links = [unescape("".join(found), {"&#38;": "&"}) for found in MARKUP_LINK.findall(text)]
    else:
        lines = (line.strip() for line in text.split("\n") if line.strip()[:1] not in "#[")
        links = PLS_LINK.findall(text) or [x for x in lines if not SENTENCE.fullmatch(x[:200])]
    return resolve_links(links, base)


def resolve_links(links: Iterable[str], base: str) -> list[str]:
    """Return the links as distinct absolute http(s) URLs. Invalid links are left out."""
    urls: list[str] = []
    for link in islice(links, 10 * MOST_ENTRIES):
        with suppress(GenrestreamError):
            urls.append(resolve(base, re.sub("(?i)^mmsh?:", "http:", link.strip())))
    return list(dict.fromkeys(urls))[:MOST_ENTRIES]


class Location(NamedTuple):
    """The URL and optional byte range of a media segment, a key or an initialisation section."""

    reference: str  # relative to the manifest's `base`
    span: Span | None = None

    @property
    def name(self) -> tuple[str, Span | None]:
        """Return the file name and range, without the folders and query, where tokens change."""
        return self.reference.partition("?")[0].rpartition("/")[2], self.span


class EncryptionKey(NamedTuple):
    """The location of an AES-128 key, and the initialisation vector to use with it."""

    link: Location
    iv: bytes


class Part(NamedTuple):
    """One file of audio that an HLS or DASH manifest lists."""

    order: int | float  # its sequence number or start time, which a reload does not change
    seconds: float
    link: Location | None  # None if the station marks the part as missing
    init: Location | None = None  # the initialisation section, which is decoded before it
    key: EncryptionKey | None = None
    title: str = ""
    break_s: float = 0.0  # the least length of an advert break that runs from this part's start
    ends_break: bool = False


class Manifest(NamedTuple):
    """A parsed HLS or DASH manifest. `base` is its URL, and `ended` means it will not grow."""

    base: str
    parts: list[Part]
    ended: bool
    delay_s: float = 0.0  # how far behind the live edge the station asks players to stay


def is_media_playlist(text: str) -> bool:
    """Return whether the text is an HLS playlist of media segments, and not a master playlist."""
    return "#EXT-X-TARGETDURATION" in text


def variants(text: str, base: str) -> list[str]:
    """Return the URLs in an HLS master playlist: the default audio first, then by least video.

    The list is empty if the text is not a master playlist.
    """
    if "#EXT-X-STREAM-INF" not in text and "#EXT-X-MEDIA:" not in text:
        return []
    try:
        data = _parse_m3u8(text)
    except GenrestreamError:  # `entries` can still find the URLs
        return []
    renditions = [entry for entry in data["media"] if entry.get("type") == "AUDIO"]
    defaults = [entry for entry in renditions if entry.get("default") == "YES"]

    def video_bandwidth(variant: dict[str, Any]) -> int:
        info = variant["stream_info"]
        bandwidth = int(info.get("bandwidth") or 1)
        return bandwidth if "resolution" in info or bandwidth > MOST_AUDIO_BITS_PER_S else 0

    streams = sorted(data["playlists"], key=video_bandwidth)
    # A rendition without a URI means that the variants themselves carry that audio.
    mixed_in = any("uri" not in entry for entry in defaults)
    choices = [*defaults, *streams, *renditions] if mixed_in else [*defaults, *renditions, *streams]
    return resolve_links((entry["uri"] for entry in choices if "uri" in entry), base)


def parse_hls(text: str, base: str, now: float) -> Manifest:
    """Parse an HLS media playlist. Raises GenrestreamError if it is malformed or unsupported.

    `now` is unused: it gives this function the same signature as `dash.parse`.
    """
    if not is_media_playlist(text):
        raise GenrestreamError("the station's playlist is no longer HLS")
    if "#EXT-X-DEFINE" in text and "{$" in text:
        raise GenrestreamError("HLS with variables (EXT-X-DEFINE) is not supported")
    data = _parse_m3u8(text)
    try:
        return Manifest(base, list(_parts(data)), data["is_endlist"])
    except MALFORMED as error:
        raise GenrestreamError(
            "the station's playlist has a malformed number, key or range"
        ) from error


def _parse_m3u8(text: str) -> Any:
    def is_ignored(line: str, number: int, data: Any, state: Any) -> bool:
        """Return whether to skip a line, so that a mistake in an unused tag does no harm."""
        data["keys"].clear()  # or m3u8 compares each new key with all earlier ones
        return not USED_TAG.match(line) or bool(has_aes_key and DRM_KEY.match(line))

    has_aes_key = AES_KEY.search(text)
    text = AFTER_THE_LENGTH.sub(r"\1", text.translate(NO_LINE_ENDS))
    try:
        return m3u8.parse(text, custom_tags_parser=is_ignored)
    except MALFORMED as error:
        raise GenrestreamError("the station's HLS playlist is malformed") from error


def _parts(data: Any) -> Iterator[Part]:
    offset = 0
    _checked_length(str(data["media_sequence"]))
    listed = (segment for segment in data["segments"] if "uri" in segment)
    for number, segment in enumerate(listed, data["media_sequence"]):
        span = _span(segment.get("byterange"), offset)
        offset, init = sum(span or ()), segment.get("init_section")
        seconds = min(LONGEST_PART_S, max(SHORTEST_PART_S, segment.get("duration", 0)))
        yield Part(
            order=number,
            seconds=seconds,
            link=None if segment["gap_tag"] else Location(segment["uri"], span),
            init=init and Location(init["uri"], _span(init.get("byterange"), 0)),
            key=_key(segment.get("key"), number),
            title=segment.get("title", ""),
            break_s=_break_s(segment, seconds),
            ends_break=segment["cue_in"],
        )


def _checked_length(number: str) -> str:
    """Return the text of a number. Raises ValueError if it is too long to parse quickly."""
    if len(number) > LONGEST_NUMBER:
        raise ValueError
    return number


def _span(text: str | None, follows: int) -> Span | None:
    """Parse a byte range, LENGTH[@OFFSET]. Without an offset, it starts at `follows`."""
    if not text:
        return None
    length, _, offset = _checked_length(text).partition("@")
    return int(offset or follows), int(length)


def _key(key: dict[str, str] | None, number: int) -> EncryptionKey | None:
    if not key or key.get("method") == "NONE":
        return None
    if key.get("method") != "AES-128" or key.get("keyformat", "identity") != "identity":
        raise GenrestreamError(DRM)
    iv = int(_checked_length(key["iv"]), 16) if "iv" in key else number
    return EncryptionKey(Location(key["uri"]), iv.to_bytes(IV_BYTES))


def _break_s(segment: dict[str, Any], seconds: float) -> float:
    """Return the least length of the advert break from this media segment's start, or 0."""
    if not segment["cue_out_start"]:
        return seconds if segment["cue_out"] else 0.0  # as when joining in mid-break
    length = re.search(r"\d{1,4}(\.\d+)?", str(segment["scte35_duration"])[:LONGEST_NUMBER])
    return min(float(length[0]) if length else 0, LONGEST_ADVERTS_S) or LONGEST_ADVERTS_S
