"""Follows a stream step by step: its state, its tracks, and each track's genre."""

from collections import deque
from typing import NamedTuple

from ..audio import Floats
from ..descriptors import LEAST_STEPS, TEXTURE_STEPS
from ..descriptors.likeness import Likeness
from ..events import State
from ..manifold.gate import RECENT_STEPS, STATES
from ..manifold.model import Likelihood, Model
from .analysis import Analysis, rounded
from .steadiness import SteadyChoice, SteadyState
from .track import Track

GAP_STEPS = 2  # a second without sound may part two tracks
SILENCE_STEPS = 4  # anything shorter may be a rest or a breath
LONGEST_BREAK_STEPS = 20  # of talk or noise within one track
# The log odds of a change are summed over steps until they are enough (a CUSUM test).
CHANGE_ENOUGH, CHANGE_MOST_A_STEP = 20.0, 4.5
NOTICED_AFTER_STEPS = 4  # by when the odds begin to rise, this much of a new track has played
HINTED_CHANGE, HINT_STEPS = 0.5, 24  # after a gap, talk or a title, this is enough for a while
# A breakdown may pass for a new track. It was none if the old one is plainly back so soon.
RETURN_ODDS, RETURN_STEPS = -4.0, 120
ESTABLISHED_STEPS = 300  # a track this old that turns into another genre has been mixed out


class Tags(NamedTuple):
    """What a prediction and a segment both say."""

    state: State
    confidence: float = 0.0
    sure: bool = False
    genre: str | None = None
    style: str | None = None
    style_sure: bool = False
    bpm: float | None = None
    key: str | None = None


class Reading(NamedTuple):
    """What one step of music adds to the answer of its segment."""

    model: Model
    likelihood: Likelihood  # of the texture window
    start: int  # of that window, as a count of the stream's steps
    end: int
    bpm: float | None
    chroma: Floats  # of this step alone


class Estimate(NamedTuple):
    """After one step."""

    tags: Tags
    steps: int = 0  # of the window
    track_start: int | None = None  # the count of steps before the track, in music
    scores: dict[str, float] | None = None
    embedding: list[float] | None = None
    reading: Reading | None = None  # an estimate that stands for several steps repeats it


class Follower:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self.quiet_steps = 0
        self.reset()

    def reset(self) -> None:
        """Start again from nothing."""
        self._analysis.texture.reset()
        self._state = SteadyState()
        self._estimate = Estimate(Tags("warming"))
        self._retitled = False
        self._break_steps = self._hint_steps = 0
        self._end_track()

    def _end_track(self) -> None:
        self._track: Track | None = None
        self._previous: Track | None = None
        self._chromas: deque[Floats] = deque(maxlen=TEXTURE_STEPS)
        self._known: Tags | None = None  # of the track, when it became established
        self._genre, self._style = (SteadyChoice(self._analysis.model.threshold) for _ in range(2))
        self._style_of: int | None = None
        self._change, self._change_steps = 0.0, 0

    @property
    def state(self) -> State:
        return self._estimate.tags.state

    @property
    def catching_up(self) -> bool:
        """Whether the estimate still rests on what played before a hint of change."""
        return self._estimate.track_start is not None and self._analysis.texture.steps < LEAST_STEPS

    def use(self, model: Model) -> None:
        """Go on with another model. The track that is playing is judged anew."""
        self._analysis.use(model)
        self._previous = self._known = None
        if self._track:
            self._track.forget_evidence()
        tags = self._estimate.tags
        self._genre.renumber(tags.genre, model.genres)
        self._style_of = model.genres.index(tags.genre) if tags.genre in model.genres else None
        self._style.renumber(tags.style, model.style_names.get(tags.genre or "", ()))

    def retitle(self) -> None:
        """Another track may start during the step that is under way."""
        self._retitled = True

    def confirm_title(self, steps_ago: int) -> None:
        """Another track did start then, whatever the sound suggests."""
        start, self._previous = self._analysis.step.count - steps_ago, None
        if self._track and self._track.start < start - HINT_STEPS:
            self._start_track(steps_ago)

    def follow(self, sounding: bool) -> tuple[Estimate, list[float] | None]:
        """Take in the newest step. With the estimate come the states' chances in the latest 3 s."""
        texture = self._analysis.texture
        if not sounding:
            self.quiet_steps += 1
            if self.quiet_steps == SILENCE_STEPS:
                self.reset()
            if not texture.heard:
                steps = min(self.quiet_steps, SILENCE_STEPS)
                self._estimate = Estimate(Tags("silence", 1.0, True), steps)
            return self._estimate, None
        if self.quiet_steps >= GAP_STEPS or self._retitled:
            self._hint(0)
        self.quiet_steps, self._retitled = 0, False
        if texture.heard < LEAST_STEPS:
            self._estimate = Estimate(Tags("warming"), texture.heard)
            return self._estimate, None
        recent = texture.describe(RECENT_STEPS)
        chances = self._analysis.gate.chances(recent).tolist()
        state, chance = self._state.follow(chances)
        if STATES[state] == "music":
            self._follow_music(recent)
        else:
            self._follow_break(STATES[state], chance)
        return self._estimate, chances

    def _follow_break(self, state: State, chance: float) -> None:
        self._hint(min(self._analysis.texture.steps, LEAST_STEPS))
        self._break_steps += 1
        if self._break_steps == LONGEST_BREAK_STEPS:
            self._end_track()
        self._estimate = Estimate(Tags(state, chance, chance >= 0.5), RECENT_STEPS)

    def _follow_music(self, recent: Floats) -> None:
        texture, self._break_steps = self._analysis.texture, 0
        track = self._track or self._start_track(texture.steps)
        track.likeness.add(texture)
        self._chromas.append(self._analysis.chroma.read(texture))
        track.key.follow(self._chromas[-1])
        if steps_ago := track.novelty.follow():
            track, self._previous = self._start_track(steps_ago), None
        if texture.steps >= LEAST_STEPS:  # until then, the last estimate stands
            self._look_for_change(track, recent)
            self._estimate = self._judge()

    def _look_for_change(self, track: Track, recent: Floats) -> None:
        age = self._analysis.step.count - track.start
        hinted, self._hint_steps = self._hint_steps > 0, max(self._hint_steps - 1, 0)
        if self._previous and age < RETURN_STEPS:
            odds = self._previous.change(recent, track.likeness)
            if odds is not None and odds < RETURN_ODDS:
                return self._return_to(self._previous, track)
        if (odds := track.change(recent, track.likeness)) is None:
            return None
        self._change = max(self._change + min(odds, CHANGE_MOST_A_STEP), 0.0)
        self._change_steps = self._change_steps + 1 if self._change else 0
        if self._change >= CHANGE_ENOUGH or (hinted and odds > HINTED_CHANGE):
            self._start_track(max(self._change_steps + NOTICED_AFTER_STEPS, LEAST_STEPS))
            self._previous = track
        return None

    def _judge(self) -> Estimate:
        assert self._track
        analysis, track, model = self._analysis, self._track, self._analysis.model
        likelihood, posterior = track.judge()
        number, sure = self._genre.follow((posterior.scores * posterior.familiarity).tolist())
        styles, shares = model.styles(posterior, number)
        if number != self._style_of:
            self._style, self._style_of = SteadyChoice(model.threshold), number
        style, style_sure = self._style.follow(shares) if styles else (0, False)
        tags = Tags(
            state="music",
            confidence=posterior.scores[number].item() * posterior.familiarity,
            sure=sure,
            genre=model.genres[number],
            style=styles[style] if styles else None,
            style_sure=sure and style_sure,
            bpm=track.tempo.follow(analysis.bpm(), analysis.texture.steps),
            key=track.key.key,
        )
        if self._is_mixed_out(track, tags):
            self._start_track(TEXTURE_STEPS)
            return self._judge()
        scores = dict(zip(model.genres, rounded(posterior.tempered, 3), strict=True))
        embedding = rounded(model.shown_part(posterior.embedding), 5)
        steps, end = analysis.texture.steps, analysis.step.count
        reading = Reading(model, likelihood, end - steps, end, tags.bpm, self._chromas[-1])
        return Estimate(tags, steps, track.start, scores, embedding, reading)

    def _is_mixed_out(self, track: Track, tags: Tags) -> bool:
        """A long crossfade hides a change, until the evidence has outgrown the old answer."""
        if self._analysis.step.count - track.start < ESTABLISHED_STEPS or not self._known:
            self._known = tags if tags.sure else None
            return False
        known = self._known
        restyled = known.style_sure and tags.style_sure and tags.style != known.style
        return restyled or (tags.sure and tags.genre != known.genre)

    def _hint(self, kept_steps: int) -> None:
        if self._track:
            self._track.close_window()
        self._analysis.texture.resize(kept_steps)
        self._hint_steps = HINT_STEPS

    def _start_track(self, steps_ago: int) -> Track:
        texture, old = self._analysis.texture, self._track
        if old:
            old.close_window()
        texture.resize(min(steps_ago, texture.steps))
        texture.attend()
        likeness = old.likeness.fork() if old else Likeness(RECENT_STEPS)
        self._track = Track(self._analysis, self._analysis.step.count - steps_ago, likeness)
        for chroma in [*self._chromas][-steps_ago:] if steps_ago else ():
            self._track.key.follow(chroma)
        self._change, self._change_steps, self._hint_steps, self._known = 0.0, 0, 0, None
        return self._track

    def _return_to(self, previous: Track, interlude: Track) -> None:
        self._analysis.texture.resize(LEAST_STEPS)
        interlude.likeness.join(previous.likeness)
        previous.likeness = interlude.likeness
        self._track, self._previous = previous, None
        self._change, self._change_steps = 0.0, 0
