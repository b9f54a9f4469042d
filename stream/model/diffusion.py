"""The diffusion map and its out-of-sample extension. Equation numbers are the paper's.

The space in which the diffusion map measures distance.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..audio import Floats
from ..common.jit import kernel
from ..descriptors.dsp import TINY, add_up, dot
from ..descriptors.simd.sheets import squared_distances
from .storage import shaped


@dataclass(frozen=True, eq=False)
class DiffusionMap:
    landmarks: Floats = shaped("axes", "landmarks")
    width: Floats = shaped(1)  # σ² of the Gaussian kernel
    eigenvalues: Floats = shaped("coordinates")  # λ, without the trivial first
    eigenvectors: Floats = shaped("coordinates", "landmarks")  # ψ, times λ to the power of time − 1

    def __post_init__(self) -> None:
        if not self.width[0] > 0:
            raise ValueError("the kernel has no width")

    @classmethod
    def fit(
        cls, points: Floats, *, coordinates: int, relative_width: float, time: float = 1.0
    ) -> Self:
        """Map `points`, with σ² at that multiple of their median squared distance.

        Each coordinate is scaled by λ to the power of `time`: less than 1 keeps finer detail.
        """
        exact = points.astype(np.float64)
        norms = (exact**2).sum(axis=1)
        squared = np.maximum(norms[:, None] + norms - 2 * exact @ exact.T, 0)
        width = relative_width * np.median(squared[np.triu_indices(len(points), 1)]) + 1e-12
        similarity = np.exp(-squared / width)  # (9)
        degrees = similarity.sum(axis=1)
        # P of (5) has the eigenvalues of this symmetric matrix, whose solver is stable.
        values, vectors = np.linalg.eigh(similarity / np.sqrt(np.outer(degrees, degrees)))
        kept = np.arange(len(points))[::-1][1 : 1 + coordinates]
        # Unit length under the stationary distribution makes (7) the diffusion distance.
        psi = vectors[:, kept].T * np.sqrt(degrees.sum() / degrees)
        psi *= np.sign(psi[:, :1] + 1e-300)  # the solver's choice of sign is arbitrary
        psi *= np.maximum(values[kept, None], 1e-4 * values[-2]) ** (time - 1)
        arrays = (points.T, [width], values[kept], psi)
        return cls(*(np.ascontiguousarray(array, np.float32) for array in arrays))

    @property
    def embedding(self) -> Floats:
        """The landmarks' own diffusion coordinates (10), shaped (landmarks, coordinates)."""
        return self.eigenvectors.T * self.eigenvalues

    def extend(self, point: Floats) -> Floats:
        """The diffusion coordinates of any point: (11) and (13), in which λ cancels.

        The paper prints p(x, x̄) in (11). Only p(x̄, x), which sums to 1 over the landmarks x,
        gives a landmark its own coordinates back.
        """
        return _extend(point, self.landmarks, self.width, self.eigenvectors)


@kernel
def decay(x: np.float32) -> np.float32:
    """exp(-x) to within 0.000002, in a form that vectorises: 1 / exp(x / 16) ** 16."""
    y, excess = min(x, np.float32(64)) * np.float32(1 / 16), np.float32(0)
    for term in (8, 7, 6, 5, 4, 3, 2, 1):
        excess = (np.float32(1) + excess) * y * np.float32(1 / term)
    power = np.float32(1) + excess
    for _ in range(4):
        power *= power
    return np.float32(1) / power


@kernel
def least(squares: Floats) -> np.float32:
    """Positive floats order as their bits do, and integers vectorise."""
    bits = squares.view(np.int32)
    lowest = bits[0]
    for i in range(len(bits)):
        lowest = min(lowest, bits[i])
    return np.int32(lowest).view(np.float32)


@kernel
def _extend(point: Floats, landmarks: Floats, width: Floats, eigenvectors: Floats) -> Floats:
    similarity = squared_distances(point, landmarks)
    # Counting from the nearest landmark changes no ratio, and spares a far point 0/0.
    nearest = least(similarity)
    for i in range(len(similarity)):
        similarity[i] = decay((similarity[i] - nearest) / width[0])
    degree = add_up(similarity)
    coordinates = np.empty(len(eigenvectors), np.float32)
    for j in range(len(coordinates)):
        coordinates[j] = dot(similarity, eigenvectors[j]) / degree
    return coordinates


@dataclass(frozen=True, eq=False)
class Metric:
    """Holds each descriptor within bounds, so that no stray one rules, and projects them."""

    lowest: Floats = shaped("descriptors")
    highest: Floats = shaped("descriptors")
    mean: Floats = shaped("descriptors")
    projection: Floats = shaped("axes", "descriptors")

    def project(self, values: Floats) -> Floats:
        return _project(values, self.lowest, self.highest, self.mean, self.projection)


@dataclass(frozen=True, eq=False)
class RoundMetric(Metric):
    """Then draws points towards a sphere: how marked a sound is says less than which way."""

    softness: Floats = shaped(1)  # within this distance of the centre, they keep their order

    def project(self, values: Floats) -> Floats:
        return _rounded(super().project(values), self.softness)


@kernel
def _rounded(point: Floats, softness: Floats) -> Floats:
    scale = np.float32(1) / np.sqrt(dot(point, point) + softness[0] * softness[0] + TINY)
    for axis in range(len(point)):
        point[axis] *= scale
    return point


@kernel
def _project(
    values: Floats, lowest: Floats, highest: Floats, mean: Floats, projection: Floats
) -> Floats:
    centred = np.empty(len(values), np.float32)
    for i in range(len(values)):
        centred[i] = min(max(values[i], lowest[i]), highest[i]) - mean[i]
    point = np.empty(len(projection), np.float32)
    for axis in range(len(point)):
        point[axis] = dot(centred, projection[axis])
    return point
