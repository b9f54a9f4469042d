"""Decodes stations' compressed audio: MP3, AAC and Ogg streams, and HLS or DASH media segments."""

import hashlib
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from itertools import groupby, islice
from typing import NamedTuple, cast

import av

from ...audio import Floats
from ...audio.bitstreams import (
    FRAME_HEADER_BYTES,
    LATM_SYNC_BYTE,
    LogicalStream,
    OggDemuxer,
    parse_frame_header,
)
from ...audio.decoding import OFFLINE_OPTIONS, FrameConverter
from ...audio.files import ID3_HEADER, ID3_HEADER_BYTES, id3_size
from ...errors import GenrestreamError
from ..inlet import Title
from .playlists import LONGEST_PART_S
from .repeats import DIGEST_BYTES
from .titles import artist_title, id3_title

# Silence compresses so well that one read may hold an hour. Audio past this limit is skipped.
MOST_AT_ONCE_S = 70.0
MOST_GARBAGE_BYTES = 131_072  # in a row, before a stream is given up
LARGEST_TAG_BYTES = 16_000_000  # with its cover art
MP3_FRAMES_PER_PACKET = 5
CHAINED_FRAMES = 3  # frames that must follow each other before any is trusted
SYNC = re.compile(rb"\xff[\xe2-\xfd]|\x56[\xe0-\xff]|ID3")
LARGEST_HEADERS_BYTES = 4_000_000  # Ogg headers may hold cover art
MOST_COMMENTS = 200
MOST_TAGS = 1_000  # ID3 tags or MP4 boxes that are examined in one part


class _PacketDecoder:
    """The base of the stream decoders. It converts packets to 16 kHz mono, and counts them."""

    def __init__(self) -> None:
        self.seconds, self.size = 0.0, 0
        self._converter = FrameConverter()
        self.skipped_s = self._packet_s = self._seconds_before = 0.0
        self._bytes_without_audio = 0  # bytes received since the last decoded audio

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

    def _take_audio(self) -> Iterator[Floats]:
        """Yield the audio that has been decoded since the last call, if there is any."""
        if self._converter.seconds:
            self.seconds, self._bytes_without_audio = self.seconds + self._converter.seconds, 0
            yield self._converter.take()

    def _count_input(self, data: bytes, most_without_audio: int) -> None:
        """Count new bytes. Raises GenrestreamError if too many bytes have produced no audio."""
        if self._bytes_without_audio > most_without_audio:
            raise GenrestreamError("the station sends data that is not audio")
        self._seconds_before = self.seconds
        self.size += len(data)
        self._bytes_without_audio += len(data)


class MpegDecoder(_PacketDecoder):
    """A decoder for a stream of MP3 or AAC (ADTS or LATM) frames, cut at any byte.

    FFmpeg's parser mistakes garbage for frames and plays it as noise. So this class finds the
    frames itself, and trusts a frame only if more frames of the same kind follow it.
    """

    def __init__(self) -> None:
        super().__init__()
        self._rest = b""
        self._kind = 0  # the format of the current frames; 0 while searching for one
        self._to_skip = 0  # remaining bytes of an ID3 tag
        self._tag_bytes = 0  # bytes of ID3 tags since the last decoded audio
        self._codecs: dict[str, av.AudioCodecContext] = {}

    def decode(self, data: bytes) -> Iterator[Floats]:
        self._count_input(data, MOST_GARBAGE_BYTES + self._tag_bytes)
        for name, run in groupby(self.split(data), _codec_of):
            frames = list(run)
            if name not in self._codecs:
                self._codecs[name] = cast(av.AudioCodecContext, av.CodecContext.create(name, "r"))
            # The MP3 decoder accepts several frames in a packet, and skips a damaged one.
            size = MP3_FRAMES_PER_PACKET if name == "mp3float" else 1
            for at in range(0, len(frames), size):
                self._decode_packet(self._codecs[name], b"".join(frames[at : at + size]))
        if self._converter.seconds and not self._to_skip:
            self._tag_bytes = 0
        return self._take_audio()

    def split(self, data: bytes) -> list[bytes]:
        """Add bytes to the stream, and return the frames that are now complete."""
        data, at, frames = self._rest + data, self._to_skip, []
        while at + FRAME_HEADER_BYTES <= len(data):
            kind, size = parse_frame_header(data, at)
            if not size or kind != self._kind:
                if data.startswith(b"ID3", at) and at + ID3_HEADER_BYTES > len(data):
                    break
                if 0 < (tag := id3_size(data, at)) <= LARGEST_TAG_BYTES - self._tag_bytes:
                    at, self._tag_bytes = at + tag, self._tag_bytes + tag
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
    return "aac_latm" if frame[0] == LATM_SYNC_BYTE else "mp3float" if frame[1] & 6 else "aac"


def _is_chained(data: bytes, at: int) -> bool | None:
    """Return whether several frames of one kind start at `at`, or None if more data is needed."""
    first, _ = parse_frame_header(data, at)
    for _ in range(CHAINED_FRAMES):
        if at + FRAME_HEADER_BYTES > len(data):
            return None
        kind, size = parse_frame_header(data, at)
        if not size or kind != first:
            return False
        at += size
    return True


class OggDecoder(_PacketDecoder):
    """A decoder for an Ogg stream. Each track is a new logical stream, which carries its title."""

    def __init__(self, charset: str | None = None) -> None:
        super().__init__()
        self._chain, self._charset = OggDemuxer(), charset

    def decode(self, data: bytes) -> Iterator[Floats | Title]:
        self._count_input(data, LARGEST_HEADERS_BYTES)
        for link, packet in self._chain.split(data):
            if packet:
                self._decode_packet(link, packet)
            else:
                yield from self._take_audio()  # the end of the last track comes before this title
                yield _vorbis_title(link.comments, self._charset)
        yield from self._take_audio()


def _vorbis_title(comments: bytes, charset: str | None) -> Title:
    """Return the title in a Vorbis comment block.

    The block holds a vendor string, a count, and that many fields. Each string follows its length.
    """
    at = 4 + int.from_bytes(comments[:4], "little")
    count, at = int.from_bytes(comments[at : at + 4], "little"), at + 4
    fields: dict[bytes, str] = {}
    for _ in range(min(count, MOST_COMMENTS)):
        size = int.from_bytes(comments[at : at + 4], "little")
        name, _, value = comments[at + 4 : at + 4 + size].partition(b"=")
        fields.setdefault(name.upper(), value.decode("utf-8", "replace"))
        at += 4 + size
    return artist_title(fields.get(b"ARTIST"), fields.get(b"TITLE"), charset)


class DecodedPart(NamedTuple):
    """The audio and titles of one HLS or DASH media segment, and a digest that identifies it.

    The digest covers only the audio packets, because a server may repackage them for each listener.
    """

    items: list[Floats | Title]
    digest: str


class PartDecoder:
    """A decoder for consecutive HLS or DASH media segments.

    It keeps one codec for all of them, because a new codec for each would click at every join.
    """

    def __init__(self, charset: str | None = None) -> None:
        self._converter, self._charset = FrameConverter(), charset
        self._format: tuple[str, bytes | None] | None = None

    def decode(self, data: bytes) -> DecodedPart:
        """Decode a media segment. Raises GenrestreamError if it is over 120 s or has no audio."""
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
            av.open(
                BytesIO(data), "r", options=OFFLINE_OPTIONS, metadata_errors="replace"
            ) as container,
        ):
            for stream in container.streams.audio[:1]:
                self._use_codec(stream.codec_context)
                for packet in container.demux(stream, *container.streams.data):
                    while tags and tags[0][0] <= (packet.pos or 0):
                        yield tags.popleft()[1]
                    yield packet if packet.stream.type == "audio" else bytes(packet)
        yield from (tag for _, tag in tags)

    def _decode(self, packet: "av.Packet[av.stream.Stream]") -> None:
        with suppress(av.FFmpegError):
            for frame in self._codec.decode(packet) if packet.size else ():
                self._converter.add(frame)

    def _use_codec(self, model: av.AudioCodecContext | None) -> None:
        """Create a codec like `model`, unless the current codec already has the same format."""
        if model is None:
            raise GenrestreamError("the station uses an unknown codec")
        if (codec_format := (model.name, model.extradata)) != self._format:
            self._format = codec_format
            self._codec = cast(av.AudioCodecContext, av.CodecContext.create(model.name, "r"))
            self._codec.extradata = model.extradata


def _without_tags(data: bytes) -> tuple[bytes, deque[tuple[int, bytes]]]:
    """Remove the ID3 tags from raw MP3 or AAC, where they may stand between any two frames.

    Return the remaining audio, and each tag with its offset in that audio.
    """
    tags: deque[tuple[int, bytes]] = deque()
    starts_with_frame = len(data) >= FRAME_HEADER_BYTES and parse_frame_header(data, 0)[1]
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
    """Yield the contents of each `emsg` box in fragmented MP4, which may hold an ID3 tag.

    The box starts with a scheme name that itself ends in `ID3`, so that name is cut off.
    """
    at = 0
    for _ in range(MOST_TAGS):
        size, kind = int.from_bytes(data[at : at + 4]), data[at + 4 : at + 8]
        if size < 8 or not kind.isalnum():
            return
        if kind == b"emsg":
            yield data[at + 8 : at + size].partition(b"ID3\0")[2] or data[at + 8 : at + size]
        at += size
