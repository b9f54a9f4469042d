import asyncio
import threading

from genrestream.service.history_reader import HistoryReader

from tests.store.histories import history_of


def test_a_cancelled_read_is_interrupted_or_never_starts(tmp_path):
    reader, started, finished = HistoryReader(), threading.Event(), []
    reader.path = history_of(tmp_path / "history.sqlite")
    steps = "WITH RECURSIVE steps (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM steps LIMIT 2e7)"

    def count(history):
        started.set()
        finished.append(history.execute(f"{steps} SELECT count(*) FROM steps").fetchone())

    async def abandon_two():
        reads = [asyncio.create_task(reader.read(work)) for work in (count, finished.append)]
        await asyncio.to_thread(started.wait)
        for read in reversed(reads):
            read.cancel()
        return await reader.read(lambda history: history.execute("SELECT 7").fetchone())

    assert (asyncio.run(abandon_two()), finished) == ((7,), [])
