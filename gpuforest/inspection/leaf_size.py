"""Judge a quantile forest's leaf size by its quantiles out of bag.

No one size serves. With one feature all trees put the same few rows in a leaf, and leaves of 2 give a 90% interval
that holds 69% of new rows. With many features the trees differ, and leaves of 30 add 10 to 50% to the pinball loss.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import Array

from ..model.training_record import TrainingRecord
from .quantiles import out_of_bag_leaves

# Tried in turn, until one is no better than the last. Leaves of 1 do no better than those of 2.
LEAF_SIZES = 2, 5, 12, 30, 75
LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
# Out of bag only a third of the trees are pooled, and the outer levels' interval holds a little less than its 90%.
ENOUGH_COVERAGE = 0.89
# Each point of coverage short of that counts as this many percent of pinball loss.
COVERAGE_PRICE = 2.0
JUDGED_ROWS = 5000
# Without the bootstrap nothing can be judged, and the trees may all be one. A leaf must then make an interval alone.
UNJUDGED_SIZE, UNJUDGED_LEAVES = 30, 4


def unjudged_leaf_size(n_rows: int) -> int:
    return max(min(UNJUDGED_SIZE, n_rows // UNJUDGED_LEAVES), 1)


def interval_loss(
    quantiles_at: Callable[[Array, Array], Array], history: TrainingRecord, training: dict[str, Any], cpu: Backend
) -> float:
    """The logarithm of the pinball loss, plus the price of too little coverage, as a mean over the outputs.

    `quantiles_at(leaves, levels)` gives rows x outputs x levels.
    """
    rows = np.sort(np.random.default_rng(0).permutation(history["n_rows"])[:JUDGED_ROWS])
    leaves = out_of_bag_leaves(history, training, cpu, rows)
    is_scored = (leaves >= 0).any(axis=1)
    if not is_scored.any():
        return np.inf
    rows = rows[is_scored]
    misses = training["targets"][rows, :, None] - quantiles_at(leaves[is_scored], LEVELS)
    weights = np.diff(history["odds"], prepend=0)[rows] if len(history["odds"]) else None
    pinball = np.average(np.maximum(LEVELS * misses, (LEVELS - 1) * misses).mean(axis=2), 0, weights)
    coverage = np.average((misses[:, :, 0] >= 0) & (misses[:, :, -1] <= 0), 0, weights)
    shortfall = np.maximum(ENOUGH_COVERAGE - coverage, 0)
    return float(np.mean(np.log(pinball + np.finfo(float).tiny) + COVERAGE_PRICE * shortfall))
