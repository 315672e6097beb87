"""The compiled half of gpuforest: arrays in, arrays out.

The modules at this level hold the rules that decide what a forest is. Both back ends compile them, which is why they
grow the same trees. `cpu` and `cuda` differ only in how they schedule that work.
"""
