"""Fetches an encoder's weights, checks them, and keeps the converted network on disk."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock, Timeout

from ..common.files import data_folder, replacing
from ..errors import GenrestreamError
from .spec import Encoder, OnProgress

FOLDER_VARIABLE = "GENRESTREAM_WEIGHTS"


def weights_path(encoder: Encoder) -> Path:
    folder = os.environ.get(FOLDER_VARIABLE) or data_folder()
    return Path(folder).expanduser() / encoder.file_name


def is_at_hand(encoder: Encoder) -> bool:
    return os.path.exists(weights_path(encoder))


def fetch(encoder: Encoder, on_progress: OnProgress, on_waiting: Callable[[], None]) -> None:
    """Download and install the weights. Raises GenrestreamError.

    If another process is doing so already, call `on_waiting` and wait for it.
    """
    path = weights_path(encoder)
    partial, was_at_hand = path.with_suffix(".partial"), is_at_hand(encoder)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(path.with_suffix(".lock"))
        try:
            holding = lock.acquire(blocking=False)
        except Timeout:
            on_waiting()
            holding = lock.acquire()
        with holding:
            if was_at_hand or not is_at_hand(encoder):
                weights = encoder.source.download(partial, on_progress)
                if not _is_genuine(encoder, weights):
                    partial.unlink(missing_ok=True)
                _install(encoder, weights, "the download")
                partial.unlink(missing_ok=True)
    except OSError as error:
        raise GenrestreamError(
            f"cannot write {path}: {error.strerror}; check the folder and its free space"
        ) from error


def install(encoder: Encoder, file: Path) -> None:
    """Install the weights from a copy of the makers' file. Raises GenrestreamError."""
    try:
        weights = encoder.source.read(file)
    except OSError as error:
        raise GenrestreamError(f"cannot read {file}: {error.strerror}; check the path") from error
    _install(encoder, weights, file.name)


def _is_genuine(encoder: Encoder, weights: bytes) -> bool:
    return hashlib.sha256(weights).hexdigest() == encoder.sha256


def _install(encoder: Encoder, weights: bytes, origin: str) -> None:
    if not _is_genuine(encoder, weights):
        raise GenrestreamError(
            f"{origin} is not the makers' {encoder.source.file_name}: its SHA-256 differs; "
            f"download it again"
        )
    network = encoder.convert(weights)
    with replacing(weights_path(encoder), make_folder=True) as file:
        file.write(network)
