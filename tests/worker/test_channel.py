import asyncio

from genrestream import Tagger
from genrestream.sources.inlet import STALE_S
from genrestream.sources.source import SourceSettings
from genrestream.worker import messages
from genrestream.worker import scheduler as pacing
from genrestream.worker.channel import SourceRunner
from genrestream.worker.scheduler import Scheduler

from tests.servers import live
from tests.support import free_port


def test_past_capacity_a_station_loses_old_audio_but_is_not_taken_for_stalled(station, beat_mp3):
    settings = SourceSettings(station.add("/", live(beat_mp3, burst=16_000)), stall_s=3)
    news, hold_ups = [], [STALE_S + 3]

    def of(kind):
        return [item for item in news if isinstance(item, kind)]

    async def flush():
        if of(messages.Predicted) and hold_ups:
            await asyncio.sleep(hold_ups.pop())

    async def overload():
        scheduler = Scheduler(flush)
        order = messages.StartSource("radio", settings, "")
        channel = SourceRunner(order, Tagger("light", source="radio"), scheduler, news.append)
        tasks = [asyncio.create_task(part.run()) for part in (channel, scheduler)]
        async with asyncio.timeout(120):
            while len(of(messages.Predicted)) < 12:
                await asyncio.sleep(0.05)
        assert not any(task.done() for task in tasks)

    asyncio.run(overload())
    assert [changed.event.status for changed in of(messages.StatusChanged)] == ["live"]
    assert len(station.requests) == 1
    assert sum(dropped.seconds for dropped in of(messages.AudioDropped)) >= 2
    assert of(messages.OutageChanged) == []


def test_dead_stations_use_up_none_of_an_overloaded_workers_admissions(monkeypatch):
    monkeypatch.setattr(pacing, "LONGEST_ADMISSION_S", 9999)
    monkeypatch.setattr(pacing, "MOST_BACKLOG_S", -1)
    settings, news = SourceSettings(f"http://127.0.0.1:{free_port()}/"), []

    async def connect():
        scheduler = Scheduler(None)
        orders = [messages.StartSource(name, settings, "") for name in "abc"]
        channels = [
            SourceRunner(order, Tagger("light"), scheduler, news.append) for order in orders
        ]
        tasks = [asyncio.create_task(channel.run()) for channel in channels]
        async with asyncio.timeout(120):
            while scheduler.admitted < 6:
                await asyncio.sleep(0.05)
        assert not any(task.done() for task in tasks)

    asyncio.run(connect())
    changes = [item.event for item in news if isinstance(item, messages.StatusChanged)]
    assert {event.source for event in changes if event.status == "stalled"} == set("abc")
