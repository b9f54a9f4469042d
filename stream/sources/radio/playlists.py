"""M3U, PLS, XSPF and ASX playlists, told by their content: stations mislabel them.

What HLS and DASH both say: which pieces of audio there are to fetch.

Reads HLS playlists (RFC 8216, and its second edition).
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

LARGEST_BYTES = 1_000_000  # a long HLS window needs it
MOST_ENTRIES = 16  # that are tried
MARKUP_LINK = re.compile(
    r"""<location>(?:<!\[CDATA\[)?([^<\]]*)|<(?:entry)?ref\s+href\s*=\s*["']?([^"'<>]*)""", re.I
)
PLS_LINK = re.compile(r"^[ \t]*(?:File|Ref)\d+[ \t]*=(.*)", re.I | re.M)
SENTENCE = re.compile(r"[^/]* [^/.]*\.?")  # such as "Stream is offline"


def is_text(head: bytes, *, whole: bool) -> bool:
    """Whether a body that starts so, or is all this, is a playlist or a page rather than audio."""
    telling = re.match(rb"(\xef\xbb\xbf)?\s*(#|;|<|/|\[playlist|\[reference|\w+://)", head, re.I)
    return bool(telling or whole) and not re.search(rb"[\0-\x08\x0e-\x1f]", head.rstrip(b"\0"))


def entries(text: str, base: str) -> list[str]:
    """The http(s) URLs that a playlist lists, in order. Anything else in it is passed over."""
    text = text.strip().replace("\r", "\n")
    if text.startswith("<"):
        # Not as HTML, in which `&region=` would hold a ®.
        links = [unescape("".join(found), {"&#38;": "&"}) for found in MARKUP_LINK.findall(text)]
    else:
        lines = (line.strip() for line in text.split("\n") if line.strip()[:1] not in "#[")
        links = PLS_LINK.findall(text) or [x for x in lines if not SENTENCE.fullmatch(x[:200])]
    return resolved(links, base)


def resolved(links: Iterable[str], base: str) -> list[str]:
    urls: list[str] = []
    for link in islice(links, 10 * MOST_ENTRIES):
        with suppress(GenrestreamError):
            urls.append(resolve(base, re.sub("(?i)^mmsh?:", "http:", link.strip())))
    return list(dict.fromkeys(urls))[:MOST_ENTRIES]


LONGEST_PART_S = 120
DRM = "the station is protected by DRM, which only its own player can open"


class Location(NamedTuple):
    reference: str  # from the manifest's `base`
    span: Span | None = None

    @property
    def name(self) -> tuple[str, Span | None]:
        """The link without its folders and its query, in which tokens change."""
        return self.reference.partition("?")[0].rpartition("/")[2], self.span


class EncryptionKey(NamedTuple):
    """For AES-128."""

    link: Location
    iv: bytes


class Part(NamedTuple):
    order: int | float  # it grows from part to part, and stays the same at a reload
    seconds: float
    link: Location | None  # None where the station itself says that it is missing
    init: Location | None = None
    key: EncryptionKey | None = None
    title: str = ""
    break_s: float = 0.0  # adverts play from its start, for so long at least
    ends_break: bool = False


class Manifest(NamedTuple):
    base: str
    parts: list[Part]
    ended: bool
    delay_s: float = 0.0  # how far behind the live edge the station asks players to stay


USED_TAG = re.compile(
    r"#EXT(INF|-X-(MEDIA|MEDIA-SEQUENCE|STREAM-INF|ENDLIST|BYTERANGE|KEY|MAP|GAP|CUE-[-A-Z]+))(:|$)"
)
MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)  # from m3u8
SHORTEST_PART_S = 0.1
IV_BYTES = 16
LONGEST_NUMBER = 64  # characters; an IV, a range or a cue is read anew for each part that it covers
MOST_AUDIO_BITS_PER_S = 700_000
OTHER_KEY = re.compile(r'#EXT-X-KEY:.*KEYFORMAT="(?!identity)')
OPEN_KEY = re.compile(
    r'^#EXT-X-KEY:(?=.*METHOD=AES-128)(?!.*KEYFORMAT="(?!identity))', re.MULTILINE
)
AFTER_THE_LENGTH = re.compile(r"^(#EXTINF:[-\d.]{1,30}) [^,\n]*", re.MULTILINE)  # IPTV's attributes
NO_LINE_ENDS = dict.fromkeys(map(ord, "\v\f\x1c\x1d\x1e\x85\u2028\u2029"), " ")  # but to Python


def is_media_playlist(text: str) -> bool:
    return "#EXT-X-TARGETDURATION" in text


def variants(text: str, base: str) -> list[str]:
    """The URLs in a master playlist: its usual sound first, and then as little video as can be."""
    if "#EXT-X-STREAM-INF" not in text and "#EXT-X-MEDIA:" not in text:
        return []
    try:
        data = _read(text)
    except GenrestreamError:  # its variants can still be tried in their order
        return []
    sounds = [own for own in data["media"] if own.get("type") == "AUDIO"]
    usual = [own for own in sounds if own.get("default") == "YES"]

    def video(variant: dict[str, Any]) -> int:
        facts = variant["stream_info"]
        bandwidth = int(facts.get("bandwidth") or 1)
        return bandwidth if "resolution" in facts or bandwidth > MOST_AUDIO_BITS_PER_S else 0

    streams = sorted(data["playlists"], key=video)
    # A rendition without a URI is the sound that the variants carry themselves.
    mixed_in = any("uri" not in own for own in usual)
    choices = [*usual, *streams, *sounds] if mixed_in else [*usual, *sounds, *streams]
    return resolved((own["uri"] for own in choices if "uri" in own), base)


def parse_hls(text: str, base: str, now: float) -> Manifest:
    """Raises GenrestreamError."""
    if not is_media_playlist(text):
        raise GenrestreamError("the station's playlist is no longer HLS")
    if "#EXT-X-DEFINE" in text and "{$" in text:
        raise GenrestreamError("HLS with variables (EXT-X-DEFINE) is not supported")
    data = _read(text)
    try:
        return Manifest(base, list(_parts(data)), data["is_endlist"])
    except MALFORMED as error:
        raise GenrestreamError(
            "the station's playlist has a malformed number, key or range"
        ) from error


def _read(text: str) -> Any:
    def is_passed_over(line: str, number: int, data: Any, state: Any) -> bool:
        """A mistake in a tag that we have no use for must not stop the music."""
        data["keys"].clear()  # each new one would be compared with all of them
        return not USED_TAG.match(line) or bool(has_open_key and OTHER_KEY.match(line))

    has_open_key = OPEN_KEY.search(text)
    text = AFTER_THE_LENGTH.sub(r"\1", text.translate(NO_LINE_ENDS))
    try:
        return m3u8.parse(text, custom_tags_parser=is_passed_over)
    except MALFORMED as error:
        raise GenrestreamError("the station's HLS playlist is malformed") from error


def _parts(data: Any) -> Iterator[Part]:
    offset = 0
    _short(str(data["media_sequence"]))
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


def _short(number: str) -> str:
    if len(number) > LONGEST_NUMBER:
        raise ValueError
    return number


def _span(text: str | None, follows: int) -> Span | None:
    if not text:
        return None
    length, _, offset = _short(text).partition("@")
    return int(offset or follows), int(length)


def _key(key: dict[str, str] | None, number: int) -> EncryptionKey | None:
    if not key or key.get("method") == "NONE":
        return None
    if key.get("method") != "AES-128" or key.get("keyformat", "identity") != "identity":
        raise GenrestreamError(DRM)
    iv = int(_short(key["iv"]), 16) if "iv" in key else number
    return EncryptionKey(Location(key["uri"]), iv.to_bytes(IV_BYTES))


def _break_s(segment: dict[str, Any], seconds: float) -> float:
    if not segment["cue_out_start"]:
        return seconds if segment["cue_out"] else 0.0  # as when joining in mid-break
    length = re.search(r"\d{1,4}(\.\d+)?", str(segment["scte35_duration"])[:LONGEST_NUMBER])
    return min(float(length[0]) if length else 0, LONGEST_ADVERTS_S) or LONGEST_ADVERTS_S
