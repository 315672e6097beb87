"""Kernels that never run on a GPU, whichever device grew the trees."""
