"""The CUDA back end: Numba CUDA kernels over CuPy arrays. Importing this package alone loads nothing of CUDA."""
