"""Outputs, which send events and alerts elsewhere. To add one, see `Output`."""

import asyncio
import logging
from collections.abc import Iterator

from ..errors import GenrestreamError
from ..events import Event
from ..store.records import QueuedMessage
from .live_state import LiveState

SHUTDOWN_GRACE_S = 2  # how long an output that is stopping may go on sending
LONGEST_RETRY_S = 30

log = logging.getLogger("genrestream")


class Output:
    """A receiver of the service's events and alerts, such as a webhook or a text file.

    To add a kind of output:

    - Define its settings as a frozen subclass of `defaults.Settings`. Validate them in
      `__post_init__`, and raise GenrestreamError if they are wrong.
    - Subclass this class. The constructor takes `(settings, live_state)`, and calls
      `super().__init__(live_state)`. Override only the methods that you need: usually `publish`, to
      note what must be sent, and `run`, to send it.
    - Add both classes to `OUTPUTS` in `service/config.py`, under the name of the output's table in
      the configuration file.

    An output may read `self.live_state`, log failures with `report`, pause between attempts with
    `retry_delays`, and pick one source with `follows`. If it must lose nothing, give its settings a
    `destination` property (see `outbox.destination`). The service then provides
    `live_state.outboxes[settings.destination]`, a queue that survives restarts. `osc.Osc` is a
    short example without an outbox, and `webhook.Webhook` is one with an outbox.

    An output must never:

    - block, because every method runs on the service's event loop;
    - let an exception escape, except from `test`, because that can stop the service;
    - change the live state, apart from its outbox and its count of dropped messages in `losses`;
    - queue without a limit, or log a URL, which may hold a password.

    An output that sends alerts overrides `notify` and `test`, and sets `name`. The result of a test
    alert is shown under that name.
    """

    name: str | None = None

    def __init__(self, live_state: LiveState) -> None:
        self.live_state = live_state
        self._problem: str | None = None

    def publish(self, event: Event) -> None:
        """Handle a prediction, segment or status. The live state already includes the event.

        This may be called before `run` has started.
        """

    def notify(self, notice: QueuedMessage) -> None:
        """Handle the start or the end of an alert. `notice.payload` holds it as JSON."""

    async def test(self, notice: QueuedMessage) -> None:
        """Send a test alert at once. Raises GenrestreamError if it is not delivered."""

    def sources_changed(self) -> None:
        """React to sources having been added to the live state, or removed from it."""

    async def run(self) -> None:
        """Do the output's slow work, such as network I/O, until cancelled. Then clean up.

        The service cancels this task when it stops, and when the output's settings change.
        """
        await asyncio.Event().wait()

    def report(self, problem: str | GenrestreamError | None) -> None:
        """Log a problem once, however often it is reported. Pass None when the problem is over."""
        problem = str(problem) if problem else None
        if problem and problem != self._problem:
            log.warning("%s", problem)
        elif self._problem and not problem:
            log.info("over: %s", self._problem)
        self._problem = problem


def retry_delays() -> Iterator[float]:
    """Yield the seconds to wait before each retry: 1, 2, 4 and so on, up to 30."""
    delay = 1
    while True:
        yield delay
        delay = min(2 * delay, LONGEST_RETRY_S)


def follows(live_state: LiveState, wanted: str | None, source: str) -> bool:
    """Return whether `source` is the one that a single-source output should show.

    That is the source named `wanted` or, if `wanted` is None, the first source.
    """
    return source == (wanted or next(iter(live_state.stations), None))
