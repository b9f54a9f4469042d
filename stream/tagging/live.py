"""Computes the live prediction every half second, and keeps its genre, tempo and key steady."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from ..descriptors import LEAST_STEPS, TEXTURE_STEPS
from ..descriptors.families.rhythm import Rhythm
from ..descriptors.tempo import PULSE_WIDTH, find_tempo, fold_tempo, follow_tempo
from ..events import KEYS
from ..model.cues import TitleCues
from ..model.evidence import bundled_certainty
from ..model.gate import RECENT_STEPS, STATES
from ..model.track_model import Item, TrackFilter, TrackModel
from .analysis import SILENCE_STEPS, Analysis, rounded
from .play import Play, StepEntry, Tags, tempo_and_key_sums

REVIEW_STEPS = 4  # the tempo and the key are recomputed this often
# An intro often misleads. So a tempo is first shown after 7 s if it leads clearly, and otherwise
# after 50 s. These values trade the wait against later jumps, which tools/measure_log.py counts.
SOONEST_TEMPO_STEPS, CLEAR_LEAD, LATEST_TEMPO_STEPS = 14, 0.4, 90
SAME_OCTAVES = 0.03  # two measurements that are this close are the same tempo
FADER_OCTAVES = 0.15  # the range of a DJ's pitch fader
JUMP_LEAD = 16.0  # the tempo jumps when another tempo's lead in successive reviews adds up to this
MOST_DRIFT = 1.02  # the largest ratio by which the tempo follows a fader in one review
KEY_LEAD = 2.0  # another key takes over when it is this many times as likely
ADOPTED_CHANCE = 0.8  # the prediction moves to another item only when that item is this likely
SAME_START_STEPS = 40  # a boundary in a crossfade can move this far as more audio arrives
KEPT_SHARE = 0.85  # of the evidence after each 30 s, so that a track whose end was missed fades out
TALK_READING_STEPS = 8  # speech and noise get a genre reading this often, in case they are music


class SteadyChoice:
    """A choice among genres or styles, with hysteresis so that the choice does not flicker."""

    def __init__(self) -> None:
        self._sure_of: str | None = None

    def follow(
        self,
        names: Sequence[str],
        confidences: Sequence[float],
        to_become: float,
        to_stay: float,
        lead: float,
    ) -> tuple[int, bool]:
        """Take the newest confidences, and return the chosen index and whether the choice is sure.

        A choice becomes sure at the confidence `to_become`. It stays sure until it falls below
        `to_stay`, or until another name's confidence is more than `lead` times as high.
        """
        highest = max(confidences)
        if self._sure_of in names:
            held = names.index(self._sure_of)
            if confidences[held] >= max(to_stay, highest / lead):
                return held, True
        best, is_sure = confidences.index(highest), highest >= to_become
        self._sure_of = names[best] if is_sure else None
        return best, is_sure


class _SteadyTempo:
    """The tempo that is shown for one track.

    The tempo follows a pitch fader at once, but jumps only after the whole play has indicated
    another tempo for some time.
    """

    def __init__(self, previous: "_SteadyTempo | None" = None) -> None:
        """Start with the `previous` track's tempo, which stays until this track contradicts it."""
        self._bpm: float | None = previous._bpm if previous else None
        self._shown: float | None = None  # `_bpm`, in the octave for the style and BPM range
        self._style: str | None = None
        # The tempo is confirmed once it was measured in this track, not taken from the last one.
        self._is_confirmed, self._rival_lead, self._review_due = False, 0.0, 0

    def follow(self, play: Play, analysis: Analysis, sure_style: str | None) -> float | None:
        """Return the BPM to show, or None. The tempo is measured again every 2 s.

        `sure_style` is the track's style if the model is sure of it. It helps to choose between a
        tempo and its half or double.
        """
        self._style = sure_style or self._style
        if analysis.step.count >= self._review_due:
            self._review_due = analysis.step.count + REVIEW_STEPS
            if play.steps >= SOONEST_TEMPO_STEPS:
                self._review(play)
            if self._bpm and self._is_confirmed:
                pulse = analysis.texture.sums(Rhythm)[:PULSE_WIDTH]
                drifted = follow_tempo(pulse, analysis.texture.steps, self._bpm)
                self._bpm = min(max(drifted, self._bpm / MOST_DRIFT), self._bpm * MOST_DRIFT)
            self._shown = self._bpm and fold_tempo(self._bpm, self._style, analysis.bpm_range)
        return self._shown

    def _review(self, play: Play) -> None:
        """Measure the whole play's tempo, and confirm, replace or drop the current tempo."""
        tempo = find_tempo(play.pulse, play.steps)
        octaves = math.log2(tempo.bpm / self._bpm) if tempo and self._bpm else math.nan
        is_same = abs(math.remainder(octaves, 1)) <= SAME_OCTAVES
        if self._is_confirmed:
            rival = tempo if abs(octaves) > FADER_OCTAVES else None
            self._rival_lead = self._rival_lead + rival.lead if rival else 0
            if rival and self._rival_lead >= JUMP_LEAD:
                self._bpm, self._rival_lead = rival.bpm, 0
        elif tempo and (tempo.lead >= CLEAR_LEAD or play.steps >= LATEST_TEMPO_STEPS):
            self._bpm, self._is_confirmed = self._bpm if is_same else tempo.bpm, True
        elif not is_same:
            self._bpm = None


class _SteadyKey:
    """The musical key that is shown for one track. Only a much likelier key replaces it."""

    def __init__(self) -> None:
        self._key: int | None = None
        self._review_due = 0

    def follow(self, play: Play, count: int) -> str | None:
        """Return the key's name at step number `count`. The key is measured again every 2 s."""
        if count >= self._review_due:
            self._review_due, chances = count + REVIEW_STEPS, play.key_chances()
            if chances is not None:
                held = 0 if self._key is None else chances[self._key]
                self._key = int(chances.argmax()) if chances.max() >= KEY_LEAD * held else self._key
        return None if self._key is None else KEYS[self._key]


class Estimate(NamedTuple):
    """The result of the live analysis after a 0.5 s step, from which a Prediction is made."""

    tags: Tags
    steps: int = 0  # the texture window's length
    track_start: int | None = None  # the number of steps before the track; None unless music
    scores: dict[str, float] | None = None
    embedding: list[float] | None = None


class LiveEstimator:
    """The estimator of what one stream is playing now.

    A `TrackFilter` divides the sound into items, such as songs and periods of talk. The estimator
    follows the newest likely item, and computes its genre, tempo and key from all its audio so far.
    """

    def __init__(
        self, analysis: Analysis, tracks: TrackModel, play_since: Callable[[int], Play]
    ) -> None:
        """Take `play_since`, a function that returns the totals from a given step until now."""
        self._analysis, self._tracks, self._play_since = analysis, tracks, play_since
        self.reset()

    def reset(self) -> None:
        """Forget all earlier audio, including the genre, tempo and key that were shown."""
        self.estimate = Estimate(Tags("warming"))
        self._genre, self._style = SteadyChoice(), SteadyChoice()
        self._tempo, self._key = _SteadyTempo(), _SteadyKey()
        self.restart()

    def restart(self) -> None:
        """Treat the next step as the start of a new track or talk, even if the sound continues."""
        self.filter: TrackFilter | None = None
        self._item: Item | None = None
        self._play, self._reading_due = Play(0), 0

    def follow(self, entry: StepEntry, sounding: bool, title: TitleCues) -> Estimate:
        """Analyse the newest step, write its measurements to `entry`, and return the estimate."""
        self.estimate = self._estimate(entry, sounding, title) or self.estimate
        return self.estimate

    def _estimate(self, entry: StepEntry, sounding: bool, title: TitleCues) -> Estimate | None:
        """Return a new estimate, or None if the previous estimate should be repeated.

        An estimate is repeated in a short rest, and until a new track has enough audio for a genre.
        """
        analysis, texture = self._analysis, self._analysis.texture
        if not (sound := analysis.step_sound(sounding)):
            self.reset()
            steps = min(analysis.quiet_steps, SILENCE_STEPS)
            return None if sounding else Estimate(Tags("silence", 1.0, True), steps)
        self.filter = self.filter or TrackFilter(self._tracks, analysis.step.count - 1)
        self.filter.add(sound, title)
        if not sounding:
            return None
        entry.chances, entry.sums = sound.chances, tempo_and_key_sums(sound)
        if texture.heard < LEAST_STEPS:
            return Estimate(Tags("warming"), texture.heard)
        item = self._follow_items(self.filter)
        is_due = item.state == "music" or analysis.step.count >= self._reading_due
        if texture.steps >= LEAST_STEPS and is_due:
            entry.reading = analysis.read()
            self._reading_due = analysis.step.count + TALK_READING_STEPS
        self._play.add(entry)
        if (state := self._play.checked_state(item.state)) != "music":
            chance = sound.chances[STATES.index(state)].item()
            return Estimate(Tags(state, chance, chance >= 0.5), RECENT_STEPS)
        return entry.reading and self._music_estimate(item)

    def _follow_items(self, track_filter: TrackFilter) -> Item:
        """Return the track, talk or noise that is playing now, and start a new play if it changed.

        The current one is kept while `track_filter` is uncertain, or has only adjusted its start.
        """
        old, new = self._item, track_filter.items[-1]
        if old:
            nearest = min(track_filter.items, key=lambda item: abs(item.start - old.start))
            is_same = nearest is new and abs(new.start - old.start) <= SAME_START_STEPS
            if track_filter.chance < ADOPTED_CHANCE or (is_same and new.state == old.state):
                return old
        texture = self._analysis.texture
        texture.resize(min(self._analysis.step.count - new.start, TEXTURE_STEPS))
        if old and new.start > old.start:
            texture.start_new_sound()
        self._item, self._play = new, self._play_since(new.start)
        self._tempo = _SteadyTempo(self._tempo if old and old.state == "music" else None)
        self._key = _SteadyKey()
        return new

    def _music_estimate(self, item: Item) -> Estimate:
        """Return the genre, style, tempo and key of the music that is playing now."""
        analysis, model, play = self._analysis, self._analysis.model, self._play
        if analysis.step.count % TEXTURE_STEPS == 0:
            play.fade(KEPT_SHARE)
        posterior = play.evidence(model).posterior()
        confidences = (posterior.scores * posterior.familiarity).tolist()
        to_become, *to_hold = _sureness_limits(model.threshold)
        number, sure = self._genre.follow(model.genres, confidences, to_become, *to_hold)
        styles, shares = model.styles(posterior, number)
        style, style_sure = None, False
        if styles:
            index, style_sure = self._style.follow(styles, shares, model.threshold, *to_hold)
            style, style_sure = styles[index], style_sure and sure
        tags = Tags(
            state="music",
            confidence=confidences[number],
            sure=sure,
            genre=model.genres[number],
            style=style,
            style_sure=style_sure,
            bpm=self._tempo.follow(play, analysis, style if style_sure else None),
            key=self._key.follow(play, analysis.step.count),
        )
        scores = dict(zip(model.genres, rounded(posterior.display_scores, 3), strict=True))
        embedding = rounded(model.leading_coordinates(posterior.embedding), 5)
        return Estimate(tags, analysis.texture.steps, item.start, scores, embedding)


@cache
def _sureness_limits(threshold: float) -> tuple[float, ...]:
    """Return `SteadyChoice.follow`'s limits, given the confidence at which a model is sure."""
    certainty = bundled_certainty()
    return (*certainty.thresholds(threshold), certainty.lead.item())
