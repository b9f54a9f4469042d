"""The source for streams from studios and encoders: RTSP, RTP, UDP and SRT."""

import asyncio
import shutil
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, suppress
from subprocess import DEVNULL, PIPE
from urllib.parse import urlsplit

from ..audio import Floats
from ..common.background import iterate_in_thread
from ..errors import GenrestreamError
from .inlet import CATCH_UP_S, LIVE_SPEED, PIECE_S, Inlet, decode_stream, play
from .source import Source, SourceSettings

# The only protocols that FFmpeg may open for each URL scheme, whatever the sender asks for.
PROTOCOLS = {"rtsp": "rtsp,rtp,udp,tcp", "rtp": "rtp,udp", "udp": "udp", "srt": "srt"}
PROBE_US = "500000"  # how much of the stream FFmpeg reads to detect its format


class Studio(Source):
    """An RTSP, RTP, UDP or SRT stream. Its URL must come from the user, never from a playlist."""

    endless = True

    def __init__(self, settings: SourceSettings) -> None:
        super().__init__(settings)
        try:
            url = urlsplit(settings.input)
            self._scheme, self._address = url.scheme, (url.hostname or "", url.port)
        except ValueError as error:
            raise GenrestreamError("expected a URL with a valid host and port") from error
        if not (url.port or url.scheme == "rtsp") or not settings.input.isprintable():
            raise GenrestreamError("expected a URL with a port, such as 0.0.0.0:5004 for its host")
        self._url = url.scheme + settings.input[len(url.scheme) :]

    @staticmethod
    def accepts(input: str) -> bool:
        return "://" in input and input.partition("://")[0].lower() in PROTOCOLS

    @property
    def name(self) -> str:
        return "-".join(str(part) for part in (self._scheme, *self._address) if part)

    def check(self) -> None:
        if self._scheme == "srt" and not shutil.which("ffmpeg"):
            raise GenrestreamError("SRT needs the `ffmpeg` program: install it")

    async def run(self, inlet: Inlet, start_s: float = 0.0) -> None:
        blocks = self._decode_srt() if self._scheme == "srt" else iterate_in_thread(self._decode())
        await play(blocks, inlet, LIVE_SPEED, lead_s=CATCH_UP_S)

    def _decode(self) -> Iterator[Floats]:
        import av

        from ..audio.decoding import decode_container

        options = {
            "protocol_whitelist": PROTOCOLS[self._scheme],
            "analyzeduration": PROBE_US,
            "overrun_nonfatal": "1",
            "rtsp_flags": "prefer_tcp",  # it passes firewalls, and loses nothing
            "allowed_media_types": "audio",
        }
        timeout_s = 0.8 * self.settings.stall_s  # free the port before the next attempt
        try:
            with av.open(
                self._url, options=options, timeout=timeout_s, metadata_errors="replace"
            ) as container:
                if not container.streams.audio:
                    raise GenrestreamError("the sender has no sound track")
                yield from decode_container(container, PIECE_S)
        except av.ExitError as error:
            raise GenrestreamError("nothing is being sent") from error
        except av.FFmpegError as error:  # its full message would reveal the URL
            raise GenrestreamError(f"cannot play {self._scheme}: {error.strerror}") from error

    async def _decode_srt(self) -> AsyncGenerator[Floats, None]:
        """Yield the audio of an SRT stream through the `ffmpeg` program, as PyAV lacks SRT.

        The URL is passed on standard input, as a playlist, to keep it out of the process list.
        """
        self.check()
        command = (
            f"ffmpeg -nostdin -protocol_whitelist pipe,fd,srt -f concat -safe 0 "
            f"-analyzeduration {PROBE_US} -i pipe:0 -vn -flush_packets 1 -f wav -"
        )
        process = await asyncio.create_subprocess_exec(
            *command.split(), stdin=PIPE, stdout=PIPE, stderr=DEVNULL
        )
        assert process.stdin and process.stdout
        output, quoted = process.stdout, self._url.replace("'", r"'\''")
        process.stdin.write(f"file '{quoted}'\noption analyzeduration {PROBE_US}\n".encode())
        process.stdin.close()
        problem = "SRT gave no audio: check the address, any passphrase, and that `ffmpeg` has SRT"
        try:
            async with aclosing(decode_stream(lambda: output.read(65_536), problem)) as blocks:
                async for block in blocks:
                    yield block
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
