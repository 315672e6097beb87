"""Decide what each tree sees: its seed, the weights of the rows, and its features. Kernels only expand these."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import MAX_ROWS, Array, Sampling, many_classes

# Odds are integers, the greatest of them this large, so that they add up alike on every device.
ODDS_BITS = 32


def draw_seeds(random_state: Any, n_trees: int) -> Array:
    """More trees from the same state start with the same seeds."""
    return check_random_state(random_state).randint(2**63 - 1, size=n_trees, dtype=np.int64)


def feature_masks(n_trees: int, n_features: int) -> Array:
    """A bit for each feature that each tree may use: all of them."""
    allowed = np.arange(-(-n_features // 32) * 32) < n_features
    return np.tile(np.packbits(allowed, bitorder="little").view(np.uint32), (n_trees, 1))


def plan_sampling(
    bootstrap: bool, max_samples: Any, weights: Array | None, targets: Array, n_classes: int, backend: Backend
) -> Sampling:
    """With the bootstrap, weights are the odds of being drawn. Without it, they are the rows' weights in every tree."""
    xp, n_rows = backend.xp, len(targets)
    no_odds, no_weights = xp.empty(0, np.int64), xp.empty(0, np.float64)
    order = xp.empty(0, np.uint32)
    if many_classes(n_classes):
        codes = targets.astype(np.uint16 if n_classes <= 2**16 else np.uint32)  # NumPy sorts two bytes by radix
        order = xp.argsort(codes, kind="stable").astype(np.uint32)

    odds, total_weight = no_odds, float(n_rows)
    if weights is not None:
        heaviest = float(weights.max())
        power = 2.0 ** int(np.ceil(np.log2(heaviest)))  # so that whole weights stay exact
        odds = xp.maximum(xp.ceil(weights / power * 2.0**ODDS_BITS).astype(np.int64), 1).cumsum()
        total_weight = int(odds[-1]) / 2.0**ODDS_BITS * power
    if not bootstrap:
        return Sampling(0, no_odds, no_weights if weights is None else xp.array(weights), total_weight, order)

    if max_samples is None:
        n_draws = n_rows
    else:
        n_draws = max(int(min(max_samples * (1 if isinstance(max_samples, Integral) else total_weight), 2**62)), 1)
    if n_draws > MAX_ROWS:
        raise ValueError(f"max_samples asks for {n_draws:,} draws per tree, and the limit is {MAX_ROWS:,}. Lower it.")
    return Sampling(n_draws, odds, no_weights, float(n_draws), order)
