import asyncio
import json
import socket
import subprocess
import time
from contextlib import suppress

import jsonschema
import pytest
from genrestream.web import server
from starlette.responses import PlainTextResponse, StreamingResponse
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.openapi import EVENTS
from tests.servers import Daemon, endless_file, http, live
from tests.support import assert_refused, genrestream, program, wait_for

SCHEMA = jsonschema.Draft202012Validator(EVENTS)


@pytest.fixture(scope="module")
def daemon(beat_wav, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    with (
        endless_file(beat_wav, folder) as a,
        endless_file(beat_wav, folder) as b,
        Daemon([f"a={a}", f"b b={b}"], folder) as running,
    ):
        running.expect(source="b b", state="music")
        yield running


def received(client, count):
    return [json.loads(client.recv(30)) for _ in range(count)]


def test_a_client_is_greeted_and_told_the_present_state(daemon):
    with daemon.connect() as client:
        hello, *state = received(client, 5)
    assert (hello["protocol"], hello["sources"], len(hello["genres"])) == (1, ["a", "b b"], 16)
    assert hello["models"] == {"a": "light", "b b": "light"}
    assert [(e["type"], e["source"]) for e in state] == [
        (kind, source) for source in ("a", "b b") for kind in ("status", "prediction")
    ]


def test_a_client_can_choose_a_source(daemon):
    with daemon.connect("?source=b+b") as client:
        assert {event["source"] for event in received(client, 6)[1:]} == {"b b"}
    with pytest.raises(InvalidStatus, match="404"):
        daemon.connect("?source=c")


def test_every_message_fits_the_schema(daemon):
    with daemon.connect() as client:
        messages = received(client, 5)
    demo = genrestream("demo", "--json", "--speed", 99, "--port", 0).stdout.splitlines()
    for message in (
        *messages,
        *map(json.loads, demo),
        daemon.json("/now"),
        daemon.json("/now?source=a"),
    ):
        SCHEMA.validate(message)
    assert not SCHEMA.is_valid(messages[2] | {"extra": 1})


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": "rebound.example"},
        {"Host": "127.0.0.1.example"},
    ],
    ids=str,
)
def test_other_sites_are_refused(daemon, headers):
    for path in ("/", "/now", "/metrics", "/events", "/now?token=wrong"):
        assert daemon.get(path, headers)[0] == 403


@pytest.mark.parametrize("header", ["Forwarded", "X-Forwarded-For", "X-Real-IP"])
def test_a_proxy_that_rewrites_the_host_opens_nothing(daemon, header):
    assert daemon.get("/now", {header: "192.0.2.1"})[0] == 401
    assert daemon.get(f"/now?token={daemon.token()}", {header: "192.0.2.1"})[0] == 200


def test_only_our_own_pages_open_the_websocket(daemon):
    with daemon.connect(origin=daemon.url) as client:
        assert received(client, 1)[0]["type"] == "hello"
    with pytest.raises(InvalidStatus, match="403"):
        daemon.connect(origin="https://other.example")


def test_by_default_only_loopback_is_bound(daemon):
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", daemon.port))


@pytest.mark.parametrize("path", ["/web/../server.py", "/web/%2e%2e/server.py", "/web/", "/x"])
def test_nothing_else_is_served(daemon, path):
    assert daemon.get(path)[0] == 404


@pytest.mark.parametrize(("messages", "code"), [(["x" * 2000], 1009), (["x"] * 100, 1008)])
def test_a_client_that_talks_too_much_is_closed(daemon, messages, code):
    with daemon.connect() as client, pytest.raises(ConnectionClosed) as closed:
        for message in messages:
            client.send(message)
        received(client, 20)
    assert closed.value.rcvd.code == code


def test_promtool_accepts_the_metrics(daemon):
    status, text = daemon.get("/metrics")
    assert status == 200
    assert 'genrestream_source_up{source="b b"} 1.0' in text
    subprocess.run([program("promtool"), "check", "metrics"], input=text, text=True, check=True)


def test_a_port_in_use_is_explained(daemon, beat_wav):
    assert_refused(genrestream("listen", beat_wav, "--port", daemon.port), "in use", "--port")


def test_clients_are_limited(listen, endless, beat_wav, tmp_path):
    (tmp_path / "c.toml").write_text("server.max_clients = 1")
    daemon = listen(endless(beat_wav), "--config", tmp_path / "c.toml")
    with daemon.connect() as first:
        first.recv(30)
        with pytest.raises(InvalidStatus, match="503"):
            daemon.connect()


def test_a_client_that_never_reads_is_cut_off_and_a_reader_misses_nothing(
    listen, endless, beat_wav
):
    daemon = listen(*(endless(beat_wav) for _ in range(20)), "--speed", 4)
    with daemon.connect("?source=beat", max_queue=None) as reader, daemon.deaf_client():
        wait_for(lambda: 'output="websocket"} 1.0' in daemon.get("/metrics")[1])
        daemon.stop()
        events = [json.loads(message) for message in reader]
    steps = [round(2 * event["position"]) for event in events if event["type"] == "prediction"]
    assert steps == list(range(steps[0], len(daemon.seen(source="beat")) + 1))


def test_beyond_loopback_a_lasting_token_is_needed(listen, station, beat_mp3, tmp_path):
    # To the server this spelling is a name like any other, yet it binds only loopback.
    url, host = station.add("/live", live(beat_mp3)), "127.1"
    first = listen(url, "--host", host)
    token = (tmp_path / "data/token").read_text().strip()
    assert f"http://{host}:{first.port}/?token={token}" in first.logged("monitor")
    assert (tmp_path / "data/token").stat().st_mode & 0o077 == 0
    first.stop()
    second = listen(url, "--host", host)
    for path in ("/", "/now", "/healthz", "/metrics", "/events", f"/now?token={token}%C3%A9"):
        assert second.get(path)[0] == 401
    assert second.get(f"/now?token={token}")[0] == 200
    assert second.get("/metrics", {"Authorization": f"Bearer {token}"})[0] == 200
    with second.connect(f"?token={token}") as client:
        assert received(client, 1)[0]["type"] == "hello"


@pytest.mark.parametrize(
    ("method", "path"), [("DELETE", "/now"), ("POST", "/"), ("PUT", "/healthz")]
)
def test_a_method_that_a_route_does_not_take_gets_an_answer(daemon, method, path):
    status, _, headers = http(daemon.url + path, method=method, body=b"x" * 5_000)
    assert status == 405 and "GET" in headers["Allow"]


@pytest.mark.parametrize(
    "start",
    [
        b"",
        b"GET /now HTTP/1.1\r\nHost: ",
        b"POST /now HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n",
    ],
    ids=["nothing", "half a head", "no body"],
)
def test_a_request_that_never_ends_is_closed(daemon, start):
    with (
        socket.create_connection(("127.0.0.1", daemon.port), 30) as client,
        suppress(ConnectionError),
    ):
        client.sendall(start)
        assert b"200 OK" not in client.makefile("rb").read()


def exchange(app, request, monkeypatch, *, wait=None):
    """Send bytes to an ASGI app behind a short timeout, and return all that comes back."""
    monkeypatch.setattr(server, "CLIENT_TIMEOUT_S", 0.5)

    async def run():
        listener = server.HttpListener(app)
        port = await listener.open("127.0.0.1", 0)
        with socket.create_connection(("127.0.0.1", port)) as client:
            client.sendall(request)
            if wait:
                await wait(client)
            reader, writer = await asyncio.open_connection(sock=client)
            answer = b""
            with suppress(ConnectionError):
                answer = await reader.read()
            writer.close()
        await listener.close()
        return answer

    return asyncio.run(asyncio.wait_for(run(), 60))


def test_a_download_that_is_slow_to_make_is_not_cut_off(monkeypatch):
    async def rows():
        yield b"first"
        await asyncio.sleep(1.5)
        yield b"last"

    answer = exchange(StreamingResponse(rows()), b"GET / HTTP/1.1\r\nHost: x\r\n\r\n", monkeypatch)
    assert answer.endswith(b"last\r\n0\r\n\r\n")


def test_a_request_that_came_in_time_is_answered_by_a_busy_daemon(monkeypatch):
    async def send_and_block_the_loop(client):
        for _ in range(20):  # enough iterations to accept the connection
            await asyncio.sleep(0)
        client.sendall(b"GET / HTTP/1.1\r\nHost: x\r\n\r\n")
        time.sleep(0.6)

    answer = exchange(PlainTextResponse("done"), b"", monkeypatch, wait=send_and_block_the_loop)
    assert answer.endswith(b"done")


def test_a_request_that_the_shutdown_cancels_gets_no_server_error(monkeypatch):
    async def app(scope, receive, send):
        asyncio.current_task().cancel()  # as `asyncio.run` does to the tasks that are left
        await asyncio.sleep(60)

    assert exchange(app, b"GET / HTTP/1.1\r\nHost: x\r\n\r\n", monkeypatch) == b""


def test_a_body_that_never_comes_ends_the_request(monkeypatch):
    messages = []

    async def app(scope, receive, send):
        messages.append((await receive())["type"])

    exchange(app, b"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n", monkeypatch)
    assert messages == ["http.disconnect"]


def test_a_client_that_never_reads_its_answer_is_closed(monkeypatch):
    ended = asyncio.Event()

    async def rows():
        while True:
            await asyncio.sleep(0)
            yield bytes(1_000_000)

    async def app(scope, receive, send):
        await StreamingResponse(rows())(scope, receive, send)
        ended.set()

    exchange(app, b"GET / HTTP/1.1\r\nHost: x\r\n\r\n", monkeypatch, wait=lambda _: ended.wait())
    assert ended.is_set()


def test_a_malformed_origin_is_refused(daemon):
    assert daemon.get("/now", {"Origin": "http://["})[0] == 400
