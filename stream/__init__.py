"""A streaming music genre classifier. docs/python.md describes the names in `__all__`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .errors import GenrestreamError
    from .events import Answer, Prediction, Segment, Status
    from .shortcuts import classify, listen
    from .tagging import Tagger

__version__ = "0.2.0"
__all__ = [
    "Answer",
    "GenrestreamError",
    "Prediction",
    "Segment",
    "Status",
    "Tagger",
    "classify",
    "listen",
]

# Each name is imported on first use, because importing numba would make `--help` slow.
_MODULES = {
    "GenrestreamError": ".errors",
    "Tagger": ".tagging",
    **dict.fromkeys(("Answer", "Prediction", "Segment", "Status"), ".events"),
    **dict.fromkeys(("classify", "listen"), ".shortcuts"),
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(_MODULES[name], __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
