"""Follows the development page's steps for a new output and a new route, in a copy of the code."""

import json
import os
import shutil

import yaml
from openapi_spec_validator import validate

from tests import openapi
from tests.manual.examples import EXAMPLES, ROOT
from tests.servers import DIRECT
from tests.support import wait_for

BLOCKS = [example.text for example in EXAMPLES if example.page == "development"]


def block(start):
    (text,) = (text for text in BLOCKS if text.startswith(start))
    return text


def insert_after(path, marker, addition):
    before, after = path.read_text("utf-8").split(marker)
    path.write_text(before + marker + addition + after, "utf-8")


def test_the_example_output_and_route_work(listen, tmp_path, monkeypatch, unmeasured):
    package = shutil.copytree(ROOT / "stream", tmp_path / "genrestream")
    shutil.copytree(ROOT / "models", package / "models")
    for name in ("outputs/segment_log.py", "web/labels.py"):
        (package / name).write_text(block(f"# stream/{name}"), "utf-8")
    config, app = package / "service/config.py", package / "web/app.py"
    insert_after(config, "(OscSettings, Osc),\n", block('"segment_log"'))
    imports = "from ..outputs.segment_log import SegmentLog, SegmentLogSettings\n"
    insert_after(config, "import Osc, OscSettings\n", imports)
    insert_after(app, "import GenrestreamError\n", "from . import labels\n")
    insert_after(app, "\nMODULES = (", "labels, ")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    (settings := tmp_path / "try.toml").write_text(block("sources.demo"), "utf-8")
    monkeypatch.chdir(tmp_path)

    daemon = listen("--config", settings, "--speed", 5)
    log = tmp_path / "segments.txt"
    wait_for(lambda: log.exists() and "demo: electronic\n" in log.read_text("utf-8"))
    with DIRECT.open(f"{daemon.url}/api/labels?token={daemon.token()}") as reply:
        assert [*json.load(reply)] == ["demo"]


def test_the_example_description_of_a_route_is_valid():
    paths = openapi.SPEC["paths"] | yaml.safe_load(block("/api/labels"))
    validate(openapi.SPEC | {"paths": paths}, base_uri=(openapi.DOCS / "openapi.yaml").as_uri())
