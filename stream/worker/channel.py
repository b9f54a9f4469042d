"""One source, from its first byte to its events, kept going whatever it does.

Tries a station once, before it is added.
"""

import asyncio
import logging
import random
import time
import traceback
from collections.abc import Callable
from datetime import UTC, datetime

from ..audio import Floats
from ..common.text import printable
from ..descriptors.families.encoded import Patch
from ..errors import GenrestreamError
from ..events import SOUND_IS_BACK, Condition, Prediction, Segment, Status
from ..model.genre_model import Model
from ..sources.inlet import EncodedAudio, Inlet, Title
from ..sources.kinds import make_source
from ..sources.source import SourceSettings
from ..tagging import Tagger
from .analyst import SETTLE_S, Analyst, Arrival, Outcome, Part, seconds_of
from .messages import (
    Changed,
    Clipped,
    Down,
    Dropped,
    Finished,
    Heard,
    News,
    Predicted,
    Start,
    Unfinished,
)
from .outages import DeadAir, Outages
from .scheduler import Scheduler

FIRST_RETRY_S, LONGEST_RETRY_S = 1.0, 30.0
STEADY_S = 30.0  # of audio, after which retries start from the shortest wait again
LOSING_S = 60.0  # after we have dropped audio, a gap is not the source's fault
DRAIN_S = 0.02  # between two looks at whether a file's last audio has been analysed

log = logging.getLogger("genrestream")


class Channel:
    def __init__(
        self, order: Start, tagger: Tagger, scheduler: Scheduler, send: Callable[[News], None]
    ) -> None:
        self._name, self._settings = order.source, order.settings
        self._scheduler, self._send, self._start_s = scheduler, send, order.position
        self.source = make_source(order.settings)
        self._recorded, self._has_played = order.recorded, bool(order.heard_until or order.position)
        self.tagger = tagger
        self._encoder = scheduler.live_encoder if self.source.on_air else scheduler.file_encoder
        self.analyst = Analyst(
            self.tagger,
            real_time=self.source.real_time,
            clips=order.clips,
            pauses=not self.source.on_air,
            heard_until=order.heard_until,
            position=order.position,
        )
        self.analyst.given_title = order.title
        self.outages = Outages(order.source, time.time(), lambda outage: send(Down(outage)))
        self._inlet = Inlet(self._ask, may_drop=self.source.endless)
        self._inlet.on_gap = self._bear_gap
        self._status: tuple[Condition, str | None] = ("connecting", None)
        self._open_segment: Segment | None = None
        self._dropped_s, self._dropped_at = 0.0, -LOSING_S

    @property
    def backlog_s(self) -> float:
        return self._inlet.seconds + self.analyst.held_s

    @property
    def encoder_need(self) -> float:
        return self.tagger.encoder_need

    def switch(self, model: Model) -> None:
        self.tagger.use(model)
        self._resume()  # the new model may have no encoder to wait for

    def take_patch(self) -> Patch:
        patch = self.tagger.take_patch()

        def deliver(output: Floats) -> None:
            patch.deliver(output)
            if self in self._scheduler.clients:
                self._send(Heard(self._name, patch.seconds))
                self._resume()

        return patch._replace(deliver=deliver)

    async def run(self) -> None:
        """Until the source ends, which an endless one never does, or until cancelled.

        Raises GenrestreamError if one that is not endless breaks off.
        """
        delay = FIRST_RETRY_S
        try:
            if self._recorded:
                await self.source.recall(self._name, has_played=self._has_played)
            if self.source.awaited:
                self._set_status("connecting", self.source.awaited)
                await self.source.wait(0)
            while True:
                await self._scheduler.admit()
                position = self.tagger.position
                problem = await self._attempt()
                if self.tagger.position == position:
                    self._scheduler.refund()
                if not self.source.endless:
                    if problem:
                        raise GenrestreamError(problem)
                    return
                self._set_status("stalled", problem or "the stream has ended")
                if self.tagger.position - position >= STEADY_S:
                    delay = FIRST_RETRY_S
                # Jitter keeps a server's stations from all coming back at once.
                await self.source.wait(delay * random.uniform(0.5, 1))
                delay = min(2 * delay, LONGEST_RETRY_S)
        finally:
            self.outages.look(time.time())

    def decode(self, *, last: bool = False) -> None:
        takes_more = last or not self.analyst.is_unfinished  # or a fast file would fill the memory
        self._arrival = Arrival(self._inlet.arrival, time.monotonic())
        self._decoded = self.analyst.decode(self._inlet.take() if takes_more else [])

    def analyse(self, *, last: bool = False) -> None:
        outcome = self.analyst.analyse(self._decoded, self._arrival, last)
        del self._decoded
        if outcome.received or outcome.span:
            self._heard_at = time.monotonic()
        if outcome.error and not self._fault.done():
            self._fault.set_exception(outcome.error)
        if self.analyst.held_s:  # a burst may be under way, or nothing more may come
            self._inlet.expect(0)
            self._remind(SETTLE_S / 3)
        elif outcome.span:
            self._inlet.expect(self.tagger.seconds_to_prediction)
        if self.encoder_need and not last:
            self._encoder.want(self)
        elif self._inlet.due_since and not (last or self.analyst.is_unfinished):
            self._ask()  # for what arrived during a pause
        self._report(outcome)

    async def _attempt(self) -> str | None:
        """Play the source once. Returns why it broke off, if it did."""
        self._heard_at, self._air = time.monotonic(), DeadAir(self._settings.dead_air_s)
        self._fault: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._reminder: asyncio.TimerHandle | None = None
        self._inlet.expect(0)
        self._scheduler.clients.add(self)
        playing = asyncio.create_task(self._play())
        try:
            await self._watch({playing, self._fault})
        except Exception as error:
            return self._explain(error)
        finally:
            self._fault.cancel()
            playing.cancel()
            self._remind(None)
            self._scheduler.leave(self)
            self._encoder.leave(self)
            self.decode(last=True)
            self.analyse(last=True)
            await asyncio.gather(playing, self._fault, return_exceptions=True)
        return None

    async def _play(self) -> None:
        await self.source.run(self._inlet, self._start_s)
        if not self.source.on_air and self.tagger.texture.deferred_family:
            # The end of a file gets its patches too.
            while self._inlet.seconds or self.analyst.is_unfinished or self.analyst.held_s:
                self._ask()
                await asyncio.sleep(DRAIN_S)

    def _resume(self) -> None:
        if self.analyst.is_paused:
            self.analyst.is_paused = False
            self._scheduler.want(self, at_once=True)

    async def _watch(self, outcomes: set[asyncio.Future[None]]) -> None:
        stall_s = self._settings.stall_s
        while True:
            patience = max(stall_s - self._unheard_s, 0.1)
            done, _ = await asyncio.wait(outcomes, timeout=patience, return_when="FIRST_COMPLETED")
            if done:
                return done.pop().result()
            if self._unheard_s >= stall_s:
                if self.source.endless:
                    raise GenrestreamError(f"no audio for {stall_s:g} s")
                self._set_status("stalled", f"no audio for {stall_s:g} s")
                self._heard_at = time.monotonic()

    @property
    def _unheard_s(self) -> float:
        """Time that its bytes wait for their turn is not the source's fault."""
        if self.analyst.is_paused:
            return 0.0
        return (self._inlet.due_since or time.monotonic()) - self._heard_at

    def _bear_gap(self, seconds: float, reason: str) -> None:
        """It goes on record, but is no stall."""
        self.decode()
        self.analyse()
        self.tagger.skip()
        self.outages.down(printable(reason), time.time())
        self._heard_at = time.monotonic() + seconds

    def _explain(self, error: Exception) -> str:
        if isinstance(error, GenrestreamError):
            return str(error)
        # A fault of ours, but it must not take the other sources with it. Its text may hold a URL.
        frames = "".join(traceback.format_tb(error.__traceback__))
        log.error("%s: unexpected %s\n%s", self._name, type(error).__name__, frames)
        return f"unexpected {type(error).__name__}: please report it, with the log"

    def _ask(self) -> None:
        self._scheduler.want(self, at_once=self._inlet.full)

    def _remind(self, after_s: float | None) -> None:
        if self._reminder:
            self._reminder.cancel()
        if after_s:
            self._reminder = asyncio.get_running_loop().call_later(after_s, self._ask)

    def _report(self, outcome: Outcome) -> None:
        if self._inlet.dropped_s > self._dropped_s:
            self._send(Dropped(self._name, self._inlet.dropped_s - self._dropped_s))
            self._dropped_s, self._dropped_at = self._inlet.dropped_s, time.monotonic()
        if outcome.span:
            losing = time.monotonic() - self._dropped_at < LOSING_S
            self.outages.heard(outcome.span, time.time(), losing_audio=losing)
        if outcome.open_segment != self._open_segment:
            self._open_segment = outcome.open_segment
            self._send(Unfinished(self._name, outcome.open_segment, outcome.turn))
        for clip in outcome.clips:
            self._send(Clipped(clip))
        for event in outcome.events:
            if isinstance(event, Prediction):
                self._judge_air(event)
                self._send(Predicted(event))
            else:
                self._send(Finished(event))

    def _judge_air(self, prediction: Prediction) -> None:
        if reason := self._air.follow(prediction):
            self._set_status("dead_air", reason)
        elif self._status[0] != "live":
            self._set_status("live", SOUND_IS_BACK if self._status[0] == "dead_air" else None)

    def _set_status(self, condition: Condition, reason: str | None) -> None:
        reason = reason and printable(reason)
        if condition == "stalled":
            self.outages.down(reason or "", time.time())
        if (condition, reason) != self._status:
            self._status = (condition, reason)
            self._send(Changed(Status(self._name, datetime.now(UTC), condition, reason)))


ENOUGH_S = 2.0  # of audio


async def try_station(settings: SourceSettings) -> str | None:
    """Returns any title that it gives at once. Raises GenrestreamError unless it plays."""
    parts: list[Part] = []
    arrived = asyncio.Event()
    inlet = Inlet(arrived.set, may_drop=False)
    playing = asyncio.create_task(make_source(settings).run(inlet))
    playing.add_done_callback(lambda _: arrived.set())
    patience_s = min(settings.stall_s, 30)
    try:
        async with asyncio.timeout(patience_s + ENOUGH_S):
            while seconds_of(parts) < ENOUGH_S:
                if playing.done() and not arrived.is_set():
                    playing.result()
                    raise GenrestreamError(
                        "the stream ended at once, without any audio to speak of"
                    )
                await arrived.wait()
                arrived.clear()
                for item in inlet.take():
                    parts += (
                        item.decoder.decode(item.data) if isinstance(item, EncodedAudio) else [item]
                    )
    except TimeoutError as error:
        raise GenrestreamError(f"no audio for {patience_s:g} s") from error
    finally:
        playing.cancel()
    return next((part.text for part in reversed(parts) if isinstance(part, Title)), None)
