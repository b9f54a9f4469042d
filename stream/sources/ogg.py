"""Decodes Ogg Vorbis, Opus and FLAC streams as their bytes come.

Stations chain a new logical stream for each track, with its own title and perhaps its own rate.
FFmpeg's demuxer gives up at such a change.
"""

from collections.abc import Iterator

import av

from ..audio import Floats
from .inlet import Title
from .packets import PacketDecoder
from .titles import credit

LARGEST_HEADERS_BYTES = 4_000_000  # cover art travels in them
MOST_COMMENTS = 200
PAGE_HEADER_BYTES = 27
CONTINUED, FIRST = 1, 2  # a page's flags
# How the first packet starts: the codec, its count of headers, and where its comments start.
CODECS = {b"\x01vorb": ("vorbis", 3, 7), b"OpusH": ("opus", 2, 8), b"\x7fFLAC": ("flac", 2, 4)}


class OggDecoder(PacketDecoder):
    def __init__(self) -> None:
        super().__init__()
        self._rest = b""
        self._serial = b""  # of the logical stream that is playing
        self._partial = bytearray()
        self._headers: list[bytes] = []
        self._codec: av.CodecContext | None = None

    def decode(self, data: bytes) -> Iterator[Floats | Title]:
        self._begin(data, LARGEST_HEADERS_BYTES)
        for packet in self.split(data):
            if self._codec:
                self._decode_packet(self._codec, packet)
                continue
            self._headers.append(packet)
            name, count, comments_at = CODECS.get(self._headers[0][:5], ("", 0, 0))
            if len(self._headers) == count:
                yield from self._sound()  # the end of the last track comes before this title
                self._codec = _open_codec(name, self._headers)
                yield _title(self._headers[1][comments_at:])
        yield from self._sound()

    def split(self, data: bytes) -> Iterator[bytes]:
        """The audio stream's packets that these bytes complete."""
        for flags, serial, lacing, body in self._pages(data):
            if flags & FIRST and body[:5] in CODECS:
                self._serial, self._headers, self._codec = serial, [], None
            if serial != self._serial:
                continue
            if not flags & CONTINUED:
                self._partial.clear()
            at = 0
            for size in lacing:
                self._partial += body[at : at + size]
                at += size
                if size < 255 and self._partial:
                    yield bytes(self._partial)
                    self._partial.clear()

    def _pages(self, data: bytes) -> list[tuple[int, bytes, bytes, bytes]]:
        data, at, pages = self._rest + data, 0, []
        while (start := data.find(b"OggS\0", at)) >= 0 and start + PAGE_HEADER_BYTES <= len(data):
            body_at = start + PAGE_HEADER_BYTES + data[start + 26]
            lacing = data[start + PAGE_HEADER_BYTES : body_at]
            if (end := body_at + sum(lacing)) > len(data):
                break
            pages.append(
                (data[start + 5], data[start + 14 : start + 18], lacing, data[body_at:end])
            )
            at = end
        self._rest = data[start if start >= 0 else max(at, len(data) - 4) :]
        return pages


def _open_codec(name: str, headers: list[bytes]) -> av.CodecContext:
    codec = av.CodecContext.create(name, "r")
    if name == "vorbis":
        sizes = [b"\xff" * (len(h) // 255) + bytes([len(h) % 255]) for h in headers[:2]]
        codec.extradata = b"".join([b"\x02", *sizes, *headers])
    else:
        codec.extradata = headers[0][17:] if name == "flac" else headers[0]
    return codec


def _title(comments: bytes) -> Title:
    """From a Vorbis comment: the vendor, a count, then fields, each after its length."""
    at = 4 + int.from_bytes(comments[:4], "little")
    count, at = int.from_bytes(comments[at : at + 4], "little"), at + 4
    fields: dict[bytes, str] = {}
    for _ in range(min(count, MOST_COMMENTS)):
        size = int.from_bytes(comments[at : at + 4], "little")
        name, _, value = comments[at + 4 : at + 4 + size].partition(b"=")
        fields.setdefault(name.upper(), value.decode("utf-8", "replace"))
        at += 4 + size
    return credit(fields.get(b"ARTIST"), fields.get(b"TITLE"))
