"""The diffusion map, and the metrics that project descriptors into the space that it maps.

Numbers in parentheses refer to equations in the diffusion-map paper (see docs/papers.md).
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
class Metric:
    """A linear projection of descriptor vectors, into a space where distances are meaningful.

    Each descriptor is first clipped to its bounds, so that one outlier cannot dominate the result.
    """

    lowest: Floats = shaped("descriptors")
    highest: Floats = shaped("descriptors")
    mean: Floats = shaped("descriptors")
    projection: Floats = shaped("axes", "descriptors")

    def project(self, values: Floats) -> Floats:
        """Clip, centre and project one descriptor vector."""
        return _project(values, self.lowest, self.highest, self.mean, self.projection)


@dataclass(frozen=True, eq=False)
class RoundMetric(Metric):
    """A metric that also pulls each projected point towards the unit sphere.

    A point's direction says more about its genre than its distance from the centre does. Points
    nearer to the centre than about `softness` stay well inside the sphere.
    """

    softness: Floats = shaped(1)

    def project(self, values: Floats) -> Floats:
        return _pull_to_sphere(super().project(values), self.softness)


@dataclass(frozen=True, eq=False)
class DiffusionMap:
    """A fitted diffusion map, on which new points can be placed without fitting it again.

    Attributes:
        landmarks: The training points that the map was fitted to.
        width: σ² of the Gaussian kernel.
        eigenvalues: λ, without the trivial first eigenvalue.
        eigenvectors: ψ, multiplied by λ to the power of (diffusion time − 1).
    """

    landmarks: Floats = shaped("axes", "landmarks")
    width: Floats = shaped(1)
    eigenvalues: Floats = shaped("coordinates")
    eigenvectors: Floats = shaped("coordinates", "landmarks")

    def __post_init__(self) -> None:
        if not self.width[0] > 0:
            raise ValueError("the kernel has no width")

    @classmethod
    def fit(
        cls, points: Floats, *, coordinates: int, relative_width: float, time: float = 1.0
    ) -> Self:
        """Fit a map with `points` as its landmarks, and keep its first `coordinates` coordinates.

        The kernel's σ² is `relative_width` times the median squared distance between the points.
        Each coordinate is scaled by λ to the power of `time`. A time below 1 keeps finer detail.
        """
        exact = points.astype(np.float64)
        norms = (exact**2).sum(axis=1)
        squared = np.maximum(norms[:, None] + norms - 2 * exact @ exact.T, 0)
        width = relative_width * np.median(squared[np.triu_indices(len(points), 1)]) + 1e-12
        similarity = np.exp(-squared / width)  # (9)
        degrees = similarity.sum(axis=1)
        # This symmetric matrix has the same eigenvalues as P in (5), and a stable solver.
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
        """Return the fitted points' coordinates (equation 10), shaped (points, coordinates)."""
        return self.eigenvectors.T * self.eigenvalues

    def extend(self, point: Floats) -> Floats:
        """Return the diffusion coordinates of any point, including one that was not fitted.

        This follows equations (11) and (13) of the diffusion-map paper, in which λ cancels. The
        paper prints p(x, x̄) in (11). This code uses p(x̄, x), which sums to 1 over the landmarks
        x, because only then does extending a landmark reproduce its coordinates.
        """
        return _extend(point, self.landmarks, self.width, self.eigenvectors)


@kernel
def exp_negative(x: np.float32) -> np.float32:
    """Return exp(-x) to within 0.000002. The form 1 / exp(x / 16) ** 16 lets loops vectorise."""
    y, excess = min(x, np.float32(64)) * np.float32(1 / 16), np.float32(0)
    for term in (8, 7, 6, 5, 4, 3, 2, 1):
        excess = (np.float32(1) + excess) * y * np.float32(1 / term)
    power = np.float32(1) + excess
    for _ in range(4):
        power *= power
    return np.float32(1) / power


@kernel
def min_nonnegative(squares: Floats) -> np.float32:
    """Return the smallest of some values, none of which may be negative.

    The values are compared as integers, which gives the same order and lets the loop vectorise.
    """
    bits = squares.view(np.int32)
    lowest = bits[0]
    for i in range(len(bits)):
        lowest = min(lowest, bits[i])
    return np.int32(lowest).view(np.float32)


@kernel
def _extend(point: Floats, landmarks: Floats, width: Floats, eigenvectors: Floats) -> Floats:
    similarity = squared_distances(point, landmarks)
    # Subtracting the smallest distance changes no ratio, and avoids 0/0 for a distant point.
    nearest = min_nonnegative(similarity)
    for i in range(len(similarity)):
        similarity[i] = exp_negative((similarity[i] - nearest) / width[0])
    degree = add_up(similarity)
    coordinates = np.empty(len(eigenvectors), np.float32)
    for j in range(len(coordinates)):
        coordinates[j] = dot(similarity, eigenvectors[j]) / degree
    return coordinates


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


@kernel
def _pull_to_sphere(point: Floats, softness: Floats) -> Floats:
    scale = np.float32(1) / np.sqrt(dot(point, point) + softness[0] * softness[0] + TINY)
    for axis in range(len(point)):
        point[axis] *= scale
    return point
