"""Synthesised audio as files and as a loopback station, made with what genrestream brings."""

import itertools
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO

import av
from genrestream.audio import SAMPLE_RATE_HZ
from genrestream.sources.demo import four_on_the_floor

BYTES_PER_S = 16_000
INTERVAL = 4_000  # bytes between two titles


def write_audio(file, samples, codec, rate, *, pitch=0):
    """In stereo, and `pitch` semitones higher."""
    frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
    frame.sample_rate = round(SAMPLE_RATE_HZ * 2 ** (pitch / 12))
    with av.open(file, "w", "mp3" if codec == "mp3" else "wav") as container:
        stream = container.add_stream(codec, rate, layout="stereo", bit_rate=8 * BYTES_PER_S)
        container.mux([*stream.encode(frame), *stream.encode(None)])


class Station(ThreadingHTTPServer):
    title = "Björk - Новини"

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Broadcast)
        self.url, self.listeners = f"http://127.0.0.1:{self.server_port}/live", set()
        write_audio(file := BytesIO(), four_on_the_floor(128, 30), "mp3", 44_100)
        self.audio = file.getvalue()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()


class Broadcast(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path != "/live":
            return self.send_error(404)
        station, started = self.server, time.monotonic()
        title = f"StreamTitle='{station.title}';".encode().ljust(64, b"\0")
        starts = itertools.cycle(range(0, len(station.audio) - INTERVAL, INTERVAL))
        station.listeners.add(self)
        with suppress(OSError):
            self.wfile.write(b"ICY 200 OK\r\nicy-metaint: %d\r\n\r\n" % INTERVAL)
            for sent, start in enumerate(starts):
                time.sleep(max(started + sent * INTERVAL / BYTES_PER_S - time.monotonic(), 0))
                self.wfile.write(station.audio[start:][:INTERVAL] + b"\4" + title)
        return station.listeners.remove(self)

    def log_message(self, *_):
        pass
