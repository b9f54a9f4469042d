"""Plays a source, has its audio analysed, notices outages and dead air, and reconnects."""

import asyncio
import logging
import random
import time
import traceback
from collections.abc import Callable
from datetime import UTC, datetime

from ..audio import STEP_S, Floats
from ..common.text import printable
from ..common.timing import GAP_S, new_id
from ..descriptors.families.encoded import Patch
from ..errors import GenrestreamError
from ..events import SOUND_IS_BACK, Condition, Prediction, Segment, Status
from ..model.genre_model import Model
from ..sources.inlet import Inlet, Title
from ..sources.kinds import make_source
from ..sources.source import SourceSettings
from ..store.records import Outage
from ..tagging import Tagger
from . import messages
from .analyst import SETTLE_S, Arrival, Outcome, Part, SourcePipeline, decode_items, seconds_of
from .messages import SourceReport, StartSource
from .scheduler import Scheduler

DEAD_AIR_WORDS = {"silence": "silent", "noise": "only noise"}


class OutageTracker:
    """A tracker of the periods in which one source sent no audio. All times are Unix times.

    Only time in which the tracker was running counts, so `tick` must be called about every second.
    """

    def __init__(self, source: str, now: float, on_change: Callable[[Outage], None]) -> None:
        """Start to watch. `on_change` receives the outage whenever an outage grows or ends."""
        self._source, self._on_change = source, on_change
        self._watching_since = self._ticked = now
        self._heard_until: float | None = None
        self._open: Outage | None = None

    def tick(self, now: float) -> None:
        """Extend any open outage to `now`. After a long gap between ticks, start to watch anew."""
        if abs(now - self._ticked) > GAP_S:  # the clock was set, or this process was frozen
            self._watching_since, self._heard_until = now, None
            if self._open:
                self._open = self._begin(now, self._open.reason)
        self._ticked = now
        self._extend_to(now)

    def mark_down(self, reason: str, now: float) -> None:
        """Open an outage from the end of the last audio, unless an outage is already open."""
        self.tick(now)
        self._open = self._open or self._begin(self._heard_until or now, reason)
        self._extend_to(now)

    def add_audio(self, span: tuple[float, float], now: float, *, losing_audio: bool) -> None:
        """Record audio that covered the times in `span`, and end any open outage.

        A gap of more than 5 s before this audio is also an outage, unless `losing_audio` says that
        the worker itself has lately dropped audio.
        """
        self.tick(now)
        start, end = span
        paused = self._heard_until and start - self._heard_until > GAP_S and not losing_audio
        if paused and not self._open:
            self._open = self._begin(self._heard_until or now, "the audio paused")
        self._extend_to(start)
        self._open, self._heard_until = None, end

    def _begin(self, time: float, reason: str) -> Outage:
        start = max(time, self._watching_since)
        return Outage(new_id(start), self._source, start, start, reason)

    def _extend_to(self, time: float) -> None:
        if self._open:
            self._on_change(self._open._replace(ended=min(time, self._ticked)))


class DeadAirDetector:
    """A detector of `after_s` seconds in which a source sends only silence or noise.

    Noise counts because a failed feed is seldom silent: it hisses, hums or plays a test tone.
    """

    def __init__(self, after_s: float) -> None:
        self._after_s, self._dead_s = after_s, 0.0
        self._reason: str | None = None

    def follow(self, prediction: Prediction) -> str | None:
        """Take the newest prediction, and return the reason during dead air, or else None."""
        if prediction.state in DEAD_AIR_WORDS:
            self._dead_s = max(self._dead_s + STEP_S, prediction.window)
            if self._dead_s >= self._after_s and not self._reason:
                self._reason = f"{DEAD_AIR_WORDS[prediction.state]} for {self._after_s:g} s"
        elif prediction.state != "warming":  # a click is not the end of dead air
            self._dead_s, self._reason = 0.0, None
        return self._reason


FIRST_RETRY_S, LONGEST_RETRY_S = 1.0, 30.0
STEADY_S = 30.0  # of audio, after which retries start from the shortest wait again
LOSING_S = 60.0  # for this long after we drop audio, a gap is not the source's fault
DRAIN_S = 0.02  # between checks of whether a file's last audio has been analysed
TRIAL_S = 2.0  # a station that sends this much audio has passed its trial

log = logging.getLogger("genrestream")


def make_tagger(model: Model, order: StartSource) -> Tagger:
    """Return a tagger with the source's settings, which leaves any slow encoder to the caller."""
    return Tagger(
        model,
        source=order.source,
        silence_db=order.settings.silence_db,
        bpm_range=order.settings.bpm_range,
        defer_encoder=True,
    )


class SourceRunner:
    """The runner of one source, which plays the source and passes each result to `send`.

    The scheduler calls `decode` and `analyse` when it gives this source CPU time. The scheduler's
    background encoder calls `take_patch` to get audio to encode.
    """

    def __init__(
        self,
        order: StartSource,
        tagger: Tagger,
        scheduler: Scheduler,
        send: Callable[[SourceReport], None],
    ) -> None:
        self._name, self._settings = order.source, order.settings
        self._scheduler, self._send, self._start_s = scheduler, send, order.position
        self.source = make_source(order.settings)
        self._recorded, self._has_played = order.recorded, bool(order.heard_until or order.position)
        self.tagger = tagger
        self._encoder = scheduler.live_encoder if self.source.on_air else scheduler.file_encoder
        self.analyst = SourcePipeline(
            self.tagger,
            real_time=self.source.real_time,
            clips=order.clips,
            pauses=not self.source.on_air,
            heard_until=order.heard_until,
            position=order.position,
        )
        self.analyst.title_override = order.title
        self.outages = OutageTracker(
            order.source, time.time(), lambda o: send(messages.OutageChanged(o))
        )
        self._inlet = Inlet(self._request_turn, may_drop=self.source.endless)
        self._inlet.on_gap = self._record_gap
        self._status: tuple[Condition, str | None] = ("connecting", None)
        self._open_segment: Segment | None = None
        self._dropped_s, self._dropped_at = 0.0, -LOSING_S

    @property
    def backlog_s(self) -> float:
        """Return the seconds of audio that have arrived and are not yet analysed."""
        return self._inlet.seconds + self.analyst.held_s

    @property
    def encoder_need(self) -> float:
        return self.tagger.encoder_need

    def switch(self, model: Model) -> None:
        """Continue with another model, without a gap."""
        self.tagger.use(model)
        self._resume()  # the new model may have no encoder to wait for

    def take_patch(self) -> Patch:
        """Return the next audio for the slow encoder. Delivering its output ends any pause."""
        patch = self.tagger.take_patch()

        def deliver(output: Floats) -> None:
            patch.deliver(output)
            if self in self._scheduler.clients:
                self._send(messages.AudioEncoded(self._name, patch.seconds))
                self._resume()

        return patch._replace(deliver=deliver)

    async def run(self) -> None:
        """Play the source until it ends. Retry an endless source, such as a station, forever.

        Raises GenrestreamError if a source that is not endless, such as a file, fails.
        """
        delay = FIRST_RETRY_S
        try:
            if self._recorded:
                await self.source.recall(self._name, has_played=self._has_played)
            if self.source.waiting_reason:
                self._set_status("connecting", self.source.waiting_reason)
                await self.source.wait(0)
            while True:
                await self._scheduler.admit()
                position = self.tagger.position
                problem = await self._play_once()
                if self.tagger.position == position:
                    self._scheduler.refund_admission()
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
            self.outages.tick(time.time())

    def decode(self, *, last: bool = False) -> None:
        """Decode the audio that is waiting, for the next call of `analyse`."""
        takes_more = last or not self.analyst.is_unfinished  # or a fast file fills the memory
        self._arrival = Arrival(self._inlet.arrival, time.monotonic())
        self._decoded = decode_items(self._inlet.take() if takes_more else [])

    def analyse(self, *, last: bool = False) -> None:
        """Analyse the decoded audio and send the results. With `last`, end the open segments."""
        outcome = self.analyst.analyse(self._decoded, self._arrival, last)
        del self._decoded
        if outcome.received or outcome.span:
            self._heard_at = time.monotonic()
        if outcome.error and not self._fault.done():
            self._fault.set_exception(outcome.error)
        if self.analyst.held_s:  # a burst may be under way, or nothing more may come
            self._inlet.expect(0)
            self._request_turn_after(SETTLE_S / 3)
        elif outcome.span:
            self._inlet.expect(self.tagger.seconds_to_prediction)
        if self.encoder_need and not last:
            self._encoder.request_patch(self)
        elif self._inlet.due_since and not (last or self.analyst.is_unfinished):
            self._request_turn()  # for what arrived during a pause
        self._report(outcome)

    async def _play_once(self) -> str | None:
        """Connect and play until the source stops. Return the reason if it failed, or else None."""
        self._heard_at = time.monotonic()
        self._dead_air = DeadAirDetector(self._settings.dead_air_s)
        self._fault: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._turn_timer: asyncio.TimerHandle | None = None
        self._inlet.expect(0)
        self._scheduler.clients.add(self)
        playing = asyncio.create_task(self._play())
        try:
            await self._watch({playing, self._fault})
        except Exception as error:
            return self._describe_error(error)
        finally:
            self._fault.cancel()
            playing.cancel()
            self._request_turn_after(None)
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
                self._request_turn()
                await asyncio.sleep(DRAIN_S)

    def _resume(self) -> None:
        if self.analyst.is_paused:
            self.analyst.is_paused = False
            self._scheduler.request_turn(self, at_once=True)

    async def _watch(self, outcomes: set[asyncio.Future[None]]) -> None:
        """Wait until one of the futures ends, and raise its error if it has one.

        After `stall_s` without audio, raise GenrestreamError for an endless source, or only report
        the status "stalled" for any other source.
        """
        stall_s = self._settings.stall_s
        while True:
            timeout_s = max(stall_s - self._without_audio_s, 0.1)
            done, _ = await asyncio.wait(outcomes, timeout=timeout_s, return_when="FIRST_COMPLETED")
            if done:
                return done.pop().result()
            if self._without_audio_s >= stall_s:
                if self.source.endless:
                    raise GenrestreamError(f"no audio for {stall_s:g} s")
                self._set_status("stalled", f"no audio for {stall_s:g} s")
                self._heard_at = time.monotonic()

    @property
    def _without_audio_s(self) -> float:
        """Return how long the source has sent no audio, not counting waits that we caused."""
        if self.analyst.is_paused:
            return 0.0
        return (self._inlet.due_since or time.monotonic()) - self._heard_at

    def _record_gap(self, seconds: float, reason: str) -> None:
        """Record an outage of `seconds` that the source announced. It is not a stall."""
        self.decode()
        self.analyse()
        self.tagger.skip()
        self.outages.mark_down(printable(reason), time.time())
        self._heard_at = time.monotonic() + seconds

    def _describe_error(self, error: Exception) -> str:
        """Return an error's message for the user, and log the traceback of an unexpected error."""
        if isinstance(error, GenrestreamError):
            return str(error)
        # Our own bug must not stop the other sources. Its text may hold a URL, so is not logged.
        frames = "".join(traceback.format_tb(error.__traceback__))
        log.error("%s: unexpected %s\n%s", self._name, type(error).__name__, frames)
        return f"unexpected {type(error).__name__}: please report it, with the log"

    def _request_turn(self) -> None:
        self._scheduler.request_turn(self, at_once=self._inlet.full)

    def _request_turn_after(self, after_s: float | None) -> None:
        """Ask the scheduler, in `after_s` seconds, to analyse this source's waiting audio.

        This replaces any earlier delayed request. None only cancels that request.
        """
        if self._turn_timer:
            self._turn_timer.cancel()
        if after_s:
            self._turn_timer = asyncio.get_running_loop().call_later(after_s, self._request_turn)

    def _report(self, outcome: Outcome) -> None:
        """Send the messages that result from one analysis, and update the outage record."""
        if self._inlet.dropped_s > self._dropped_s:
            self._send(messages.AudioDropped(self._name, self._inlet.dropped_s - self._dropped_s))
            self._dropped_s, self._dropped_at = self._inlet.dropped_s, time.monotonic()
        if outcome.span:
            losing = time.monotonic() - self._dropped_at < LOSING_S
            self.outages.add_audio(outcome.span, time.time(), losing_audio=losing)
        if outcome.open_segment != self._open_segment:
            self._open_segment = outcome.open_segment
            self._send(messages.OpenSegment(self._name, outcome.open_segment, outcome.boundary))
        for clip in outcome.clips:
            self._send(messages.Clipped(clip))
        for event in outcome.events:
            if isinstance(event, Prediction):
                self._update_status(event)
                self._send(messages.Predicted(event))
            else:
                self._send(messages.SegmentEnded(event))

    def _update_status(self, prediction: Prediction) -> None:
        """Set the status to "dead_air" or "live", according to the newest prediction."""
        if reason := self._dead_air.follow(prediction):
            self._set_status("dead_air", reason)
        elif self._status[0] != "live":
            self._set_status("live", SOUND_IS_BACK if self._status[0] == "dead_air" else None)

    def _set_status(self, condition: Condition, reason: str | None) -> None:
        reason = reason and printable(reason)
        if condition == "stalled":
            self.outages.mark_down(reason or "", time.time())
        if (condition, reason) != self._status:
            self._status = (condition, reason)
            self._send(
                messages.StatusChanged(Status(self._name, datetime.now(UTC), condition, reason))
            )


async def try_station(settings: SourceSettings) -> str | None:
    """Play a station for a moment, and return the title that it sends, if any.

    Raises GenrestreamError if the station does not deliver audio.
    """
    parts: list[Part] = []
    arrived = asyncio.Event()
    inlet = Inlet(arrived.set, may_drop=False)
    playing = asyncio.create_task(make_source(settings).run(inlet))
    playing.add_done_callback(lambda _: arrived.set())
    timeout_s = min(settings.stall_s, 30)
    try:
        async with asyncio.timeout(timeout_s + TRIAL_S):
            while seconds_of(parts) < TRIAL_S:
                if playing.done() and not arrived.is_set():
                    playing.result()
                    raise GenrestreamError("the stream ended at once, with almost no audio")
                await arrived.wait()
                arrived.clear()
                decoded = decode_items(inlet.take())
                if decoded.error:
                    raise decoded.error
                parts += decoded.parts
    except TimeoutError as error:
        raise GenrestreamError(f"no audio for {timeout_s:g} s") from error
    finally:
        playing.cancel()
    return next((part.text for part in reversed(parts) if isinstance(part, Title)), None)
