"""Numba's plumbing: how functions are compiled, and the vector operations that they may use."""
