"""Compiles kernels (the package's numba functions), and caches their machine code on disk.

numba's `cache=True` is not enough, for four reasons:

1. It notices edits only to a kernel's file, although callees and constants from other files are
   compiled in. So our cache files are named by a hash of all the sources that kernels can use.
2. It ignores a read-only folder, such as an install in which root ran `genrestream compile`.
3. It imports numba's whole compiler before it loads machine code, which slows every start.
4. It raises an error if the disk is full or a cache file is damaged.

The locator classes solve 1 and tell numba about the folder in 2. They use numba's public setting
`NUMBA_CACHE_LOCATOR_CLASSES`. numba has no public way to search a second folder, or to solve 3 and
4, so `_KernelCache` does that with private names: a dispatcher's `_cache`, `NullCache`,
`FunctionCache`, its `_load_overload`, and `rtsys`. That is why pyproject.toml caps numba's version.
Run tests/test_jit.py before raising the cap.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, event
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

PACKAGE = Path(__file__).parents[1]
# No kernel is defined in these or imports from them, so editing them keeps the cache valid.
WITHOUT_KERNELS = frozenset(
    {"backfill", "cli", "outputs", "service", "shortcuts", "sources", "store"}
    | {"tagging", "training", "web", "worker"}
)
# Reordering lets sums vectorise. The flags that assume no NaN or infinity stay off.
_FASTMATH = {"reassoc", "contract", "arcp", "nsz"}


def kernel(function: Function) -> Function:
    """Decorate a function so that numba compiles it on first use, or loads it from the cache."""
    dispatcher = numba.njit(function, nogil=True, error_model="numpy", fastmath=_FASTMATH)
    dispatcher._cache = _KernelCache(function)
    return cast(Function, dispatcher)


def on_first_compilation(announce: Callable[[str], None]) -> None:
    """Call `announce` once with a notice for the user, if numba has to compile a function."""
    announce_once = cache(announce)

    class CompileListener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            announce_once("compiling the audio kernels: this first start is slow")

        def on_end(self, _: object) -> None:
            pass

    event.register("numba:compile", CompileListener())


def kernel_sources() -> list[Path]:
    """Return the path of every module that could affect the machine code of a numba function."""
    return sorted(
        file
        for entry in PACKAGE.iterdir()
        if entry.stem not in WITHOUT_KERNELS
        for file in (entry, *entry.glob("**/*.py"))
        if file.suffix == ".py" and file.stem.isidentifier()  # not an editor's lock file
    )


def _hash_sources() -> str:
    digest = hashlib.sha256()
    for file in kernel_sources():
        digest.update(f"{file.relative_to(PACKAGE)}\0".encode() + file.read_bytes() + b"\0")
    return digest.hexdigest()[:12]


_SOURCES_HASH = _hash_sources()  # at import, since an upgrade may replace the files while we run


class _HashedNames:
    """A mixin for numba's cache locators that puts the hash of the sources in each file name."""

    def get_disambiguator(self) -> str:
        return f"{super().get_disambiguator()}-{_SOURCES_HASH}"  # type: ignore[misc]


class _ConfiguredLocator(_HashedNames, caching.UserProvidedCacheLocator):  # type: ignore[misc]
    """A locator of the cache in `NUMBA_CACHE_DIR`, if that is set and writable."""


class _PackageLocator(_HashedNames, caching.InTreeCacheLocator):  # type: ignore[misc]
    """A locator of the cache in the package's `__pycache__` folders, if they are writable."""


class _HomeLocator(_HashedNames, caching.UserWideCacheLocator):  # type: ignore[misc]
    """A locator of the cache in the user's cache folder, if that is writable."""


class _ReadOnlyLocator(_PackageLocator):
    """A locator of the cache in the package's `__pycache__` folders, even if they are read-only."""

    def ensure_cache_path(self) -> None:
        pass


_WRITABLE = (_ConfiguredLocator, _PackageLocator, _HomeLocator)


class _KernelCache(caching.NullCache):  # type: ignore[misc]
    """The disk cache of one numba function. After any failure, the function is compiled again."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: object, context: object) -> object:
        """Return the machine code from the writable cache, or else a read-only install, or None."""
        for locators in [_WRITABLE] if numba.config.CACHE_DIR else [_WRITABLE, [_ReadOnlyLocator]]:
            with suppress(Exception):
                rtsys.initialize(context)  # machine code needs this runtime, but not the compiler
                if compiled := self._open(*locators)._load_overload(signature, context):
                    return compiled
        return None

    def save_overload(self, signature: object, compiled: object) -> None:
        """Save machine code in the writable cache, and delete that of older source code."""
        with suppress(Exception):
            files = self._open(*_WRITABLE)
            for file in Path(files.cache_path).glob("*.nb[ci]"):
                if _SOURCES_HASH not in file.name:
                    with suppress(OSError):
                        file.unlink()
            try:
                files.save_overload(signature, compiled)
            except (EOFError, UnpicklingError):  # the index is damaged, so start a new one
                files.flush()
                files.save_overload(signature, compiled)

    def _open(self, *locators: type) -> Any:
        """Return numba's cache in the first usable location. Raises RuntimeError if there is none.

        numba's choice of locator classes is restored at once, so that this call does not affect
        other users of numba.
        """
        previous = numba.config.CACHE_LOCATOR_CLASSES
        numba.config.CACHE_LOCATOR_CLASSES = ",".join(f"{__name__}.{c.__name__}" for c in locators)
        try:
            return caching.FunctionCache(self._function)
        finally:
            numba.config.CACHE_LOCATOR_CLASSES = previous
