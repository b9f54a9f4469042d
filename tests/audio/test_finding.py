import os
import shutil
import struct
import zipfile

import numpy as np
from genrestream.audio.decoding import read_file
from genrestream.audio.finding import find_audio_files

from tests.support import ffmpeg


def scan(folder):
    problems = []
    return [path.name for path in find_audio_files(folder, problems.append)], problems


def dsf(blocks):
    """FFmpeg cannot write DSD, so this is its idle pattern, in mono."""
    data = b"\x69" * 4096 * blocks
    form = struct.pack("<4sQ6IQII", b"fmt ", 52, 1, 0, 1, 1, 2_822_400, 1, 8 * len(data), 4096, 0)
    start = struct.pack("<4sQQQ", b"DSD ", 28, 92 + len(data), 0)
    return start + form + struct.pack("<4sQ", b"data", 12 + len(data)) + data


def test_a_scan_finds_whatever_plays_when_named(beat_wav, tmp_path):
    for suffix in ("spx", "tta", "voc", "ts", "avi"):
        ffmpeg("-i", beat_wav, "-t", 2, tmp_path / f"a.{suffix}")
    (tmp_path / "a.dsf").write_bytes(dsf(20))
    for name in ("no suffix", "Op. 9"):
        shutil.copy(beat_wav, tmp_path / name)
    assert all(len(read_file(path)) for path in tmp_path.iterdir())
    assert scan(tmp_path) == (sorted(path.name for path in tmp_path.iterdir()), [])


def test_an_albums_clutter_is_passed_over_quietly(beat_wav, tmp_path):
    ffmpeg("-i", beat_wav, "-t", 5, tmp_path / "a.mp3")
    for name in ("cover.jpg", "back.tga", "mute.avi"):
        ffmpeg("-f", "lavfi", "-i", "color=size=32x32", "-frames", 1, tmp_path / name)
    playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:5\n#EXTINF:5,\na.mp3\n#EXT-X-ENDLIST\n"
    for name in ("a.m3u", "a.m3u8", "a.cue", "a.log", "a.lrc", "README"):
        (tmp_path / name).write_text(playlist)
    with zipfile.ZipFile(tmp_path / "album.zip", "w") as archive:
        archive.write(tmp_path / "a.mp3")
    (tmp_path / "Thumbs.db").write_bytes(np.random.default_rng(0).bytes(300_000))
    assert scan(tmp_path) == (["a.mp3"], [])


def test_pipes_are_never_opened(tmp_path):
    for name in ("b.mp3", "control"):
        os.mkfifo(tmp_path / name)
    files, (problem,) = scan(tmp_path)
    assert files == [] and "b.mp3 is left out: it is a pipe" in problem


def test_nesting_has_a_limit(tmp_path):
    folders = [tmp_path]
    for depth in range(1, 1_101):
        folders.append(folders[-1] / "d")
        folders[depth].mkdir()
    for depth in (100, 101):
        (folders[depth] / f"{depth}.mp3").touch()
    try:
        files, (problem,) = scan(tmp_path)
    finally:
        for folder in reversed(folders[102:]):  # pytest's own tidying is recursive too
            folder.rmdir()
    assert files == ["100.mp3"] and "more than 100 deep" in problem
