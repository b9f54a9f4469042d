from collections import Counter

import numpy as np
import pytest
from genrestream import GenrestreamError
from genrestream.audio.decoding import decode_file, read_file
from genrestream.manifold.model import Model
from genrestream.tagging import classify
from genrestream.tagging.ear import Ear

from tests.support import RATE, encoded, ffmpeg, program, silence
from tools.forms import FORMS, write_forms


def test_a_recording_keeps_its_genre_in_every_form(gtzan, held_out_model, tmp_path):
    program("ffmpeg")
    model, clips, kept = Model.load(held_out_model), gtzan("valid")[::10], Counter()
    for clip in clips:
        genre = classify(decode_file(clip.path), Ear(model)).genre
        for form, path in write_forms(clip.path, tmp_path).items():
            kept[form] += classify(decode_file(path), Ear(model)).genre == genre
    assert [form for form in FORMS if kept[form] < 0.9 * len(clips)] == []


def test_a_late_start_and_a_dropout_rarely_change_the_genre(gtzan, held_out_model):
    model, kept = Model.load(held_out_model), []
    for clip in gtzan("valid")[::2]:
        whole = read_file(clip.path)
        broken = np.concatenate([silence(1 + len(kept) / 200), whole])
        broken[200_000:204_000] = 0
        kept.append(len({classify([form], Ear(model)).genre for form in (whole, broken)}) == 1)
    assert sum(kept) >= 0.9 * len(kept)


def test_a_change_of_rate_within_a_file_keeps_time(beat_wav, tmp_path):
    bare = "-t 5 -id3v2_version 0 -write_xing 0 -f mp3"
    parts = [encoded(beat_wav, f"-ar {r} -ac {c} {bare}") for r, c in ((16_000, 1), (44_100, 2))]
    (tmp_path / "joined.mp3").write_bytes(b"".join(parts))
    assert len(read_file(tmp_path / "joined.mp3")) / RATE == pytest.approx(10, abs=0.25)


@pytest.mark.parametrize("suffix", ["wav", "aiff", "flac", "m4a", "mp3", "mka"])
def test_a_truncated_file_is_refused_and_a_whole_one_is_not(beat_wav, tmp_path, suffix):
    path = tmp_path / f"cut.{suffix}"
    ffmpeg("-i", beat_wav, "-t", 20, path)
    assert len(read_file(path)) / RATE == pytest.approx(20, abs=0.2)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(GenrestreamError, match="truncated"):
        read_file(path)


@pytest.mark.parametrize("form", ["wav", "flac", "mp3 -q:a 5 -write_xing 0", "adts", "matroska"])
def test_a_file_that_was_written_through_a_pipe_is_whole(beat_wav, tmp_path, form):
    (tmp_path / "piped").write_bytes(encoded(beat_wav, f"-t 20 -af adelay=5000 -f {form}"))
    assert len(read_file(tmp_path / "piped")) / RATE == pytest.approx(20, abs=0.3)


def test_cover_art_does_not_hide_a_truncation(beat_wav, tmp_path):
    ffmpeg("-i", beat_wav, "-metadata", f"comment={'x' * 100_000}", "-t", 20, tmp_path / "a.mp3")
    (tmp_path / "a.mp3").write_bytes((tmp_path / "a.mp3").read_bytes()[:-30_000])
    with pytest.raises(GenrestreamError, match="truncated"):
        read_file(tmp_path / "a.mp3")


@pytest.mark.parametrize("codec", ["u8", "s32le", "s64le", "f64le", "mulaw"])
def test_every_sample_format_keeps_its_level(beat, beat_wav, tmp_path, codec):
    ffmpeg("-i", beat_wav, "-c:a", f"pcm_{codec}", tmp_path / "a.wav")
    assert read_file(tmp_path / "a.wav").std() == pytest.approx(beat.std(), rel=0.01)


def test_a_name_with_a_colon_is_a_file_name(beat_wav, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := type(tmp_path)("live: 100%d.wav")).write_bytes(beat_wav.read_bytes())
    assert len(read_file(path)) == 60 * RATE


def test_a_playlist_in_a_file_reaches_no_server(station, tmp_path):
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:5\n#EXTINF:5,\n{station.url}/a.ts\n#EXT-X-ENDLIST\n"
    (tmp_path / "list.m3u8").write_text(playlist)
    with pytest.raises(GenrestreamError):
        read_file(tmp_path / "list.m3u8")
    assert station.requests == []
