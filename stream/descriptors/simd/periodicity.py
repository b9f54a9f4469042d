"""Measures periodicity: autocorrelation that is built up step by step, and zero crossings."""

from typing import Any

import numpy as np

from ...audio import SAMPLE_RATE_HZ, Doubles, Floats
from ...audio.filterbanks import TOP_HZ
from ...common.jit import kernel
from ..dsp import add_up
from ..steps import FRAME_SAMPLES, HISTORY_SAMPLES, MOST_FRAMES
from .lanes import LANES, ROW, load, load_row, store
from .sheets import new_sheet, zeros

LAGS = 272  # frames: 4 s
TREND_SHARE = np.float32(0.03)  # per frame: changes slower than 0.5 s are trend, not rhythm
_TAPS = np.sinc(2 * (TOP_HZ - 300) / SAMPLE_RATE_HZ * np.arange(-8, 9)) * np.hamming(17)
LOWPASS = (_TAPS / _TAPS.sum()).astype(np.float32)


def new_autocorrelation_state(signals: int) -> Floats:
    """Return the initial state for `add_autocorrelation`, with one row for each signal.

    A row holds the signal's moving average, and then its latest values, newest first.
    """
    past = np.zeros((signals, 1 + MOST_FRAMES + LAGS), np.float32)
    past[:, 0] = np.nan
    return past


@kernel
def add_autocorrelation(values: Floats, past: Floats, curve: Floats) -> None:
    """Add to `curve[lag]` the product of each new frame with the frame `lag` earlier.

    The signal's slow trend is removed first. `past` is the signal's state, and is updated.
    """
    frames, recent = len(values), past[1:]
    for lag in range(LAGS - LANES, -1, -LANES):
        store(recent, lag + frames, load(recent, lag))
    trend = add_up(values) / np.float32(frames) if np.isnan(past[0]) else past[0]
    for t in range(frames):
        recent[frames - 1 - t] = values[t] - trend
        trend += TREND_SHARE * (values[t] - trend)
    past[0] = trend
    # The last ROW lags overlap the block before them, so compute them before that block changes.
    last = len(curve) - ROW
    ending = _add_products(curve, last, recent, frames)
    for lag in range(0, last, ROW):
        store(curve, lag, _add_products(curve, lag, recent, frames))
    store(curve, last, ending)


@kernel
def _add_products(curve: Floats, lag: int, recent: Floats, frames: int) -> Any:
    """Return 48 autocorrelation values from `lag` on, with the new frames' products added."""
    products = load_row(curve, lag)
    for t in range(frames):
        products = products + load_row(recent, lag + t) * recent[np.uint64(t)]
    return products


@kernel
def interpolate(curve: Doubles, lag: float) -> float:
    """Return the curve's value at a fractional index by linear interpolation, or 0 past its end."""
    if lag >= len(curve) - 1:
        return 0.0
    whole = np.uint32(lag)  # an unsigned index avoids numba's check for negative values
    return float(curve[whole] + (curve[whole + np.uint32(1)] - curve[whole]) * (lag - whole))


@kernel
def interpolate_peak(curve: Doubles, peak: int) -> float:
    """Return a peak's fractional index, from the parabola through it and its two neighbours."""
    bend = curve[peak - 1] - 2 * curve[peak] + curve[peak + 1]
    shift = 0.5 * (curve[peak - 1] - curve[peak + 1]) / bend if bend < 0 else 0.0
    return peak + min(max(float(shift), -1.0), 1.0)


@kernel
def zero_crossings(samples: Floats, offset: float) -> Floats:
    """Return the number of zero crossings in each frame of a step, after a 7 kHz low-pass."""
    counts = np.empty((len(samples) - HISTORY_SAMPLES) // FRAME_SAMPLES, np.float32)
    filtered = new_sheet(1, FRAME_SAMPLES)[0]
    for t in range(len(counts)):
        start = HISTORY_SAMPLES + t * FRAME_SAMPLES - len(LOWPASS) + 1
        for i in range(0, FRAME_SAMPLES, ROW):
            values = zeros() - np.float32(offset)
            for tap in range(len(LOWPASS)):
                values = values + load_row(samples, start + i + tap) * LOWPASS[tap]
            store(filtered, i, values)
        count = np.float32(0)
        for i in range(len(filtered) - 1):
            count += np.float32((filtered[i] > 0) != (filtered[i + 1] > 0))
        counts[t] = count
    return counts
