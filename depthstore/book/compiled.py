"""How kernels are compiled: cached between runs, free of the GIL, and with no reference counts on arrays."""

from numba import njit

kernel = njit(cache=True, nogil=True, error_model="numpy", _nrt=False)
inlined = njit(cache=True, nogil=True, error_model="numpy", _nrt=False, forceinline=True)
