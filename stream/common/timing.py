"""The rules by which audio is given a time of day."""

import math
import secrets

GAP_S = 5.0  # a pause or a change of the clock that is longer than this ends a segment
JITTER_S = 1.0  # of a network; less than this is not corrected
CATCH_UP_S = 3600.0  # the time over which the rest is corrected
MOST_CORRECTION = 0.025  # a little more than the fastest that a live source is played


def pace(lag_s: float) -> float:
    """Seconds of the day for each second of audio, when its times lag that far behind the clock.

    No sender's clock runs quite like ours: at 100 ppm, they part by four minutes a month.
    """
    excess = max(abs(lag_s) - JITTER_S, 0.0)
    return 1 + math.copysign(min(excess / CATCH_UP_S, MOST_CORRECTION), lag_s)


def new_id(started: float) -> str:
    """A name for good. It begins with the Unix time, so new ones stand together in an index."""
    return id_prefix(started) + secrets.token_hex(6)


def time_of_id(id: str) -> float:
    return int(id[:11], 16) / 1000


def id_prefix(time: float) -> str:
    return f"{min(max(int(time * 1000), 0), 16**11 - 1):011x}"
