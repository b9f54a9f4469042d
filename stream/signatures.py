"""Decides whether two plays sound like the same recording.

A signature is a segment's mean chroma: how much each of the twelve notes sounds in each of five
pitch ranges, as 60 signed bytes. Histories store signatures, so this layout must not change.
`tools/measure_signatures.py` measures how often this module decides correctly.
"""

import math
from typing import NamedTuple

import numpy as np

from .audio import Floats

REGISTERS, NOTES = 5, 12
SAME_TEMPO_OCTAVES = 0.05  # 3.5%, since stations speed songs up by as much as 3%
SPED_UP_OCTAVES = 0.01  # beyond this change of tempo, the notes may have moved by a semitone
# Cosines between signatures. Different songs seldom reach SAME_NOTES, even in the same key, and
# two plays of one song seldom fall below OTHER_NOTES.
SAME_NOTES, OTHER_NOTES = 0.9, 0.75
IDENTICAL_NOTES = 0.98  # this cosine is a match even if the measured tempos differ
_INDICES = np.arange(REGISTERS * NOTES).reshape(REGISTERS, NOTES)
_TRANSPOSED_INDICES = {shift: np.roll(_INDICES, shift, axis=1).ravel() for shift in (-1, 0, 1)}


class StoredSound(NamedTuple):
    """The tempo, key, genre and chroma signature that the history stores for a segment."""

    bpm: float | None
    key: str | None
    genre: str | None  # the model's best guess
    signature: bytes | None  # rows from before history version 3 have none


def signature_of(mean_chroma: Floats) -> bytes:
    """Return a mean chroma vector as signed bytes, scaled so that the largest magnitude is 127."""
    levels = np.rint(127 * mean_chroma / (np.abs(mean_chroma).max() + 1e-9))
    return bytes(levels.astype(np.int8))


def sound_the_same(first: StoredSound, second: StoredSound) -> bool:
    """Return True only if there is evidence that two segments are the same recording."""
    change = _speed_change(first, second)
    same_tempo = abs(change) <= SAME_TEMPO_OCTAVES
    if first.signature and second.signature:
        semitones = {0, int(math.copysign(same_tempo and abs(change) > SPED_UP_OCTAVES, change))}
        similarity = _similarity(first.signature, second.signature, semitones)
        return similarity >= (SAME_NOTES if same_tempo else IDENTICAL_NOTES)
    same_pulse = same_tempo and bool(first.bpm) == bool(second.bpm)
    return (
        bool(first.key) and first.key == second.key and first.genre == second.genre and same_pulse
    )


def sound_different(
    first: StoredSound, second: StoredSound, *, either_suffices: bool = False
) -> bool:
    """Return True only if there is evidence that two segments are different recordings.

    If a signature is missing, both the key and the tempo must differ. With `either_suffices`, a
    difference in either of them is enough.
    """
    if first.signature and second.signature:
        return _similarity(first.signature, second.signature, {0, -1, 1}) < OTHER_NOTES
    other_key = bool(first.key and second.key) and first.key != second.key
    other_tempo = abs(_speed_change(first, second)) > SAME_TEMPO_OCTAVES
    return (other_key or other_tempo) if either_suffices else (other_key and other_tempo)


def _speed_change(first: StoredSound, second: StoredSound) -> float:
    """Return the change of tempo in octaves. Half and double tempo count as no change."""
    return math.remainder(math.log2(second.bpm / first.bpm), 1) if first.bpm and second.bpm else 0.0


def _similarity(first: bytes, second: bytes, semitones: set[int]) -> float:
    """Return two signatures' highest cosine, with `first` transposed by each of `semitones`."""
    ours, theirs = (np.frombuffer(raw, np.int8).astype(np.float32) for raw in (first, second))
    product = max(ours[_TRANSPOSED_INDICES[shift]] @ theirs for shift in semitones)
    return float(product / math.sqrt((ours @ ours) * (theirs @ theirs) + 1e-9))
