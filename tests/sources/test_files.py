"""Files and standard input as sources."""

import json
import os
import subprocess

import pytest

from tests.servers import genre_over_websocket, running
from tests.support import GENRESTREAM, assert_refused, encoded, genrestream, program


def test_listen_names_the_genre_of_a_file(listen, endless, clip, held_out_model):
    daemon = listen(endless(clip("classical")), "--model", held_out_model, "--speed", 3)
    assert genre_over_websocket(daemon) == "classical"


def test_listen_names_the_genre_of_a_pipe(listen, clip, held_out_model):
    command = (program("ffmpeg"), "-stream_loop", -1, "-i", clip("metal"), "-f", "wav", "-")
    with running(*command, stdout=subprocess.PIPE) as feeder:
        daemon = listen("-", "--model", held_out_model, "--speed", 2, stdin=feeder.stdout)
        assert genre_over_websocket(daemon) == "metal"


@pytest.mark.parametrize(
    ("encoding", "options"),
    [
        ("-f ogg", ()),
        ("-ar 48000 -ac 2 -f s16le", ("--pcm", "s16le:48000:2")),
        ("-ar 44100 -f s24le", ("--pcm", "s24le:44100:1")),
        ("-f f32le", ("--pcm", "f32le:16000:1")),
    ],
)
def test_standard_input_in_any_form(beat_wav, encoding, options):
    command = [*GENRESTREAM, "listen", "-", "--json", "--speed", "99", "--port", "0", *options]
    output = subprocess.check_output(command, input=encoded(beat_wav, f"-t 10.2 {encoding}"))
    *_, prediction, segment, status = map(json.loads, output.splitlines())
    assert prediction["bpm"] == pytest.approx(128, abs=0.5)
    assert segment["end"] == pytest.approx(10.2, abs=0.05)
    assert status["status"] == "ended"


@pytest.mark.parametrize("form", ["wav", "mp3"])
def test_a_live_pipe_gives_a_genre_from_three_seconds_and_can_be_stopped(listen, beat_wav, form):
    reading, writing = os.pipe()
    daemon = listen("-", stdin=reading)
    with os.fdopen(writing, "wb") as pipe, os.fdopen(reading, "rb"):
        pipe.write(encoded(beat_wav, f"-t 3 -f {form}"))
        pipe.flush()
        daemon.expect(state="music")
        assert daemon.stop() == 0


@pytest.mark.parametrize("text", ["", "not audio " * 1000])
def test_standard_input_without_audio_is_explained(text):
    result = genrestream("listen", "-", "--port", 0, input=text)
    assert result.returncode == 1
    assert "--pcm" in result.stderr.splitlines()[-1]
    assert_refused(genrestream("listen", "-", "--pcm", "s16", input=text), "s16le:48000:2")
