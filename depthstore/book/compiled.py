"""The decorators that compile the package's Numba kernels and cache them between runs."""

import warnings
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from numba import njit

Decorator = Callable[[Callable[..., Any]], Any]

# Without Numba's runtime, code counts no references to arrays, and cannot allocate any.
# With it, scanning takes three times as long.
_NO_ALLOCATION: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def cached(**options: Any) -> Decorator:
    """`numba.njit` with `cache=True`, or without it where no cache folder is writable."""

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:
            _warn_once()
            return njit(**options)(function)

    return decorate


@cache
def _warn_once() -> None:
    warnings.warn(
        "Numba has no writable cache folder, so every process compiles the kernels again. Set NUMBA_CACHE_DIR "
        "to a writable folder.",
        stacklevel=1,
    )


kernel = cached(**_NO_ALLOCATION, nogil=True)
"""For a function that Python calls. It releases the GIL, and is given every array that it fills."""
inner = njit(**_NO_ALLOCATION, no_cpython_wrapper=True)
"""For a function that only kernels call. It is cached as a part of them."""
inlined = njit(**_NO_ALLOCATION, no_cpython_wrapper=True, forceinline=True)


def kernel_using(*modules: ModuleType) -> Decorator:
    """`kernel`, compiled again whenever one of `modules` changes.

    Numba's cache misses an edit to a callee in another module. Its files are named after the kernel, so a
    checksum of the callees' source is added to that name.
    """
    version = zlib.crc32(b"".join(Path(str(module.__file__)).read_bytes() for module in modules))

    def decorate(function: Callable[..., Any]) -> Any:
        function.__qualname__ += f"_{version:08x}"
        return kernel(function)

    return decorate
