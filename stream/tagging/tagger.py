"""The streaming classifier, as a state machine without I/O."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from .. import defaults
from ..audio import SAMPLE_RATE_HZ
from ..audio.conversion import Converter
from ..descriptors import STEP_S, Texture
from ..descriptors.families.encoded import Patch
from ..descriptors.tempo import PULSE_WIDTH, find_tempo, follow_tempo
from ..errors import GenrestreamError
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
from .titles import Takeover, TitleJudge, TitleTracker


class Tagger:
    """A classifier for one audio stream: pass samples to `feed`, and get events back.

    A tagger does no I/O after it has loaded its model, and must be used by one thread at a time.

    `model` is a bundled model's name, a model file's path, or another tagger's `model`, which the
    two then share. `sample_rate` is the rate of the samples in Hz, and `source` is the stream's
    name in the events. Audio below `silence_db` (RMS, in dB relative to full scale) is silence. The
    tempo is doubled or halved to bring it into `bpm_range`. `gate` replaces the bundled model that
    tells music, speech and noise apart.

    With `defer_encoder`, `feed` never runs a slow neural encoder, such as Whisper. The caller
    instead watches `encoder_need`, and encodes the audio from `take_patch` when it has time.

    Raises GenrestreamError if the model cannot be loaded, or if `sample_rate`, `silence_db` or
    `bpm_range` is out of range.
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
        self._estimator = LiveEstimator(
            self._analysis, bundled_track_model(), self._segmenter.play_since
        )
        self._titles = TitleTracker()
        self._title_judge = TitleJudge(self._titles)
        self._shown_title: str | None = None
        self._clock = Clock(datetime.now(UTC))
        self._step_end: Moment | None = None  # the last step's end; None while no segment is open

    def feed(
        self, samples: ArrayLike, *, time: datetime | None = None
    ) -> list[Prediction | Segment]:
        """Analyse a block of samples, and return the new events in order.

        The events are one Prediction for each 0.5 s of audio, and each Segment whose end has become
        final, which can take up to a minute. Samples are floats with a full scale of 1, or
        integers, shaped (samples,) or (samples, channels). The sizes of the blocks never change the
        results.

        `time` is the clock time of the block's last sample. Without `time`, the events' times
        advance with the audio, from the last time given or from the tagger's creation. If `time`
        shows a gap of more than 5 s, or a clock that was set back, the open segments end.

        Raises GenrestreamError if the array's type or shape is not that of audio samples.
        """
        mono = self._converter.convert(samples)
        events: list[Prediction | Segment] = []
        if not len(mono):
            return events
        if time is not None:
            before = self.now
            end = Moment(self.position + len(mono) / SAMPLE_RATE_HZ, time.astimezone(UTC))
            if self._clock.report(self.position, end) and self._step_end:
                events += self._finish(before)
        if not self._step_end:
            self._step_end = self.now
            self._segmenter.begin(self._step_end)
        for sounding in self._analysis.advance(mono):
            title_cues = self._titles.step()
            if (title := self._titles.shown) and title.steps == 1:
                self._title_judge.add(title)
            entry, self._step_end = StepEntry(self._step_end, title), self.now
            estimate = self._estimator.follow(entry, sounding, title_cues)
            self._apply_title_verdicts()
            events += self._segmenter.add(entry, estimate.tags.state, self._estimator.filter)
            events.append(self._prediction(estimate, self._step_end))
        return events

    def set_title(self, title: str | None) -> list[Segment]:
        """Set the title of the audio from the next sample on, or clear the title with None.

        A new title that stays long enough starts a new track. The result is always an empty list,
        because `feed` returns the previous track's segment later, when its end is final.

        Raises GenrestreamError if `title` is neither a string nor None.
        """
        if not isinstance(title, str | None):
            raise GenrestreamError(f"a title must be a string or None, not {type(title).__name__}")
        self._titles.show(title, is_late_in_step=self.seconds_to_prediction < STEP_S / 2)
        return []

    def set_advert(self, advert: bool) -> list[Segment]:
        """Set whether the audio from the next sample on is an advert.

        If the value changes, end the open segments and return them. Otherwise return an empty list.
        """
        if advert == self._segmenter.advert:
            return []
        segments, self._segmenter.advert = self._finish(self.now), advert
        return segments

    def skip(self) -> None:
        """Mark a gap of any length in the audio. The next `feed` with `time` ends the segment."""
        self._clock.stop()

    def use(self, model: Model) -> None:
        """Switch to another model without a gap.

        The new model must use the same descriptors as the old one, apart from its neural encoders.
        """
        self.model = model
        self._analysis.use(model)

    def flush(self) -> list[Segment]:
        """End the open segments and return them, and clear the title.

        Call `flush` at the end of the audio, and at every break in it. You may feed more audio
        afterwards, and `position` then continues to count.
        """
        segments = self._finish(self.now)
        self.texture.reset()
        self._estimator.reset()
        self._segmenter.reset()
        self._clock.stop()
        self._titles = TitleTracker()
        self._title_judge = TitleJudge(self._titles)
        return segments

    @property
    def encoder_need(self) -> float:
        """Return how urgently this stream needs the slow encoder that `defer_encoder` left to you.

        A higher value is more urgent. It is zero unless music is playing and a piece of its audio
        is due to be encoded.
        """
        family = self.texture.deferred_family
        return (
            family.patch_priority
            if family and self._estimator.estimate.tags.state == "music"
            else 0.0
        )

    def take_patch(self) -> Patch:
        """Return the next piece of audio for the slow encoder. `encoder_need` must be above zero.

        Call the result's `encode`, and pass the output to its `deliver`.
        """
        assert self.texture.deferred_family
        return self.texture.deferred_family.take_patch()

    @property
    def open_segment(self) -> Segment | None:
        """Return the oldest unfinished segment, up to the latest prediction, or None.

        The segment's end may move to an earlier time when a boundary becomes final.
        """
        return self._step_end and self._segmenter.peek(self._step_end)

    @property
    def tentative_boundary(self) -> datetime | None:
        """Return the time within the open segment at which a new track may have begun, or None."""
        return self._segmenter.tentative_boundary

    @property
    def texture(self) -> Texture:
        """Return the stream's texture window, which holds the descriptors of the latest audio."""
        return self._analysis.texture

    @property
    def position(self) -> float:
        """Return the number of seconds of audio that the tagger has received."""
        return self._analysis.step.received / SAMPLE_RATE_HZ

    @property
    def seconds_to_prediction(self) -> float:
        """Return how many more seconds of audio the next prediction needs."""
        return self._analysis.step.missing / SAMPLE_RATE_HZ

    @property
    def now(self) -> Moment:
        """Return the position and the clock time of the end of the audio so far."""
        return Moment(round(self.position, 3), self._clock.time_at(self.position))

    def _apply_title_verdicts(self, *, ending: bool = False) -> None:
        """Tell the boundary search where the titles have proved or ruled out a track's start."""
        track_filter = self._estimator.filter
        for verdict in self._title_judge.verdicts(ending=ending):
            if track_filter and isinstance(verdict, Takeover):
                track_filter.require_start(*verdict)
            elif track_filter:
                track_filter.rule_out_start(*verdict)

    def _finish(self, now: Moment) -> list[Segment]:
        """End the open segments at `now` and return them. The next step begins a new segment."""
        self._apply_title_verdicts(ending=True)
        self._step_end = None
        self._estimator.restart()
        return self._segmenter.finish(now)

    def _prediction(self, estimate: Estimate, now: Moment) -> Prediction:
        genres, step, tags = self.model.genres, self._analysis.step, estimate.tags
        if not (tags.genre and self._titles.is_fresh):  # never show a new title with the old genre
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
    """Compile or load every kernel that tagging with this model needs, so audio never waits."""
    (tagger := Tagger(model)).feed(np.random.default_rng(0).normal(0, 0.1, (3 * SAMPLE_RATE_HZ, 2)))
    tagger.feed(np.zeros(1))  # mono audio has a kernel of its own
    # Noise has no genre, key or tempo, so it does not reach these kernels. A test checks the list.
    softmax(np.zeros(1), 1.0)
    softmax(np.zeros(1, np.float32), 1.0)
    find_tempo(np.zeros(PULSE_WIDTH), 1)
    follow_tempo(np.zeros(PULSE_WIDTH), 1, 120.0)
