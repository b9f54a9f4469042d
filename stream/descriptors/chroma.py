"""Computes the chroma: the strength of the twelve notes in each of five registers (pitch ranges).

Each peak of a half-second step's spectrum adds its weight w to the nearest note, multiplied by
cos²(π · d), where d is its distance from that note in semitones. Pitches are first corrected for
the tuning, which is the phase of Σ w exp(2πi · pitch) over about the latest 30 s. Each register's
notes are then scaled to unit length, and their square roots are taken so that no loud note
dominates.
"""

import math

import numpy as np

from ..audio import SAMPLE_RATE_HZ, Floats
from ..common.jit import kernel
from .families.tonal import WINDOW, Tonal
from .texture import Texture

REGISTER_EDGES = np.array([28.0, 48, 57, 66, 78, 100])  # MIDI notes
REGISTERS, NOTES = len(REGISTER_EDGES) - 1, 12
BIN_HZ = SAMPLE_RATE_HZ / len(WINDOW)
HIGHEST_BIN = int(440 * 2 ** ((REGISTER_EDGES[-1] - 69) / NOTES) / BIN_HZ) - 1
LOWEST_TUNED = 55  # below this note, a bin is too wide to tell the tuning
TUNING_MEMORY = np.float32(1 - 1 / 60)  # the share of the tuning estimate that each step keeps
TURNS = 32  # CIRCLE holds exp(2πi · pitch) for this many fractions of a semitone
CIRCLE = np.exp(2j * np.pi * np.arange(TURNS) / TURNS).astype(np.complex64)
PITCHES = (69 + NOTES * np.log2(np.arange(1, HIGHEST_BIN + 3) * BIN_HZ / 440)).astype(np.float32)


class Chroma:
    """The chroma of a stream's latest half second, with a running estimate of its tuning."""

    def __init__(self) -> None:
        self._tuning = np.zeros(1, np.complex64)
        self.notes = np.zeros((REGISTERS, NOTES), np.float32)

    def read(self, texture: Texture) -> Floats:
        """Return the chroma of the latest half-second step, shaped (5 pitch ranges, 12 notes).

        Notes start at C, and each pitch range's mean is subtracted. Call this once for each step,
        because it also updates the tuning.
        """
        self.notes = np.empty_like(self.notes)
        _compute_chroma(texture.family(Tonal).salience, self._tuning, self.notes)
        return self.notes


@kernel
def _compute_chroma(salience: Floats, tuning: np.ndarray, notes: Floats) -> None:
    """Update `tuning` from the spectral peaks in `salience`, and write the chroma to `notes`."""
    pitches, weights = np.empty((2, HIGHEST_BIN), np.float32)
    count, phasor = 0, TUNING_MEMORY * tuning[0]
    for n in range(2, HIGHEST_BIN):
        below, height, above = salience[n - 1], salience[n], salience[n + 1]
        if height > below and height >= above:
            weights[count] = below + height + above
            pitches[count] = (
                below * PITCHES[n - 2] + height * PITCHES[n - 1] + above * PITCHES[n]
            ) / weights[count]
            if pitches[count] > LOWEST_TUNED:
                phasor += weights[count] * CIRCLE[int(pitches[count] * TURNS + 0.5) % TURNS]
            count += 1
    tuning[0], notes[:] = phasor, 0
    offset, register = math.atan2(phasor.imag, phasor.real) / (2 * math.pi), 0
    for i in range(count):
        pitch = pitches[i] - offset
        while register < REGISTERS - 1 and pitch >= REGISTER_EDGES[register + 1]:
            register += 1
        in_tune = 1 + CIRCLE[int(pitch * TURNS + 0.5) % TURNS].real
        notes[register, int(pitch + 0.5) % NOTES] += weights[i] * in_tune
    for register_notes in notes:
        squares = total = np.float32(0)
        for value in register_notes:
            squares += value * value
        scale = 1 / (math.sqrt(squares) + 1e-6)
        for note in range(NOTES):
            register_notes[note] = math.sqrt(register_notes[note] * scale)
            total += register_notes[note]
        for note in range(NOTES):
            register_notes[note] -= total / NOTES
