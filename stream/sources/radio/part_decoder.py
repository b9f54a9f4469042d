"""Decodes the parts of an HLS or DASH station, with the titles that they carry."""

import hashlib
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from itertools import islice
from typing import NamedTuple, cast

import av

from ...audio import Floats
from ...audio.decoding import OFFLINE, FrameConverter
from ...audio.mpeg import HEADER_BYTES, frame_header
from ...audio.opening import ID3_HEADER, id3_size
from ...errors import GenrestreamError
from ..inlet import Title
from .manifest import LONGEST_PART_S
from .played import DIGEST_BYTES
from .titles import id3_title

MOST_TAGS = 1_000  # or boxes, that are looked at in one part


class DecodedPart(NamedTuple):
    items: list[Floats | Title]  # its sound, with each title in its place
    digest: str  # of the audio packets alone, since a server may wrap them anew for each listener


class PartDecoder:
    """One codec for all the parts: a new one for each would click at every joint."""

    def __init__(self, charset: str | None = None) -> None:
        self._converter, self._charset = FrameConverter(), charset
        self._form: tuple[str, bytes | None] | None = None

    def decode(self, data: bytes) -> DecodedPart:
        """Raises GenrestreamError."""
        items: list[Floats | Title] = []
        seconds, digest = 0.0, hashlib.blake2b(digest_size=DIGEST_BYTES)
        for piece in self._packets_and_tags(data):
            if not isinstance(piece, bytes):
                digest.update(bytes(piece))
                self._decode(piece)
            elif title := id3_title(piece, self._charset):
                seconds += self._converter.seconds
                items += [self._converter.take(), title] if self._converter.seconds else [title]
            if seconds + self._converter.seconds > LONGEST_PART_S:
                self._converter.take()
                raise GenrestreamError(f"a segment is longer than {LONGEST_PART_S} s")
        if not seconds + self._converter.seconds:
            raise GenrestreamError("the station sends segments that are not audio")
        return DecodedPart([*items, self._converter.take()], digest.hexdigest())

    def _packets_and_tags(self, data: bytes) -> Iterator["av.Packet[av.stream.Stream] | bytes"]:
        """Yield the audio packets and whatever may be an ID3 tag, in the order of playing."""
        yield from _event_boxes(data)
        data, tags = _without_tags(data)
        with (
            suppress(av.FFmpegError),
            av.open(BytesIO(data), "r", options=OFFLINE, metadata_errors="replace") as container,
        ):
            for stream in container.streams.audio[:1]:
                self._adopt(stream.codec_context)
                for packet in container.demux(stream, *container.streams.data):
                    while tags and tags[0][0] <= (packet.pos or 0):
                        yield tags.popleft()[1]
                    yield packet if packet.stream.type == "audio" else bytes(packet)
        yield from (tag for _, tag in tags)

    def _decode(self, packet: "av.Packet[av.stream.Stream]") -> None:
        with suppress(av.FFmpegError):
            for frame in self._codec.decode(packet) if packet.size else ():
                self._converter.add(frame)

    def _adopt(self, model: av.AudioCodecContext | None) -> None:
        if model is None:
            raise GenrestreamError("the station uses an unknown codec")
        if (form := (model.name, model.extradata)) != self._form:
            self._form = form
            self._codec = cast(av.AudioCodecContext, av.CodecContext.create(model.name, "r"))
            self._codec.extradata = model.extradata


def _without_tags(data: bytes) -> tuple[bytes, deque[tuple[int, bytes]]]:
    """Take the ID3 tags out of packed audio, where they may stand between any two frames.

    Returns the audio, and each tag with its offset in that audio.
    """
    tags: deque[tuple[int, bytes]] = deque()
    starts_with_frame = len(data) >= HEADER_BYTES and frame_header(data, 0)[1]
    if not (starts_with_frame or id3_size(data)):
        return data, tags
    audio, at = bytearray(), 0
    for header in islice(ID3_HEADER.finditer(data), MOST_TAGS):
        start, end = header.start(), header.start() + id3_size(data, header.start())
        if at <= start and end <= len(data):
            audio += data[at:start]
            tags.append((len(audio), data[start:end]))
            at = end
    return bytes(audio) + data[at:], tags


def _event_boxes(data: bytes) -> Iterator[bytes]:
    """Of fragmented MP4: what follows the name of the scheme, which itself ends in `ID3`."""
    at = 0
    for _ in range(MOST_TAGS):
        size, kind = int.from_bytes(data[at : at + 4]), data[at + 4 : at + 8]
        if size < 8 or not kind.isalnum():
            return
        if kind == b"emsg":
            yield data[at + 8 : at + size].partition(b"ID3\0")[2] or data[at + 8 : at + size]
        at += size
