"""Stored data needs the token, other sites are refused, and no other user learns a secret."""

import os
import re
import subprocess
from urllib.parse import urlsplit

import pytest
from genrestream.store.clips import Clips
from genrestream.store.records import Clip
from genrestream.web.app import MODULES
from playwright.sync_api import expect

from tests.servers import Daemon, http, reply, running
from tests.store.histories import history_of
from tests.support import GENRESTREAM, free_port, program, wait_for

LIVE = ("/", "/overlay", "/now", "/healthz", "/metrics", "/monitor", "/map")
PUBLIC = ("/send", "/web/{name}")
STORED = [
    re.sub("{name}", "booth", route.path).replace("{id}", "s0")
    for module in MODULES
    for route in module.ROUTES
    if "GET" in route.methods and route.path not in LIVE + PUBLIC
]
DAY = "source=booth&day=2026-01-05"
SONG = "A Band - A Song"
NOBODY_UID = 65_534


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    history = history_of(folder / "history.sqlite", ("booth", "2026-01-05T12:00Z", 4, "jazz", SONG))
    Clips(history).add([Clip("s0", "booth", 0, 0, b"OggS", b"")], 1e9)
    with Daemon(["booth=push"], folder, env={"TZ": "UTC"}) as running:
        yield running


@pytest.fixture
def opened_link(listen, tmp_path):
    """Starts a daemon with --open, and returns it with the argument that its browser was given."""
    (browser := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened\n')
    browser.chmod(0o755)

    def start(*options):
        daemon = listen("booth=push", "--open", *options, env={"BROWSER": str(browser)})
        opened = tmp_path / "opened"
        return daemon, wait_for(lambda: opened.exists() and opened.read_text()).strip()

    return start


def from_site(site, mode="no-cors", destination="script"):
    return {"Sec-Fetch-Site": site, "Sec-Fetch-Mode": mode, "Sec-Fetch-Dest": destination}


@pytest.mark.parametrize("path", STORED)
def test_stored_data_needs_the_token_on_loopback(daemon, path):
    """A bare reverse proxy, and another user's program, send just such requests."""
    for method in ("GET", "HEAD"):
        assert http(f"{daemon.url}{path}?{DAY}", method=method)[0] == 401
    for wrong in ("", "wrong", daemon.token("push-token"), daemon.token("owner-token")):
        assert daemon.get(f"{path}?token={wrong}", from_site("same-origin"))[0] == 401
    query = "source=booth&" * (path in ("/timeline", "/api/segments"))
    assert daemon.get(f"{path}?{query}token={daemon.token()}", {})[0] == 200
    for name in ("token", "owner-token"):
        bearer = {"Authorization": f"Bearer {daemon.token(name)}"}
        assert daemon.get(f"{path}?{query}", bearer)[0] == 200


@pytest.mark.parametrize("path", LIVE)
def test_live_data_needs_no_token_on_loopback_and_holds_nothing_stored(daemon, path):
    for headers in ({}, from_site("none"), from_site("same-origin")):
        status, text = daemon.get(path, headers)
        assert status == (503 if path == "/healthz" else 200)  # nobody sends audio
        assert SONG not in text and daemon.token() not in text
    assert http(daemon.url + path)[2]["Referrer-Policy"] == "no-referrer"


@pytest.mark.parametrize("site", ["cross-site", "same-site"])
def test_another_sites_request_without_an_origin_is_refused(daemon, site):
    for path in (*LIVE, *STORED):
        assert daemon.get(path, {"Sec-Fetch-Site": site})[0] == 403, path
        assert daemon.get(path, from_site(site))[0] == 403, path
    assert daemon.get(f"/now?token={daemon.token()}", from_site(site))[0] == 200
    assert daemon.send("PUT", "/api/sources/booth/title", {"title": SONG}, **from_site(site)) == (
        403,
        {"error": "Other sites may change nothing", "detail": "Use genrestream's own page."},
    )


def test_another_site_may_link_to_the_pages_and_frame_only_the_overlay(daemon):
    def status(path, destination, **more):
        return daemon.get(path, from_site("cross-site", "navigate", destination) | more)[0]

    paths = ("/", "/overlay", "/now", "/api/report")
    assert [status(path, "document") for path in paths] == [200, 200, 403, 403]
    assert [status(path, "iframe") for path in paths] == [403, 200, 403, 403]
    assert status("/", "document", Host="rebound.example") == 403


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"], ids=["same-site", "cross-site"])
def test_in_a_browser_another_sites_link_works_and_its_frame_is_refused(
    daemon, station, visit, host
):
    markup = f"<link rel=icon href=data:,><a href={daemon.url}>The monitor</a>"
    url = station.add("/", reply(markup, **{"Content-Type": "text/html"}))
    page = visit(url.replace("127.0.0.1", host))
    visit.forgiven.append("403")
    with page.expect_response(f"{daemon.url}/") as framed:
        page.evaluate("(src) => document.body.innerHTML += `<iframe src=${src}>`", daemon.url)
    assert framed.value.status == 403
    page.get_by_role("link").click()
    for _ in range(2):
        expect(page.locator("#heading")).to_have_text("booth")
        page.reload()


def test_the_bare_address_shows_what_is_live_and_says_how_to_see_more(daemon, visit):
    page = visit(daemon.url)
    expect(page.locator("#locked")).to_contain_text("only what is live. To see the history, open")
    expect(page.locator("#map-legend li")).to_have_count(16)
    for view in ("Log", "Reports", "Review", "Alerts", "Stations"):
        page.get_by_role("link", name=view, exact=True).click()
        expect(page.locator("#view")).to_contain_text("This view needs the token")

    page.goto(f"{page.url}#owner={daemon.token('owner-token')}")
    expect(page.locator(".station")).to_contain_text("booth")
    expect(page.locator("#locked")).to_be_hidden()
    again = visit(f"{daemon.url}/?view=log&{DAY}")  # the browser is still signed in
    expect(again.locator(".song")).to_have_text([SONG])


def test_an_outdated_link_says_so_and_still_shows_what_is_live(daemon, visit):
    visit.forgiven.append("401")
    page = visit(f"{daemon.url}/?token=replaced")
    expect(page.locator("#locked")).to_contain_text("This link is out of date")
    expect(page.locator("#map-legend li")).to_have_count(16)


def test_the_printed_link_opens_the_history_and_the_copied_one_only_reads(daemon, visit, browser):
    page = visit(daemon.logged("monitor").split()[-1])
    expect(page.locator("#sign-out")).to_be_visible()
    page.get_by_role("link", name="Log", exact=True).click()
    page.get_by_label("Day").fill("2026-01-05")
    expect(page.locator(".song")).to_have_text([SONG])
    assert SONG in http(page.get_by_role("link", name="CSV").get_attribute("href"))[1]
    page.context.grant_permissions(["clipboard-read"])
    page.get_by_role("button", name="Copy link").click()
    with browser.new_page() as colleague:
        colleague.goto(page.evaluate("navigator.clipboard.readText()"))
        expect(colleague.locator(".song")).to_have_text([SONG])
        expect(colleague.locator("#sign-out")).to_be_hidden()


@pytest.mark.parametrize("host", ["127.0.0.1", "127.1"], ids=["loopback", "beyond"])
def test_the_browsers_argument_holds_no_token_and_opens_the_history(opened_link, visit, host):
    visit.forgiven.append("401")
    daemon, link = opened_link("--host", host)
    assert not any(daemon.token(name) in link for name in ("token", "owner-token"))
    key = link.partition("#owner=")[2]
    assert daemon.get(f"/api/sources?token={key}", {"Authorization": f"Bearer {key}"})[0] == 401
    assert daemon.send("POST", "/api/push-token", token=key)[0] == 401
    page = visit(link)
    expect(page.locator("#heading")).to_have_text("booth")
    page.get_by_role("link", name="Stations").click()
    page.reload()
    expect(page.locator(".station")).to_contain_text("booth")


def test_the_key_in_the_browsers_argument_is_useless_to_another_user(opened_link):
    if os.geteuid():
        pytest.skip("only root can act as another user")
    daemon, link = opened_link()
    key = link.partition("#owner=")[2]
    curl = [program("curl"), "-sXPOST", f"-HAuthorization: {key}", f"{daemon.url}/api/sign-in"]
    assert "out of date" in subprocess.check_output(curl, user=NOBODY_UID, text=True)
    assert daemon.token("owner-token") in subprocess.check_output(curl, text=True)


def test_token_files_are_private_even_if_they_were_copied(listen, tmp_path):
    (folder := tmp_path / "data").mkdir()
    for name, mode in (("owner-token", 0o644), ("token", 0o640)):
        (folder / name).write_text(f"{name}-written-by-hand\n")
        (folder / name).chmod(mode)
    listen("booth=push")
    modes = {path.name: path.stat().st_mode & 0o777 for path in folder.glob("*token")}
    assert modes == {"owner-token": 0o600, "push-token": 0o600, "token": 0o640}


@pytest.mark.parametrize("journal", [False, True], ids=["a file", "the journal"])
def test_no_log_that_other_users_can_read_holds_a_secret(tmp_path, journal):
    (log := tmp_path / "log").touch()
    log.chmod(0o644)
    env = os.environ | {"GENRESTREAM_DATA": str(tmp_path)}
    env |= {"JOURNAL_STREAM": f"{log.stat().st_dev}:{log.stat().st_ino}"} if journal else {}
    command = (*GENRESTREAM, "listen", "booth=push", "--port", free_port())
    with log.open("w") as file, running(*command, stderr=file, env=env):
        wait_for(lambda: "booth: connecting" in log.read_text(), 300)
    links = [urlsplit(url) for url in re.findall(r"http://\S+", log.read_text())]
    assert [bool(link.fragment) for link in links] == [not journal] * 2
    assert log.stat().st_mode & 0o777 == (0o644 if journal else 0o600)
