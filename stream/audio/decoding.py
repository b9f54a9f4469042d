"""Decodes files, and turns any decoder's frames into 16 kHz mono."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from ..errors import GenrestreamError
from . import SAMPLE_RATE_HZ, Floats
from .conversion import Converter
from .truncation import share_present

BATCH_SAMPLES = 28_000  # a codec's frames are too short to be worth converting one by one
LEAST_SHARE_PRESENT = 0.9  # of what a file says that it holds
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


def open_file(path: Path) -> InputContainer:
    """Open a file that holds sound, or raise GenrestreamError with the reason why not."""
    try:
        if path.is_dir():
            raise GenrestreamError(f"{path} is a folder: name an audio file in it")
        if path.is_file() and not path.stat().st_size:
            raise GenrestreamError(f"{path} is empty: copy or export it again")
        # The prefix keeps a name with a colon a file name; the list keeps a playlist offline.
        container = av.open(
            f"file:{path}", options={"protocol_whitelist": "file"}, metadata_errors="replace"
        )
    except (FileNotFoundError, PermissionError, NotADirectoryError) as error:
        raise GenrestreamError(f"cannot read {path}: {error.strerror}; check the path") from error
    except (av.FFmpegError, OSError) as error:
        raise GenrestreamError(
            f"{path} is not audio, or is truncated or damaged: check that it plays"
        ) from error
    if not container.streams.audio:
        container.close()
        raise GenrestreamError(f"{path} has no sound track: give a file with audio")
    return container


def decode_file(path: Path) -> Iterator[Floats]:
    """Yield a file's sound in blocks. A file that breaks off raises after its last good block."""
    with open_file(path) as container:
        decoded = 0
        for block in decode_container(container):
            decoded += len(block)
            yield block
        present = share_present(path, container, decoded / SAMPLE_RATE_HZ)
    if not decoded:
        raise GenrestreamError(f"{path} holds no playable audio: it is truncated or damaged")
    if present < LEAST_SHARE_PRESENT:
        raise GenrestreamError(
            f"{path} is truncated or damaged: only {present:.0%} of it is there; "
            f"copy or export it again"
        )


def read_file(path: Path) -> Floats:
    """All of a file's sound at once."""
    return np.concatenate(list(decode_file(path)))


def decode_container(container: InputContainer, block_s: float = 1.0) -> Iterator[Floats]:
    """Yield the sound of a container's main audio stream, passing over damaged packets."""
    converter = FrameConverter()
    with suppress(av.FFmpegError):  # the container broke off: callers judge by how much played
        for packet in container.demux(container.streams.best("audio")):
            with suppress(av.FFmpegError):
                for frame in packet.decode():
                    converter.add(frame)  # type: ignore[arg-type]
            if converter.seconds >= block_s:
                yield converter.take()
    yield converter.take(last=True)
