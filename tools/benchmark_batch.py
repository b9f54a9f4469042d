"""Times whole commands on many files.

python tools/benchmark_batch.py clips    `classify` of 500 clips, on one core and on all
python tools/benchmark_batch.py songs    `classify` of whole songs with each model, on one core
python tools/benchmark_batch.py train    `train` on 500 whole songs, with an empty cache
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import material
from genrestream.audio import SAMPLE_RATE_HZ

FILES, ROUNDS, SONGS = 500, 2, 20
CORES = sorted(os.sched_getaffinity(0))


def time_command(cores, *arguments):
    """Run a genrestream command on the given CPU cores, and return how many seconds it took."""
    os.sched_setaffinity(0, cores)
    started = time.monotonic()
    command = [sys.executable, "-m", "genrestream", *arguments]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.monotonic() - started


def clips():
    """Print the time that `classify` takes for many clips, on one core and on all cores."""
    paths = [clip.path for clip in material.gtzan("train", "valid")[:FILES]]
    command = ("classify", "--model", "light", *paths)
    rounds = [
        (time_command(CORES[:1], *command), time_command(CORES, *command)) for _ in range(ROUNDS)
    ]
    one_core, all_cores = map(min, zip(*rounds, strict=True))
    header = ("Files", "Seconds on one core", f"On {len(CORES)}", "Ratio")
    row = (FILES, f"{one_core:.1f}", f"{all_cores:.1f}", f"{one_core / all_cores:.2f}")
    material.table(header, [row])


def songs():
    """Print how much faster than real time each model classifies whole songs on one core."""
    chosen = material.full_songs("test")[::7][:SONGS]
    audio_s = sum(len(song.read()) for song in chosen) / SAMPLE_RATE_HZ
    paths = [song.path for song in chosen]
    rows = [
        (model, f"{audio_s / time_command(CORES[:1], 'classify', '--model', model, *paths):.0f}")
        for model in ("deep", "neural", "light")
    ]
    material.table((f"{len(chosen)} songs", "× real time"), rows)


def train():
    """Print the time that `train` takes for whole songs when no descriptors are cached."""
    chosen = (material.full_songs("dev") + material.full_songs("test"))[:FILES]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["GENRESTREAM_CACHE"] = str(Path(folder, "cache"))
        with Path(folder, "songs.csv").open("w", encoding="utf-8", newline="") as file:
            rows = [(song.path, song.label, song.artist) for song in chosen]
            csv.writer(file).writerows([("path", "label", "artist"), *rows])
        model = Path(folder, "m.npz")
        spent = time_command(CORES, "train", file.name, "--recipe", "deep", "-o", model)
    material.table(("Songs", "Cores", "Minutes"), [(len(chosen), len(CORES), f"{spent / 60:.1f}")])


if __name__ == "__main__":
    benchmarks = {function.__name__: function for function in (clips, songs, train)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    benchmarks[parser.parse_args().benchmark]()
