"""The clips that a daemon keeps, and the limits on their size and age."""

import os
import subprocess
import sys
import time
from io import BytesIO

import av
import msgspec
import numpy as np
import pytest
from genrestream import Tagger
from genrestream.audio.decoding import decode_container, read_file
from genrestream.common.timing import new_id
from genrestream.store.clips import Clips
from genrestream.store.records import Clip, StoredWindow
from genrestream.worker.clips import Clipper
from scipy.signal import correlate

from tests.servers import live
from tests.store.histories import DAY_S, history_of
from tests.support import RATE, genrestream, in_blocks, program, silence, sql, wait_for


def some_clips(times, source="fm"):
    return [Clip(new_id(t), source, t, t + 10, os.urandom(30_000), b"") for t in times]


@pytest.mark.parametrize("sizes", [[8_000], [1_500_000, 333]], ids=["live", "bursts"])
def test_each_segment_gets_one_clip_of_its_own_sound(clip, sizes):
    jazz, metal = (read_file(clip(genre)) for genre in ("jazz", "metal"))
    audio = np.concatenate([jazz, silence(5), *4 * [metal], silence(3), jazz[: 6 * RATE]])
    clipper, segments, clips = Clipper(tagger := Tagger("light")), {}, []
    for block in [*in_blocks(audio, sizes), None]:
        events = tagger.flush() if block is None else tagger.feed(block)
        clipper.hear(silence(0) if block is None else block)
        clips += clipper.clips(events, tagger.open_segment)
        segments |= {e.id: e for e in events if e.type == "segment" and e.state != "silence"}
    assert [kept_clip.id for kept_clip in clips] == list(segments) and len(clips) >= 3
    for kept_clip in clips:
        segment = segments[kept_clip.id]
        start = segment.start + kept_clip.started - segment.started.timestamp()
        heard = np.concatenate(list(decode_container(av.open(BytesIO(kept_clip.audio)))))
        assert len(heard) / RATE == pytest.approx(min(10, segment.end - segment.start), abs=0.1)
        assert segment.start - 0.01 <= start <= segment.end - len(heard) / RATE + 0.1
        near = audio[max(round(start * RATE) - 800, 0) :][: len(heard) + 1_600]
        likeness = correlate(near, heard).max() / np.linalg.norm(near) / np.linalg.norm(heard)
        assert likeness > 0.8
    window = msgspec.msgpack.decode(
        max(kept_clip.descriptors for kept_clip in clips), type=StoredWindow
    )
    assert len(window.values) == 4 * len(tagger.texture.names)


def test_the_oldest_go_first_whatever_order_they_came_in(tmp_path):
    clips, made = Clips(tmp_path / "h"), some_clips(range(1000, 1100))
    for batch in (made[50:], made[:50]):
        clips.add(batch, 1e6)
        assert 900_000 < clips.path.stat().st_size <= 1e6
    kept = clips.ids_with_clips(kept_clip.id for kept_clip in made)
    assert kept == {kept_clip.id for kept_clip in made[-len(kept) :]}
    assert clips.path.stat().st_mode & 0o077 == 0


ON_A_SMALL_DISK = """
import shutil, sys, pathlib, pytest
from tests.store.test_clips import Clips, some_clips
from genrestream import GenrestreamError
disk = pathlib.Path(sys.argv[1])
clips, made = Clips(disk / "h"), some_clips(range(1000, 1300))
assert not all([clips.add([clip], 1e9) for clip in made[:-1]])
assert shutil.disk_usage(disk).free > 700_000 and clips.audio(made[-2].id)
size = clips.path.stat().st_size
(disk / "other").write_bytes(bytes(shutil.disk_usage(disk).free))
with pytest.raises(GenrestreamError, match="free space"):
    clips.add(made[-1:], 1e9)
assert clips.path.stat().st_size == size and clips.audio(made[-2].id)
(disk / "other").unlink()
clips.add(made[-1:], 1e6)
assert clips.path.stat().st_size <= 1e6 and clips.audio(made[-1].id)
"""


def test_clips_leave_room_on_a_small_disk_and_survive_a_full_one(tmp_path, with_scipy):
    mount = 'mount -t tmpfs -o size=4m none "$0" && exec "$@" "$0"'
    command = [program("unshare"), "-rm", "sh", "-c", mount, tmp_path, sys.executable, "-c"]
    result = subprocess.run([*command, ON_A_SMALL_DISK], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_only_a_station_is_recorded_unless_asked(listen, station, beat_mp3, beat_wav, tmp_path):
    now, history = time.time(), tmp_path / "data/history.sqlite"
    history_of(history, ("fm", now - 900, 5, "jazz"))
    Clips(history).add(some_clips([now - 31 * DAY_S, now - 29 * DAY_S], "old"), 1e9)
    url = station.add("/live", live(beat_mp3))
    (config := tmp_path / "c.toml").write_text(f"sources.shy = {{input = '{url}', clips = false}}")
    (asked := tmp_path / "asked.toml").write_text("sources.asked = {input = '-', clips = true}")
    with beat_wav.open("rb") as one, beat_wav.open("rb") as other:
        first = listen(f"fm={url}", "pipe=-", "--config", config, stdin=one)
        second = listen("--config", asked, stdin=other)
    for daemon, source in ((first, "fm"), (first, "shy"), (first, "pipe"), (second, "asked")):
        daemon.expect(source=source, state="music")
    wait_for(lambda: len(sql(Clips(history).path, "SELECT id FROM clips")) == 1)
    assert first.stop() == second.stop() == 0

    def sources():
        return sorted(source for (source,) in sql(Clips(history).path, "SELECT source FROM clips"))

    assert sources() == ["asked", "fm", "old"]
    genrestream("forget", "fm", "--file", history, "--yes")
    assert sources() == ["asked", "old"]
