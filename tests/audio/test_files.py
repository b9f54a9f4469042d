import av
import numpy as np
import pytest
from genrestream.audio.decoding import decode_file, read_file

from tests.support import RATE, encoded, ffmpeg

ID3V1 = b"TAG" + bytes(125)


def seconds_and_share(path):
    shares = []
    return len(np.concatenate(list(decode_file(path, shares.append)))) / RATE, *shares


def assert_whole(path, seconds):
    assert len(read_file(path)) / RATE == pytest.approx(seconds, abs=0.3)
    assert seconds_and_share(path)[1] > 0.99


@pytest.mark.parametrize(
    "form",
    [
        *("wav", "aiff", "flac", "mp3", "matroska", "wv", "tta", "caf", "au", "w64", "asf", "avi"),
        "wav -rf64 always",
        "mp4 -movflags faststart",
    ],
)
def test_a_truncated_file_plays_and_says_so_and_a_whole_one_does_not(beat_wav, tmp_path, form):
    ffmpeg("-i", beat_wav, "-t", 20, "-f", *form.split(), path := tmp_path / "file")
    assert_whole(path, 20)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 51 // 100])
    assert seconds_and_share(path) == (pytest.approx(10, abs=2.1), pytest.approx(0.5, abs=0.11))


@pytest.mark.parametrize(
    "form",
    [
        *("wav", "flac", "adts", "matroska", "flv -ar 22050", "avi", "rm -ar 32000", "caf", "au"),
        "mp3 -q:a 5 -write_xing 0",
    ],
)
def test_a_recording_through_a_pipe_that_ended_early_is_whole(beat_wav, tmp_path, form):
    (tmp_path / "piped").write_bytes(encoded(beat_wav, f"-t 600 -af adelay=5000 -f {form}"))
    assert_whole(tmp_path / "piped", 65)


@pytest.mark.parametrize("suffix", ["opus", "ogg", "webm", "wma", "nut", "m4a"])
def test_a_recording_that_joined_a_broadcast_late_is_whole(beat_wav, tmp_path, suffix):
    ffmpeg("-i", beat_wav, "-t", 5, "-output_ts_offset", 3_600, path := tmp_path / f"a.{suffix}")
    assert_whole(path, 5)


@pytest.mark.parametrize("tag", [b"", ID3V1], ids=["bare", "tagged"])
@pytest.mark.parametrize("suffix", ["flac", "mp3", "wv"])
def test_a_part_that_a_splitter_left_with_the_old_header_is_whole(beat_wav, tmp_path, suffix, tag):
    ffmpeg("-i", beat_wav, path := tmp_path / f"a.{suffix}")
    with av.open(path) as container:
        cut = next(packet for packet in container.demux() if packet.pts * packet.time_base >= 10)
        seconds = float(cut.pts * cut.time_base)
    path.write_bytes(path.read_bytes()[: cut.pos] + tag)
    assert_whole(path, seconds)


def test_a_wav_that_has_lost_only_its_tags_is_whole(beat_wav, tmp_path):
    data = beat_wav.read_bytes()
    (tmp_path / "a.wav").write_bytes(b"RIFF" + (2 * len(data)).to_bytes(4, "little") + data[8:])
    assert_whole(tmp_path / "a.wav", 60)


def test_cover_art_does_not_hide_a_truncation(beat_wav, tmp_path):
    ffmpeg("-i", beat_wav, "-metadata", f"comment={'x' * 100_000}", "-t", 20, tmp_path / "a.mp3")
    (tmp_path / "a.mp3").write_bytes((tmp_path / "a.mp3").read_bytes()[:-30_000])
    assert seconds_and_share(tmp_path / "a.mp3")[1] == pytest.approx(0.5, abs=0.05)
