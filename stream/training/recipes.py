"""Recipes: which descriptors, heard under which conditions, make which classifier."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from ..descriptors import SETS, Families
from ..errors import GenrestreamError
from ..model.catalogue import resolved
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
from .clusters import one_cloud_each, styles_and_eras
from .corpus import LEAST_TRACKS, MOST_GENRES, Name
from .dataset import Dataset, with_estimates
from .inheritance import borrowing, extending, required_stats, training_stats_of

LEAST_THRESHOLD = 0.66  # of the answers at least this confident, over 85% prove right
IN_USE = (through_opus, in_a_room, on_the_air, through_aac_or_mp3, in_a_mix, in_a_room)


@dataclass(frozen=True)
class Recipe:
    name: str
    fit: Callable[[Dataset], Classifier]
    conditions: tuple[Condition, ...] = ()
    choose: Callable[[Dataset], dict[str, float]] | None = None  # its own choice of descriptors
    part: Callable[[Dataset], tuple[tuple[Cluster, ...], Dataset]] = one_cloud_each
    base: Model | None = None  # whose heritage it borrows
    extends: bool = False  # the base, whose genres and examples it then keeps

    @property
    def inherits(self) -> bool:
        """Whether its models take a heritage, and leave one."""
        return self.fit is fit_learned

    @property
    def known(self) -> list[Name]:
        """The genres and styles that its models have in any case."""
        return names_in(self.base) if self.base and self.extends else []

    def genres(self, own: Iterable[str]) -> tuple[str, ...]:
        """Of the model that it makes from tracks of those genres."""
        return tuple(sorted({*own, *(name.genre for name in self.known)}))

    @property
    def families(self) -> Families:
        return SETS[self.name]

    def check(self, counts: dict[str, int]) -> None:
        """Refuse tracks that cannot make a model, given each genre's count of recordings."""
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
        """The descriptors to use and their scores, or None for all of them."""
        if select:
            return top_by_genre(data.only(data.cheap_descriptors), select)
        return self.choose(data) if self.choose else None

    def train(self, data: Dataset, select: int | None = None) -> Model:
        """Fit a model; with `select`, on just so many descriptors, chosen by gain ratio."""
        ranking = self.ranking(data, select)
        data = with_estimates(borrowing(self.base, data) if self.base else data)
        if extended := self.base if self.extends else None:
            data = extending(extended, data)
        data = data.only(list(ranking or data.descriptors))
        clouds, parted = self.part(data)
        model = self._fitted(data.genres, clouds, parted, extended)
        if data.cheap_descriptors != data.descriptors:
            cheap = parted.only(data.cheap_descriptors)
            fallback = self._fitted(data.genres, clouds, cheap, extended and extended.fallback)
            model = replace(model, fallback=fallback)
        return replace(model, heritage=training_stats_of(parted)) if self.inherits else model

    def _fitted(
        self,
        genres: tuple[str, ...],
        clouds: tuple[Cluster, ...],
        data: Dataset,
        extended: Model | None,
    ) -> Model:
        """`data` is labelled by cloud."""
        used = {name.split(".")[0] for name in data.descriptors}
        halfway = round((1 + 1 / len(genres)) / 2, 3)  # from chance to certainty
        return Model(
            recipe=self.name,
            genres=genres,
            clouds=clouds,
            families=tuple(family for family in data.families if family.name in used),
            descriptors=data.descriptors,
            threshold=max(halfway, LEAST_THRESHOLD),
            classifier=self.fit(data),
            extent=fit_extent(data),
            calibration=calibrate(
                data, clouds, self.fit, extended.calibration if extended else None
            ),
        )


RECIPES = {
    recipe.name: recipe
    for recipe in (
        Recipe("light", fit_learned, IN_USE, part=styles_and_eras),
        Recipe("paper", fit_paper),
        Recipe("gain-ratio", fit_ranges, choose=top_by_pulse_clarity),
        Recipe("neural", fit_learned, IN_USE, part=styles_and_eras),
        Recipe("deep", fit_learned, IN_USE, part=styles_and_eras),
    )
}


def find_recipe(name: str) -> Recipe:
    if resolved(name) not in RECIPES:
        raise GenrestreamError(
            f"there is no recipe {name!r}: choose from default, {', '.join(RECIPES)}"
        )
    return RECIPES[resolved(name)]


def starting_from(base: Model, *, extends: bool) -> Recipe:
    """Raises GenrestreamError unless that model has a heritage."""
    required_stats(base)
    return replace(find_recipe(base.recipe), base=base, extends=extends)


def names_in(model: Model) -> list[Name]:
    styles = [Name(genre, style) for genre, own in model.style_names.items() for style in own]
    return [*map(Name, model.genres), *styles]


def count_recordings(data: Dataset) -> dict[str, int]:
    return {
        genre: len(np.unique(data.recordings[data.labels == label]))
        for label, genre in enumerate(data.genres)
    }
