"""Decodes MP3 and AAC (ADTS) streams as their bytes come.

FFmpeg's parser takes garbage for frames and plays it as noise. Here a frame counts only as
one of a chain.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby

import av

from ..audio import Floats
from .packets import PacketDecoder

MOST_GARBAGE_BYTES = 131_072  # in a row
MP3_FRAMES_PER_PACKET = 5
CHAIN = 3
HEADER_BYTES = 6
SYNC = re.compile(rb"\xff[\xe2-\xfd]")
KBITS = {  # by whether it is MPEG-1, and by layer
    (True, 3): (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
    (True, 2): (32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384),
    (False, 3): (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
    (False, 2): (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
}


class MpegDecoder(PacketDecoder):
    def __init__(self) -> None:
        super().__init__()
        self._rest = b""
        self._kind = 0  # of the frames so far; 0 while out of step
        self._codecs: dict[str, av.CodecContext] = {}

    def decode(self, data: bytes) -> Iterator[Floats]:
        self._begin(data, MOST_GARBAGE_BYTES)
        for is_aac, run in groupby(self.split(data), lambda frame: frame[1] & 6 == 0):
            name, frames = "aac" if is_aac else "mp3float", list(run)
            if name not in self._codecs:
                self._codecs[name] = av.CodecContext.create(name, "r")
            # The MP3 decoder takes several frames in a packet, and passes over a damaged one.
            size = 1 if is_aac else MP3_FRAMES_PER_PACKET
            for at in range(0, len(frames), size):
                self._decode_packet(self._codecs[name], b"".join(frames[at : at + size]))
        return self._sound()

    def split(self, data: bytes) -> list[bytes]:
        """The whole frames that these bytes complete."""
        data, at, frames = self._rest + data, 0, []
        while at + HEADER_BYTES <= len(data):
            kind, size = _header(data, at)
            if not size or kind != self._kind:
                chained = _is_chained(data, at)
                if chained is None:
                    break
                self._kind = kind if chained else 0
                if not chained:
                    match = SYNC.search(data, at + 1)
                    at = match.start() if match else len(data) - 1
                    continue
            if at + size > len(data):
                break
            frames.append(data[at : at + size])
            at += size
        self._rest = data[at:]
        return frames


def _is_chained(data: bytes, at: int) -> bool | None:
    """Whether frames of one kind follow each other from here; None if it is too soon to say."""
    first, _ = _header(data, at)
    for _ in range(CHAIN):
        if at + HEADER_BYTES > len(data):
            return None
        kind, size = _header(data, at)
        if not size or kind != first:
            return False
        at += size
    return True


def _header(data: bytes, at: int) -> tuple[int, int]:
    """A number for the frame's codec and rate, and its size: 0 where no frame starts."""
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
