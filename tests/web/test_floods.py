"""Many long reads neither pile up nor hold up the rest of the desk."""

import select
import socket
from contextlib import ExitStack, contextmanager
from http.client import HTTPResponse

import pytest
from genrestream.store.clips import Clips
from genrestream.store.records import Clip
from playwright.sync_api import expect

from tests.servers import Daemon
from tests.store.histories import history_of

SEGMENTS = 34 * 720  # of two minutes each
MONTH = "/api/segments?source=fm&since=2026-01-01&until=2026-02-04"
FLOOD = 60


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    rows = [("fm", None, 2, "jazz", f"Act - Song {n}") for n in range(1, SEGMENTS)]
    history = history_of(folder / "history.sqlite", ("fm", "2026-01-01T00:00Z", 2, "jazz"), *rows)
    Clips(history).add([Clip("s0", "fm", 0, 0, b"OggS", b"")], 1e9)
    with Daemon(["booth=push"], folder, env={"TZ": "UTC"}) as running:
        yield running


@contextmanager
def flooded(daemon):
    """Yields the sockets of many requests for a month, and abandons them at its end."""
    request = f"GET {MONTH}&token={daemon.token()} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
    with ExitStack() as stack:
        clients = []
        for _ in range(FLOOD):
            clients.append(
                stack.enter_context(socket.create_connection(("127.0.0.1", daemon.port)))
            )
            clients[-1].sendall(request)
        yield clients


def answered(clients, seconds=0):
    return select.select(clients, [], [], seconds)[0]


def test_a_flood_is_refused_holds_up_nothing_else_and_is_dropped_with_its_clients(daemon):
    with flooded(daemon) as clients:
        head = answered(clients, 60)[0].recv(4096).lower()
        assert head.startswith(b"http/1.1 503") and b"retry-after: 3" in head
        assert daemon.get("/api/clips/s0") == (200, "OggS")
        assert daemon.send("POST", "/api/corrections", {"segments": ["s1"]})[0] == 201
        assert len(daemon.json("/api/segments?source=fm&day=2026-01-05")["segments"]) == 720
        assert daemon.get("/api/overview")[0] == 200
        assert len(answered(clients)) < FLOOD  # so none of those waited for the long reads
    daemon.get("/api/overview")  # by its answer, the daemon has seen the clients leave
    assert daemon.get(f"{MONTH}&format=csv")[1].count("\n") == SEGMENTS + 1


def test_a_page_says_that_the_daemon_is_busy_and_tries_again(daemon, visit):
    visit.forgiven.append("503")
    page = visit(daemon.link("view=alerts&source=fm"))
    expect(page.locator("#view")).to_contain_text("No active alerts")

    def refuse_once(route):
        """Hand the page a refusal from a flood, which may drain before the page itself asks."""
        with flooded(daemon) as clients:
            refusal = HTTPResponse(answered(clients, 60)[0])
            refusal.begin()
            route.fulfill(status=refusal.status, body=refusal.read())

    page.route("**/api/report?*", refuse_once, times=1)
    page.get_by_role("link", name="Reports").click()
    expect(page.locator("#view [role=alert]")).to_contain_text("busy with other requests")
    expect(page.locator("#view h1")).to_be_visible()
    page.route("**/api/report?*", refuse_once, times=1)
    page.get_by_role("link", name="CSV", exact=True).click()
    expect(page.locator("#toast")).to_contain_text("busy with other requests")
