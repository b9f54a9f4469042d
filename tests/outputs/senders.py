"""Runs a real output in the test process, and makes alerts for it to send."""

import asyncio
import json
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from genrestream.events import Alert, fields_of
from genrestream.outputs.live_state import LiveState
from genrestream.outputs.outbox import Outbox
from genrestream.store.records import QueuedMessage
from msgspec.json import encode

from tests.servers import reply

REASON = "cannot reach stream.a-long-name-of-a-broadcaster.example: Connection refused; " * 2


@contextmanager
def output(kind, settings):
    """A real output, whose event loop runs while the test waits for something."""

    def until(condition):
        async def wait():
            async with asyncio.timeout(20):
                while not condition():
                    await asyncio.sleep(0.01)

        runner.run(wait())

    outbox = Outbox(settings.destination)
    with asyncio.Runner() as runner:
        sender = kind(settings, LiveState(outboxes={settings.destination: outbox}))
        task = runner.get_loop().create_task(sender.run())
        yield SimpleNamespace(notify=sender.notify, outbox=outbox, until=until)
        assert not task.done()


def down(source, reason=REASON, *, over=False):
    alert = Alert(source, source, "down", datetime.now(UTC) - timedelta(hours=1), None, reason)
    if over:
        alert = replace(alert, ended=datetime.now(UTC), recovered=True)
    return QueuedMessage(
        source + "-end" * over, source, encode({"alert": fields_of(alert)}).decode()
    )


def receiver(station, takes, *, status=400, path="/"):
    """Its URL, and the list of the bodies that it took."""
    taken = []

    def route(request):
        if takes(body := json.loads(request.body)):
            taken.append(body)
            reply()(request)
        elif status:  # or else it hangs up
            reply(status=status)(request)

    return station.add(path, route), taken
