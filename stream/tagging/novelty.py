"""Finds the next track in a beat-matched mix, where there is no gap and the pulse runs on.

Within a track the same notes and sounds keep coming back. So the latest 12 s are compared with
every such stretch of the track from before a crossfade could have begun.
"""

from collections import deque
from functools import reduce

import numpy as np

from ..audio import Floats
from ..descriptors.families.tonal import Tonal
from .analysis import Analysis

TILE_STEPS = 8
WINDOW_TILES = 3
CROSSFADE_TILES = 8
LEAST_PAST, MOST_PAST = 5, 60  # windows
# The shares of the spectrum's peaks, the chroma and the descriptors in a likeness.
ROOT_SHARES = np.sqrt([0.4, 0.4, 0.2], dtype=np.float32)
UNLIKE, UNLIKE_TILES = 0.55, 2  # a cosine below this, so many times in a row, is a new track
AROUND = np.full(17, 1 / 17, np.float32)  # bins, against which one stands out

Tile = tuple[Floats, Floats, Floats]


class Novelty:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._steps = self._unlike = 0
        self._salience = np.zeros_like(analysis.texture.family(Tonal).salience)
        self._chroma = np.zeros_like(analysis.chroma.notes)
        self._tiles: deque[Tile] = deque(maxlen=CROSSFADE_TILES)
        self._windows: deque[Floats] = deque(maxlen=CROSSFADE_TILES + MOST_PAST)

    def follow(self) -> int | None:
        """Take in the newest step. Returns how many steps ago another track took over."""
        self._salience += self._analysis.texture.family(Tonal).salience
        self._chroma += self._analysis.chroma.notes
        self._steps += 1
        if self._steps % TILE_STEPS:
            return None
        self._tiles.append(self._close_tile())
        if len(self._tiles) >= WINDOW_TILES:
            self._windows.append(_direction([*self._tiles][-WINDOW_TILES:]))
        if len(self._windows) < CROSSFADE_TILES + LEAST_PAST:
            return None
        past, now = np.array([*self._windows][:-CROSSFADE_TILES]), self._windows[-1]
        self._unlike = self._unlike + 1 if (past @ now).max() < UNLIKE else 0
        if self._unlike < UNLIKE_TILES:
            return None
        tiles = np.array([_direction([tile]) for tile in self._tiles])
        leads = (tiles @ past.T).max(axis=1) - tiles @ now  # of the old track
        return TILE_STEPS * (len(tiles) - int(np.argmax(np.cumsum(leads) - leads)))

    def _close_tile(self) -> Tile:
        metric, peaks = self._analysis.gate.metric, np.sqrt(self._salience)
        values = self._analysis.texture.describe(TILE_STEPS)[: len(metric.mean)]
        scores = ((values - metric.mean) / (metric.highest - metric.mean)).clip(-1, 1)
        tile = peaks - np.convolve(peaks, AROUND, "same"), self._chroma.flatten(), scores
        self._salience[:] = self._chroma[:] = 0
        return tile


def _direction(tiles: list[Tile]) -> Floats:
    sums = (reduce(np.add, parts) for parts in zip(*tiles, strict=True))
    shared = zip(ROOT_SHARES, sums, strict=True)
    return np.concatenate([share / (np.sqrt(own @ own) + 1e-9) * own for share, own in shared])
