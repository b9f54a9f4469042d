"""What the decoders of stations' bytes have in common.

Decodes MP3 and AAC (ADTS and LATM) streams as their bytes come.

FFmpeg's parser takes garbage for frames and plays it as noise. Here a frame counts only as
one of a chain.

An Ogg station: its sound, and the title of each link of its chain.
"""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import cast

import av

from ...audio import Floats
from ...audio.bitstreams import HEADER_BYTES, LATM, Chain, LogicalStream, frame_header
from ...audio.decoding import FrameConverter
from ...audio.files import ID3_HEADER_BYTES, id3_size
from ...errors import GenrestreamError
from ..inlet import Title
from .titles import credit

# Silence packs so small that one read may hold an hour of it. The rest is skipped, and counted.
MOST_AT_ONCE_S = 70.0


class PacketDecoder:
    """Turns packets into 16 kHz mono, and gives up on a stream that yields none."""

    def __init__(self) -> None:
        self.seconds, self.size = 0.0, 0
        self._converter = FrameConverter()
        self.skipped_s = self._packet_s = self._seconds_before = 0.0
        self._fruitless = 0  # bytes since the last sound

    def _decode_packet(self, codec: av.AudioCodecContext | LogicalStream, packet: bytes) -> None:
        waiting_s = self._converter.seconds
        if self.seconds + waiting_s - self._seconds_before > MOST_AT_ONCE_S:
            self.skipped_s += self._packet_s
            return
        try:
            for frame in codec.decode(av.Packet(packet)):
                self._converter.add(frame)
        except av.FFmpegError:
            return  # one damaged packet is only a click
        self._packet_s = self._converter.seconds - waiting_s

    def _sound(self) -> Iterator[Floats]:
        if self._converter.seconds:
            self.seconds, self._fruitless = self.seconds + self._converter.seconds, 0
            yield self._converter.take()

    def _begin(self, data: bytes, most_fruitless: int) -> None:
        if self._fruitless > most_fruitless:
            raise GenrestreamError("the station sends data that is not audio")
        self._seconds_before = self.seconds
        self.size += len(data)
        self._fruitless += len(data)


MOST_GARBAGE_BYTES = 131_072  # in a row
LARGEST_TAG_BYTES = 16_000_000  # with its cover art
MP3_FRAMES_PER_PACKET = 5
CHAIN = 3
SYNC = re.compile(rb"\xff[\xe2-\xfd]|\x56[\xe0-\xff]|ID3")


class MpegDecoder(PacketDecoder):
    def __init__(self) -> None:
        super().__init__()
        self._rest = b""
        self._kind = 0  # of the frames so far; 0 while out of step
        self._to_skip = 0  # of an ID3 tag
        self._tagged = 0  # bytes of such tags, since the last sound
        self._codecs: dict[str, av.AudioCodecContext] = {}

    def decode(self, data: bytes) -> Iterator[Floats]:
        self._begin(data, MOST_GARBAGE_BYTES + self._tagged)
        for name, run in groupby(self.split(data), _codec_of):
            frames = list(run)
            if name not in self._codecs:
                self._codecs[name] = cast(av.AudioCodecContext, av.CodecContext.create(name, "r"))
            # The MP3 decoder takes several frames in a packet, and passes over a damaged one.
            size = MP3_FRAMES_PER_PACKET if name == "mp3float" else 1
            for at in range(0, len(frames), size):
                self._decode_packet(self._codecs[name], b"".join(frames[at : at + size]))
        if self._converter.seconds and not self._to_skip:
            self._tagged = 0
        return self._sound()

    def split(self, data: bytes) -> list[bytes]:
        """The whole frames that these bytes complete."""
        data, at, frames = self._rest + data, self._to_skip, []
        while at + HEADER_BYTES <= len(data):
            kind, size = frame_header(data, at)
            if not size or kind != self._kind:
                if data.startswith(b"ID3", at) and at + ID3_HEADER_BYTES > len(data):
                    break
                if 0 < (tag := id3_size(data, at)) <= LARGEST_TAG_BYTES - self._tagged:
                    at, self._tagged = at + tag, self._tagged + tag
                    continue
                chained = _is_chained(data, at)
                if chained is None:
                    break
                self._kind = kind if chained else 0
                if not chained:
                    match = SYNC.search(data, at + 1)
                    at = match.start() if match else len(data) - 2
                    continue
            if at + size > len(data):
                break
            frames.append(data[at : at + size])
            at += size
        self._rest, self._to_skip = data[at:], max(at - len(data), 0)
        return frames


def _codec_of(frame: bytes) -> str:
    return "aac_latm" if frame[0] == LATM else "mp3float" if frame[1] & 6 else "aac"


def _is_chained(data: bytes, at: int) -> bool | None:
    """Whether frames of one kind follow each other from here; None if it is too soon to say."""
    first, _ = frame_header(data, at)
    for _ in range(CHAIN):
        if at + HEADER_BYTES > len(data):
            return None
        kind, size = frame_header(data, at)
        if not size or kind != first:
            return False
        at += size
    return True


LARGEST_HEADERS_BYTES = 4_000_000  # cover art travels in them
MOST_COMMENTS = 200


class OggDecoder(PacketDecoder):
    def __init__(self, charset: str | None = None) -> None:
        super().__init__()
        self._chain, self._charset = Chain(), charset

    def decode(self, data: bytes) -> Iterator[Floats | Title]:
        self._begin(data, LARGEST_HEADERS_BYTES)
        for link, packet in self._chain.split(data):
            if packet:
                self._decode_packet(link, packet)
            else:
                yield from self._sound()  # the end of the last track comes before this title
                yield _title(link.comments, self._charset)
        yield from self._sound()


def _title(comments: bytes, charset: str | None) -> Title:
    """From a Vorbis comment: the vendor, a count, then fields, each after its length."""
    at = 4 + int.from_bytes(comments[:4], "little")
    count, at = int.from_bytes(comments[at : at + 4], "little"), at + 4
    fields: dict[bytes, str] = {}
    for _ in range(min(count, MOST_COMMENTS)):
        size = int.from_bytes(comments[at : at + 4], "little")
        name, _, value = comments[at + 4 : at + 4 + size].partition(b"=")
        fields.setdefault(name.upper(), value.decode("utf-8", "replace"))
        at += 4 + size
    return credit(fields.get(b"ARTIST"), fields.get(b"TITLE"), charset)
