"""The file format of models: a zip of plain arrays and one JSON header, with no pickle."""

import dataclasses
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from io import BytesIO
from typing import Any, BinaryIO, TypeVar

import msgspec
import numpy as np

from ..descriptors import FAMILIES, Families, qualified_names
from ..encoders import ENCODERS
from ..errors import GenrestreamError
from .catalogue import LARGEST_BYTES, TOO_LARGE

FORMAT = 3
READABLE_FORMATS = (1, 2, 3)

Part = TypeVar("Part")


def shaped(*axes: str | int, dtype: type = np.float32) -> Any:
    """Declare an array field of a part. Axes of one name are equally long throughout a file."""
    return dataclasses.field(metadata={"axes": axes, "dtype": dtype}, repr=False)


class Reader:
    """Checks every array as it is read, since kernels do not check their bounds."""

    def __init__(self, header: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
        self.header = header
        self.families = tuple(_family(*entry) for entry in header["families"].items())
        self.sizes: dict[str | int, int] = {}
        self._arrays = arrays

    def within(self, prefix: str) -> "Reader":
        """Return a reader of the parts whose names begin with `prefix`. Its axes are its own."""
        names = [name for name in self._arrays if name.startswith(prefix)]
        return Reader(
            self.header, {name.removeprefix(prefix): self._arrays[name] for name in names}
        )

    def has(self, part: str) -> bool:
        return any(name.startswith(f"{part}.") for name in self._arrays)

    def part(self, name: str, kind: type[Part]) -> Part:
        arrays = {}
        for field in dataclasses.fields(kind):  # type: ignore[arg-type]
            array = np.ascontiguousarray(self._arrays[f"{name}.{field.name}"])
            if array.dtype != field.metadata["dtype"] or not np.isfinite(array).all():
                raise ValueError(field.name)
            for axis, size in zip(field.metadata["axes"], array.shape, strict=True):
                if size != self.sizes.setdefault(axis, axis if isinstance(axis, int) else size):
                    raise ValueError(field.name)
            if not array.size:
                raise ValueError(field.name)
            arrays[field.name] = array
        return kind(**arrays)


@contextmanager
def reading(content: bytes, origin: str) -> Iterator[Reader]:
    """Open a file. Whatever is missing or malformed inside the block counts as damage."""
    try:
        with zipfile.ZipFile(BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > LARGEST_BYTES:
                raise GenrestreamError(TOO_LARGE)
        with np.load(BytesIO(content)) as arrays:
            header = msgspec.json.decode(arrays["header"].tobytes())
            if header["format"] not in READABLE_FORMATS:
                raise GenrestreamError(
                    f"its format {header['format']!r} is unknown here: upgrade genrestream"
                )
            reader = Reader(header, arrays)
            if header["format"] >= 3 and header["weights"] != _weights_of(reader.families):
                raise GenrestreamError("it needs other weights than these: upgrade genrestream")
            yield reader
    except GenrestreamError as error:
        raise GenrestreamError(f"cannot use the model {origin}: {error}") from error
    except Exception as error:  # zip, zlib, numpy and JSON each have their own ways to fail
        raise GenrestreamError(
            f"{origin} is damaged or is not a genrestream model: copy or train it again"
        ) from error


def write(file: BinaryIO, header: dict[str, Any], families: Families, **parts: Any) -> None:
    versions = {family.name: family.version for family in families}
    needs = {"families": versions, "weights": _weights_of(families)}
    text = msgspec.json.encode({"format": FORMAT, **needs, **header})
    arrays = {
        f"{name}.{field.name}": np.asarray(getattr(part, field.name), field.metadata["dtype"])
        for name, part in parts.items()
        for field in dataclasses.fields(part)
    }
    np.savez_compressed(file, allow_pickle=False, header=np.frombuffer(text, np.uint8), **arrays)


def columns_of(descriptors: tuple[str, ...], families: Families) -> np.ndarray:
    """Where those descriptors stand among all that these families give."""
    columns = {name: i for i, name in enumerate(qualified_names(families))}
    return np.array([columns[name] for name in descriptors])


def _weights_of(families: Families) -> dict[str, str]:
    """Return the SHA-256 of each encoder's weights that these families run."""
    return {f.name: ENCODERS[f.name].sha256 for f in families if f.name in ENCODERS}


def _family(name: str, version: int) -> Any:
    if name not in FAMILIES or FAMILIES[name].version != version:
        raise GenrestreamError(
            f"it needs version {version!r} of the descriptors {name!r}, which is unknown here: "
            f"upgrade genrestream or train it again"
        )
    return FAMILIES[name]
