"""Reads and writes model files: zip archives of numpy arrays and a JSON header, without pickle.

A model is stored as *parts*. A part is a dataclass whose fields are arrays, declared with `shaped`.
Each array is stored under the name `part.field`, so renaming such a field changes the file format.
"""

import dataclasses
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO, ClassVar, Self, TypeVar

import msgspec
import numpy as np

from ..common.files import atomic_write
from ..descriptors import FAMILIES, Families, qualified_names
from ..encoders import ENCODERS
from ..errors import GenrestreamError
from .catalogue import LARGEST_BYTES, TOO_LARGE, bundled_path, read_model_bytes

FORMAT = 3
READABLE_FORMATS = (1, 2, 3)

Part = TypeVar("Part")


def shaped(*axes: str | int, dtype: type = np.float32) -> Any:
    """Declare a dataclass field as a stored array with these axes and this type.

    An axis is a fixed length or a name. Axes with the same name must be equally long in one file.
    """
    return dataclasses.field(metadata={"axes": axes, "dtype": dtype}, repr=False)


class Reader:
    """An open model file, from which dataclasses of arrays (parts) can be read.

    Every array is validated as it is read, because numba kernels do not check array bounds. `sizes`
    holds the length of each named axis that has been seen so far.
    """

    def __init__(self, header: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
        self.header = header
        self.families = tuple(_family(*entry) for entry in header["families"].items())
        self.sizes: dict[str | int, int] = {}
        self._arrays = arrays

    def within(self, prefix: str) -> "Reader":
        """Return a reader for the arrays whose names start with `prefix`, with separate `sizes`."""
        names = [name for name in self._arrays if name.startswith(prefix)]
        arrays = {name.removeprefix(prefix): self._arrays[name] for name in names}
        return Reader(self.header, arrays)

    def has(self, part: str) -> bool:
        return any(name.startswith(f"{part}.") for name in self._arrays)

    def part(self, name: str, kind: type[Part]) -> Part:
        """Read the arrays stored under `name` as an instance of the dataclass `kind`.

        Raises KeyError if an array is missing. Raises ValueError if an array is empty, is not
        finite, or has the wrong type or shape.
        """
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
    """Open the bytes of a model file, and yield a Reader. `origin` names the file in errors.

    Raises GenrestreamError if this release cannot use the file. Any other exception inside the
    `with` block is raised as a GenrestreamError that calls the file damaged.
    """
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
                raise GenrestreamError("its encoders need other weights: upgrade genrestream")
            yield reader
    except GenrestreamError as error:
        raise GenrestreamError(f"cannot use the model {origin}: {error}") from error
    except Exception as error:  # zip, zlib, numpy and JSON all raise different exceptions
        raise GenrestreamError(
            f"{origin} is damaged or is not a genrestream model: copy or train it again"
        ) from error


def write(file: BinaryIO, header: dict[str, Any], families: Families, **parts: Any) -> None:
    """Write a model file with the header, the families' versions and the arrays of `parts`.

    Each of the `parts` is a dataclass whose fields are declared with `shaped`.
    """
    versions = {family.name: family.version for family in families}
    needs = {"families": versions, "weights": _weights_of(families)}
    text = msgspec.json.encode({"format": FORMAT, **needs, **header})
    arrays = {
        f"{name}.{field.name}": np.asarray(getattr(part, field.name), field.metadata["dtype"])
        for name, part in parts.items()
        for field in dataclasses.fields(part)
    }
    np.savez_compressed(file, allow_pickle=False, header=np.frombuffer(text, np.uint8), **arrays)


@dataclasses.dataclass(frozen=True, eq=False)
class AuxiliaryModel:
    """A small fitted model that works beside any genre model, such as the key templates.

    A subclass is a dataclass. Either each of its fields is a dataclass of arrays, or its fields are
    arrays and it sets `part_name`, the name under which they are stored.

    Attributes:
        kind: The `kind` in the file's header, and also the name of the bundled file.
        families: The descriptor families that the model was fitted on.
    """

    kind: ClassVar[str]
    families: ClassVar[Families] = ()
    part_name: ClassVar[str] = ""

    def save(self, path: Path) -> None:
        parts = {self.part_name: self} if self.part_name else vars(self)
        with atomic_write(path) as file:
            write(file, {"kind": self.kind}, self.families, **parts)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Load the model from a file. Raises GenrestreamError if the file is unusable."""
        with reading(read_model_bytes(path), str(path)) as reader:
            reader.sizes["descriptors"] = len(qualified_names(cls.families))
            if cls.part_name:
                return reader.part(cls.part_name, cls)
            fields: Any = dataclasses.fields(cls)
            return cls(*(reader.part(field.name, field.type) for field in fields))

    @classmethod
    @cache
    def bundled(cls) -> Self:
        """Return the instance that ships with the package. It is loaded only once."""
        return cls.load(bundled_path(cls.kind))


def columns_of(descriptors: tuple[str, ...], families: Families) -> np.ndarray:
    """Return the index of each named descriptor in the descriptor vector of these families."""
    columns = {name: i for i, name in enumerate(qualified_names(families))}
    return np.array([columns[name] for name in descriptors])


def _weights_of(families: Families) -> dict[str, str]:
    """Return the SHA-256 of the weights of each encoder that these families use, by name."""
    return {f.name: ENCODERS[f.name].sha256 for f in families if f.name in ENCODERS}


def _family(name: str, version: int) -> Any:
    """Return a descriptor family by name. Raises GenrestreamError if its version differs."""
    if name not in FAMILIES or FAMILIES[name].version != version:
        raise GenrestreamError(
            f"it needs version {version!r} of the descriptors {name!r}, which is unknown here: "
            f"upgrade genrestream or train it again"
        )
    return FAMILIES[name]
