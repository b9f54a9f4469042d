import genrestream
import pytest
from genrestream.audio.opus import encode_opus
from genrestream.store.clips import Clips
from genrestream.store.records import Clip
from genrestream.web.app import LIVE, MODULES
from jsonschema import ValidationError
from openapi_spec_validator import validate

from tests import openapi
from tests.servers import live, radio_browser, reply
from tests.store.histories import history_of
from tests.support import RATE, wait_for

# These serve the pages alone, and may change.
INNER = {
    *("/", "/send", "/overlay", "/web/{name}", "/monitor", "/map", "/timeline"),
    *("/api/overview", "/api/sign-in", "/api/push-token", "/api/overlays"),
}


def test_it_is_openapi_and_names_just_the_routes_that_there_are():
    validate(openapi.SPEC, base_uri=(openapi.DOCS / "openapi.yaml").as_uri())
    assert openapi.SPEC["info"]["version"] == genrestream.__version__
    routes = [route for module in MODULES for route in module.ROUTES if route.path not in INNER]
    assert {(m, r.path) for r in routes for m in r.methods - {"HEAD"}} == openapi.OPERATIONS
    for method, path in openapi.OPERATIONS:
        security = openapi.SPEC["paths"][path][method.lower()].get("security", [])
        assert ({"owner": []} in security, {} in security) == (method != "GET", path in LIVE)


def test_an_answer_that_strays_is_caught():
    with pytest.raises(ValidationError):
        openapi.check("GET", "/api/sources", None, 200, "application/json", '{"sources": [{}]}')


def test_every_operation_succeeds_as_described(listen, station, beat, beat_mp3, tmp_path):
    rows = (("fm", 1e9, 4, "rock?", "A - B"), ("fm", None, 5, "electronic/house"))
    history = history_of(tmp_path / "data/history.sqlite", *rows)
    Clips(history).add([Clip("s0", "fm", 0, 0, encode_opus(beat[:RATE]), b"")], 2e9)
    url, hook = station.add("/live", live(beat_mp3)), station.add("/hook", reply())
    (config := tmp_path / "c.toml").write_text("history.clips_days = 36_000")
    directory = radio_browser(station, [{"name": "Jazz", "url": url, "tags": "jazz"}])
    daemon, done = listen("--config", config, "--webhook", hook, env=directory), set()

    def call(method, target, body=None):
        status, answer = daemon.send(method, target, body)
        assert status < 300, answer
        done.add(openapi.operation_of(method, target))
        return answer

    assert call("POST", "/api/searches", {"words": "jazz"})["stations"]
    call("POST", "/api/trials", {"input": url})
    call("POST", "/api/sources", {"name": "fm", "input": url})
    call("PUT", "/api/sources/down", {"input": station.url, "dayparts": {"all": "00:00"}})
    call("PATCH", "/api/sources/fm", {"timezone": "UTC"})
    call("PUT", "/api/sources/fm/title", {"title": "A Song"})
    call("POST", "/api/reload")
    daemon.expect(source="fm", state="music")
    wait_for(lambda: call("GET", "/api/alerts")["alerts"])
    assert call("POST", "/api/alerts/test")["outputs"]
    change = call("POST", "/api/corrections", {"segments": ["s1"], "genre": "pop"})["change"]
    for path in ("segments", "review"):
        assert call("GET", f"/api/{path}?source=fm&day=2001-09-09")["segments"]
    for more in ("", "&by=hour", "&format=csv", "&format=titles"):
        call("GET", f"/api/report?day=2001-09-09{more}")
    call("DELETE", f"/api/corrections/{change}?segment=s1")
    for path in ("clips/s0", "sources", "sources/fm", "models"):
        call("GET", f"/api/{path}")
    call("PUT", "/api/models/light", {"lesson": None})
    call("POST", "/api/models/light/lessons")
    for path in ("/now", "/now?source=fm", "/healthz", "/metrics"):
        call("GET", path)
    call("DELETE", "/api/sources/down")
    assert done == openapi.OPERATIONS
