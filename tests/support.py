"""Helpers that tests of several packages share."""

import csv
import shutil
import socket
import sqlite3
import subprocess
import sys
import time
import wave
from contextlib import closing
from io import BytesIO

import numpy as np
import psutil
import pytest
from genrestream.audio.decoding import read_file
from genrestream.descriptors import Step, Texture
from PIL import Image

RATE = 16_000
GENRESTREAM = [sys.executable, "-m", "genrestream"]


def program(name):
    """Return the path of a system program, or skip the test if the program is missing."""
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def ffmpeg(*arguments):
    subprocess.run([program("ffmpeg"), "-v", "error", "-y", *map(str, arguments)], check=True)


def genrestream(*arguments, **options):
    """Run a genrestream command in a subprocess, and return the `CompletedProcess`."""
    command = [*GENRESTREAM, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def complaints(result):
    """Return the lines on standard error, except the notice that names the default model."""
    return [line for line in result.stderr.strip().splitlines() if "using `light`" not in line]


def assert_refused(result, *words):
    """Assert that a command failed with a single error line that contains all the words."""
    assert result.returncode != 0
    (line,) = complaints(result)
    assert all(word in line for word in words), line


def encoded(path, options):
    """Convert a file with the given ffmpeg options, and return the resulting bytes."""
    command = [program("ffmpeg"), "-v", "error", "-i", path, *options.split(), "-"]
    return subprocess.run(command, check=True, capture_output=True).stdout


def write_wav(path, samples, rate=RATE):
    with wave.open(str(path), "wb") as file:
        file.setparams((samples.shape[1] if samples.ndim > 1 else 1, 2, rate, 0, "NONE", ""))
        file.writeframes((samples.clip(-1, 1) * 32_767).astype("<i2").tobytes())
    return path


def sine(hz, seconds, rate=RATE):
    return (0.3 * np.sin(2 * np.pi * hz * np.arange(int(seconds * rate)) / rate)).astype(np.float32)


def hiss(seconds, seed=0):
    """Return white noise."""
    return np.random.default_rng(seed).normal(0, 0.1, int(seconds * RATE)).astype(np.float32)


def silence(seconds):
    return np.zeros(int(seconds * RATE), np.float32)


def in_blocks(sequence, sizes):
    """Yield consecutive blocks of a sequence, cycling through the given block sizes."""
    at = 0
    while at < len(sequence):
        for size in sizes:
            yield sequence[at : at + size]
            at += size


def texture_of(families, *blocks):
    """Feed blocks of samples to a new texture window for these families, and return the window."""
    step, texture = Step(), Texture(families)
    for block in blocks:
        for _ in step.advance(block):
            texture.add(step)
    return texture


def described(families, samples):
    """Return the descriptors of the samples, by name without the family's prefix."""
    texture = texture_of(families, samples)
    return {n.split(".", 1)[1]: v for n, v in zip(texture.names, texture.describe(), strict=True)}


def wait_for(condition, seconds=60):
    """Poll `condition` until it returns a true value, and return that value.

    Raise `AssertionError` after `seconds`. The timeout only keeps a failing test from hanging.
    """
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def sql(path, query, *parameters):
    """Run a query on a new connection to an SQLite file, commit, and return the rows."""
    with closing(sqlite3.connect(path, timeout=30)) as connection, connection:
        return connection.execute(query, parameters).fetchall()


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_open(port):
    """Return whether a server accepts connections on this loopback port."""
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def pixels_of(page):
    """Return a screenshot of a browser page as an array of RGBA values from 0 to 1."""
    return (
        np.asarray(Image.open(BytesIO(page.screenshot(omit_background=True))).convert("RGBA")) / 255
    )


def whole_songs(corpus):
    """Return the audio of the corpus's whole `dev` songs, without their quiet starts and ends.

    The songs are trimmed as a radio playout system would cue them.
    """
    with (corpus / "recent-songs.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "dev"]
    songs = (read_file(corpus / row["path"]) for row in rows[1:])  # the first has a false ending
    cues = ((song, np.flatnonzero(np.abs(song) > song.std() / 3)) for song in songs)
    return [song[loud[0] : loud[-1]] for song, loud in cues]
