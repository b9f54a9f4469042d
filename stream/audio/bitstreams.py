"""Parses compressed audio as its bytes arrive: Ogg pages, and MP2, MP3 and AAC frame headers.

Radio stations, and Ogg files that were joined end to end, start a new *logical stream* for each
track, with new codebooks and perhaps a new sample rate. FFmpeg's demuxer stops or plays noise at
such a change, so this module splits Ogg (Vorbis, Opus, FLAC and Speex) into packets itself.
"""

import re
import zlib
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple, cast

import av

PAGE_HEADER_BYTES = 27
CONTINUED, FIRST, LAST = 1, 2, 4  # the flags in the header of an Ogg page
SIGNATURE_BYTES = 5
BIT_REVERSAL = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class OggCodec(NamedTuple):
    """The layout of one codec's header packets in an Ogg stream."""

    name: str
    headers: int  # the number of header packets before the audio
    comments_offset: int  # where the comments (tags) start in the second header packet


OGG_CODECS = {  # by the first bytes of a stream's first packet
    b"\x01vorb": OggCodec("vorbis", 3, 7),
    b"OpusH": OggCodec("opus", 2, 8),
    b"\x7fFLAC": OggCodec("flac", 2, 4),
    b"Speex": OggCodec("speex", 2, 0),
}
FIRST_PAGE = re.compile(rb"OggS\0\x02.{20}\x01.(?:%b)" % b"|".join(OGG_CODECS), re.DOTALL)

FRAME_HEADER_BYTES = 6  # enough of an MP2, MP3 or AAC frame to find its size
LATM_SYNC_BYTE = 0x56  # the first byte of an AAC frame in LATM format
KBITS_PER_S = {  # the bit rates of MPEG audio, by (is MPEG-1, layer)
    (True, 3): (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
    (True, 2): (32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384),
    (False, 3): (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
    (False, 2): (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
}


class OggPage(NamedTuple):
    """One page of an Ogg stream, with a valid checksum."""

    flags: int
    granule: int  # the sample count at the page's last complete packet, or -1 if there is none
    serial: bytes
    lacing: bytes  # the size of each piece of the body; a size below 255 ends a packet
    body: bytes


class LogicalStream:
    """One logical stream (usually one track) of a chained Ogg stream, with its decoder."""

    def __init__(self, codec: OggCodec, headers: list[bytes]) -> None:
        self.comments = headers[1][codec.comments_offset :]
        self.samples_left: int | None = None  # set on the last page, to drop the final padding
        self._decoder = cast(av.AudioCodecContext, av.CodecContext.create(codec.name, "r"))
        if codec.name == "vorbis":
            sizes = [b"\xff" * (len(h) // 255) + bytes([len(h) % 255]) for h in headers[:2]]
            self._decoder.extradata = b"".join([b"\x02", *sizes, *headers])
        else:
            self._decoder.extradata = headers[0][17:] if codec.name == "flac" else headers[0]

    def decode(self, packet: "av.Packet[Any]") -> Iterator[av.AudioFrame]:
        """Yield the audio frames of a packet. Raises FFmpegError if the packet is damaged."""
        for frame in self._decoder.decode(packet):
            if self.samples_left is None:
                yield frame
            elif count := min(self.samples_left, frame.samples):
                self.samples_left -= count
                yield _truncate(frame, count)


class OggDemuxer:
    """A demuxer that splits the bytes of a chained Ogg stream into audio packets."""

    def __init__(self) -> None:
        self._unparsed = b""
        self._serial = b""  # of the logical stream that is playing
        self._granule = 0
        self._partial = bytearray()
        self._headers: list[bytes] = []
        self._stream: LogicalStream | None = None

    def split(self, data: bytes) -> Iterator[tuple[LogicalStream, bytes | None]]:
        """Yield each audio packet that `data` completes, with the logical stream it belongs to.

        When a new logical stream starts, it is first yielded with None in place of a packet.
        """
        for page in self._pages(data):
            # Parallel streams all send their first page before any other. Follow the first stream.
            is_parallel = len(self._headers) == 1 and page.serial != self._serial
            if page.flags & FIRST and page.body[:SIGNATURE_BYTES] in OGG_CODECS and not is_parallel:
                self._serial, self._headers, self._stream = page.serial, [], None
            if page.serial != self._serial:
                continue
            if self._stream and page.flags & LAST and page.granule > self._granule:
                self._stream.samples_left = page.granule - self._granule
            if page.granule >= 0:
                self._granule = page.granule
            for packet in self._packets(page):
                if self._stream:
                    yield self._stream, packet
                    continue
                self._headers.append(packet)
                codec = OGG_CODECS.get(self._headers[0][:SIGNATURE_BYTES])
                if codec and len(self._headers) == codec.headers:
                    self._stream = LogicalStream(codec, self._headers)
                    yield self._stream, None

    def _packets(self, page: OggPage) -> Iterator[bytes]:
        """Yield the packets that end on this page, except one whose start was never received."""
        if not page.flags & CONTINUED:
            self._partial.clear()
        lost_start, at = page.flags & CONTINUED and not self._partial, 0
        for size in page.lacing:
            if not lost_start:
                self._partial += page.body[at : at + size]
            at += size
            if size < 255:
                if self._partial:
                    yield bytes(self._partial)
                self._partial.clear()
                lost_start = False

    def _pages(self, data: bytes) -> list[OggPage]:
        """Return the intact pages that `data` completes, and keep the remaining bytes for later."""
        data, at, pages = self._unparsed + data, 0, []
        while (start := data.find(b"OggS\0", at)) >= 0 and start + PAGE_HEADER_BYTES <= len(data):
            body_at = PAGE_HEADER_BYTES + data[start + 26]
            lacing = data[start + PAGE_HEADER_BYTES : start + body_at]
            if (end := start + body_at + sum(lacing)) > len(data):
                break
            page = data[start:end]
            if _is_intact(page):
                granule = int.from_bytes(page[6:14], "little", signed=True)
                pages.append(OggPage(page[5], granule, page[14:18], lacing, page[body_at:]))
                at = end
            else:  # the page may have been cut off, so the next stream may begin inside it
                at = start + 1
        self._unparsed = data[start if start >= 0 else max(at, len(data) - 4) :]
        return pages


def _is_intact(page: bytes) -> bool:
    """Return whether an Ogg page's checksum is right.

    Ogg's CRC is zlib's CRC with the bit order reversed, and without the inversions at each end.
    """
    blanked = page[:22] + bytes(4) + page[26:]
    checksum = zlib.crc32(blanked.translate(BIT_REVERSAL), 0xFFFF_FFFF) ^ 0xFFFF_FFFF
    return checksum.to_bytes(4).translate(BIT_REVERSAL) == page[22:26]


def _truncate(frame: av.AudioFrame, samples: int) -> av.AudioFrame:
    fifo, frame.pts = av.AudioFifo(), None
    fifo.write(frame)
    return cast(av.AudioFrame, fifo.read(samples))


def parse_frame_header(data: bytes, at: int) -> tuple[int, int]:
    """Parse the header of the MP2, MP3 or AAC (ADTS or LATM) frame that starts at `data[at]`.

    Return a number that identifies the codec and sample rate, and the frame's size in bytes. The
    size is 0 if no frame starts there.
    """
    if data[at] == LATM_SYNC_BYTE and data[at + 1] >= 0xE0:
        return LATM_SYNC_BYTE, 3 + ((data[at + 1] & 0x1F) << 8 | data[at + 2])
    if data[at] != 0xFF:
        return 0, 0
    if data[at + 1] & 0xF6 == 0xF0:
        size = int.from_bytes(data[at + 3 : at + 6]) >> 5 & 0x1FFF
        return data[at + 1] << 8 | data[at + 2] & 0xFC, size if size > 7 else 0
    return _parse_mp3_header(data[at + 1], data[at + 2])


@lru_cache(512)
def _parse_mp3_header(second: int, third: int) -> tuple[int, int]:
    """Return an MP2 or MP3 frame's format number and size, from its second and third bytes."""
    version, layer = second >> 3 & 3, 4 - (second >> 1 & 3)
    bit_rate, rate, padding = third >> 4, third >> 2 & 3, third >> 1 & 1
    if second < 0xE0 or version == 1 or layer not in (2, 3) or bit_rate in (0, 15) or rate == 3:
        return 0, 0
    hz = (44_100, 48_000, 32_000)[rate] // {3: 1, 2: 2, 0: 4}[version]
    samples = 576 if layer == 3 and version != 3 else 1152
    size = samples * 125 * KBITS_PER_S[version == 3, layer][bit_rate - 1] // hz + padding
    return (second | 1) << 8 | rate, size
