"""Samples in, events out."""

from .recording import Answer, classify
from .tagger import Tagger

__all__ = ["Answer", "Tagger", "classify"]
