"""Samples in, events out."""

from .tagger import Tagger
from .whole_file import classify

__all__ = ["Tagger", "classify"]
