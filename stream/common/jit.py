"""How every numba kernel is compiled."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache, InTreeCacheLocator
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

PACKAGE = Path(__file__).parents[1]
# No module with a kernel is in these or imports them, so editing them need cost no compilation.
WITHOUT_KERNELS = frozenset(
    {"backfill", "cli", "outputs", "service", "shortcuts", "sources", "store"}
    | {"tagging", "training", "web", "worker"}
)
# Reordering lets sums vectorise. The flags that assume no NaN or infinity stay off.
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
}


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the machine code wherever there is a writable folder."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    dispatcher._cache = _InstalledCache(function)
    with suppress(RuntimeError):  # a read-only install with no home
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def kernel_sources() -> list[Path]:
    """Every module that could affect machine code."""
    return sorted(
        file
        for entry in PACKAGE.iterdir()
        if entry.stem not in WITHOUT_KERNELS
        for file in (entry, *entry.glob("**/*.py"))
        if file.suffix == ".py" and file.stem.isidentifier()  # not an editor's lock file
    )


@cache
def _sources_digest() -> str:
    digest = hashlib.sha256()
    for file in kernel_sources():
        digest.update(f"{file.relative_to(PACKAGE)}\0".encode() + file.read_bytes() + b"\0")
    return digest.hexdigest()[:12]


class _CacheNaming(CompileResultCacheImpl):  # type: ignore[misc]
    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return f"{_sources_digest()}-{super().get_filename_base(fullname, abiflags)}"


class _Installed(InTreeCacheLocator):  # type: ignore[misc]
    def ensure_cache_path(self) -> None:
        pass  # numba would pass over a folder that it can only read


class _InstalledNaming(_CacheNaming):
    _locator_classes = (_Installed,)


class _QuickCache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: object, context: object) -> object:
        # numba would first import its whole compiler, though machine code needs only the runtime.
        rtsys.initialize(context)
        with suppress(OSError):
            return self._load_overload(signature, context)
        return None


class _InstalledCache(_QuickCache):
    """What `genrestream compile` left beside the package, for users who cannot write there."""

    _impl_class = _InstalledNaming

    def save_overload(self, signature: object, compiled: object) -> None:
        pass


class _Cache(_QuickCache):
    """numba watches only a kernel's own file, but compiles in callees and constants from others."""

    _impl_class = _CacheNaming

    def load_overload(self, signature: object, context: object) -> object:
        own = super().load_overload(signature, context)
        if own or numba.config.CACHE_DIR:
            return own
        return _InstalledCache(self._py_func).load_overload(signature, context)

    def save_overload(self, signature: object, compiled: object) -> None:
        with suppress(OSError):  # without a cache, the next start is only slower
            for file in Path(self.cache_path).glob("*.nb[ci]"):
                if not file.name.startswith(_sources_digest()):
                    file.unlink(missing_ok=True)
        with suppress(OSError):
            super().save_overload(signature, compiled)


def on_first_compilation(announce: Callable[[str], None]) -> None:
    """Have `announce` say so if a kernel is not in the cache, before the long wait begins."""
    once = cache(announce)

    class Listener(numba.core.event.Listener):  # type: ignore[misc]
        def on_start(self, event: object) -> None:
            once("compiling the audio kernels: this first start is slow")

        def on_end(self, event: object) -> None:
            pass

    numba.core.event.register("numba:compile", Listener())
