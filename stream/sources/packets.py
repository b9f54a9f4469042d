"""What the decoders of stations' bytes have in common."""

from collections.abc import Iterator
from contextlib import suppress

import av

from ..audio import SAMPLE_RATE_HZ, Floats
from ..audio.decoding import FrameConverter
from ..errors import GenrestreamError


class PacketDecoder:
    """Turns packets into 16 kHz mono, and gives up on a stream that yields none."""

    def __init__(self) -> None:
        self.seconds, self.size = 0.0, 0
        self._converter = FrameConverter()
        self._frames: list[av.AudioFrame] = []
        self._fruitless = 0  # bytes since the last sound

    def _decode_packet(self, codec: av.CodecContext, packet: bytes) -> None:
        with suppress(av.FFmpegError):  # one damaged packet is only a click
            self._frames += codec.decode(av.Packet(packet))  # type: ignore[attr-defined]

    def _sound(self) -> Iterator[Floats]:
        if self._frames:
            frames, self._frames, self._fruitless = self._frames, [], 0
            samples = self._converter.convert(frames)
            self.seconds += len(samples) / SAMPLE_RATE_HZ
            yield samples

    def _count(self, data: bytes, most_fruitless: int) -> None:
        if self._fruitless > most_fruitless:
            raise GenrestreamError("the station sends data that is not audio")
        self.size += len(data)
        self._fruitless += len(data)
