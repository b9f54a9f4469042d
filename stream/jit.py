"""How every numba kernel is compiled."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Reordering lets sums vectorise. The flags that assume no NaN or infinity stay off.
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
}


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the machine code wherever there is a writable folder."""
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # a read-only install with no home
        return cast(Function, numba.njit(**_OPTIONS)(function))


def on_first_compilation(announce: Callable[[], None]) -> None:
    """Have `announce` called if a kernel is not in the cache, before the long wait begins."""
    once = cache(announce)

    class Listener(numba.core.event.Listener):  # type: ignore[misc]
        def on_start(self, event: object) -> None:
            once()

        def on_end(self, event: object) -> None:
            pass

    numba.core.event.register("numba:compile", Listener())
