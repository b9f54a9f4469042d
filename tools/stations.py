"""Serves simulated radio stations on loopback: real music as 128 kbit/s MP3, in real time."""

import asyncio
import itertools
import subprocess
import time
from contextlib import contextmanager, suppress
from functools import cache
from multiprocessing import get_context

import av
import material
import numpy as np
from genrestream.audio.decoding import read_file
from genrestream.sources.radio.decoders import MpegDecoder

FRAME_S = 1152 / 44_100
FRAMES_PER_WRITE = 4  # about one network packet, as Icecast sends
BURST_FRAMES = 152  # 4 s of audio, sent at once to a new client
HALF_SECOND_FRAMES = 19
PART_FRAMES = 230  # 6 s, the length of an HLS segment


@cache
def programme():
    """Return half an hour of whole songs as a list of MP3 frames."""
    songs = [row["path"] for row in material.rows("recent-songs.csv") if row["split"] == "dev"]
    audio = np.concatenate([read_file(material.folder() / song) for song in songs])
    command = (
        "ffmpeg -v error -f f32le -ar 16000 -i - -ar 44100 -ac 2 -b:a 128k -write_xing 0 -f mp3 -"
    )
    return MpegDecoder().split(subprocess.check_output(command.split(), input=audio.tobytes()))


@contextmanager
def serving(count, on_air=None, hls=0):
    """Serve `count` stations, and yield their URLs and the Unix time when each one's audio began.

    The sample at `position` seconds is sent that long after the station's start time, or up to one
    packet later. While the shared value `on_air` is false, every station closes its connections.
    The last `hls` stations send the same audio as HLS.
    """
    context = get_context("spawn")
    origins, ports = context.Array("d", count, lock=False), context.Queue()
    server = context.Process(target=_serve, args=(programme(), origins, ports, on_air), daemon=True)
    server.start()
    port = ports.get()
    try:
        yield (
            [f"http://127.0.0.1:{port}/{n}{'/list' * (n >= count - hls)}" for n in range(count)],
            origins,
        )
    finally:
        server.kill()


@contextmanager
def decoding_alone():
    """Yield a function that returns the CPU cost of only decoding and resampling one station.

    The function returns two fractions of a core. The first is for streams that take turns in real
    time, and the second for a single stream at full speed. Another process measures both for as
    long as the context is open, because a machine's speed varies.
    """
    context = get_context("spawn")
    shares = context.Array("d", 2)
    timer = context.Process(target=_time_decoding, args=(programme(), shares), daemon=True)
    timer.start()
    try:
        yield lambda: shares[:]
    finally:
        timer.kill()


def _time_decoding(frames, shares):
    """Decode MP3 frames forever, and keep the mean live and full-speed CPU costs in `shares`."""

    def stream(size):
        """Decode `size` more frames on each iteration, and yield the fraction of a core used."""
        codec = av.CodecContext.create("mp3float", "r")
        resampler = av.AudioResampler("flt", "mono", 16_000, frame_size=8_000, threads=1)
        for start in itertools.cycle(range(0, len(frames) - size, size)):
            data, started = b"".join(frames[start : start + size]), time.thread_time()
            for packet in codec.parse(data):
                for frame in codec.decode(packet):
                    for block in resampler.resample(frame):
                        block.to_ndarray()
            yield (time.thread_time() - started) / (size * FRAME_S)

    live, whole = [stream(HALF_SECOND_FRAMES) for _ in range(10)], stream(10 * HALF_SECOND_FRAMES)
    totals = np.zeros(2)
    for rounds in itertools.count(1):
        for decoder in live:
            time.sleep(0.5 / len(live))
            totals[0] += next(decoder) / len(live)
        totals[1] += next(whole)
        shares[:] = totals / rounds


def _serve(frames, origins, ports, on_air):
    """Serve the stations forever, and put the server's port in the queue `ports`."""
    packets = [
        b"".join(frames[i : i + FRAMES_PER_WRITE])
        for i in range(0, len(frames) - 4, FRAMES_PER_WRITE)
    ]

    async def send(reader, writer):
        """Stream a station's audio to one client, or pass an HLS request on."""
        _, number, *rest = (await reader.readuntil(b"\r\n\r\n")).split()[1].split(b"/")
        number = int(number)
        if rest:
            return await answer_hls(reader, writer, number, *rest)
        await asyncio.sleep(number * 0.618 % 0.5)  # real stations do not send in sync
        writer.write(b"ICY 200 OK\r\n\r\n")
        origins[number] = origin = time.time() - BURST_FRAMES * FRAME_S
        sent = 0
        while not writer.is_closing() and (on_air is None or on_air.value):
            await asyncio.sleep(origin + (sent + 1) * FRAMES_PER_WRITE * FRAME_S - time.time())
            writer.write(packets[(int(0.618 * number * len(packets)) + sent) % len(packets)])
            sent += 1
        return writer.close()

    async def answer_hls(reader, writer, number, name):
        """Answer each HLS request on one connection with the playlist or a numbered segment."""
        part_s, parts = PART_FRAMES * FRAME_S, len(frames) // PART_FRAMES
        with suppress(OSError, EOFError):
            while True:
                if name == b"list":
                    first = int(time.time() / part_s + 0.618 * number * parts)
                    lines = [f"#EXTINF:{part_s:.3f},\n{first + n}" for n in range(6)]
                    head = f"#EXTM3U\n#EXT-X-TARGETDURATION:6\n#EXT-X-MEDIA-SEQUENCE:{first}"
                    body = "\n".join([head, *lines]).encode()
                else:
                    body = b"".join(frames[int(name) % parts * PART_FRAMES :][:PART_FRAMES])
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))
                name = (await reader.readuntil(b"\r\n\r\n")).split()[1].rpartition(b"/")[2]

    async def serve():
        server = await asyncio.start_server(send, "127.0.0.1", 0, backlog=1024)
        ports.put(server.sockets[0].getsockname()[1])
        await server.serve_forever()

    asyncio.run(serve())
