"""Takes apart and decodes Ogg Vorbis, Opus, FLAC and Speex as their bytes come.

Stations, and files joined end to end, chain a new logical stream for each track, with its own
codebooks and perhaps its own rate. FFmpeg's demuxer gives up at such a change, or plays garbage.

The headers of MP2, MP3 and AAC (ADTS and LATM) frames.
"""

import re
import zlib
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple, cast

import av

PAGE_HEADER_BYTES = 27
CONTINUED, FIRST, LAST = 1, 2, 4  # a page's flags
SIGNATURE_BYTES = 5
MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class OggCodec(NamedTuple):
    name: str
    headers: int  # packets before the audio
    comments_at: int  # in the second of them


CODECS = {  # by how the first packet starts
    b"\x01vorb": OggCodec("vorbis", 3, 7),
    b"OpusH": OggCodec("opus", 2, 8),
    b"\x7fFLAC": OggCodec("flac", 2, 4),
    b"Speex": OggCodec("speex", 2, 0),
}
FIRST_PAGE = re.compile(rb"OggS\0\x02.{20}\x01.(?:%b)" % b"|".join(CODECS), re.DOTALL)


class Page(NamedTuple):
    flags: int
    granule: int  # the stream's samples up to this page's last whole packet; -1 if it ends none
    serial: bytes
    lacing: bytes
    body: bytes


class LogicalStream:
    """One logical stream of a chain, and its decoder."""

    def __init__(self, codec: OggCodec, headers: list[bytes]) -> None:
        self.comments = headers[1][codec.comments_at :]
        self.samples_left: int | None = None  # known from its last page, whose end is padding
        self._decoder = cast(av.AudioCodecContext, av.CodecContext.create(codec.name, "r"))
        if codec.name == "vorbis":
            sizes = [b"\xff" * (len(h) // 255) + bytes([len(h) % 255]) for h in headers[:2]]
            self._decoder.extradata = b"".join([b"\x02", *sizes, *headers])
        else:
            self._decoder.extradata = headers[0][17:] if codec.name == "flac" else headers[0]

    def decode(self, packet: "av.Packet[Any]") -> Iterator[av.AudioFrame]:
        """Raises FFmpegError for a damaged packet."""
        for frame in self._decoder.decode(packet):
            if self.samples_left is None:
                yield frame
            elif count := min(self.samples_left, frame.samples):
                self.samples_left -= count
                yield _shortened(frame, count)


class Chain:
    def __init__(self) -> None:
        self._rest = b""
        self._serial = b""  # of the logical stream that is playing
        self._granule = 0
        self._partial = bytearray()
        self._headers: list[bytes] = []
        self._link: LogicalStream | None = None

    def split(self, data: bytes) -> Iterator[tuple[LogicalStream, bytes | None]]:
        """The audio packets that these bytes complete. Each link opens with None."""
        for page in self._pages(data):
            # Streams that play side by side all begin before any goes on: the first is taken.
            beside_ours = len(self._headers) == 1 and page.serial != self._serial
            if page.flags & FIRST and page.body[:SIGNATURE_BYTES] in CODECS and not beside_ours:
                self._serial, self._headers, self._link = page.serial, [], None
            if page.serial != self._serial:
                continue
            if self._link and page.flags & LAST and page.granule > self._granule:
                self._link.samples_left = page.granule - self._granule
            if page.granule >= 0:
                self._granule = page.granule
            for packet in self._packets(page):
                if self._link:
                    yield self._link, packet
                    continue
                self._headers.append(packet)
                codec = CODECS.get(self._headers[0][:SIGNATURE_BYTES])
                if codec and len(self._headers) == codec.headers:
                    self._link = LogicalStream(codec, self._headers)
                    yield self._link, None

    def _packets(self, page: Page) -> Iterator[bytes]:
        if not page.flags & CONTINUED:
            self._partial.clear()
        headless, at = page.flags & CONTINUED and not self._partial, 0
        for size in page.lacing:
            if not headless:
                self._partial += page.body[at : at + size]
            at += size
            if size < 255:
                if self._partial:
                    yield bytes(self._partial)
                self._partial.clear()
                headless = False

    def _pages(self, data: bytes) -> list[Page]:
        data, at, pages = self._rest + data, 0, []
        while (start := data.find(b"OggS\0", at)) >= 0 and start + PAGE_HEADER_BYTES <= len(data):
            body_at = PAGE_HEADER_BYTES + data[start + 26]
            lacing = data[start + PAGE_HEADER_BYTES : start + body_at]
            if (end := start + body_at + sum(lacing)) > len(data):
                break
            page = data[start:end]
            if _is_intact(page):
                granule = int.from_bytes(page[6:14], "little", signed=True)
                pages.append(Page(page[5], granule, page[14:18], lacing, page[body_at:]))
                at = end
            else:  # it may have been cut off, and the next link begin inside it
                at = start + 1
        self._rest = data[start if start >= 0 else max(at, len(data) - 4) :]
        return pages


def _is_intact(page: bytes) -> bool:
    """Ogg's checksum is zlib's with every bit order reversed, and without its inversions."""
    blanked = page[:22] + bytes(4) + page[26:]
    checksum = zlib.crc32(blanked.translate(MIRRORED), 0xFFFF_FFFF) ^ 0xFFFF_FFFF
    return checksum.to_bytes(4).translate(MIRRORED) == page[22:26]


def _shortened(frame: av.AudioFrame, samples: int) -> av.AudioFrame:
    fifo, frame.pts = av.AudioFifo(), None
    fifo.write(frame)
    return cast(av.AudioFrame, fifo.read(samples))


HEADER_BYTES = 6
LATM = 0x56  # its first byte
KBITS = {  # by whether it is MPEG-1, and by layer
    (True, 3): (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
    (True, 2): (32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384),
    (False, 3): (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
    (False, 2): (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
}


def frame_header(data: bytes, at: int) -> tuple[int, int]:
    """A number for the frame's codec and rate, and its size: 0 where no frame starts."""
    if data[at] == LATM and data[at + 1] >= 0xE0:
        return LATM, 3 + ((data[at + 1] & 0x1F) << 8 | data[at + 2])
    if data[at] != 0xFF:
        return 0, 0
    if data[at + 1] & 0xF6 == 0xF0:
        size = int.from_bytes(data[at + 3 : at + 6]) >> 5 & 0x1FFF
        return data[at + 1] << 8 | data[at + 2] & 0xFC, size if size > 7 else 0
    return _mp3_header(data[at + 1], data[at + 2])


@lru_cache(512)
def _mp3_header(second: int, third: int) -> tuple[int, int]:
    version, layer = second >> 3 & 3, 4 - (second >> 1 & 3)
    bit_rate, rate, padding = third >> 4, third >> 2 & 3, third >> 1 & 1
    if second < 0xE0 or version == 1 or layer not in (2, 3) or bit_rate in (0, 15) or rate == 3:
        return 0, 0
    hz = (44_100, 48_000, 32_000)[rate] // {3: 1, 2: 2, 0: 4}[version]
    samples = 576 if layer == 3 and version != 3 else 1152
    size = samples * 125 * KBITS[version == 3, layer][bit_rate - 1] // hz + padding
    return (second | 1) << 8 | rate, size
