"""PCM of any type, rate and channel count to 16 kHz mono.

Mixes channels to mono without letting a miswired one cancel the others.
"""

import av
import numpy as np
from numpy.typing import ArrayLike

from ..common.jit import kernel
from ..errors import GenrestreamError
from . import MOST_CHANNELS, SAMPLE_RATE_HZ, Doubles, Floats, check_rate

PERIODS_PER_S = 200  # polarity is judged on a fixed grid, so block size cannot change it
MEMORY = 0.998  # of the correlations, each period: about 2.5 s
OFFSET_RATE = 0.1  # at which a channel's constant offset is followed, each period: below 3 Hz
INVERTED_CORRELATION = -0.25  # wide stereo hovers near 0, a swapped pair of wires near -1
LOUDEST_SAMPLE = np.float32(1e6)  # beyond is corrupt data, whose square would overflow


class Mixer:
    """Averages channels, turns over any that opposes the rest, and zeroes NaN and infinity."""

    def __init__(self, channels: int, sample_rate: int) -> None:
        self._period = np.zeros((channels, sample_rate // PERIODS_PER_S), np.float32)
        self._phase = 0
        # Rows: each channel's gain at the start of this period, and at its end.
        self._gains = np.full((2, channels), 1 / channels, np.float32)
        self._offsets = np.zeros(channels, np.float32)
        self._covariance = np.zeros((channels, channels))

    def mix(self, planes: Floats) -> Floats:
        """Mix samples shaped (channels, frames)."""
        planes, mono = np.ascontiguousarray(planes), np.zeros(planes.shape[1], np.float32)
        if len(planes) == 1:
            _copy_finite(planes[0], mono)
            return mono
        self._phase = _mix(
            planes, self._gains, self._offsets, self._covariance, self._period, self._phase, mono
        )
        return mono


@kernel
def _copy_finite(samples: Floats, out: Floats) -> None:
    for i in range(len(samples)):
        out[i] = samples[i] if abs(samples[i]) < LOUDEST_SAMPLE else np.float32(0)


@kernel
def _mix(
    planes: Floats,
    gains: Floats,
    offsets: Floats,
    covariance: Doubles,
    period: Floats,
    phase: int,
    mono: Floats,
) -> int:
    """`period` gathers each channel's samples, and holds `phase` of them so far."""
    start, size = 0, period.shape[1]
    while start < len(mono):
        stop = min(len(mono), start + size - phase)
        out = mono[start:stop]
        for channel in range(len(planes)):
            samples = period[channel, phase:]
            _copy_finite(planes[channel, start:stop], samples)
            gain = gains[0, channel]
            slope = (gains[1, channel] - gain) / np.float32(size)  # a ramp avoids a click
            for i in range(len(out)):
                out[i] += (gain + slope * np.float32(phase + i)) * samples[i]
        phase = (phase + stop - start) % size
        start = stop
        if phase == 0:
            _add_covariance(period, offsets, covariance)
            _judge_polarity(gains, covariance)
    return phase


@kernel
def _add_covariance(period: Floats, offsets: Floats, covariance: Doubles) -> None:
    """Offsets are taken out first: they are not sound, yet can outweigh it."""
    for channel in range(len(period)):
        samples, total = period[channel], 0.0
        for i in range(len(samples)):
            total += samples[i]
        rate = OFFSET_RATE if covariance[channel, channel] else 1.0  # at once, until there is sound
        offsets[channel] += rate * (total / len(samples) - offsets[channel])
        offset = offsets[channel]
        for i in range(len(samples)):
            samples[i] -= offset
        for other in range(channel + 1):
            others = period[other]
            product = np.float32(0)
            for i in range(len(samples)):
                product += samples[i] * others[i]
            covariance[channel, other] += product
            covariance[other, channel] = covariance[channel, other]


@kernel
def _judge_polarity(gains: Floats, covariance: Doubles) -> None:
    """Turn over the channel that correlates worst with the sum of the others, if it is inverted."""
    channels = len(covariance)
    worst, lowest = -1, 0.0
    for channel in range(channels):
        gains[0, channel] = gains[1, channel]
        shared = rest = 0.0
        for a in range(channels):
            if a != channel:
                shared += gains[1, a] * covariance[a, channel]
                for b in range(channels):
                    if b != channel:
                        rest += gains[1, a] * gains[1, b] * covariance[a, b]
        scale = np.sqrt(max(rest * covariance[channel, channel], 1e-30))
        correlation = np.sign(gains[1, channel]) * shared / scale
        # It takes plain evidence to turn a channel over, but any to turn it back.
        if correlation < min(lowest, INVERTED_CORRELATION if gains[1, channel] > 0 else 0.0):
            worst, lowest = channel, correlation
    if worst >= 0:
        gains[1, worst] = -gains[1, worst]
    for a in range(channels):
        for b in range(channels):
            covariance[a, b] *= MEMORY


class Converter:
    """Converts one stream, block by block. The cut into blocks does not change the result."""

    def __init__(self, sample_rate: int) -> None:
        check_rate(sample_rate)
        self._sample_rate = int(sample_rate)
        self._channels = 0
        self._resampler = _resampler()

    def convert(self, samples: ArrayLike) -> Floats:
        """Convert float or integer samples, mono or shaped (frames, channels)."""
        planes = _planes(samples)
        if not planes.size:
            return np.zeros(0, np.float32)
        if len(planes) != self._channels:
            self._channels = len(planes)
            self._mixer = Mixer(len(planes), self._sample_rate)
        mono = self._mixer.mix(planes)
        if self._sample_rate == SAMPLE_RATE_HZ:
            return mono
        frame = av.AudioFrame.from_ndarray(mono[None], "flt", "mono")
        frame.sample_rate = self._sample_rate
        return _joined(self._resampler.resample(frame))

    def drain(self) -> Floats:
        """The few samples that the resampler still holds at the end of a stream."""
        tail = _joined(self._resampler.resample(None))
        self._resampler = _resampler()
        return tail


def _resampler() -> av.AudioResampler:
    # Left to itself, each one keeps an idle thread for every core.
    return av.AudioResampler("flt", "mono", SAMPLE_RATE_HZ, threads=1)


def _joined(frames: list[av.AudioFrame]) -> Floats:
    blocks = [np.frombuffer(f.planes[0], np.float32, f.samples) for f in frames]  # type: ignore[call-overload, unused-ignore]
    return np.concatenate(blocks) if blocks else np.zeros(0, np.float32)


def _planes(samples: ArrayLike) -> Floats:
    """Samples as (channels, frames), with full scale at 1."""
    array = np.asarray(samples)
    if array.dtype.kind not in "fiu" or array.ndim not in (1, 2):
        raise GenrestreamError(
            f"samples must be floats or integers, mono or shaped (frames, channels), "
            f"not {array.dtype} shaped {array.shape}"
        )
    if array.ndim == 2 and array.shape[1] > MOST_CHANNELS:
        raise GenrestreamError(
            f"samples shaped {array.shape} have more than {MOST_CHANNELS} channels: "
            f"if they are (channels, frames), transpose them"
        )
    if array.dtype.kind != "f":
        if array.dtype.itemsize > 4:
            raise GenrestreamError(
                f"{array.dtype} samples do not tell their full scale: give int16, int32 or floats"
            )
        full_scale = np.float32(2 ** (8 * array.dtype.itemsize - 1))
        array = array / full_scale - (array.dtype.kind == "u")
    if array.dtype != np.float32:
        with np.errstate(over="ignore"):  # what overflows is zeroed with the other infinities
            array = array.astype(np.float32)
    return array.T if array.ndim == 2 else array[None]
