"""Names the genre of live audio."""

from typing import TYPE_CHECKING, Any

from .errors import GenrestreamError
from .events import Prediction, Segment

if TYPE_CHECKING:
    from .tagging import Tagger

__all__ = ["GenrestreamError", "Prediction", "Segment", "Tagger"]


def __getattr__(name: str) -> Any:
    # Importing numba takes longer than all that `--help` or `history` do.
    if name == "Tagger":
        from .tagging import Tagger

        return Tagger
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
