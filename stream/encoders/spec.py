"""What genrestream needs to know about a pretrained network."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ..audio import Floats

OnProgress = Callable[[int], None]  # is told how many bytes have arrived


class WeightsSource(Protocol):
    """Where the makers publish their weights. Both methods raise GenrestreamError."""

    @property
    def file_name(self) -> str:
        """The name of the published file, which an offline machine can be given."""

    def download(self, partial: Path, on_progress: OnProgress) -> bytes:
        """Return the weights. A source that can resume keeps what has arrived in `partial`."""

    def read(self, file: Path) -> bytes:
        """Return the weights from a copy of the published file. Also raises OSError."""


@dataclass(frozen=True, eq=False)
class Encoder:
    name: str  # also of its descriptor family
    credit: str  # a sentence that names its makers and its licence
    source: WeightsSource
    sha256: str  # of the weights that the source returns
    download_bytes: int
    file_name: str  # of the converted network
    convert: Callable[[bytes], bytes]  # from those weights to an ONNX model
    features: Callable[[Floats], Floats]  # from a patch of samples to that model's input
    width: int  # of its output
    patch_steps: int  # the length of a patch, in steps of 0.5 s
    first_patch_steps: int
    # At first, each patch follows the last. Then the pauses between them grow, up to this.
    longest_pause_steps: int
    # A costly encoder hears no more than this many steps without a pause, even of a file. It uses
    # only spare CPU time in a daemon, so a model must be able to answer without it.
    costly_after_steps: int | None = None

    @property
    def is_costly(self) -> bool:
        return self.costly_after_steps is not None
