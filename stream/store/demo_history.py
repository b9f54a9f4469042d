"""Generates two weeks of history for four imaginary stations, which the demo's web pages show."""

import random
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from ..common.timing import new_id
from ..events import KEYS, Alert, AlertKind, Segment, State
from .history import History
from .records import Clip, ModelName
from .saving import insert_segment, save_alert
from .schema import DAY_S

DAYS, SONGS, CLIPS = 14, 60, 200
MODEL = ModelName("made up", "")
# The genres that each station plays by day, and from the evening on.
STATIONS = {
    "Made-up Hits": ("pop pop pop rnb hiphop latin afrobeats", "pop hiphop rnb electronic/house"),
    "Made-up Dance": (
        "electronic/house electronic/house electronic/downtempo disco",
        "electronic/techno electronic/trance electronic/drum_and_bass",
    ),
    "Made-up Jazz": ("jazz jazz jazz blues latin", "jazz blues classical"),
    "Made-up Rock": ("rock rock punk country blues", "metal rock punk"),
}
BPMS = {
    "house": (120, 128),
    "techno": (128, 140),
    "trance": (134, 140),
    "drum_and_bass": (172, 176),
}
TROUBLES: dict[State, AlertKind] = {"warming": "down", "silence": "dead_air"}
REASONS = {"down": "no audio for 10 s", "dead_air": "silent for 30 s"}


def write_demo_history(path: Path, now: float, sound: bytes) -> None:
    """Write the demo's history, ending at `now`. Some unsure segments get `sound` as their clip."""
    rng, doubtful = random.Random(1), list[Segment]()
    with closing(History.writer(path)) as history, history.transaction():
        for source in STATIONS:
            for segment in _programme(source, now, rng):
                span = (segment.started.timestamp(), segment.ended.timestamp())
                if trouble := TROUBLES.get(segment.state):
                    period = (segment.started, segment.ended)
                    save_alert(
                        history,
                        Alert(segment.id, source, trouble, *period, REASONS[trouble], 1, True),
                    )
                if trouble == "down":
                    outage = (segment.id, source, *span, REASONS["down"])
                    history.execute("INSERT INTO outages VALUES (?, ?, ?, ?, ?)", outage)
                else:
                    insert_segment(history, segment, MODEL, segment.id, span)
                    doubtful += [segment] * (not segment.sure)
    week = [s for s in doubtful if s.started.timestamp() > now - 7 * DAY_S]
    heard = (
        sorted(week, key=lambda s: s.confidence)[:CLIPS] + sorted(week, key=lambda s: s.id)[-CLIPS:]
    )
    history.clips.add([Clip(s.id, s.source, 0, 0, sound, b"") for s in heard], 1e9)


def _programme(source: str, now: float, rng: random.Random) -> Iterator[Segment]:
    """Yield a station's random segments. A segment in the state `warming` stands for an outage."""
    start, end = (datetime.fromtimestamp(time, UTC) for time in (now - DAYS * DAY_S, now))
    last_played: dict[str | None, datetime] = {}
    while start < end:
        local = start.astimezone()
        genre, _, style = rng.choice(STATIONS[source][not 6 <= local.hour < 19].split()).partition(
            "/"
        )
        number = int(SONGS * rng.random() ** 1.5) + 1
        title = (
            f"{(style or genre).replace('_', ' ').title()} Act {number % 17 + 1} - Song {number}"
        )
        if last_played.get(title, start - timedelta(1)) > start - timedelta(hours=2):
            continue
        song = random.Random(title)
        state, seconds = _next_segment(local, rng, song.uniform(170, 290))
        until, id = min(start + timedelta(seconds=seconds), end), new_id(start.timestamp())
        if state == "music":
            last_played[title], confidence = start, round(1 - 0.75 * song.random() ** 4, 3)
            sure, bpm = confidence >= 0.66, round(song.uniform(*BPMS.get(style, (84, 140))), 1)
            tags = (genre, confidence, sure, title, id, style.replace("_", " ") or None)
            more = (sure and bool(style), bpm, KEYS[int(10 * bpm) % len(KEYS)])
            yield Segment(source, 0, 0, start, until, state, *tags, *more)
        else:
            yield Segment(source, 0, 0, start, until, state, None, 0.98, True, None, id)
        start = until


def _next_segment(local: datetime, rng: random.Random, song_s: float) -> tuple[State, float]:
    """Choose the state and the length in seconds of what a station plays at the time `local`."""
    draw, breakfast = rng.random(), 6 <= local.hour < 10 and local.weekday() < 5
    if draw < 0.0008:
        return rng.choice(["warming", "warming", "silence"]), rng.uniform(120, 3000)
    if 6 <= local.hour < 22 and local.minute < 3:
        return "speech", 200
    if draw < (0.42 if breakfast else 0.2 if 6 <= local.hour < 20 else 0.04):
        return "speech", rng.uniform(25, 260 if breakfast else 110)
    return "music", song_s
