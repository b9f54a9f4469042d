"""OSC, against a real receiver."""

import socket

import pytest
from genrestream.events import camelot
from pythonosc.osc_message import OscMessage


def test_an_osc_receiver_gets_the_documented_messages(listen, endless, beat_wav):
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        receiver.settimeout(60)
        daemon = listen(endless(beat_wav), "--osc", receiver.getsockname()[1])
        rounds = [{}]
        while not (len(rounds) > 9 and rounds[-1].get("state") == "offline"):
            message = OscMessage(receiver.recv(1024))
            name = message.address.removeprefix("/genrestream/")
            rounds += [{}] if name == "state" else []
            (rounds[-1][name],) = message.params
            if rounds[-1].get("bpm"):
                daemon.stop()
    last = daemon.seen()[-1]
    assert [values.pop("track") for values in rounds if "track" in values] == [1]
    assert rounds[-2] == pytest.approx(
        {
            "state": "music",
            "genre": last["genre"] if last["sure"] else "unsure",
            "style": last["style"] if last["style_sure"] else "",
            "confidence": last["confidence"],
            "sure": int(last["sure"]),
            "bpm": last["bpm"],
            "level": last["level_db"],
            "genre_number": ([*last["scores"]].index(last["genre"]) + 1) * last["sure"],
            "key": last["key"] or "",
            "camelot": camelot(last["key"]) if last["key"] else "",
            "title": last["title"] or "",
            **{f"score/{genre}": score for genre, score in last["scores"].items()},
        }
    )
