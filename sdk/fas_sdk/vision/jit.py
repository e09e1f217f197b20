"""How every kernel is compiled: on first use, cached on disk, without the GIL."""

import contextlib
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

# Sums may be reordered so that loops vectorise. NaN keeps its meaning: it marks holes in depth.
_FAST = {"contract", "reassoc", "nsz"}
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class _LeanCache(FunctionCache):
    """Loads machine code without first importing the whole compiler, and SciPy with it."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        try:
            return self._load_overload(sig, target_context)
        except Exception:  # a file cut short by a power failure; the kernel is compiled afresh
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk
            super().save_overload(sig, data)


def kernel(function: Callable[..., Any], exact: bool = False) -> Callable[..., Any]:
    """Compile `function`. A read-only install caches in the user's cache folder, or NUMBA_CACHE_DIR.

    Plain loops over contiguous arrays compile in a fraction of a second; NumPy expressions inside a
    kernel take seconds. Each new dtype, layout or read-only flag compiles again.
    """
    dispatcher: Any = numba.njit(function, fastmath=not exact and _FAST, **_OPTIONS)
    with contextlib.suppress(RuntimeError):  # no folder is writable
        dispatcher._cache = _LeanCache(function)
    return dispatcher


def inner_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A part of a `kernel`, which Python cannot call. Keep both in one file: the cache watches only that."""
    options: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
    return numba.njit(function, fastmath=_FAST, **options)


def exact_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A `kernel` whose arithmetic keeps the written order."""
    return kernel(function, exact=True)


def read_only(image: np.ndarray) -> np.ndarray:
    """A read-only view, so that one compiled form serves a caller's array whichever flag it has."""
    view = image.view()
    view.setflags(write=False)
    return view
