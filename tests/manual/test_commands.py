"""Every command in the manual, through a shell, with loopback in place of the world."""

import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import count
from pathlib import Path

import msgspec
import pytest
from genrestream import Tagger
from genrestream.model.catalogue import bundled_path
from genrestream.sources.demo import four_on_the_floor, two_step
from genrestream.store.clips import Clips
from genrestream.store.corrections import OwnerLabel, correct
from genrestream.store.history import History
from genrestream.store.records import Clip
from genrestream.worker.clips import stored_window

from tests.manual.examples import EXAMPLES
from tests.outputs.brokers import broker
from tests.servers import live, radio_browser
from tests.store.histories import history_of
from tests.support import RATE, ffmpeg, free_port, is_open, program, wait_for, write_wav
from tests.training.libraries import rekordbox

# These install, which `tools/container.py` and `tools/platforms.py` test, or run these very tests.
ELSEWHERE = re.compile(r"systemctl|docker compose|-m venv|\.ci/run")
SCRIPTS = {}
for example in EXAMPLES:
    if example.language == "sh" and not ELSEWHERE.search(example.text):
        lines = (line for line in example.text.splitlines() if "run.py test" not in line)
        SCRIPTS.setdefault(example.page, []).extend(lines)
GUIDES = sorted(page for page in SCRIPTS if page.startswith("guides/"))
# The commands that run until Ctrl-C, and the exit status that each must then have. An interrupted
# `learn` has written no model. Every other command must end by itself, with 0.
STATUS_AFTER_CTRL_C = {
    "genrestream listen": 0,
    "genrestream demo": 0,
    "genrestream learn": 130,
    "http.server": 0,
    "follow.py": 0,
}
ENDLESS = re.compile("|".join(map(re.escape, STATUS_AFTER_CTRL_C)))
ASOUNDRC = "".join(f"pcm.{name} {{ type pulse }}\n" for name in ("!default", "USB", "DJM"))


@pytest.fixture(scope="module")
def belongings(tmp_path_factory, beat):
    """A folder with the files that the manual speaks of."""
    folder, rows = tmp_path_factory.mktemp("belongings"), []
    for genre, make, bpm in (("Deep House", four_on_the_floor, 112), ("DnB", two_step, 160)):
        (folder / "crates" / genre).mkdir(parents=True)
        for n in range(6):
            path = folder / "crates" / genre / f"{n}.wav"
            rows.append((write_wav(path, make(bpm + 4 * n, 5), RATE + 900 * n), genre, "", "Set"))
    short = write_wav(folder / "short.wav", beat[: 14 * RATE])
    rekordbox(folder / "rekordbox.xml", [*rows, (short, "Intros", "", "Set")])
    for name in ("set.flac", "show.mp3", "show.mkv", "Music/a.mp3", "logger/2026-03-28_1400.mp3"):
        (folder / name).parent.mkdir(exist_ok=True)
        ffmpeg("-i", short, "-vn", folder / name)
    (folder / "practice").mkdir()
    ffmpeg("-i", write_wav(folder / "long.wav", beat), folder / "practice/show.mp3")
    (folder / "Now Playing.txt").write_text("A Band - A Song")
    (folder / ".asoundrc").write_text(ASOUNDRC)

    rows = [("jazz", 1e9 + 600 * n, 4, "pop?", f"Artist {n} - Song") for n in range(5)]
    sets = [(name, "2026-03-29T22:30Z", 5, "disco") for name in ("jazz", "booth")]
    history = history_of(folder / ".local/share/genrestream/history.sqlite", *rows, *sets)
    clips = Clips(history)
    for n in range(len(rows)):
        (tagger := Tagger("light", RATE + 900 * n)).feed(two_step(160 + 4 * n, 12))
        window = msgspec.msgpack.encode(stored_window(tagger.texture, tagger.texture.heard))
        clips.add([Clip(f"s{n}", "jazz", 0, 0, b"", window)], 2e9)
    with History.changing(history) as opened:
        correct(opened, [f"s{n}" for n in range(len(rows))], OwnerLabel("music", "disco"))
    return folder


@pytest.fixture
def shell(belongings, tmp_path, station, beat_mp3):
    """Runs a line and checks its exit status. An endless one gets Ctrl-C once it is at work."""
    home, port = shutil.copytree(belongings, tmp_path / "home"), free_port()
    practice_port, numbers = free_port(), count()
    urls = [station.add(f"/{n}", live(beat_mp3)) for n in range(5)]
    listed = [
        {"name": f"Amapiano {n}", "url": url, "tags": "amapiano"} for n, url in enumerate(urls)
    ]
    (home / "stations.toml").write_text(f'sources.jazz = "{urls[0]}"')
    env = os.environ | radio_browser(station, listed) | {"JAZZ_URL": urls[0], "TZ": "UTC"}
    env |= {"HOME": str(home), "GENRESTREAM_DATA": str(home / ".local/share/genrestream")}
    env |= {"PATH": f"{Path(sys.executable).parent}:{env['PATH']}", "BROWSER": "true"}
    stand_ins = {
        r"[ \t]+#.*": "",
        "python3 tools/run.py": "genrestream",
        r"https://radio\.example/[\w.]+": urls[0],
        r"=URL(\d?)": lambda found: f"={urls[int(found[1] or 0)]}",
        ":8740": f":{port}",
        r"(?<=127\.0\.0\.1:)8000|(?<=http\.server )8000": str(practice_port),
        "python3 follow.py": "python3 -u follow.py",
        r" > daemon\.log 2>&1": "",
        r"0\.0\.0\.0:5004|encoder\.example:9000": lambda _: f"127.0.0.1:{free_port()}",
        r"=\.\.\.": "=a-long-passphrase",
        "/run/secrets/": "",
        "/srv/logger/jazz": "logger",
        "NAME.monitor": "null.monitor",
        "genrestream (listen|demo|health|reload)": rf"\g<0> --port {port}",
        "genrestream forget(?!.*--yes)": r"\g<0> --yes",
    }

    def at_work(line, said):
        if "learn" in line:  # a tag's stations are tried first
            return sum(not r.path.startswith("/json") for r in station.requests) >= 4
        if "http.server" in line:
            return is_open(practice_port)
        if "follow.py" in line:
            return " plays " in said
        # Nobody sends to a source that waits for it.
        return (": connecting" if re.search("push|udp", line) else ": live") in said

    def localised(text):
        for pattern, stand_in in stand_ins.items():
            text = re.sub(pattern, stand_in, text)
        return text

    @contextmanager
    def started(line):
        """Leaves an endless command running for the length of a block."""
        station.requests.clear()
        line, log = localised(line), tmp_path / f"{next(numbers)}.log"
        # With the trap, the shell survives Ctrl-C and hands on the command's own status.
        bash = ["bash", "-ec", f"trap : INT; {line}"]
        with log.open("w") as file:
            options = {"cwd": home, "env": env, "stdout": file, "stderr": file}
            process = subprocess.Popen(
                bash, stdin=subprocess.DEVNULL, start_new_session=True, **options
            )
        try:
            if endless := ENDLESS.search(line):
                wait_for(lambda: at_work(line, log.read_text()) or process.poll() is not None, 120)
                assert at_work(line, log.read_text()), line
            yield
            if endless and process.poll() is None:
                os.killpg(process.pid, signal.SIGINT)
            assert process.wait(300) == (STATUS_AFTER_CTRL_C[endless[0]] if endless else 0), line
        finally:
            print(f"$ {line}\n{log.read_text()}")
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        assert "Traceback" not in log.read_text()

    def run(line):
        with started(line):
            pass

    run.home, run.env, run.port, run.started, run.localised = home, env, port, started, localised
    return run


@pytest.mark.parametrize(
    "page", sorted(SCRIPTS.keys() - {"api", "configuration", "learning", *GUIDES})
)
def test_a_pages_commands_in_order(page, shell, card, beat_wav):
    shell.env.update(card.env, HOME=str(shell.home))
    program("arecord")
    with card.playing(beat_wav):
        for line in SCRIPTS[page]:
            shell(line)


@pytest.mark.parametrize("page", GUIDES)
def test_a_guide_from_start_to_end(page, shell, card, beat_wav):
    """As a reader does, it saves the guide's files, and leaves each server running."""
    shell.env.update(card.env, HOME=str(shell.home), GENRESTREAM_DATA=str(shell.home / "new"))
    with card.playing(beat_wav), ExitStack() as web_server, ExitStack() as daemon:
        for example in (example for example in EXAMPLES if example.page == page):
            if name := re.match(r"# (\w+\.(toml|py))\n", example.text):
                (shell.home / name[1]).write_text(shell.localised(example.text), "utf-8")
            if example.language != "sh" or ELSEWHERE.search(example.text):
                continue
            for line in example.text.splitlines():
                if "http.server" in line:
                    web_server.enter_context(shell.started(line))
                elif "genrestream listen" in line:
                    daemon.close()
                    daemon.enter_context(shell.started(line))
                else:
                    if "genrestream history" in line:
                        wait_for(lambda: has_a_track(shell.home / "new/history.sqlite"), 120)
                    shell(line)


def has_a_track(history):
    """Whether the daemon has stored music that is long enough for a tracklist."""
    query = "SELECT 1 FROM segments WHERE state = 'music' AND ended - started > 11"
    with closing(sqlite3.connect(f"file:{history}?mode=ro", uri=True)) as connection:
        return connection.execute(query).fetchone()


def test_those_that_learn(shell):
    """They would listen for hours, so the model that they make is laid out beforehand."""
    for line in SCRIPTS["learning"]:
        (shell.home / "club.npz").unlink(missing_ok=True)
        if "--model" in line:
            shutil.copy(bundled_path("paper"), shell.home / "club.npz")
        shell(line)


def test_those_that_keep_secrets(shell):
    with broker(port := free_port()) as messages:
        (shell.home / "broker").write_text(f"mqtt://127.0.0.1:{port}")
        for line in SCRIPTS["configuration"]:
            shell(line)
        wait_for(lambda: any(topic.endswith("/availability") for topic, _ in messages))


def test_those_that_ask_the_api(shell, listen, tmp_path):
    (tmp_path / "empty.toml").touch()
    data = {"GENRESTREAM_DATA": shell.env["GENRESTREAM_DATA"]}
    daemon = listen("--config", tmp_path / "empty.toml", port=shell.port, env=data)
    shell("\n".join(SCRIPTS["api"]).replace("curl", f"{program('curl')} --fail"))
    daemon.expect("status", source="jazz", status="ended")
