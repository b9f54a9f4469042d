"""Computes one answer for a whole file."""

from collections.abc import Iterable, Iterator

from ..audio import Floats
from ..descriptors import LEAST_STEPS, STEP_S, TEXTURE_STEPS
from ..errors import GenrestreamError
from ..events import Answer
from ..model.gate import RECENT_STEPS, STATES
from .analysis import Analysis, rounded
from .play import Play, Reading, tempo_and_key_sums


class TooShortError(GenrestreamError):
    """The error for audio that has too little sound to be classified."""

    def __init__(self) -> None:
        super().__init__(f"too short: a genre takes {LEAST_STEPS * STEP_S} s of sound")


def classify(blocks: Iterable[Floats], analysis: Analysis) -> Answer:
    """Return one answer for all the blocks of 16 kHz mono audio. `analysis` must be unused.

    `analysis` reads the audio in windows of 30 s, and each window counts in proportion to the music
    in it. Raises TooShortError if there is less than 2.5 s of audio, or of sound that is music.
    """
    play, model, reading, music_before = Play(0), analysis.model, None, 0.0
    for reading in _read_windows(blocks, analysis, play):
        play.evidence(model).add(reading.likelihood, play.chances[0] - music_before)
        music_before = play.chances[0]

    chances, no_scores = play.chances, dict.fromkeys(model.genres, 0.0)
    if analysis.step.count < LEAST_STEPS:
        raise TooShortError
    if not chances.any():
        return Answer("silence", None, 1.0, True, no_scores, model=model.name)
    if (state := STATES[chances.argmax()]) != "music":
        confidence = float(chances.max() / chances.sum())
        sure = confidence >= 0.5
        return Answer(state, None, round(confidence, 3), sure, no_scores, model=model.name)
    if not reading:
        raise TooShortError
    tags = play.tags(analysis.bpm_range, reading)
    scores = rounded(play.evidence(model).posterior().display_scores, 3)
    return Answer(
        scores=dict(zip(model.genres, scores, strict=True)), model=model.name, **tags._asdict()
    )


def _read_windows(blocks: Iterable[Floats], analysis: Analysis, play: Play) -> Iterator[Reading]:
    """Add each step's sound to `play`, and yield the genre model's output for each 30 s window."""
    texture = analysis.texture
    for _ in analysis.sounding_steps(blocks):
        sound = analysis.step_sound(sounding=True)
        assert sound
        # The gate's first few windows are short, and so count for less.
        weight = min(texture.heard / RECENT_STEPS, 1) ** 2
        play.add_sound(tempo_and_key_sums(sound), weight * sound.chances)
        if texture.steps == TEXTURE_STEPS:
            yield analysis.read()
            texture.resize(0)
    if texture.steps >= LEAST_STEPS:
        yield analysis.read()
