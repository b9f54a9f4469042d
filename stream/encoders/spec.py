"""Defines what each encoder's module must provide."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from ..audio import Floats

OnProgress = Callable[[int], None]  # called with the number of bytes downloaded so far


class WeightsSource(Protocol):
    """The place where an encoder's authors publish its weights."""

    @property
    def file_name(self) -> str:
        """Return the name of the published file, which a user can copy to an offline machine."""

    def download(self, partial: Path, on_progress: OnProgress) -> bytes:
        """Download and return the weights. Raises GenrestreamError.

        A source that can resume a download keeps the bytes received so far in the file `partial`.
        """

    def read(self, file: Path) -> bytes:
        """Return the weights from a local copy of the published file.

        Raises OSError if the file is unreadable, and may raise GenrestreamError if it is another
        file.
        """


@dataclass(frozen=True, eq=False)
class Encoder:
    """The specification of a pretrained network: how to get, convert and run its weights."""

    name: str  # also the name of its descriptor family
    credit: str  # a sentence that names its makers and its licence
    source: WeightsSource
    sha256: str  # of the weights that the source returns
    download_bytes: int
    file_name: str  # of the converted ONNX model
    convert: Callable[[bytes], bytes]  # converts the source's weights to an ONNX model
    features: Callable[[Floats], Floats]  # converts a patch of samples to the model's input
    width: int  # the number of values in its output
    patch_steps: int  # the length of a patch, in steps of 0.5 s
    first_patch_steps: int  # the length of a stream's first patch
    # The first patches of a sound are back to back. Then the interval grows, up to this limit.
    longest_pause_steps: int
    # Set only for a costly encoder: after this many steps it starts to skip audio, even in a file.
    costly_after_steps: int | None = None

    @property
    def is_costly(self) -> bool:
        """Return whether the encoder is so slow that the daemon runs it only on spare CPU time.

        A model that uses a costly encoder must also be able to answer without it.
        """
        return self.costly_after_steps is not None


def scale_to_rms(samples: Floats, rms: float) -> Floats:
    """Return the samples without their DC offset, scaled to the given RMS level."""
    return np.asarray((samples - samples.mean()) * (rms / (samples.std() + 1e-9)))
