"""The compiled half of gpuforest: arrays in, arrays out.

`layout` and `backend` are the interface. `rules` decides what a forest is. Both back ends compile it, which is why they
grow the same trees: `cpu` and `cuda` differ only in how they schedule that work. `host` never runs on a GPU. `compiler`
turns Python into kernels, and `cache` keeps those on disk.
"""
