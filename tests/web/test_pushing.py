"""Tests of audio that is sent to the daemon, by programs and by a real browser."""

import json
import re
import time

import pytest
from genrestream.audio.decoding import read_file
from playwright.sync_api import expect
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.servers import live
from tests.support import RATE, free_port, program, write_wav

SECOND = 2 * RATE  # bytes


def sender(daemon, token=None, query=f"source=booth&pcm=s16le:{RATE}:1"):
    token = daemon.token("push-token") if token is None else token
    return connect(f"ws://127.0.0.1:{daemon.port}/push?{query}&token={token}", proxy=None)


def close_code(client):
    with pytest.raises(ConnectionClosed) as closed:
        while True:
            client.recv(60)
    return closed.value.rcvd.code


def test_each_fault_of_a_sender_is_named_and_harms_no_other_source(
    listen, station, beat, beat_mp3, tmp_path
):
    url, config = station.add("/", live(beat_mp3)), tmp_path / "c.toml"
    config.write_text(f'sources = {{booth = {{input = "push", stall_s = 5}}, fm = "{url}"}}')
    daemon, samples = listen("--config", config, "--host", "127.1"), (beat * 9_000).astype("<i2")
    daemon.expect("status", source="booth", status="connecting", reason="waiting for a sender")
    push_token = daemon.token("push-token")
    assert daemon.get(f"/now?token={push_token}")[0] == 401
    status, refusal = daemon.send("DELETE", "/api/sources/fm", token=push_token)
    assert (status, refusal["error"]) == (401, "Only the owner may change this")
    for options, code in (
        ({"token": ""}, 4401),
        ({"token": daemon.token()}, 4401),
        ({"query": "source=fm"}, 4404),
        ({"query": "pcm=f32le:192000:64"}, 4400),
    ):
        with sender(daemon, **options) as client:
            assert close_code(client) == code

    with sender(daemon) as first:
        assert json.loads(first.recv(60)) == {"type": "ready", "source": "booth"}
        for at in range(0, 6 * SECOND, 3_333):  # cut anywhere, even within a sample
            first.send(samples.tobytes()[at : at + 3_333])
        with sender(daemon) as second:
            assert close_code(second) == 4409
        daemon.expect(source="booth", state="music")
        assert close_code(first) == 4408
    daemon.expect("status", source="booth", status="stalled")
    assert daemon.logged("a second sender")

    with sender(daemon) as hasty:
        hasty.recv(60)
        hasty.send(samples[: 2 * RATE].tobytes())
        hasty.send(samples[: 20 * RATE].tobytes())
        assert close_code(hasty) == 4429
    daemon.expect("status", reason="the sender is faster than real time: check `pcm`")
    with sender(daemon) as patient:
        before = len(daemon.events)
        for second in samples[: 4 * RATE].reshape(4, -1):
            patient.send(second.tobytes())
            time.sleep(0.5)
        daemon.expect(source="booth", after=before)
    assert {event["status"] for event in daemon.seen("status", source="fm")} <= {
        "connecting",
        "live",
    }


def test_a_browsers_microphone_reaches_the_overlay_and_outlasts_a_restart(
    browser, visit, listen, clip, held_out_model, tmp_path
):
    sound, port = write_wav(tmp_path / "metal.wav", read_file(clip("metal"))), free_port()
    flags = ("ui-for-media-stream", "device-for-media-stream")
    arguments = [
        *(f"--use-fake-{flag}" for flag in flags),
        f"--use-file-for-fake-audio-capture={sound}",
    ]
    arguments.append("--host-resolver-rules=MAP booth.example 127.0.0.1")
    daemon = listen("booth=push", "--model", held_out_model, port=port)
    with browser.browser_type.launch(
        executable_path=program("chromium"), args=arguments
    ) as chromium:
        page, overlay = chromium.new_page(), visit(f"{daemon.url}/overlay")
        page.add_init_script(KEEP_STREAM)
        page.goto(link := re.search(r"http\S+", daemon.logged("/send"))[0])
        page.get_by_role("button", name="Send this input").click()
        expect(page.locator("#status")).to_have_text("Sending to booth")
        expect(overlay.locator("#card.shown #genre")).to_have_text("metal")
        settings = page.evaluate("stream.getAudioTracks()[0].getSettings()")
        assert not any(
            map(settings.get, ("echoCancellation", "noiseSuppression", "autoGainControl"))
        )
        assert page.locator("#level-bar").bounding_box()["width"] > 100

        daemon.stop()
        expect(page.locator("#status")).to_contain_text("Cannot connect")
        daemon = listen("booth=push", "--model", held_out_model, port=port)
        daemon.expect(genre="metal", sure=True)
        expect(overlay.locator("#card.shown #genre")).to_have_text("metal")
        page.reload()
        expect(page.locator("#status")).to_have_text("Sending to booth")

        page.goto(link.replace("127.0.0.1", "booth.example"))
        expect(page.locator("#status")).to_contain_text("over https")


KEEP_STREAM = """
const capture = navigator.mediaDevices?.getUserMedia.bind(navigator.mediaDevices);
const keep = async (wanted) => (window.stream = await capture(wanted));
if (capture) navigator.mediaDevices.getUserMedia = keep;
"""
