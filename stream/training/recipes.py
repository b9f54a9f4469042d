"""Recipes: which descriptors, heard under which conditions, make which classifier."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..descriptors import SETS, Families
from ..errors import GenrestreamError
from ..manifold.classifiers import Classifier
from ..manifold.model import Model
from .augmentation import Condition, in_a_mix, in_a_room, on_the_air
from .calibration import calibrate, fit_extent
from .dataset import Dataset
from .gain_ratio import fit_ranges, top_by_genre, top_by_pulse_clarity
from .maps import fit_learned, fit_paper

LEAST_TRACKS = 5
MOST_GENRES = 50
IN_USE = (in_a_room, on_the_air, in_a_room, in_a_mix)  # rooms differ most


@dataclass(frozen=True)
class Recipe:
    name: str
    fit: Callable[[Dataset], Classifier]
    conditions: tuple[Condition, ...] = ()
    choose: Callable[[Dataset], dict[str, float]] | None = None  # its own choice of descriptors

    @property
    def families(self) -> Families:
        return SETS[self.name]

    def ranking(self, data: Dataset, select: int | None) -> dict[str, float] | None:
        """The descriptors to use and their scores, or None for all of them."""
        if select:
            return top_by_genre(data, select)
        return self.choose(data) if self.choose else None

    def train(self, data: Dataset, select: int | None = None) -> Model:
        """Fit a model; with `select`, on just so many descriptors, chosen by gain ratio."""
        data = data.only(list(self.ranking(data, select) or data.descriptors))
        used = {name.split(".")[0] for name in data.descriptors}
        return Model(
            recipe=self.name,
            genres=data.genres,
            families=tuple(family for family in data.families if family.name in used),
            descriptors=data.descriptors,
            threshold=round((1 + 1 / len(data.genres)) / 2, 3),  # halfway from chance to certainty
            classifier=self.fit(data),
            extent=fit_extent(data),
            calibration=calibrate(data, self.fit),
        )


RECIPES = {
    recipe.name: recipe
    for recipe in (
        Recipe("default", fit_learned, IN_USE),
        Recipe("paper", fit_paper),
        Recipe("gain-ratio", fit_ranges, choose=top_by_pulse_clarity),
        Recipe("neural", fit_learned, IN_USE),
    )
}


def find_recipe(name: str) -> Recipe:
    if name not in RECIPES:
        raise GenrestreamError(f"there is no recipe {name!r}: choose from {', '.join(RECIPES)}")
    return RECIPES[name]


def check_genres(counts: dict[str, int]) -> None:
    """Refuse a corpus that cannot make a model, given each genre's count of recordings."""
    if not 2 <= len(counts) <= MOST_GENRES:
        raise GenrestreamError(
            f"a model takes 2 to {MOST_GENRES} genres, and the corpus has {len(counts)}: "
            f"give one folder, or one label, to each genre"
        )
    if few := [f"{genre!r} has {n}" for genre, n in sorted(counts.items()) if n < LEAST_TRACKS]:
        raise GenrestreamError(
            f"too few different, readable tracks: {', '.join(few)}; "
            f"a genre needs {LEAST_TRACKS}, and ten or more is better"
        )


def count_recordings(data: Dataset) -> dict[str, int]:
    return {
        genre: len(np.unique(data.recordings[data.labels == label]))
        for label, genre in enumerate(data.genres)
    }
