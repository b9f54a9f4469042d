import struct
from collections import Counter

import numpy as np
import pytest
from genrestream import GenrestreamError
from genrestream.audio.decoding import decode_file, read_file
from genrestream.model.genre_model import Model
from genrestream.tagging import classify
from genrestream.tagging.analysis import Analysis

from tests.support import RATE, encoded, ffmpeg, program, silence
from tools.forms import FORMS, write_forms


def id3_tag(size):
    return b"ID3\3\0\0" + bytes(size >> shift & 127 for shift in (21, 14, 7, 0)) + bytes(size)


def test_a_recording_keeps_its_genre_in_every_form(gtzan, held_out_model, tmp_path):
    program("ffmpeg")
    model, clips, kept = Model.load(held_out_model), gtzan("valid")[::10], Counter()
    for clip in clips:
        genre = classify(decode_file(clip.path), Analysis(model)).genre
        for form, path in write_forms(clip.path, tmp_path).items():
            kept[form] += classify(decode_file(path), Analysis(model)).genre == genre
    assert [form for form in FORMS if kept[form] < 0.9 * len(clips)] == []


def test_a_late_start_and_a_dropout_rarely_change_the_genre(gtzan, held_out_model):
    model, kept = Model.load(held_out_model), []
    for clip in gtzan("valid")[::2]:
        whole = read_file(clip.path)
        broken = np.concatenate([silence(1 + len(kept) / 200), whole])
        broken[200_000:204_000] = 0
        kept.append(len({classify([form], Analysis(model)).genre for form in (whole, broken)}) == 1)
    assert sum(kept) >= 0.9 * len(kept)


def test_a_change_of_rate_within_a_file_keeps_time(beat_wav, tmp_path):
    bare = "-t 5 -id3v2_version 0 -write_xing 0 -f mp3"
    parts = [encoded(beat_wav, f"-ar {r} -ac {c} {bare}") for r, c in ((16_000, 1), (44_100, 2))]
    (tmp_path / "joined.mp3").write_bytes(b"".join(parts))
    assert len(read_file(tmp_path / "joined.mp3")) / RATE == pytest.approx(10, abs=0.25)


@pytest.mark.parametrize("codec", ["u8", "s32le", "s64le", "f64le", "mulaw"])
def test_every_sample_format_keeps_its_level(beat, beat_wav, tmp_path, codec):
    ffmpeg("-i", beat_wav, "-c:a", f"pcm_{codec}", tmp_path / "a.wav")
    assert read_file(tmp_path / "a.wav").std() == pytest.approx(beat.std(), rel=0.01)


def test_a_name_with_a_colon_is_a_file_name(beat_wav, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := type(tmp_path)("live: 100%d.wav")).write_bytes(beat_wav.read_bytes())
    assert len(read_file(path)) == 60 * RATE


@pytest.mark.parametrize("tag_bytes", [300, 3_000_000])
@pytest.mark.parametrize("suffix", ["wv", "wav", "aiff", "m4a", "ogg", "flac"])
def test_any_format_may_start_with_id3_tags(beat_wav, tmp_path, suffix, tag_bytes):
    ffmpeg("-i", beat_wav, "-t", 3, plain := tmp_path / f"plain.{suffix}")
    tagged = tmp_path / f"tagged, twice.{suffix}"
    tagged.write_bytes(id3_tag(tag_bytes) + id3_tag(20) + plain.read_bytes())
    np.testing.assert_array_equal(read_file(tagged), read_file(plain))


def test_monkeys_audio_may_start_with_an_id3_tag(tmp_path):
    """FFmpeg cannot encode it, so this is one frame that is flagged as silent."""
    frame = struct.pack("<II", 1 << 31, 3) + bytes(24)
    descriptor = struct.pack("<4sHH7I16x", b"MAC ", 3990, 0, 52, 24, 4, 0, len(frame), 0, 0)
    header = struct.pack("<HHIIIHHI", 2000, 0, 73_728, 3 * RATE, 1, 16, 1, RATE)
    audio = descriptor + header + struct.pack("<I", 80) + frame
    (tmp_path / "a.ape").write_bytes(id3_tag(300) + audio)
    np.testing.assert_array_equal(read_file(tmp_path / "a.ape"), silence(3))


def test_a_playlist_in_a_file_reaches_no_server(station, tmp_path):
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:5\n#EXTINF:5,\n{station.url}/a.ts\n#EXT-X-ENDLIST\n"
    (tmp_path / "list.m3u8").write_text(playlist)
    with pytest.raises(GenrestreamError):
        read_file(tmp_path / "list.m3u8")
    assert station.requests == []
