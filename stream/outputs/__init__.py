"""Where events go. A new kind is an Output, with its settings listed in `daemon.config`.

What every output must offer.
"""

import asyncio
import logging
from collections.abc import Iterator

from ..errors import GenrestreamError
from ..events import Event
from ..store.records import QueuedMessage
from .live_state import LiveState

FAREWELL_S = 2  # for what still waits to be sent when an output stops
LONGEST_RETRY_S = 30

log = logging.getLogger("genrestream")


class Output:
    """All methods run on the event loop, so none of them may block."""

    name: str | None = None  # of one that sends alerts, for the test's result

    def __init__(self, live_state: LiveState) -> None:
        self.live_state = live_state
        self._trouble: str | None = None

    def publish(self, event: Event) -> None:
        """Take an event, which the live state already shows."""

    def notify(self, notice: QueuedMessage) -> None:
        """Take the start or the end of an alert."""

    async def test(self, notice: QueuedMessage) -> None:
        """Send that at once. Raises GenrestreamError unless it is taken."""

    def sources_changed(self) -> None:
        """The live state has gained or lost sources."""

    async def run(self) -> None:
        """Do the slow part until cancelled, and then tidy up."""
        await asyncio.Event().wait()

    def report(self, trouble: str | GenrestreamError | None) -> None:
        """Log a trouble once, however long it lasts, and log its end."""
        trouble = str(trouble) if trouble else None
        if trouble and trouble != self._trouble:
            log.warning("%s", trouble)
        elif self._trouble and not trouble:
            log.info("over: %s", self._trouble)
        self._trouble = trouble


def retry_delays() -> Iterator[float]:
    delay = 1
    while True:
        yield delay
        delay = min(2 * delay, LONGEST_RETRY_S)


def follows(live_state: LiveState, wanted: str | None, source: str) -> bool:
    """Whether an output that carries one source carries this one: the named, or else the first."""
    return source == (wanted or next(iter(live_state.stations), None))
