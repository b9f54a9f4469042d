"""What turns descriptors into evidence for each genre."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ..audio import Floats
from .diffusion import DiffusionMap
from .metric import Metric
from .neighbours import Nearness, Votes
from .storage import Reader, shaped


class Reading(NamedTuple):
    evidence: Floats  # for each genre; more is likelier
    embedding: Floats
    classified: bool = True


@dataclass(frozen=True, eq=False)
class MapClassifier:
    """Metric, frozen extension, nearest neighbours."""

    metric: Metric
    map: DiffusionMap
    examples: Votes | Nearness

    def read(self, values: Floats) -> Reading:
        embedding = self.map.extend(self.metric.project(values))
        return Reading(self.examples.evidence(embedding), embedding)

    @property
    def kind(self) -> str:
        return "votes" if isinstance(self.examples, Votes) else "nearness"

    @property
    def parts(self) -> dict[str, object]:
        return vars(self)

    @classmethod
    def load(cls, reader: Reader) -> Self:
        examples: type[Votes | Nearness] = Votes if reader.header["kind"] == "votes" else Nearness
        return cls(
            reader.part("metric", Metric),
            reader.part("map", DiffusionMap),
            reader.part("examples", examples),
        )


@dataclass(frozen=True, eq=False)
class RangeClassifier:
    """The gain-ratio paper's: a genre is a range of each descriptor.

    Of the genres whose ranges all hold a sound, the one with the nearest means wins. A sound
    that no genre holds is left unclassified.
    """

    lowest: Floats = shaped("genres", "descriptors")
    mean: Floats = shaped("genres", "descriptors")
    highest: Floats = shaped("genres", "descriptors")

    kind = "ranges"

    def read(self, values: Floats) -> Reading:
        holds = ((self.lowest <= values) & (values <= self.highest)).all(axis=1)
        spans = (self.highest - self.lowest).mean(axis=0) + 1e-9
        distances = np.linalg.norm((values - self.mean) / spans, axis=1)
        evidence = holds - distances / (1 + distances)
        return Reading(evidence, np.zeros(0, np.float32), bool(holds.any()))

    @property
    def parts(self) -> dict[str, object]:
        return {"ranges": self}

    @classmethod
    def load(cls, reader: Reader) -> Self:
        return reader.part("ranges", cls)


Classifier = MapClassifier | RangeClassifier
KINDS: dict[str, type[Classifier]] = {
    "votes": MapClassifier,
    "nearness": MapClassifier,
    "ranges": RangeClassifier,
}
