"""A real daemon is backed up at work, killed, and restored."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from threading import Event

import msgspec
from genrestream import Tagger
from genrestream.sources.demo import two_step
from genrestream.store.clips import Clips
from genrestream.store.records import Clip
from genrestream.worker.clips import stored_window

from tests.servers import Daemon, live
from tests.store.backups import run_in, succeed, tokens
from tests.store.histories import history_of
from tests.support import RATE, assert_refused, sql, wait_for

SEGMENTS = [f"s{n}" for n in range(6)]
PAST = "source=fm&since=2001-09-01&until=2001-10-01"


def prepare_history(path):
    """Segments with clips to teach from, and enough other clips to keep a backup busy."""
    rows = [("fm", 1e9 + 600 * n, 4, "pop?", f"Artist {n} - Song") for n in range(len(SEGMENTS))]
    clips = [Clip(f"t{n}", "am", 0, 0, bytes(30_000), b"") for n in range(1000)]
    for n, id in enumerate(SEGMENTS):
        (tagger := Tagger("light", RATE + 900 * n)).feed(two_step(160 + 4 * n, 12))
        window = msgspec.msgpack.encode(stored_window(tagger.texture, tagger.texture.heard))
        clips.append(Clip(id, "fm", 0, 0, f"the audio of {id}".encode(), window))
    Clips(history_of(path, *rows)).add(clips, 1e9)
    return path


def teach(daemon):
    def progress():
        return daemon.json("/api/models")["models"][0]

    correction = {"segments": SEGMENTS, "genre": "yano"}
    assert daemon.send("POST", "/api/corrections", correction)[0] == 201
    assert daemon.send("POST", "/api/models/light/lessons")[0] == 202
    wait_for(lambda: progress()["lessons"] or progress()["problem"], 400)
    digest = progress()["lessons"][0]["id"]
    assert daemon.send("PUT", "/api/models/light", {"lesson": digest})[0] == 200


def what_users_see(daemon, token, clips):
    def get(path):
        status, text = daemon.get(path, {"Authorization": f"Bearer {token}"})
        assert status == 200, text
        return text

    sources = json.loads(get("/api/sources"))["sources"]
    return {
        "report": get(f"/api/report?{PAST}"),
        "segments": json.loads(get(f"/api/segments?{PAST}")) | {"now": None},
        "stations": [(source["name"], source["settings"], source["model"]) for source in sources],
        "clips": [get(f"/api/clips/{id}") for id in clips],
        "models": get("/api/models"),
    }


def test_a_backup_under_load_restores_everything_after_a_kill(station, beat_mp3, tmp_path):
    history, backup = prepare_history(tmp_path / "old/history.sqlite"), tmp_path / "backup.zip"
    old_config, new_config = tmp_path / "old.toml", tmp_path / "new.toml"
    old_config.write_text("history.clips_days = 36_000")
    new_config.write_text('history = {clips_days = 36_000, path = "new/radio.db"}')
    url, done = station.add("/", live(beat_mp3, burst=320_000)), Event()

    def live_clips():
        return [id for (id,) in sql(f"{history}-clips", "SELECT id FROM clips WHERE id < 's'")]

    def keep_busy():
        """Each new title ends a segment, and each change of a station writes its file."""
        for number in count():
            title = {"title": f"Band {number} - Song"}
            assert daemon.send("PUT", "/api/sources/two/title", title)[0] < 300
            assert daemon.send("PATCH", "/api/sources/one", {"paused": False})[0] == 200
            if done.wait(0.2):
                return

    with Daemon(["--config", old_config], history.parent) as daemon:
        for name in ("one", "two"):
            settings = {"input": url, "paused": False}
            assert daemon.send("PUT", f"/api/sources/{name}", settings)[0] == 201
        teach(daemon)
        token, clips = daemon.token(), [*SEGMENTS, *wait_for(live_clips, 120)]
        expected = what_users_see(daemon, token, clips)
        with ThreadPoolExecutor() as threads:
            load = threads.submit(keep_busy)
            try:
                stored = {*sql(history, "SELECT id FROM segments")}
                succeed(history.parent, "backup", backup, "--config", old_config)
                assert_refused(run_in(history.parent, "restore", backup, "--yes"), "in use")
            finally:
                done.set()
            load.result()
        ended = {(event["id"],) for event in daemon.seen("segment")}
        wait_for(lambda: ended <= {*sql(history, "SELECT id FROM segments")})
        assert not daemon.logged("cannot")
        assert daemon.send("DELETE", "/api/sources/two")[0] < 300
        daemon.stop(signal.SIGKILL)
    assert history.with_name("history.sqlite-wal").stat().st_size
    assert [model for *_, model in expected["stations"]] == ["light+corrections"] * 2

    for folder, config, name, options in (
        (tmp_path / "new", new_config, "radio.db", ()),
        (history.parent, old_config, "history.sqlite", ("--yes",)),
    ):
        succeed(folder, "restore", backup, "--config", config, *options)
        assert stored <= {*sql(folder / name, "SELECT id FROM segments")}
        assert tokens(folder) == tokens(history.parent)
        with Daemon(["--config", config], folder) as daemon:
            assert what_users_see(daemon, token, clips) == expected
            assert "yano" in daemon.expect(source="two", state="music")["scores"]
