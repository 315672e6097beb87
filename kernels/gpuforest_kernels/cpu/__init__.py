"""The CPU back end: serial Numba kernels over NumPy arrays, run on a pool of Python threads."""
