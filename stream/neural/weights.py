"""Converts the makers' TensorFlow checkpoint, and keeps the result on disk."""

import hashlib
import math
import os
import zipfile
from pathlib import Path

import numpy as np

from ..audio import Floats
from ..errors import GenrestreamError
from ..files import data_folder, replacing

REQUIREMENT = "musicnn==0.1.0"
WHEEL = "musicnn-0.1.0-py3-none-any.whl"
WHEEL_SHA256 = "f38a4890c648c1ddbb141c5d96d2b0a8cfcd36746002d896989f7b88beb65cfa"
CREDIT = "MSD_musicnn is by Jordi Pons and Xavier Serra (2019), under the ISC licence."
FOLDER_VARIABLE = "GENRESTREAM_WEIGHTS"
FILE_NAME = "msd-musicnn-v1.npz"

CHECKPOINT = "musicnn/MSD_musicnn/.data-00000-of-00001"
LICENCE = "musicnn-0.1.0.dist-info/LICENSE.md"
BATCH_NORM_EPSILON = 1e-3
# The hash pins the checkpoint, so its layout is fixed: positions count float32 values. Each
# trained tensor is followed by the optimiser's two of the same size.
# Name: (position of the bias, shape of the kernel, position of the batch norm that follows).
LAYERS = {
    "timbral38": (19_682, (7, 38, 204), 8),
    "timbral67": (183_086, (7, 67, 204), 3_240),
    "temporal128": (470_726, (128, 51), 4_872),
    "temporal64": (490_463, (64, 51), 5_280),
    "temporal32": (500_408, (32, 51), 5_688),
    "middle1": (505_457, (7, 561, 64), 6_096),
    "middle2": (1_259_633, (7, 64, 64), 6_608),
    "middle3": (1_345_841, (7, 64, 64), 7_120),
    "dense": (1_432_049, (1506, 200), 1_640),
}
LONE_NORMS = {"input": (0, 1), "pooled": (7_632, 1506)}  # name: (position, size)

Weights = dict[str, Floats]


def weights_path() -> Path:
    folder = os.environ.get(FOLDER_VARIABLE) or data_folder()
    return Path(folder).expanduser() / FILE_NAME


def install(wheel: Path) -> Path:
    """Check the makers' wheel, convert its weights and store them. Returns where."""
    try:
        with wheel.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise GenrestreamError(f"cannot read {wheel}: {error.strerror}; check the path") from error
    if digest != WHEEL_SHA256:
        raise GenrestreamError(
            f"{wheel.name} is not the makers' {WHEEL}: its SHA-256 differs; download it again"
        )
    with zipfile.ZipFile(wheel) as archive:
        weights = _convert(np.frombuffer(archive.read(CHECKPOINT), "<f4"))
        licence = np.frombuffer(archive.read(LICENCE), np.uint8)
    with replacing(weights_path(), make_folder=True) as file:
        np.savez(file, allow_pickle=False, licence=licence, **weights)
    return weights_path()


def load() -> Weights:
    path = weights_path()
    try:
        with np.load(path) as arrays:
            return dict(arrays)
    except FileNotFoundError:
        problem = f"the neural network's weights are not in {path.parent}"
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        problem = f"the neural network's weights in {path} are damaged or unreadable"
    raise GenrestreamError(f"{problem}: run `genrestream models get neural`")


def _convert(values: Floats) -> Weights:
    weights = {}
    norms = dict(LONE_NORMS)
    for name, (at, shape, norm_at) in LAYERS.items():
        size = shape[-1]
        weights[f"{name}_bias"] = values[at : at + size]
        weights[f"{name}_kernel"] = values[at + 3 * size :][: math.prod(shape)].reshape(shape)
        norms[name] = (norm_at, size)
    for name, (at, size) in norms.items():
        beta, _, _, gamma, _, _, mean, variance = values[at : at + 8 * size].reshape(8, size)
        weights[f"{name}_scale"] = gamma / np.sqrt(variance + np.float32(BATCH_NORM_EPSILON))
        weights[f"{name}_shift"] = beta - mean * weights[f"{name}_scale"]
    return weights
