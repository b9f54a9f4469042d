"""Converts PCM samples of any type, sample rate and channel count to 16 kHz mono."""

import av
import numpy as np
from numpy.typing import ArrayLike

from ..common.jit import kernel
from ..errors import GenrestreamError
from . import MOST_CHANNELS, SAMPLE_RATE_HZ, Doubles, Floats, check_rate

PERIODS_PER_S = 200  # polarity is checked at fixed times, so the block size cannot affect it
COVARIANCE_DECAY = 0.998  # per period, which gives a memory of about 2.5 s
OFFSET_RATE = 0.1  # per period: the estimate of a channel's DC offset follows changes below 3 Hz
INVERTED_CORRELATION = -0.25  # wide stereo is near 0, and a swapped pair of wires is near -1
LOUDEST_SAMPLE = np.float32(1e6)  # a larger value is corrupt, and its square could overflow


class Converter:
    """A converter of one PCM stream to 16 kHz mono. The block size does not affect the result."""

    def __init__(self, sample_rate: int) -> None:
        check_rate(sample_rate)
        self._sample_rate = int(sample_rate)
        self._channels = 0
        self._resampler = _new_resampler()

    def convert(self, samples: ArrayLike) -> Floats:
        """Return the next block as 16 kHz mono float32 samples.

        `samples` holds floats or integers, and is mono or shaped (frames, channels). Raises
        GenrestreamError for any other type or shape.
        """
        planes = _to_planes(samples)
        if not planes.size:
            return np.zeros(0, np.float32)
        if len(planes) != self._channels:
            self._channels = len(planes)
            self._mixer = _MonoMixer(len(planes), self._sample_rate)
        mono = self._mixer.mix(planes)
        if self._sample_rate == SAMPLE_RATE_HZ:
            return mono
        frame = av.AudioFrame.from_ndarray(mono[None], "flt", "mono")
        frame.sample_rate = self._sample_rate
        return _join_frames(self._resampler.resample(frame))

    def drain(self) -> Floats:
        """Return the few samples that the resampler still holds at the end of a stream."""
        tail = _join_frames(self._resampler.resample(None))
        self._resampler = _new_resampler()
        return tail


def _new_resampler() -> av.AudioResampler:
    # By default, each resampler keeps an idle thread for every core.
    return av.AudioResampler("flt", "mono", SAMPLE_RATE_HZ, threads=1)


def _join_frames(frames: list[av.AudioFrame]) -> Floats:
    blocks = [np.frombuffer(f.planes[0], np.float32, f.samples) for f in frames]  # type: ignore[call-overload, unused-ignore]
    return np.concatenate(blocks) if blocks else np.zeros(0, np.float32)


def _to_planes(samples: ArrayLike) -> Floats:
    """Return the samples as float32, shaped (channels, frames), with full scale at 1."""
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
                f"{array.dtype} samples have no standard full scale: give int16, int32 or floats"
            )
        full_scale = np.float32(2 ** (8 * array.dtype.itemsize - 1))
        array = array / full_scale - (array.dtype.kind == "u")
    if array.dtype != np.float32:
        with np.errstate(over="ignore"):  # an overflow gives infinity, which the mixer zeroes
            array = array.astype(np.float32)
    return array.T if array.ndim == 2 else array[None]


class _MonoMixer:
    """A mixer that averages a stream's channels, and replaces NaN and infinity with zero.

    A channel with reversed polarity would cancel the others, so the mixer detects and inverts it.
    """

    def __init__(self, channels: int, sample_rate: int) -> None:
        self._period = np.zeros((channels, sample_rate // PERIODS_PER_S), np.float32)
        self._phase = 0
        # Rows: each channel's gain at the start of this period, and at its end.
        self._gains = np.full((2, channels), 1 / channels, np.float32)
        self._offsets = np.zeros(channels, np.float32)
        self._covariance = np.zeros((channels, channels))

    def mix(self, planes: Floats) -> Floats:
        """Return the mono mix of samples that are shaped (channels, frames)."""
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
    """Add the channels to `mono`, and check their polarity at the end of each 5 ms period.

    `period` collects each channel's samples, and already holds `phase` of them. Return the new
    `phase`.
    """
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
            _correct_polarity(gains, covariance)
    return phase


@kernel
def _add_covariance(period: Floats, offsets: Floats, covariance: Doubles) -> None:
    """Add one period of samples to the covariance between the channels.

    DC offsets are removed first, because they are inaudible but can be larger than the sound.
    """
    for channel in range(len(period)):
        samples, total = period[channel], 0.0
        for i in range(len(samples)):
            total += samples[i]
        rate = OFFSET_RATE if covariance[channel, channel] else 1.0  # no smoothing before any sound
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
def _correct_polarity(gains: Floats, covariance: Doubles) -> None:
    """Negate the gain of the channel that most opposes the sum of the others, if any does."""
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
        # Inverting a channel needs a clearly negative correlation. Any negative one restores it.
        if correlation < min(lowest, INVERTED_CORRELATION if gains[1, channel] > 0 else 0.0):
            worst, lowest = channel, correlation
    if worst >= 0:
        gains[1, worst] = -gains[1, worst]
    for a in range(channels):
        for b in range(channels):
            covariance[a, b] *= COVARIANCE_DECAY
