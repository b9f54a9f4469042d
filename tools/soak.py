"""What months would show: `week`, `reconnects`, `timeline` and `library`."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import material
import numpy as np
import psutil
import stations
from genrestream.audio.decoding import read_file
from genrestream.common.files import data_folder
from genrestream.training import extraction
from genrestream.training.extraction import audio_digest
from genrestream.training.recipes import RECIPES

sys.path.append(str(Path(__file__).resolve().parent.parent))
from tests.servers import FakeServer, broadcast, running
from tests.support import GENRESTREAM, wait_for, write_wav
from tests.training.libraries import rekordbox

HEADER = ("MB (PSS)", "Threads", "File descriptors")
DAY_S = 86_400
# Python imports this in every process, and so shortens the workers' waits.
IMPATIENT = """
import sys
if "genrestream.worker" in sys.orig_argv:
    from genrestream.worker import channel
    channel.FIRST_RETRY_S = channel.LONGEST_RETRY_S = 0.5
"""
LIGHT = ("--model", "light")


def resources(process):
    """Of the service and its workers together."""
    everything = [own := psutil.Process(process.pid), *own.children()]
    megabytes = sum(part.memory_full_info().pss for part in everything) / 1e6
    threads, files = (sum(getattr(p, n)() for p in everything) for n in ("num_threads", "num_fds"))
    return f"{megabytes:.1f}", threads, files


def week():
    """Seven days of music, talk and silence through `listen -`, as fast as it will go."""
    clips = [
        *material.gtzan("valid")[::10],
        *[c for c in material.clips() if c.label == "speech"][:2],
    ]
    loop = np.concatenate([*(clip.read() for clip in clips), np.zeros(640_000, np.float32)])
    quarter_hour = (32_767 * np.resize(loop, DAY_S * 16_000 // 96).clip(-1, 1)).astype("<i2")
    options = ("-", "--pcm", "s16le:16000:1", "--speed", 100_000, "--port", 0, "--json")
    rows, count = [], 0
    with running(
        *GENRESTREAM, "listen", *options, *LIGHT, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:

        def feed():
            for _ in range(7 * 96):
                process.stdin.write(quarter_hour)
            process.stdin.flush()

        threading.Thread(target=feed, daemon=True).start()
        for line in process.stdout:
            count += line.startswith(b'{"type":"prediction"')
            if count == 2 * DAY_S * (len(rows) + 1):
                position = json.loads(line)["position"]
                rows.append((len(rows) + 1, position - count / 2, *resources(process)))
                if len(rows) == 7:
                    break
    material.table(("Day", "Drift of `position` in s", *HEADER), rows)


def never_the_same(body):
    """A station that sent the very same bytes again would not be decoded."""
    return lambda request: broadcast(body + os.urandom(8), hang_up=True)(request)


def reconnects():
    """Twenty stations of five kinds hang up after a moment, and are tried again without delay."""
    mp3 = b"".join(stations.programme()[:200])
    forms = ("ogg -c:a libopus", "adts", "flac")
    convert = ("ffmpeg", "-v", "error", "-i", "-", "-t", "3", "-f")
    bodies = [
        mp3,
        os.urandom(400_000),
        *(subprocess.check_output([*convert, *f.split(), "-"], input=mp3) for f in forms),
    ]
    rows = []
    with FakeServer() as server, tempfile.TemporaryDirectory() as folder:
        Path(folder, "sitecustomize.py").write_text(IMPATIENT)
        paths = os.pathsep.join([folder, *os.environ.get("PYTHONPATH", "").split()])
        env = os.environ | {"PYTHONPATH": paths, "GENRESTREAM_DATA": folder}
        urls = [server.add(f"/{n}", never_the_same(bodies[n % 5])) for n in range(20)]
        with running(*GENRESTREAM, "listen", *urls, *LIGHT, "--port", 0, env=env) as process:
            for count in (1_000, 4_000, 8_000, 12_000, 16_000):
                wait_for(lambda count=count: len(server.requests) >= count, 900)
                rows.append((count, *resources(process)))
    material.table(("Connections", *HEADER), rows)


def timeline():
    rows, loop = [], b"".join(stations.programme())
    for hours in (1, 10):
        with tempfile.NamedTemporaryFile(suffix=".mp3") as file:
            for _ in range(12 * hours):
                file.write(loop)
            file.flush()
            rows.append((hours, *measured([*GENRESTREAM, "timeline", file.name, *LIGHT])))
    material.table(("Hours", "Peak MB (PSS)", "Seconds"), rows)


def library():
    """`train --extend neural` on a rekordbox library of 20,000 files in 300 spellings.

    All but a hundred are tiny and have cached descriptors: those of real songs, with noise.
    """
    recipe, rng = RECIPES["neural"], np.random.default_rng(0)
    songs = [material.folder() / row["path"] for row in material.rows("recent-songs.csv")]
    spellings = ("Genre {}", "genre {}", "GENRE-{}", "Genre{}; Other", "Génre {}")
    sizes = 1 / np.arange(1, 61) ** 1.5
    with tempfile.TemporaryDirectory() as name:
        folder, os.environ["GENRESTREAM_CACHE"] = Path(name), name
        tables = [
            extraction.load_tables(song, audio_digest(song), recipe.families, recipe.conditions)
            for song in songs
        ]
        rows = []
        for n, genre in enumerate(
            [*range(60)] * 5 + [*rng.choice(60, 19_700, p=sizes / sum(sizes))]
        ):
            file = folder / f"{n}.wav"
            if n % 200:
                write_wav(file, rng.normal(0, 0.1, 200))
                for family, table in tables[genre % len(songs)].items():
                    noise = rng.normal(0, 1, table.shape[1]) * table.std(axis=0)
                    noise[: extraction.FACT_COLUMNS] = 0
                    cached = extraction.table_file(audio_digest(file), family, recipe.conditions)
                    cached.parent.mkdir(exist_ok=True)
                    np.save(cached, (table + noise).astype(np.float32))
            else:
                write_wav(file, read_file(songs[n // 200 % len(songs)])[n * 9 :])
            spelling = spellings[n // 60 % 5].format(genre)
            rows.append((file, spelling, f"Artist {n % 4_000}", "All"))
        rekordbox(folder / "library.xml", rows)
        train = (*GENRESTREAM, "train", folder / "library.xml", "--extend", "neural")
        results = [
            (words, *measured([*train, *options]))
            for words, options in (("--list", ["--list"]), ("Training", ["-o", folder / "m"]))
        ]
    material.table(("", "Peak MB (PSS)", "Seconds"), results)


def measured(command):
    """The most memory that it and its helpers held at once, and its time."""
    started, peak = time.monotonic(), 0.0
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, float(resources(process)[0]))
        time.sleep(0.1)
    assert process.returncode == 0
    return f"{peak:.0f}", f"{time.monotonic() - started:.1f}"


if __name__ == "__main__":
    tests = {f.__name__: f for f in (week, reconnects, timeline, library)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("test", choices=tests)
    with tempfile.TemporaryDirectory() as folder:
        os.environ.setdefault("GENRESTREAM_WEIGHTS", str(data_folder()))
        os.environ["GENRESTREAM_DATA"] = folder
        tests[parser.parse_args().test]()
