import asyncio
import json
from contextlib import aclosing
from importlib.metadata import version

import genrestream
import pytest
from genrestream import GenrestreamError

from tests import support
from tests.servers import reply
from tests.support import sine, write_wav


def events_of(stream, until=lambda events: False):
    async def collect():
        events = []
        async with aclosing(stream):
            async for event in stream:
                events.append(event)
                if until(events):
                    break
        assert asyncio.all_tasks() == {asyncio.current_task()}
        return events

    return asyncio.run(collect())


def test_one_version_everywhere():
    assert genrestream.__version__ == version("genrestream")
    assert support.genrestream("--version").stdout == f"genrestream {genrestream.__version__}\n"


@pytest.mark.parametrize("share", [1, 0.5])
def test_classify_answers_as_the_command_does(beat_wav, tmp_path, share):
    path = tmp_path / "beat.wav"
    path.write_bytes((whole := beat_wav.read_bytes())[: int(share * len(whole))])
    answer = genrestream.classify(str(path))
    printed = json.loads(support.genrestream("classify", path, "--json").stdout)
    assert json.loads(answer.to_json()) | {"file": str(path)} == printed
    assert (answer.genre, round(answer.bpm), answer.truncated) == ("electronic", 128, share < 1)


def test_classify_says_what_is_wrong(tmp_path):
    for path, words in (
        ("none.mp3", "none.mp3"),
        ("http://127.0.0.1/live", "takes a file"),
        (None, "not valid"),
        (write_wav(tmp_path / "a.wav", sine(99, 1)), "short"),
    ):
        with pytest.raises(GenrestreamError, match=words):
            genrestream.classify(path)


@pytest.mark.parametrize("model", [None, 5, ["light"]])
def test_a_model_of_the_wrong_type_is_refused(beat_wav, model):
    with pytest.raises(GenrestreamError, match="must be a name or a path"):
        genrestream.classify(beat_wav, model)


def test_listen_comes_back_to_a_station_that_refuses_and_hangs_up(station, beat_mp3):
    answers = iter([reply(status=503), reply(beat_mp3[:80_000])])
    url = station.add("/live", lambda request: next(answers, reply(beat_mp3[:90_000]))(request))

    def statuses(events):
        return [event.status for event in events if event.type == "status"]

    stream = genrestream.listen(url, source="fm")
    events = events_of(stream, lambda events: statuses(events).count("live") == 2)
    assert statuses(events) == ["connecting", "stalled", "live", "stalled", "live"]
    assert "503" in events[1].reason
    assert {event.type for event in events} == {"status", "prediction", "segment"}
    assert {json.loads(event.to_json())["source"] for event in events} == {"fm"}


def test_listen_plays_a_file_to_its_end_and_waits_for_a_slow_caller(beat_wav, monkeypatch):
    monkeypatch.setattr("genrestream.shortcuts.MOST_WAITING", 3)
    events = events_of(genrestream.listen(beat_wav, speed=1_000, bpm_range=(40, 80)))
    *_, segment, status = events
    assert sum(event.type == "prediction" for event in events) in (119, 120)
    assert (segment.genre, round(segment.bpm), status.status) == ("electronic", 64, "ended")


@pytest.mark.parametrize(
    ("input", "settings", "words"),
    [
        ("gopher://radio.example", {}, "expected mic"),
        ("none.mp3", {}, "none.mp3"),
        ("push", {}, "needs the daemon"),
        ("demo:", {"paused": True}, "unknown setting `paused`"),
        ("demo:", {"bpm_range": "90-180"}, "bpm_range"),
        ("demo:", {"model": "none.npz"}, "none.npz"),
    ],
)
def test_listen_refuses_what_can_never_work(input, settings, words):
    with pytest.raises(GenrestreamError, match=words):
        events_of(genrestream.listen(input, **settings))
