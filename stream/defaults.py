"""Defaults, limits and types of settings, shared by the commands, configuration and Python API."""

from typing import Annotated

import msgspec

from .errors import GenrestreamError

MODEL = "default"
HOST = "127.0.0.1"
PORT = 8740
# The quietest half second in the training corpus's classical music is at about this level.
SILENCE_DB = -70.0
BPM_RANGE = (50.0, 220.0)
SLOWEST_BPM, FASTEST_BPM = 30, 300

Text = Annotated[str, msgspec.Meta(min_length=1, max_length=4096, pattern="^[^\0]*$")]
Port = Annotated[int, msgspec.Meta(ge=0, le=65535)]


def checked_bpm_range(bpm_range: tuple[float, float]) -> tuple[float, float]:
    """Return the range unchanged. Raise GenrestreamError unless 30 ≤ low < high ≤ 300."""
    low, high = bpm_range
    if not SLOWEST_BPM <= low < high <= FASTEST_BPM:
        raise GenrestreamError(
            f"the BPM range {low:g} to {high:g} is not usable: give the lower limit first, "
            f"both from {SLOWEST_BPM} to {FASTEST_BPM}"
        )
    return low, high


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The base class for one table of the configuration file.

    Settings are compared by value, so a reload restarts only the parts whose settings have changed.
    """
