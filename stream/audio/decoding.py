"""Decodes audio files and byte streams into blocks of 16 kHz mono samples."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import cast

import av
import numpy as np
from av.container import InputContainer

from ..errors import GenrestreamError
from . import SAMPLE_RATE_HZ, Floats
from .bitstreams import FIRST_PAGE, OggDemuxer
from .conversion import Converter
from .files import Progress, is_pipe_or_device, open_file, read_chunks, read_head, share_present

BATCH_SAMPLES = 28_000  # a codec's frames are too short to be worth converting one by one
BLOCK_S = 1.0
STREAM_HEAD_BYTES = 512  # enough for the first pages of all the streams in an Ogg
# Untrusted bytes may be a playlist, so FFmpeg must not open any file or URL that they name.
OFFLINE_OPTIONS = {"protocol_whitelist": "none"}
# By default FFmpeg buffers seconds of a stream to probe it, and stops a WAV at 4 GB.
STREAMING_OPTIONS = {"analyzeduration": "100000", "max_probe_packets": "1", "ignore_length": "1"}
NO_SAMPLES = np.zeros(0, np.float32)


class FrameConverter:
    """A converter of decoded PyAV frames to 16 kHz mono.

    The sample rate, channel layout and sample format may change from one frame to the next.
    """

    def __init__(self) -> None:
        self._format: tuple[int, str, str] | None = None
        self._fifo = av.AudioFifo()
        self._converter = Converter(SAMPLE_RATE_HZ)
        self._blocks: list[Floats] = []
        self.seconds = 0.0  # of audio added since the last call of `take`

    def add(self, frame: av.AudioFrame) -> None:
        """Copy a frame's samples into the buffer.

        The frame itself is not kept, because a codec never shrinks its pool of frame memory.
        """
        frame.pts = None  # the FIFO refuses gaps in timestamps
        try:
            self._fifo.write(frame)
        except ValueError:  # the frame's format differs from that of the waiting frames
            self._convert_waiting()
            self._fifo.write(frame)
        self.seconds += frame.samples / frame.sample_rate
        if self._fifo.samples >= BATCH_SAMPLES:
            self._convert_waiting()

    def take(self, *, last: bool = False) -> Floats:
        """Return and remove all the audio added so far. `last` also drains the resampler."""
        self._convert_waiting()
        blocks, self._blocks, self.seconds = self._blocks, [], 0.0
        return np.concatenate([*blocks, self._converter.drain() if last else NO_SAMPLES])

    def _convert_waiting(self) -> None:
        # With many stations, a new FIFO is faster: it gets memory that is still in the CPU cache.
        frame, self._fifo = self._fifo.read(), av.AudioFifo()
        if frame is None:
            return
        frame_format = (frame.sample_rate, frame.layout.name, frame.format.name)
        if frame_format != self._format:
            self._blocks.append(self._converter.drain())
            self._converter, self._format = Converter(frame.sample_rate), frame_format
        if frame.format.name.startswith("s64"):  # PyAV cannot make an array of this format
            (frame,) = av.AudioResampler("fltp", threads=1).resample(frame)
        channels = frame.layout.channels
        array = frame.to_ndarray()
        samples = array.T if frame.format.is_planar else array.reshape(-1, len(channels))
        if len(channels) > 2:  # a standard downmix leaves the effects channel out
            samples = samples[:, [channel.name != "LFE" for channel in channels]]
        self._blocks.append(self._converter.convert(samples))


def decode_file(
    path: Path, on_end: Callable[[float], None] = lambda share: None
) -> Iterator[Floats]:
    """Yield a file's audio in blocks of 16 kHz mono, skipping damaged parts.

    At the end, call `on_end` with the share of the file's declared length that was present, from 0
    to 1. Raises GenrestreamError if the file cannot be read or has no playable audio.
    """
    unplayable = f"{path} holds no playable audio: it is truncated or damaged"
    if is_pipe_or_device(path):
        yield from decode_chunks(read_chunks(path), unplayable)
        return on_end(1.0)
    with open_file(path) as container:
        if container.format.name == "ogg" and FIRST_PAGE.search(read_head(path)[1]):
            yield from _convert_frames(_ogg_frames(read_chunks(path)), unplayable)
            return on_end(1.0)  # Ogg states no length
        progress = Progress()
        yield from _convert_frames(_container_frames(container, progress), unplayable)
        return on_end(share_present(path, container, progress))


def read_file(path: Path) -> Floats:
    """Return all of a file's audio as 16 kHz mono. Raises GenrestreamError if none is playable."""
    return np.concatenate(list(decode_file(path)))


def decode_chunks(
    chunks: Iterator[bytes], no_audio_message: str, block_s: float = BLOCK_S
) -> Iterator[Floats]:
    """Yield blocks of 16 kHz mono from the bytes of any audio format, as the bytes arrive.

    A block is about `block_s` seconds long. Raises GenrestreamError with `no_audio_message` if the
    bytes hold no audio.
    """
    return _convert_frames(_stream_frames(chunks), no_audio_message, block_s)


def decode_container(container: InputContainer, block_s: float = BLOCK_S) -> Iterator[Floats]:
    """Yield a container's main audio stream in blocks of 16 kHz mono, skipping damaged packets."""
    frames = _container_frames(container, Progress())
    return _convert_frames(frames, "there is no playable audio", block_s)


def _convert_frames(
    frames: Iterable[av.AudioFrame], no_audio_message: str, block_s: float = BLOCK_S
) -> Iterator[Floats]:
    converter, has_audio = FrameConverter(), False
    for frame in frames:
        converter.add(frame)
        has_audio = True
        if converter.seconds >= block_s:
            yield converter.take()
    if not has_audio:
        raise GenrestreamError(no_audio_message)
    yield converter.take(last=True)


def _stream_frames(chunks: Iterator[bytes]) -> Iterator[av.AudioFrame]:
    """Yield the decoded frames of a byte stream. FFmpeg demuxes every format except Ogg."""
    head = b""
    while len(head) < STREAM_HEAD_BYTES and (data := next(chunks, b"")):
        head += data
    chunks = chain([head], chunks)
    if FIRST_PAGE.search(head[:STREAM_HEAD_BYTES]):
        yield from _ogg_frames(chunks)
        return
    file, options = _ChunkFile(chunks), OFFLINE_OPTIONS | STREAMING_OPTIONS
    with (
        suppress(av.FFmpegError),
        av.open(file, "r", options=options, metadata_errors="replace") as container,
    ):
        if container.streams.audio:
            yield from _container_frames(container, Progress())


def _ogg_frames(chunks: Iterable[bytes]) -> Iterator[av.AudioFrame]:
    for stream, packet in chain.from_iterable(map(OggDemuxer().split, chunks)):
        with suppress(av.FFmpegError):
            yield from stream.decode(av.Packet(packet)) if packet else ()


def _container_frames(container: InputContainer, progress: Progress) -> Iterator[av.AudioFrame]:
    with suppress(av.FFmpegError):  # the data is cut off; callers check how much was decoded
        for packet in container.demux(container.streams.best("audio")):
            with suppress(av.FFmpegError):
                for frame in cast(list[av.AudioFrame], packet.decode()):
                    progress.seconds += frame.samples / frame.sample_rate
                    yield frame
                if packet.size:
                    progress.good_packets += 1
                    progress.last_good_packet = bytes(packet)


class _ChunkFile:
    """A file object through which FFmpeg reads an iterator of bytes.

    A read returns at most one chunk, so it never waits for more data than the next chunk.
    """

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._data = chunks, b""

    def read(self, size: int) -> bytes:
        data = self._data or next(self._chunks, b"")
        self._data = data[size:]
        return data[:size]
