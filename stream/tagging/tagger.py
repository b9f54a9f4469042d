"""The streaming classifier, as a state machine without I/O."""

from collections import deque
from datetime import UTC, datetime, timedelta
from pathlib import Path

from numpy.typing import ArrayLike

from .. import defaults
from ..audio import SAMPLE_RATE_HZ
from ..audio.conversion import Converter
from ..descriptors import STEP_S
from ..events import Prediction, Segment
from ..manifold.gate import Gate
from ..manifold.model import Model
from .ear import Ear
from .follower import Follower, Opinion
from .segments import Moment, Segmenter

# Some stations alternate the song's title with their slogan. A title shown this recently is
# no sign of a new track.
TITLE_MEMORY_S = 60.0
JITTER = timedelta(minutes=1)  # a step back in time of less than this is not a clock being set


class Tagger:
    """Names the genre of one stream.

    `model` is a bundled model's name, a model file, or a loaded Model that several taggers share.
    Anything quieter than `silence_db` (RMS, from full scale) is silence, and `bpm` stays within
    `bpm_range`. Unusable values and models raise GenrestreamError.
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
    ) -> None:
        self.model = model if isinstance(model, Model) else Model.load(model)
        self.source = source
        self._converter = Converter(sample_rate)
        self._ear = Ear(self.model, gate, silence_db, bpm_range)
        self._follower = Follower(self._ear)
        self._segmenter = Segmenter(source, self.model)
        self._title: str | None = None
        self._old_titles: deque[tuple[str | None, float]] = deque(maxlen=8)
        self._clock = Moment(0.0, datetime.now(UTC))  # one position whose time is known
        self._last: Moment | None = None  # the end of the last step, if the audio runs on from it
        self._latest_time = self._clock.time - 2 * JITTER

    def feed(
        self, samples: ArrayLike, *, time: datetime | None = None
    ) -> list[Prediction | Segment]:
        """Analyse a block of any size: float or integer, mono or shaped (frames, channels).

        Returns a Prediction for each 0.5 s of audio, and any Segment that has ended. `time` is
        when the block's last sample was heard. Without it, time runs on with the audio from
        the last one given, or from when the tagger was made.
        """
        mono = self._converter.convert(samples)
        if time is not None:
            self._clock = Moment(self.position + len(mono) / SAMPLE_RATE_HZ, time.astimezone(UTC))
        start = self._last or self._now()
        events: list[Prediction | Segment] = []
        for _ in self._ear.step.advance(mono):
            opinion, glimpse = self._follower.follow()
            quiet = self._follower.quiet_steps > 0
            events += self._segmenter.add(start, opinion, glimpse, quiet=quiet)
            start = self._now()
            events.append(self._prediction(opinion, start))
        self._last = start
        return events

    def set_title(self, title: str | None) -> list[Segment]:
        """Say what plays from the next sample on. A new title starts a new track."""
        if title == self._title:
            return []
        old, self._title = self._title, title
        recent = [
            text for text, ended in self._old_titles if self.position - ended < TITLE_MEMORY_S
        ]
        self._old_titles.append((old, self.position))
        if title is None or title in recent:
            return []
        if old is not None:
            self._follower.retitle()
        return self._segmenter.retitle(title, self._last or self._now())

    def flush(self) -> list[Segment]:
        """End the open segment, at the stream's end or a break in it. Feeding may go on after."""
        self._follower.forget()
        segments = self._segmenter.finish(self._now())
        self._last = self._title = None
        self._old_titles.clear()
        return segments

    @property
    def open_segment(self) -> Segment | None:
        """The unfinished segment, as it would be if it ended at the last prediction."""
        return self._last and self._segmenter.peek(self._last)

    @property
    def position(self) -> float:
        """Seconds of audio so far."""
        return self._ear.step.received / SAMPLE_RATE_HZ

    @property
    def seconds_to_prediction(self) -> float:
        """How much more audio the next prediction needs."""
        return self._ear.step.missing / SAMPLE_RATE_HZ

    def _now(self) -> Moment:
        time = self._clock.time + timedelta(seconds=self.position - self._clock.position)
        if not self._latest_time - JITTER < time <= self._latest_time:
            self._latest_time = time
        return Moment(round(self.position, 3), self._latest_time)

    def _prediction(self, opinion: Opinion, now: Moment) -> Prediction:
        genres, step = self.model.genres, self._ear.step
        scores = opinion.scores or [0.0] * len(genres)
        return Prediction(
            source=self.source,
            time=now.time,
            position=now.position,
            window=opinion.steps * STEP_S,
            state=opinion.state,
            genre=None if opinion.genre is None else genres[opinion.genre],
            confidence=round(opinion.confidence, 3),
            sure=opinion.confidence >= self.model.threshold,
            scores=dict(zip(genres, scores, strict=True)),
            embedding=tuple(opinion.embedding or ()),
            bpm=opinion.bpm,
            level_db=round(step.level_db, 1),
            peak_db=round(step.peak_db, 1),
            title=self._title,
        )
