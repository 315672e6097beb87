"""Grow a tree on one thread, depth first, with eight features to a vector. Start with `grower`."""
