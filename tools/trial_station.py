"""Writes and broadcasts synthetic audio, using only genrestream and its dependencies."""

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
CHUNK_BYTES = 4_000  # the audio between two ICY metadata blocks


def write_audio(file, samples, codec, rate, *, pitch=0):
    """Write mono samples as a stereo MP3 or WAV file, played `pitch` semitones higher."""
    frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
    frame.sample_rate = round(SAMPLE_RATE_HZ * 2 ** (pitch / 12))
    with av.open(file, "w", "mp3" if codec == "mp3" else "wav") as container:
        stream = container.add_stream(codec, rate, layout="stereo", bit_rate=8 * BYTES_PER_S)
        container.mux([*stream.encode(frame), *stream.encode(None)])


class Station(ThreadingHTTPServer):
    """An ICY radio station on loopback that repeats a synthetic beat with one fixed title."""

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
    """A request handler that streams the station's audio and title in real time."""

    def do_GET(self):
        if self.path != "/live":
            return self.send_error(404)
        station, started = self.server, time.monotonic()
        title = f"StreamTitle='{station.title}';".encode().ljust(64, b"\0")
        starts = itertools.cycle(range(0, len(station.audio) - CHUNK_BYTES, CHUNK_BYTES))
        station.listeners.add(self)
        with suppress(OSError):
            self.wfile.write(b"ICY 200 OK\r\nicy-metaint: %d\r\n\r\n" % CHUNK_BYTES)
            for sent, start in enumerate(starts):
                time.sleep(max(started + sent * CHUNK_BYTES / BYTES_PER_S - time.monotonic(), 0))
                self.wfile.write(station.audio[start:][:CHUNK_BYTES] + b"\4" + title)
        return station.listeners.remove(self)

    def log_message(self, *_):
        pass
