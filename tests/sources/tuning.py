import asyncio

from genrestream.sources.inlet import EncodedAudio, Inlet, Title
from genrestream.sources.kinds import make_source
from genrestream.sources.source import SourceSettings

from tests.servers import with_ranges
from tests.support import RATE


def tune_in(url, seconds=1.0, **settings):
    """Receive that much sound. Returns the titles, each with the seconds before it."""

    async def receive():
        heard, titles, enough = 0.0, [], asyncio.Event()

        def take():
            nonlocal heard
            for item in inlet.take():
                for part in (
                    item.decoder.decode(item.data) if isinstance(item, EncodedAudio) else [item]
                ):
                    if isinstance(part, Title):
                        titles.append((heard, part.text))
                    else:
                        heard += len(part) / RATE
            if heard >= seconds:
                enough.set()

        inlet = Inlet(take, may_drop=True)
        playing = asyncio.create_task(make_source(SourceSettings(url, **settings)).run(inlet))
        waiting = asyncio.create_task(enough.wait())
        await asyncio.wait([playing, waiting], timeout=60, return_when="FIRST_COMPLETED")
        if playing.done():
            playing.result()
        playing.cancel()
        await asyncio.gather(playing, return_exceptions=True)
        assert enough.is_set()
        return titles

    return asyncio.run(receive())


def serve_folder(station, folder):
    class Files(dict):
        def get(self, path, missing):
            file = folder / path.lstrip("/")
            return with_ranges(file.read_bytes()) if file.is_file() else missing

    station.routes = Files()
