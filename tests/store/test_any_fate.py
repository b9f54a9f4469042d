"""Segments keep their times through random stalls, restarts, clock changes and a full disk."""

import asyncio
import resource
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import pairwise
from unittest.mock import patch

import numpy as np
import pytest
from genrestream import Tagger
from genrestream.common.calendars import Calendar
from genrestream.common.timing import GAP_S, JITTER_S
from genrestream.events import Status
from genrestream.model.genre_model import Model
from genrestream.outputs.live_state import LiveState, LoadedModel, SourceState
from genrestream.service import recorder
from genrestream.service.recorder import Recorder
from genrestream.sources.inlet import Title
from genrestream.store.history import HistorySettings
from genrestream.store.records import ModelName
from genrestream.worker.analyst import Arrival, Decoded, SourcePipeline
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.store.histories import stored
from tests.support import RATE, hiss, silence, sql

SECONDS = st.floats(0.05, 25)
MISHAPS = st.one_of(
    st.tuples(st.sampled_from(["play", "trickle", "stall", "hold_back"]), SECONDS),
    st.tuples(st.sampled_from(["reconnect", "restart"]), SECONDS, st.sampled_from([0, 4, 16])),
    st.tuples(st.just("set_clock"), st.sampled_from([-3600, -40, -8, -2, 2, 8, 28_800, 63e6])),
    st.tuples(st.sampled_from(["write", "fail_to_write", "retitle"])),
)


@contextmanager
def full_disk():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


class World:
    """A station that is always on the air, and a daemon's parts from its inlet to its disk."""

    def __init__(self, model, show, path):
        self.model, self.show, self.path = model, show, path
        self.now, self.offset_s = 100.0, 1.8e9  # monotonic, and from that to the time of day
        self.analysed_s, self.segments = 0.0, []

    def time(self):
        return self.now + self.offset_s

    def monotonic(self):
        return self.now

    async def start(self):
        self.station = SourceState(
            None,
            LoadedModel(ModelName("light", ""), None, None, None),
            Status("fm", datetime.now(UTC), "live"),
        )
        self.recorder = Recorder(LiveState({"fm": self.station}))
        settings = HistorySettings(path=str(self.path))
        opened = await self.recorder.open(settings, {"fm": Calendar()}, set())
        await self.recorder.adopt(opened)
        self.recording = asyncio.create_task(self.recorder.run())
        await asyncio.sleep(0)
        self.tagger = Tagger(self.model, source="fm")
        heard_until = self.recorder.heard_until["fm"]
        self.analyst = SourcePipeline(self.tagger, real_time=True, heard_until=heard_until)
        self.arrival = self.time()

    async def stop(self):
        self.deliver([], last=True)
        self.analysed_s += self.tagger.position
        self.recording.cancel()
        await asyncio.wait([self.recording])

    def deliver(self, parts, last=False):
        self.arrival = self.time() if parts else self.arrival
        outcome = self.analyst.analyse(Decoded(parts, None), Arrival(self.arrival, self.now), last)
        assert outcome.error is None
        self.station.open_segment = outcome.open_segment
        for segment in (event for event in outcome.events if event.type == "segment"):
            self.segments.append(segment)
            self.recorder.publish(segment)

    def send(self, seconds, speed):
        for piece_s in np.diff([*np.arange(0, seconds, 0.5), seconds]):
            self.now += piece_s / speed
            start = int(self.now * RATE)
            self.deliver([self.show.take(range(start, start + int(piece_s * RATE)), mode="wrap")])

    async def play(self, seconds):
        self.send(seconds, 1)

    async def trickle(self, seconds):
        self.send(seconds / 10, 0.1)

    async def stall(self, seconds):
        for wait_s in np.diff([*np.arange(0, seconds, 0.25), seconds]):
            self.now += wait_s
            self.deliver([])  # as the channel's reminder does

    async def hold_back(self, seconds):
        await self.stall(seconds)
        self.send(seconds, 100)

    async def reconnect(self, seconds, burst_s):
        self.deliver([], last=True)
        self.now += seconds
        self.send(burst_s, 100)

    async def restart(self, seconds, burst_s):
        await self.stop()
        self.now += seconds
        await self.start()
        self.send(burst_s, 100)

    async def set_clock(self, seconds):
        self.offset_s += seconds

    async def retitle(self):
        self.deliver([Title(f"Song {self.now}")])

    async def write(self):
        await self.recorder.write()

    async def fail_to_write(self):
        with full_disk():
            await self.recorder.write()


@pytest.fixture(scope="module")
def parts(beat):
    show = np.concatenate([beat[: 20 * RATE], silence(4), hiss(7)])
    return Model.load("light"), show


@settings(max_examples=120, phases=[Phase.generate])  # shrinking a failure takes minutes
@given(st.lists(MISHAPS, min_size=4, max_size=16))
def test_stored_segments_keep_their_times_and_add_up(parts, tmp_path_factory, mishaps):
    world = World(*parts, tmp_path_factory.mktemp("fate") / "history.sqlite")

    async def live_through():
        await world.start()
        for name, *arguments in mishaps:
            await getattr(world, name)(*arguments)
            await world.play(0.7)
        await world.stop()

    with patch.object(recorder, "time", world):
        asyncio.run(live_through())
    rows = stored(world.path)
    assert len(rows) == len(world.segments)
    assert all(started < ended for started, ended in rows)
    by_id = {id: span for id, *span in sql(world.path, "SELECT id, started, ended FROM segments")}
    for segment in world.segments:
        started, ended = by_id[segment.id]
        assert 0 <= started - segment.started.timestamp() < GAP_S
        assert ended == segment.ended.timestamp()
    counted = sql(world.path, "SELECT started, ended FROM segments WHERE superseded IS NULL")
    if any(name == "set_clock" and rest[0] < 0 for name, *rest in mishaps):
        assert all(min(a[1], b[1]) <= b[0] + JITTER_S for a, b in pairwise(counted))
    else:
        assert counted == rows and all(a[1] <= b[0] for a, b in pairwise(rows))
    total = sum((s.ended - s.started).total_seconds() for s in world.segments)
    assert total == pytest.approx(world.analysed_s, rel=0.002)
    if not any(name == "set_clock" for name, *_ in mishaps):
        assert rows[-1][1] == pytest.approx(world.time(), abs=GAP_S + 1)
