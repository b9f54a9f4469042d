"""Turns audio samples into predictions, segments and whole-file answers, without any I/O."""

from .tagger import Tagger
from .whole_file import classify

__all__ = ["Tagger", "classify"]
