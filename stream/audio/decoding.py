"""Decodes files and streams, and turns any decoder's frames into 16 kHz mono."""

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
from .bitstreams import FIRST_PAGE, Chain
from .conversion import Converter
from .files import Progress, is_pipe_or_device, open_file, read_chunks, read_head, share_present

BATCH_SAMPLES = 28_000  # a codec's frames are too short to be worth converting one by one
BLOCK_S = 1.0
STREAM_HEAD_BYTES = 512  # enough for the first pages of all the streams in an Ogg
# Bytes from elsewhere may be a playlist in disguise: no protocol at all may be opened for them.
OFFLINE = {"protocol_whitelist": "none"}
# By default FFmpeg holds back seconds of a stream to study it, and stops a WAV at 4 GB.
PROMPT = {"analyzeduration": "100000", "max_probe_packets": "1", "ignore_length": "1"}
NOTHING = np.zeros(0, np.float32)


class FrameConverter:
    """Converts decoded frames, following every change of rate, layout or sample format."""

    def __init__(self) -> None:
        self._form: tuple[int, str, str] | None = None
        self._fifo = av.AudioFifo()
        self._converter = Converter(SAMPLE_RATE_HZ)
        self._blocks: list[Floats] = []
        self.seconds = 0.0  # added since the last `take`

    def add(self, frame: av.AudioFrame) -> None:
        """Frames are not kept, since a codec never gives back the memory of its busiest moment."""
        frame.pts = None  # the FIFO refuses gaps in timestamps
        try:
            self._fifo.write(frame)
        except ValueError:  # the frame is unlike those that wait
            self._convert_waiting()
            self._fifo.write(frame)
        self.seconds += frame.samples / frame.sample_rate
        if self._fifo.samples >= BATCH_SAMPLES:
            self._convert_waiting()

    def take(self, *, last: bool = False) -> Floats:
        """All that has been added."""
        self._convert_waiting()
        blocks, self._blocks, self.seconds = self._blocks, [], 0.0
        return np.concatenate([*blocks, self._converter.drain() if last else NOTHING])

    def _convert_waiting(self) -> None:
        # A new FIFO gets memory that is still in the CPU cache; with many stations, its own is not.
        frame, self._fifo = self._fifo.read(), av.AudioFifo()
        if frame is None:
            return
        form = (frame.sample_rate, frame.layout.name, frame.format.name)
        if form != self._form:
            self._blocks.append(self._converter.drain())
            self._converter, self._form = Converter(frame.sample_rate), form
        if frame.format.name.startswith("s64"):  # PyAV gives no array of these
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
    """Yield a file's sound in blocks, as far as it plays. Raises GenrestreamError if none does.

    `on_end` is then told how much there was of what the file says that it holds, from 0 to 1.
    """
    unplayable = f"{path} holds no playable audio: it is truncated or damaged"
    if is_pipe_or_device(path):
        yield from decode_chunks(read_chunks(path), unplayable)
        return on_end(1.0)
    with open_file(path) as container:
        if container.format.name == "ogg" and FIRST_PAGE.search(read_head(path)[1]):
            yield from _blocks(_ogg_frames(read_chunks(path)), unplayable)
            return on_end(1.0)  # Ogg states no length
        progress = Progress()
        yield from _blocks(_container_frames(container, progress), unplayable)
        return on_end(share_present(path, container, progress))


def read_file(path: Path) -> Floats:
    """All of a file's sound at once."""
    return np.concatenate(list(decode_file(path)))


def decode_chunks(
    chunks: Iterator[bytes], not_audio: str, block_s: float = BLOCK_S
) -> Iterator[Floats]:
    """Decode any container as its bytes come. `not_audio` is the message if they hold no sound."""
    return _blocks(_stream_frames(chunks), not_audio, block_s)


def decode_container(container: InputContainer, block_s: float = BLOCK_S) -> Iterator[Floats]:
    """Yield the sound of a container's main audio stream, passing over damaged packets."""
    return _blocks(_container_frames(container, Progress()), "there is no playable audio", block_s)


def _blocks(
    frames: Iterable[av.AudioFrame], not_audio: str, block_s: float = BLOCK_S
) -> Iterator[Floats]:
    converter, heard = FrameConverter(), False
    for frame in frames:
        converter.add(frame)
        heard = True
        if converter.seconds >= block_s:
            yield converter.take()
    if not heard:
        raise GenrestreamError(not_audio)
    yield converter.take(last=True)


def _stream_frames(chunks: Iterator[bytes]) -> Iterator[av.AudioFrame]:
    head = b""
    while len(head) < STREAM_HEAD_BYTES and (data := next(chunks, b"")):
        head += data
    chunks = chain([head], chunks)
    if FIRST_PAGE.search(head[:STREAM_HEAD_BYTES]):
        yield from _ogg_frames(chunks)
        return
    file = _ChunkFile(chunks)
    with (
        suppress(av.FFmpegError),
        av.open(file, "r", options=OFFLINE | PROMPT, metadata_errors="replace") as container,
    ):
        if container.streams.audio:
            yield from _container_frames(container, Progress())


def _ogg_frames(chunks: Iterable[bytes]) -> Iterator[av.AudioFrame]:
    for link, packet in chain.from_iterable(map(Chain().split, chunks)):
        with suppress(av.FFmpegError):
            yield from link.decode(av.Packet(packet)) if packet else ()


def _container_frames(container: InputContainer, progress: Progress) -> Iterator[av.AudioFrame]:
    with suppress(av.FFmpegError):  # the container broke off: callers judge by how much played
        for packet in container.demux(container.streams.best("audio")):
            with suppress(av.FFmpegError):
                for frame in cast(list[av.AudioFrame], packet.decode()):
                    progress.seconds += frame.samples / frame.sample_rate
                    yield frame
                if packet.size:
                    progress.good_packets += 1
                    progress.last_good_packet = bytes(packet)


class _ChunkFile:
    """The file object that FFmpeg reads. It never waits for more than the next chunk."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._data = chunks, b""

    def read(self, size: int) -> bytes:
        data = self._data or next(self._chunks, b"")
        self._data = data[size:]
        return data[:size]
