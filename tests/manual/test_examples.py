"""The manual's other examples, each given to the program that it is for, and its links."""

import json
import re
import subprocess
import sys
from subprocess import PIPE

import pytest
from genrestream.service.config import Overrides, load_config
from genrestream.training.libraries import read_library
from playwright.sync_api import expect

from tests import openapi
from tests.manual.examples import EXAMPLES, PAGES, each, name_of
from tests.servers import live, reply, running
from tests.support import program


def test_every_language_has_a_test():
    tested = {"sh", "python", "toml", "json", "js", "css", "yaml", "csv", "liquidsoap"}
    assert {example.language for example in EXAMPLES} == tested | {"text"}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (path or page.name)
        assert target.is_file(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@each("python")
def test_python(text, station, beat_mp3, tmp_path, request):
    (tmp_path / "song.mp3").write_bytes(beat_mp3)
    code = text.replace("https://radio.example/live", station.add("/", live(beat_mp3)))
    if is_client := ":8740" in text:
        code = code.replace(":8740", f":{request.getfixturevalue('daemon').port}")
    with running(sys.executable, "-uc", code, cwd=tmp_path, stdout=PIPE, text=True) as process:
        if is_client:
            assert any("electronic" in line for line in process.stdout)
        elif "listen(" in text:
            assert any(json.loads(line).get("genre") for line in process.stdout)
        else:
            assert process.stdout.read().split()[0] and process.wait() == 0


@each("toml")
def test_toml(text, tmp_path):
    (path := tmp_path / "stations.toml").write_text(text, "utf-8")
    assert load_config(path, Overrides()).sources


@each("json")
def test_json(text):
    example, schema = json.loads(text), "events.schema.json"
    if "settings" in example:
        schema = "openapi.yaml#/components/schemas/Source"
    elif "alert" in example:
        schema, example = "openapi.yaml#/components/schemas/Alert", example["alert"]
    openapi.validate(example, schema)


@each("csv")
def test_csv(text, tmp_path):
    (path := tmp_path / "list.csv").write_text(text, "utf-8")
    assert len(read_library(path, None, pytest.fail).tracks) == text.count("\n") - 1


@each("yaml")
def test_prometheus(text, tmp_path):
    (path := tmp_path / "prometheus.yml").write_text(text, "utf-8")
    subprocess.run([program("promtool"), "check", "config", path], check=True)


@pytest.fixture
def daemon(listen, station, beat_mp3):
    daemon = listen(f"jazz={station.add('/', live(beat_mp3, burst=320_000))}")
    daemon.expect(genre="electronic", sure=True)
    return daemon


@each("liquidsoap")
def test_liquidsoap(text, daemon, tmp_path):
    script = "settings.init.allow_root.set(true)\n" + text.replace(":8740", f":{daemon.port}")
    (path := tmp_path / "genre.liq").write_text(script, "utf-8")
    with running(program("liquidsoap"), "--quiet", path, stdout=PIPE, text=True) as process:
        assert next(line for line in process.stdout if "Now playing" in line).endswith(
            "electronic\n"
        )


@each("js")
def test_another_sites_script(text, daemon, station, visit):
    page = visit(
        station.add("/page", reply("<link rel=icon href=data:,>", **{"Content-Type": "text/html"}))
    )
    code = text.replace("http://studio.example:8740", daemon.url).replace("...", daemon.token())
    assert page.evaluate(f"async () => {{ {code}; return now.label }}") == "electronic"


@each("css")
def test_the_overlays_style(text, daemon, visit):
    page = visit(f"{daemon.url}/overlay")
    page.add_style_tag(content=text)
    expect(page.locator("#genre")).to_have_css("text-transform", "uppercase")
    sheet = daemon.get("/web/overlay.css")[1]
    assert all(f"var({name}" in sheet for name in re.findall(r"--\w+", text))
