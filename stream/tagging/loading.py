"""Loads the model that a Python program asks for."""

import warnings
from functools import cache
from pathlib import Path

from ..manifold.catalogue import BEST
from ..manifold.model import Model


def load_model(model: str | Path | Model) -> Model:
    """Warn, once, if `default` has to stand for a lesser model. Raises GenrestreamError."""
    if isinstance(model, Model):
        return model
    loaded = Model.load(model)
    if model == "default" and loaded.name != BEST:
        _warn_of_fallback(loaded.name)
    return loaded


@cache
def _warn_of_fallback(name: str) -> None:
    warnings.warn(
        f"genrestream is using the model `{name}`, because the default model's weights are "
        f"missing: run `genrestream models get default`, or ask for model={name!r}",
        stacklevel=4,
    )
