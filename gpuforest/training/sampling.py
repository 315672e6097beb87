"""Decide what each tree sees: its seed, the weights of the rows, and its features. Kernels only expand these."""

import math
from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import MAX_ROWS, Array, Sampling, many_classes

from ..runtime.blocks import slices
from ..runtime.warning import warn
from .settings import Settings

# Odds are integers, the greatest of them this large, so that they add up alike on every device.
ODDS_BITS = 32


def draw_seeds(random_state: Any, n_trees: int, n_grown: int = 0) -> Array:
    """Seeds for the trees from `n_grown` on. They are the same however many fits the forest is grown in."""
    n_repeated = n_grown if isinstance(random_state, Integral) else 0  # a generator has moved on by itself
    size = n_trees - n_grown + n_repeated
    return check_random_state(random_state).randint(2**63 - 1, size=size, dtype=np.int64)[n_repeated:]


def feature_masks(seeds: Array, sources: Array, per_tree: int) -> Array:
    """A bit for each feature that each tree may use: those that come from `per_tree` of the columns."""
    n_features, n_columns = len(sources), int(sources.max()) + 1
    allowed = np.tile(np.arange(-(-n_features // 32) * 32) < n_features, (len(seeds), 1))
    for mask, seed in zip(allowed if per_tree < n_columns else (), seeds, strict=False):
        mask[:n_features] = np.random.PCG64(seed).random_raw(n_columns).argsort()[sources] < per_tree
    return np.packbits(allowed, axis=1, bitorder="little").view(np.uint32)


def _odds(weights: Array, xp: Any) -> tuple[Array, float]:
    """The running sum of the weights as integers, and their total. Whole weights stay exact, and others round up."""
    power = 2.0 ** math.ceil(math.log2(float(weights.max())))
    odds = xp.maximum(xp.ceil(weights / power * 2.0**ODDS_BITS).astype(np.int64), 1).cumsum()
    return odds, int(odds[-1]) / 2.0**ODDS_BITS * power


def plan_sampling(
    settings: Settings, weights: Array | None, targets: Array, n_classes: int, backend: Backend
) -> Sampling:
    """With the bootstrap, weights are the odds of being drawn. Without it, they are the rows' weights in every tree."""
    xp, n_rows = backend.xp, len(targets)
    no_odds, no_weights = xp.empty(0, np.int64), xp.empty((0, 0))
    order = xp.empty(0, np.uint32)
    if many_classes(n_classes):
        codes = targets.astype(np.uint16 if n_classes <= 2**16 else np.uint32)  # NumPy sorts two bytes by radix
        order = xp.argsort(codes, kind="stable").astype(np.uint32)

    odds, total_weight = (no_odds, float(n_rows)) if weights is None else _odds(weights, xp)
    if not settings.bootstrap:
        return Sampling(0, no_odds, no_weights if weights is None else weights.reshape(1, -1), total_weight, order)

    max_samples = settings.max_samples
    if max_samples is None:
        n_draws = n_rows
    else:
        n_draws = max(int(min(max_samples * (1 if isinstance(max_samples, Integral) else total_weight), 2**62)), 1)
    if not isinstance(max_samples, Integral | None) and n_draws < max(10, n_rows ** (1 / 3)):
        warn(
            f"Using the fractional value {max_samples=} of a total weight of {total_weight:g} draws only {n_draws} "
            "row(s) per tree. Pass max_samples as an int, or scale the weights up."
        )
    if n_draws > MAX_ROWS:
        raise ValueError(f"max_samples asks for {n_draws:,} draws per tree, and the limit is {MAX_ROWS:,}. Lower it.")
    return Sampling(n_draws, odds, no_weights, float(n_draws), order)


def balance_subsamples(
    sampling: Sampling, codes: Array, seeds: Array, backend: Backend
) -> Iterator[tuple[slice, Sampling]]:
    """Groups of trees, each with weights that give every class in its bootstrap the same total."""
    xp, labels = backend.xp, [codes[:, output].astype(np.intp) for output in range(codes.shape[1])]

    def balance(weights: Array) -> None:
        totals = [xp.maximum(xp.bincount(output, weights), 1) for output in labels]
        for output, by_class in zip(labels, totals, strict=True):
            weights /= by_class[output]
        weights *= sampling.total_weight / _odds(weights, xp)[1]

    for some in slices(len(seeds), max(backend.block_cells // len(codes), backend.n_threads)):
        weights = backend.count_draws(sampling, len(codes), seeds[some]).astype(np.float64)
        list(backend.map(balance, [weights[tree] for tree in range(len(weights))]))
        yield some, sampling._replace(n_draws=0, odds=sampling.odds[:0], weights=weights)
