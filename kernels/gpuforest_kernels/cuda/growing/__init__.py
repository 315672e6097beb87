"""Grow a batch of trees level by level, with a warp to each task. Start with `grower`."""
