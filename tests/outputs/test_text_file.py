"""The text file follows its source, and never replaces a user's file."""

import os

import pytest

from tests.support import (
    assert_refused,
    genrestream,
    wait_for,
)


def test_the_text_file_follows_its_source_and_is_emptied_at_the_end(
    listen, endless, beat_wav, tmp_path
):
    (tmp_path / "c.toml").write_text(
        f'sources = {{first = "demo:", deck = "{endless(beat_wav)}"}}\n'
        '[text_file]\npath = "now.txt"\nsource = "deck"\ntemplate = "{source}: {bpm} BPM"'
    )
    daemon, text = listen("--config", tmp_path / "c.toml", "--speed", 3), tmp_path / "now.txt"
    wait_for(lambda: text.exists() and text.read_text() == "deck: 128 BPM")
    daemon.stop()
    assert text.read_text() == ""
    assert sorted(path.name for path in tmp_path.iterdir()) == ["c.toml", "data", "now.txt"]


@pytest.mark.parametrize(
    "content", [b"ID3\xff\xfb" * 999, b"my notes", None], ids=["mp3", "notes", "pipe"]
)
def test_a_text_file_replaces_nothing_that_is_not_its_own(tmp_path, content):
    path = tmp_path / "show.mp3"
    path.write_bytes(content) if content else os.mkfifo(path)
    result = genrestream("listen", "demo:", "--speed", 99, "--port", 0, "--text-file", path)
    assert_refused(result, "holds something else")
    assert path.read_bytes() == content if content else path.is_fifo()


def test_a_text_file_that_a_killed_run_left_is_taken_up_through_a_link(tmp_path):
    (tmp_path / "real.txt").write_text("jazz")
    (link := tmp_path / "now.txt").symlink_to("real.txt")
    result = genrestream("listen", "demo:", "--speed", 99, "--port", 0, "--text-file", link)
    assert (result.returncode, link.is_symlink(), link.read_text()) == (0, True, "")


def test_a_line_passes_for_a_title_only_after_a_crash(listen, endless, beat_wav, tmp_path):
    (config := tmp_path / "c.toml").write_text("text_file = {path = 'now', template = '{title}'}")
    (text := tmp_path / "now").write_text("https://me:password@radio.example")
    assert_refused(genrestream("listen", "demo:", "--config", config), "holds something else")
    text.write_text("")
    daemon = listen(endless(beat_wav), "--config", config)
    daemon.expect(state="music")
    daemon.stop(9)
    text.write_text("A Band - A Song")
    assert listen(endless(beat_wav), "--config", config).stop() == 0
    assert text.read_text() == ""
