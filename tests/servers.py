"""The processes and servers that tests start, all on loopback."""

import json
import os
import re
import signal
import socket
import subprocess
import tempfile
import threading
import time
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle, islice
from pathlib import Path
from subprocess import DEVNULL, PIPE
from urllib.parse import parse_qsl, urlsplit

import psutil
from websockets.sync.client import connect

from tests import openapi
from tests.support import GENRESTREAM, is_open, program, wait_for

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def http(url, headers=None, method="GET", body=None):
    """Send a request, and return the response's status, text and headers.

    The request and the response are checked against the OpenAPI description.
    """
    request = urllib.request.Request(url, body, headers or {}, method=method)
    try:
        reply = DIRECT.open(request, timeout=120)
    except urllib.error.HTTPError as error:
        reply = error
    with reply:
        text = reply.read().decode(errors="replace")
    openapi.check(method, url, body, reply.status, reply.headers.get_content_type(), text)
    return reply.status, text, reply.headers


def http_get(url, headers=None):
    return http(url, headers)[:2]


class Daemon:
    """A real `genrestream listen --json` process, with the events and log lines it has printed."""

    def __init__(self, arguments, data_folder, *, port=0, env=None, stdin=DEVNULL, as_json=True):
        options = ["--json"] * as_json + ["--port", port, *arguments]
        self.events, self.log, self.folder = [], [], Path(data_folder)
        self.process = subprocess.Popen(
            [*GENRESTREAM, "listen", *map(str, options)],
            stdin=stdin,
            stdout=PIPE,
            stderr=PIPE,
            env=os.environ | {"GENRESTREAM_DATA": str(data_folder)} | (env or {}),
            encoding="utf-8",
        )
        self._readers = [
            _in_background(
                lambda: [self.events.append(json.loads(x)) for x in self.process.stdout if as_json]
            ),
            _in_background(lambda: [self.log.append(line) for line in self.process.stderr]),
        ]

    def __enter__(self):
        wait_for(lambda: self.logged("events ") or self.process.poll() is not None, 300)
        assert self.logged("events "), "".join(self.log)
        self.port = int(re.search(r":(\d+)/events", self.logged("events "))[1])
        self.url = f"http://127.0.0.1:{self.port}"
        return self

    def __exit__(self, *_):
        try:
            self.stop()
        finally:
            self.process.kill()
        assert not self.logged("Traceback") and not self.logged("unexpected"), "".join(self.log)

    def stop(self, how=signal.SIGTERM):
        """Send the daemon a signal, wait for it to exit, and return its exit status."""
        self.process.send_signal(how)
        return self.finish()

    def finish(self):
        """Wait until the daemon has exited and its output is read, and return its exit status."""
        code = self.process.wait(60)
        for reader in self._readers:
            reader.join()
        return code

    def logged(self, words):
        """Return the first log line that contains `words`, or None."""
        return next((line for line in self.log if words in line), None)

    def seen(self, kind="prediction", after=0, **fields):
        """Return the events of type `kind` that have these field values.

        The first `after` events, of any type, are skipped.
        """
        wanted = (fields | {"type": kind}).items()
        return [event for event in self.events[after:] if wanted <= event.items()]

    def expect(self, kind="prediction", after=0, **fields):
        """Wait for an event that `seen` would return, and return the first such event."""
        try:
            return wait_for(lambda: self.seen(kind, after, **fields))[0]
        except AssertionError:
            raise AssertionError(f"no {kind} {fields}: {self.events[-2:]} {self.log}") from None

    def get(self, path, headers=None):
        """Send a GET request, and return the response's status and text.

        Without `headers`, the read token is sent only to the routes that serve stored data.
        """
        if headers is None and path.startswith(("/api/", "/timeline", "/map")):
            headers = {"Authorization": f"Bearer {self.token()}"}
        return http_get(self.url + path, headers)

    def link(self, query=""):
        """Return the desk's URL with the read token, as the "Copy link" button gives it."""
        return f"{self.url}/?token={self.token()}{query and '&'}{query}"

    def send(self, method, path, body=None, *, token=None, **headers):
        """Send a request, and return the response's status and its decoded JSON or text.

        The request carries the owner token unless `token` is given. An empty `token` sends none.
        """
        token = self.token("owner-token") if token is None else token
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        status, text, reply_headers = http(self.url + path, headers, method, data)
        return status, json.loads(text) if "json" in reply_headers.get_content_type() else text

    def token(self, name="token"):
        return (self.folder / name).read_text().strip()

    def workers(self):
        children = psutil.Process(self.process.pid).children()
        return [child for child in children if child.status() != psutil.STATUS_ZOMBIE]

    def memory(self):
        """Return the bytes of memory that the daemon and its workers use, shared pages once."""
        processes = (psutil.Process(self.process.pid), *self.workers())
        return sum(process.memory_full_info().pss for process in processes)

    def json(self, path):
        return json.loads(self.get(path)[1])

    def connect(self, query="", **options):
        return connect(f"ws://127.0.0.1:{self.port}/events{query}", proxy=None, **options)

    def deaf_client(self):
        """Return a socket that has opened the events WebSocket and never reads from it."""
        client = socket.socket()
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        client.connect(("127.0.0.1", self.port))
        client.sendall(
            b"GET /events HTTP/1.1\r\nHost: 127.0.0.1\r\nUpgrade: websocket\r\n"
            b"Connection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
            b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
        )
        return client


def genre_over_websocket(daemon):
    """Return the first genre that a WebSocket client receives for at least 5 s of audio."""
    with daemon.connect() as client:
        while True:
            event = json.loads(client.recv(60))
            if event["type"] == "prediction" and event["genre"] and event["window"] >= 5:
                return event["genre"]


class FakeServer(ThreadingHTTPServer):
    """An HTTP server that a test scripts, to produce faults that a real server would not.

    Each route is a function that takes the request handler and writes the response.
    """

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.routes, self.requests = {}, []
        self.closed = threading.Event()
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"

    def __enter__(self):
        _in_background(lambda: self.serve_forever(0.05))
        return self

    def __exit__(self, *_):
        self.closed.set()
        self.shutdown()
        self.server_close()

    def add(self, path, route):
        """Serve `path` with the function `route`, and return the full URL."""
        self.routes[path] = route
        return self.url + path


class Handler(BaseHTTPRequestHandler):
    """A request handler that records each request and calls the `FakeServer`'s route for it."""

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self)
        with suppress(OSError):
            self.server.routes.get(urlsplit(self.path).path, reply(status=404))(self)

    do_POST = do_GET

    def do_CONNECT(self):
        """Act as a proxy tunnel to the requested port, always on loopback."""

        def copy(source, target):
            with suppress(OSError):
                while data := source.recv(65_536):
                    target.sendall(data)

        self.server.requests.append(self)
        with socket.create_connection(("127.0.0.1", int(self.path.rpartition(":")[2]))) as other:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            _in_background(lambda: copy(other, self.connection))
            copy(self.connection, other)

    def log_message(self, *_):
        pass


def reply(body="", status=200, **headers):
    """Return a route that sends a fixed response."""

    def route(request):
        data = body.encode() if isinstance(body, str) else body
        request.send_response(status)
        for name, value in {"Content-Length": len(data), **headers}.items():
            request.send_header(name, value)
        request.end_headers()
        request.wfile.write(data)

    return route


def with_ranges(data):
    """Return a route that serves `data` and supports HTTP range requests."""

    def route(request):
        if not (span := re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("Range", ""))):
            return reply(data)(request)
        return reply(data[int(span[1]) : int(span[2]) + 1], 206)(request)

    return route


def broadcast(data, *, head="HTTP/1.0 200 OK", hang_up=False):
    """Return a route that sends `data` at once, and then stays silent or hangs up."""

    def route(request):
        request.wfile.write(f"{head}\r\n\r\n".encode() + data)
        if not hang_up:
            request.server.closed.wait()

    return route


def live(data, *, head="HTTP/1.0 200 OK", burst=64_000, bytes_per_s=16_000):
    """Return a route for an endless station, which loops `data` in real time after a burst."""

    def route(request):
        request.wfile.write(f"{head}\r\n\r\n".encode())
        stream, sent, started = cycle(data), 0, time.monotonic()
        while not request.server.closed.wait(0.1):
            due = burst + int((time.monotonic() - started) * bytes_per_s)
            request.wfile.write(bytes(islice(stream, due - sent)))
            sent = due

    return route


@contextmanager
def endless_file(path, folder, ending="loop"):
    """Yield a named pipe that plays an audio file in a loop.

    With `ending="silence"`, the pipe plays the file once and then endless silence.
    """
    os.mkfifo(pipe := Path(tempfile.mkdtemp(dir=folder), f"{path.stem}.wav"))
    source = ("-stream_loop", -1, "-i", path) if ending == "loop" else ("-i", path, "-af", "apad")
    with running(program("ffmpeg"), "-y", *source, "-f", "wav", pipe):
        yield pipe


def with_titles(audio, interval, blocks):
    """Return the audio as an ICY stream, with a metadata block after every `interval` bytes.

    `blocks` maps the number of an interval to the metadata that follows it.
    """
    parts = []
    for number, at in enumerate(range(0, len(audio) - interval + 1, interval)):
        block = blocks.get(number, b"")
        block += b"\0" * (-len(block) % 16)
        parts += [audio[at : at + interval], bytes([len(block) // 16]), block]
    return b"".join(parts)


@contextmanager
def running(*command, port=None, **options):
    """Start a program, yield its process, and kill the process on exit.

    With `port`, wait until the program listens on that port before yielding.
    """
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), DEVNULL)
    with subprocess.Popen(list(map(str, command)), **quiet | options) as process:
        try:
            if port:
                wait_for(lambda: is_open(port))
            yield process
        finally:
            process.kill()


def _in_background(work):
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


def radio_browser(server, stations):
    """Add the Radio Browser API's search route, as documented, to a `FakeServer`.

    Each station is a dict, which needs only `name`, `url` and `tags`. Return the environment
    variable that makes genrestream use this server.
    """
    defaults = {"countrycode": "ZA", "codec": "MP3", "bitrate": 128, "votes": 0, "lastcheckok": 1}
    stations = [defaults | {"stationuuid": f"id-{n}"} | fields for n, fields in enumerate(stations)]

    def search(request):
        query = dict(parse_qsl(urlsplit(request.path).query))
        tag, offset = query.get("tag", ""), int(query.get("offset", 0))
        found = [
            station
            for station in stations
            if query.get("name", "").lower() in station["name"].lower()
            and tag in (station["tags"].split(",") if "tagExact" in query else station["tags"])
            and (station["lastcheckok"] or query.get("hidebroken") != "true")
        ]
        found.sort(key=lambda s: s[query.get("order", "name")], reverse="reverse" in query)
        reply(json.dumps(found[offset:][: int(query.get("limit", 100_000))]))(request)

    server.add("/json/stations/search", search)
    return {"GENRESTREAM_DIRECTORY": server.url}
