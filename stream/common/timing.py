"""Keeps the timestamps of audio in line with the system clock, and makes ids that sort by time."""

import math
import secrets

GAP_S = 5.0  # a longer pause in the audio, or jump of the clock, ends a segment
JITTER_S = 1.0  # a smaller lag is put down to the network, and is not corrected
CATCH_UP_S = 3600.0  # a larger lag is corrected gradually, over this time
MOST_CORRECTION = 0.025  # a little more than the 2% by which a live source may be played fast


def drift_factor(lag_s: float) -> float:
    """Return how many seconds the timestamps should advance for each second of audio.

    `lag_s` is how far the timestamps are behind the system clock. The result is near 1, and slowly
    removes the lag. A sender's clock always drifts from ours: 100 ppm is four minutes a month.
    """
    excess = max(abs(lag_s) - JITTER_S, 0.0)
    return 1 + math.copysign(min(excess / CATCH_UP_S, MOST_CORRECTION), lag_s)


def new_id(started: float) -> str:
    """Return a new unique id that begins with the Unix time `started`.

    Ids therefore sort by time, which keeps new rows together in a database index.
    """
    return id_prefix(started) + secrets.token_hex(6)


def time_of_id(id: str) -> float:
    """Return the Unix time that `new_id` put at the start of an id."""
    return int(id[:11], 16) / 1000


def id_prefix(time: float) -> str:
    """Return the first 11 characters of any id for this Unix time: its milliseconds, in hex."""
    return f"{min(max(int(time * 1000), 0), 16**11 - 1):011x}"
