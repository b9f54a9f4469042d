"""The streaming classifier, as a state machine without I/O.

Compiles or loads every kernel at the start, so that live audio never waits for one.
"""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from .. import defaults
from ..audio import SAMPLE_RATE_HZ
from ..audio.conversion import Converter
from ..descriptors import STEP_S, Texture
from ..descriptors.families.encoded import Patch
from ..descriptors.tempo import PULSE_WIDTH, find_tempo, nearby_tempo
from ..events import Prediction, Segment
from ..model.confidence import softmax
from ..model.gate import Gate
from ..model.genre_model import Model, load_model
from ..model.track_model import bundled_track_model
from .analysis import Analysis
from .clock import Clock, Moment
from .live import Estimate, LiveEstimator
from .play import StepEntry
from .segments import Segmenter
from .titles import Takeover, Titles


class Tagger:
    """Names the genre of one stream.

    `model` is a bundled model's name, a model file, or a loaded Model that several taggers share.
    Anything quieter than `silence_db` (RMS, from full scale) is silence, and `bpm` stays within
    `bpm_range`. Unusable values and models raise GenrestreamError.

    With `defer_encoder`, `feed` never runs a costly encoder. The caller watches `encoder_need`,
    and runs the patches from `take_patch` when it has time.
    """

    def __init__(
        self,
        model: str | Path | Model = defaults.MODEL,
        sample_rate: int = SAMPLE_RATE_HZ,
        *,
        source: str = "audio",
        silence_db: float = defaults.SILENCE_DB,
        bpm_range: tuple[float, float] = defaults.BPM_RANGE,
        gate: Gate | None = None,
        defer_encoder: bool = False,
    ) -> None:
        self.model = load_model(model)
        self.source = source
        self._converter = Converter(sample_rate)
        self._analysis = Analysis(
            self.model, gate, silence_db, bpm_range, live=True, deferred=defer_encoder
        )
        self._segmenter = Segmenter(source, bpm_range)
        self._follower = LiveEstimator(
            self._analysis, bundled_track_model(), self._segmenter.play_since
        )
        self._titles = Titles()
        self._shown_title: str | None = None
        self._clock = Clock(datetime.now(UTC))
        self._last: Moment | None = None  # the end of the last step, if the audio runs on from it

    def feed(
        self, samples: ArrayLike, *, time: datetime | None = None
    ) -> list[Prediction | Segment]:
        """Analyse a block of any size: float or integer, mono or shaped (frames, channels).

        Returns a Prediction for each 0.5 s of audio, and any Segment that has ended. `time` is
        when the block's last sample was heard. Without it, time runs on with the audio from
        the last one given, or from when the tagger was made. A segment lasts as long as its
        audio, so it ends where `time` shows a gap, or a clock that was set.
        """
        mono = self._converter.convert(samples)
        events: list[Prediction | Segment] = []
        if not len(mono):
            return events
        if time is not None:
            before = self.now
            end = Moment(self.position + len(mono) / SAMPLE_RATE_HZ, time.astimezone(UTC))
            if self._clock.tell(self.position, end) and self._last:
                events += self._finish(before)
        if not self._last:
            self._last = self.now
            self._segmenter.begin(self._last)
        for sounding in self._analysis.advance(mono):
            title_cues = self._titles.step()
            entry, self._last = StepEntry(self._last, self._titles.shown), self.now
            estimate = self._follower.follow(entry, sounding, title_cues)
            self._follow_titles()
            events += self._segmenter.add(entry, estimate.tags.state, self._follower.filter)
            events.append(self._prediction(estimate, self._last))
        return events

    def set_title(self, title: str | None) -> list[Segment]:
        """Say what plays from the next sample on. A new title that lasts starts a new track.

        The result is always empty: `feed` returns the old track's segment once that is settled.
        """
        self._titles.show(title, is_late_in_step=self.seconds_to_prediction < STEP_S / 2)
        return []

    def set_advert(self, advert: bool) -> list[Segment]:
        """Say whether an advert plays from the next sample on. That ends the open segment."""
        if advert == self._segmenter.advert:
            return []
        segments, self._segmenter.advert = self._finish(self.now), advert
        return segments

    def skip(self) -> None:
        """Some audio is missing here. However little, the next `time` ends the open segment."""
        self._clock.stop()

    def use(self, model: Model) -> None:
        """Go on without a gap with another model, which may differ in its encoders."""
        self.model = model
        self._analysis.use(model)

    def flush(self) -> list[Segment]:
        """End the open segment, at the stream's end or a break in it. Feeding may go on after."""
        segments = self._finish(self.now)
        self.texture.reset()
        self._follower.reset()
        self._segmenter.reset()
        self._clock.stop()
        self._titles = Titles()
        return segments

    @property
    def encoder_need(self) -> float:
        """How much a deferred encoder is needed. It is zero unless music has a patch due."""
        family = self.texture.deferred_family
        return family.need if family and self._follower.estimate.tags.state == "music" else 0.0

    def take_patch(self) -> Patch:
        """Hand out the patch that is due."""
        assert self.texture.deferred_family
        return self.texture.deferred_family.take_patch()

    @property
    def open_segment(self) -> Segment | None:
        """The unfinished segment, as it would be if it ended at the last prediction."""
        return self._last and self._segmenter.peek(self._last)

    @property
    def turn(self) -> datetime | None:
        """Where, within the open segment, a track began that may yet prove to be none."""
        return self._segmenter.turn

    @property
    def texture(self) -> Texture:
        return self._analysis.texture

    @property
    def position(self) -> float:
        """Seconds of audio so far."""
        return self._analysis.step.received / SAMPLE_RATE_HZ

    @property
    def seconds_to_prediction(self) -> float:
        """How much more audio the next prediction needs."""
        return self._analysis.step.missing / SAMPLE_RATE_HZ

    @property
    def now(self) -> Moment:
        """Where the audio so far ends, as segments count it."""
        return Moment(round(self.position, 3), self._clock.time_at(self.position))

    def _follow_titles(self, *, ending: bool = False) -> None:
        found = self._follower.filter
        for verdict in self._titles.verdicts(ending=ending):
            if found and isinstance(verdict, Takeover):
                found.require_start(*verdict)
            elif found:
                found.rule_out_start(*verdict)

    def _finish(self, now: Moment) -> list[Segment]:
        self._follow_titles(ending=True)
        self._last = None
        self._follower.restart()
        return self._segmenter.finish(now)

    def _prediction(self, estimate: Estimate, now: Moment) -> Prediction:
        genres, step, tags = self.model.genres, self._analysis.step, estimate.tags
        if not (tags.genre and self._titles.is_fresh):  # it must not stand under the old genre
            self._shown_title = self._titles.text
        return Prediction(
            source=self.source,
            time=self._clock.arrival_of(self.position),
            position=now.position,
            window=estimate.steps * STEP_S,
            state=tags.state,
            genre=tags.genre,
            confidence=round(tags.confidence, 3),
            sure=tags.sure,
            scores=dict(estimate.scores or dict.fromkeys(genres, 0.0)),
            embedding=tuple(estimate.embedding or ()),
            bpm=tags.bpm,
            level_db=round(step.level_db, 1),
            peak_db=round(step.peak_db, 1),
            title=self._shown_title,
            style=tags.style,
            style_sure=tags.style_sure,
            key=tags.key,
            advert=self._segmenter.advert,
            track_start=None if estimate.track_start is None else estimate.track_start * STEP_S,
        )


def warm_up(model: Model) -> None:
    Tagger(model).feed(np.random.default_rng(0).normal(0, 0.1, (3 * SAMPLE_RATE_HZ, 2)))
    # Noise has no genre, key or tempo, so it does not reach these.
    softmax(np.zeros(1), 1.0)
    softmax(np.zeros(1, np.float32), 1.0)
    find_tempo(np.zeros(PULSE_WIDTH), 1)
    nearby_tempo(np.zeros(PULSE_WIDTH), 1, 120.0)
