"""Numba kernels that replay updates into books."""
