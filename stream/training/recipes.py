"""Recipes, which say how to train a model: its descriptors, augmentations and classifier."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from ..descriptors import SETS, Families
from ..errors import GenrestreamError
from ..model.catalogue import resolve_default
from ..model.classifiers import Classifier
from ..model.genre_model import Cluster, Model
from .augmentation import (
    Condition,
    in_a_mix,
    in_a_room,
    on_the_air,
    through_aac_or_mp3,
    through_opus,
)
from .calibration import calibrate, fit_extent
from .classifiers import fit_learned, fit_paper, fit_ranges, top_by_genre, top_by_pulse_clarity
from .clusters import one_cluster_per_genre, split_by_style_and_era
from .corpus import LEAST_TRACKS, MOST_GENRES, GenreName
from .dataset import Dataset, fill_costly_descriptors
from .inheritance import required_stats, training_stats_of, with_base_examples, with_base_stats

LEAST_THRESHOLD = 0.66  # for `sure`. Over 85% of the answers this confident are right
# The augmentation conditions of the default recipes.
DEFAULT_CONDITIONS = (through_opus, in_a_room, on_the_air, through_aac_or_mp3, in_a_mix, in_a_room)


@dataclass(frozen=True)
class Recipe:
    """A method of training a model.

    Attributes:
        name: The recipe's name, which is also the name of its descriptor set.
        fit: Fits the classifier to a dataset that is labelled by cluster.
        conditions: The augmentations under which each track is also analysed.
        choose_descriptors: Returns the descriptors to use, with their scores. None means all.
        split: Divides the genres into clusters.
        base: The model whose training statistics are the starting point, if any.
        extends: Whether the new model also keeps the genres and examples of `base`.
    """

    name: str
    fit: Callable[[Dataset], Classifier]
    conditions: tuple[Condition, ...] = ()
    choose_descriptors: Callable[[Dataset], dict[str, float]] | None = None
    split: Callable[[Dataset], tuple[tuple[Cluster, ...], Dataset]] = one_cluster_per_genre
    base: Model | None = None
    extends: bool = False

    @property
    def inherits(self) -> bool:
        """Return whether the recipe can start from training statistics, and stores new ones."""
        return self.fit is fit_learned

    @property
    def known(self) -> list[GenreName]:
        """Return the genres and styles that the new model keeps from the model that it extends."""
        return names_in(self.base) if self.base and self.extends else []

    def genres(self, labels: Iterable[str]) -> tuple[str, ...]:
        """Return the sorted genres of a model trained on these labels, including inherited ones."""
        return tuple(sorted({*labels, *(name.genre for name in self.known)}))

    @property
    def families(self) -> Families:
        return SETS[self.name]

    def check(self, counts: dict[str, int]) -> None:
        """Raise GenrestreamError unless these counts of recordings per genre can make a model."""
        genres, known = self.genres(counts), self.genres(())
        if not 2 <= len(genres) <= MOST_GENRES:
            raise GenrestreamError(
                f"a model takes 2 to {MOST_GENRES} genres of {LEAST_TRACKS} tracks or more, "
                f"and there are {len(genres)}"
            )
        new = ((genre, n) for genre, n in sorted(counts.items()) if genre not in known)
        if few := [f"{genre!r} has {n}" for genre, n in new if n < LEAST_TRACKS]:
            raise GenrestreamError(
                f"too few different, readable tracks: {', '.join(few)}; "
                f"a genre needs {LEAST_TRACKS}, and ten or more is better"
            )

    def ranking(self, data: Dataset, select: int | None) -> dict[str, float] | None:
        """Return the descriptors to train on with their scores, or None to use all of them."""
        if select:
            return top_by_genre(data.only(data.cheap_descriptors), select)
        return self.choose_descriptors(data) if self.choose_descriptors else None

    def train(self, data: Dataset, select: int | None = None) -> Model:
        """Train a model. `select` limits it to that many descriptors that best predict genre."""
        ranking = self.ranking(data, select)
        data = fill_costly_descriptors(with_base_stats(self.base, data) if self.base else data)
        if extended := self.base if self.extends else None:
            data = with_base_examples(extended, data)
        data = data.only(list(ranking or data.descriptors))
        clusters, clustered = self.split(data)
        model = self._fit_model(data.genres, clusters, clustered, extended)
        if data.cheap_descriptors != data.descriptors:
            cheap = clustered.only(data.cheap_descriptors)
            fallback = self._fit_model(data.genres, clusters, cheap, extended and extended.fallback)
            model = replace(model, fallback=fallback)
        return (
            replace(model, training_stats=training_stats_of(clustered)) if self.inherits else model
        )

    def _fit_model(
        self,
        genres: tuple[str, ...],
        clusters: tuple[Cluster, ...],
        data: Dataset,
        extended: Model | None,
    ) -> Model:
        """Fit and calibrate one model, without its `fallback`, to data labelled by cluster."""
        used = {name.split(".")[0] for name in data.descriptors}
        halfway = round((1 + 1 / len(genres)) / 2, 3)  # between chance and certainty
        base_calibration = extended.calibration if extended else None
        return Model(
            recipe=self.name,
            genres=genres,
            clusters=clusters,
            families=tuple(family for family in data.families if family.name in used),
            descriptors=data.descriptors,
            threshold=max(halfway, LEAST_THRESHOLD),
            classifier=self.fit(data),
            extent=fit_extent(data),
            calibration=calibrate(data, clusters, self.fit, base_calibration),
        )


RECIPES = {
    recipe.name: recipe
    for recipe in (
        Recipe("light", fit_learned, DEFAULT_CONDITIONS, split=split_by_style_and_era),
        Recipe("paper", fit_paper),
        Recipe("gain-ratio", fit_ranges, choose_descriptors=top_by_pulse_clarity),
        Recipe("neural", fit_learned, DEFAULT_CONDITIONS, split=split_by_style_and_era),
        Recipe("deep", fit_learned, DEFAULT_CONDITIONS, split=split_by_style_and_era),
    )
}


def find_recipe(name: str) -> Recipe:
    """Return the recipe of this name, or for `default`. Raises GenrestreamError if unknown."""
    if resolve_default(name) not in RECIPES:
        raise GenrestreamError(
            f"there is no recipe {name!r}: choose from default, {', '.join(RECIPES)}"
        )
    return RECIPES[resolve_default(name)]


def recipe_from_base(base: Model, *, extends: bool) -> Recipe:
    """Return the recipe that trains a new model from the training statistics of `base`.

    With `extends`, the new model also keeps the base model's genres and examples. Raises
    GenrestreamError if the base model has no training statistics.
    """
    required_stats(base)
    return replace(find_recipe(base.recipe), base=base, extends=extends)


def names_in(model: Model) -> list[GenreName]:
    """Return every genre of a model, followed by every style."""
    styles = [
        GenreName(genre, style) for genre, names in model.style_names.items() for style in names
    ]
    return [*map(GenreName, model.genres), *styles]


def count_recordings(data: Dataset) -> dict[str, int]:
    """Return the number of different recordings in each genre. Copies count once."""
    return {
        genre: len(np.unique(data.recordings[data.labels == label]))
        for label, genre in enumerate(data.genres)
    }
