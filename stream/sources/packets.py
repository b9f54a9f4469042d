"""What the decoders of stations' bytes have in common."""

from collections.abc import Iterator
from contextlib import suppress

import av

from ..audio import SAMPLE_RATE_HZ, Floats
from ..audio.decoding import FrameConverter
from ..errors import GenrestreamError

# Silence packs so small that one read may hold an hour of it. The rest is skipped, and counted.
MOST_AT_ONCE_S = 70.0


class PacketDecoder:
    """Turns packets into 16 kHz mono, and gives up on a stream that yields none."""

    def __init__(self) -> None:
        self.seconds, self.size = 0.0, 0
        self._converter = FrameConverter()
        self._frames: list[av.AudioFrame] = []
        self.skipped_s = self._room_s = self._packet_s = 0.0
        self._fruitless = 0  # bytes since the last sound

    def _decode_packet(self, codec: av.CodecContext, packet: bytes) -> None:
        if self._room_s <= 0:
            self.skipped_s += self._packet_s
            return
        with suppress(av.FFmpegError):  # one damaged packet is only a click
            for frame in codec.decode(av.Packet(packet)):  # type: ignore[attr-defined]
                self._frames.append(frame)
                self._packet_s = frame.samples / frame.sample_rate
                self._room_s -= self._packet_s

    def _sound(self) -> Iterator[Floats]:
        if self._frames:
            frames, self._frames, self._fruitless = self._frames, [], 0
            samples = self._converter.convert(frames)
            self.seconds += len(samples) / SAMPLE_RATE_HZ
            yield samples

    def _begin(self, data: bytes, most_fruitless: int) -> None:
        if self._fruitless > most_fruitless:
            raise GenrestreamError("the station sends data that is not audio")
        self._room_s = MOST_AT_ONCE_S
        self.size += len(data)
        self._fruitless += len(data)
