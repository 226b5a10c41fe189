"""How kernels are compiled: cached between runs, free of the GIL, and with no reference counts on arrays."""

import zlib
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
inner = njit(**_OPTIONS, no_cpython_wrapper=True)
"""For what only kernels call. It is cached as a part of them."""
inlined = njit(**_OPTIONS, no_cpython_wrapper=True, forceinline=True)


class _Cache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first import all that it can compile, for 0.2 s. Code that allocates nothing needs none."""
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def kernel(function: Callable[..., Any]) -> Any:
    compiled = njit(**_OPTIONS, nogil=True)(function)
    compiled._cache = _Cache(function)
    return compiled


def kernel_using(*modules: ModuleType) -> Callable[[Callable[..., Any]], Any]:
    """Numba's cache misses an edit to a callee in another module, but is keyed by the kernel's name."""
    version = zlib.crc32(b"".join(Path(str(module.__file__)).read_bytes() for module in modules))

    def compiled(function: Callable[..., Any]) -> Any:
        function.__qualname__ += f"_{version:08x}"
        return kernel(function)

    return compiled
