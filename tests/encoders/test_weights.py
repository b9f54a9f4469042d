"""What `default` is, and who fetches the weights of musicnn."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
from genrestream import Tagger
from genrestream.encoders import MUSICNN

from tests.servers import live, reply
from tests.support import assert_refused, genrestream, sql

WHEEL = MUSICNN.source.file_name


def offer(index, content):
    link = f'<a href="{index.add(f"/{WHEEL}", reply(content))}">{WHEEL}</a>'
    index.add("/musicnn/", reply(link, **{"Content-Type": "text/html"}))


def notices(result):
    assert result.returncode == 0, result.stderr
    return [line for line in result.stderr.splitlines() if "compiling" not in line]


def test_a_command_fetches_once_and_then_runs_neural(machine, station, wheel, beat_wav):
    offer(station, wheel.read_bytes())
    first, second = (genrestream("classify", beat_wav, "--json", env=machine) for _ in range(2))
    assert "Pons" in notices(first)[-2] and "using `neural`" in notices(first)[-1]
    assert "Pons" not in second.stderr
    assert [request.path for request in station.requests].count(f"/{WHEEL}") == 1
    neural = genrestream("classify", beat_wav, "--json", "--model", "neural", env=machine)
    assert first.stdout == neural.stdout != genrestream("classify", beat_wav, "--json").stdout


@pytest.mark.parametrize("name", ["", "our-mirror="])
def test_it_asks_the_index_that_uv_was_given(machine, station, name):
    index = machine.pop("PIP_INDEX_URL")
    machine |= {"UV_DEFAULT_INDEX": name + index, "UV_INDEX_OUR_MIRROR_USERNAME": "a@b"}
    offer(station, b"not the makers' wheel")
    genrestream("models", "get", "neural", env=machine)
    assert station.requests[-1].path == f"/{WHEEL}"
    assert station.requests[-1].headers["Authorization"] == ("Basic YUBiOg==" if name else None)


@pytest.mark.parametrize("content", [None, b"not the makers' wheel"], ids=["away", "wrong hash"])
def test_without_the_weights_it_says_so_and_does_not_ask_again(machine, station, beat_wav, content):
    if content:
        offer(station, content)
    light, asked = genrestream("classify", beat_wav, "--model", "light").stdout, []
    for _ in range(2):
        result = genrestream("classify", beat_wav, env=machine)
        assert "using `light`" in notices(result)[-1] and result.stdout == light
        asked.append(len(station.requests))
    assert "within the last day" in result.stderr
    assert len(notices(result)) == 1 and asked[0] == asked[1] > 0
    assert not list(Path(machine["GENRESTREAM_WEIGHTS"]).glob("*.onnx"))


@pytest.mark.parametrize("command", ["classify", "timeline", "listen --speed 99 --port 0"])
def test_told_not_to_fetch_it_asks_nobody(machine, station, beat_wav, command):
    result = genrestream(*command.split(), beat_wav, "--no-fetch", env=machine)
    assert sum("using `light`" in line for line in notices(result)) == 1
    assert station.requests == []


def test_neural_by_name_never_becomes_light(machine, beat_wav):
    result = genrestream("classify", beat_wav, "--model", "neural", env=machine)
    assert_refused(result, "could not download", "--from")


def test_a_tagger_never_downloads(machine, station, wheel):
    offer(station, wheel.read_bytes())
    code = "from genrestream import Tagger; print(Tagger().model.recipe); Tagger('neural')"
    result = subprocess.run(
        [sys.executable, "-c", code], env=machine, capture_output=True, text=True
    )
    assert result.stdout == "light\n" and "models get neural" in result.stderr
    assert station.requests == []


@pytest.mark.parametrize(("model", "warnings"), [("", 1), (", 'light'", 0)])
def test_python_warns_once_of_the_fallback_and_names_its_model(machine, beat_wav, model, warnings):
    code = f"import sys, genrestream; print(genrestream.classify(sys.argv[1]{model}).model)\n" * 2
    command = [sys.executable, "-W", "always::UserWarning", "-c", code, beat_wav]
    result = subprocess.run(command, env=machine, capture_output=True, text=True)
    assert result.stdout == "light\nlight\n"
    assert result.stderr.count("using the model `light`") == warnings


def test_a_slow_index_gets_the_timeout_that_pip_is_configured_with(machine, station, tmp_path):
    (config := tmp_path / "pip.conf").write_text("[global]\ntimeout = 60\n")
    offer(station, b"not the makers' wheel")
    page = reply(f'<a href="/{WHEEL}">wheel</a>', **{"Content-Type": "text/html"})
    station.add("/musicnn/", lambda request: (time.sleep(6), page(request)))
    genrestream("models", "get", "neural", env=machine | {"PIP_CONFIG_FILE": str(config)})
    assert station.requests[-1].path == f"/{WHEEL}"


def test_with_the_weights_a_tagger_is_neural(installed):
    assert Tagger().model.recipe == "neural"


def test_hello_and_the_history_say_which(installed, listen, station, beat_mp3, tmp_path):
    url = station.add("/live", live(beat_mp3, burst=160_000))
    (tmp_path / "c.toml").write_text(
        f'sources = {{best = "{url}", cheap = {{input = "{url}", model = "light"}}}}'
    )
    daemon = listen("--config", tmp_path / "c.toml")
    with daemon.connect() as client:
        assert json.loads(client.recv(60))["models"] == {"best": "neural", "cheap": "light"}
    for source in ("best", "cheap"):
        daemon.expect(source=source, state="music")
    daemon.stop()
    stored = sql(tmp_path / "data/history.sqlite", "SELECT DISTINCT source, model FROM segments")
    assert dict(stored) == {"best": "neural", "cheap": "light"}
