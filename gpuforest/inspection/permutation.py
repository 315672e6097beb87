"""Breiman's importance: how much a tree's out-of-bag error grows when one feature is shuffled among those rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpuforest_kernels.host.permutation import list_detours
from gpuforest_kernels.layout import Array

from ..runtime.blocks import slices
from ..runtime.progress import Goal, Progress
from ..training.out_of_bag.replay import Bags

# Rows x features whose detours are listed at a time.
LISTED_CELLS = 2**20
# Over smaller tables than this, threads would only take turns at the GIL.
THREADED_CELLS = 30_000


class PermutationImportance(NamedTuple):
    """In the units of the error: the share of rows misclassified, or the mean squared error."""

    importances_mean: Array  # per feature
    standard_errors: Array  # of that mean, over the trees
    feature_names: Array
    importances: Array  # features x trees. NaN for a tree that drew every row


def permutation_importance(bags: Bags, names: Array, seeds: Array, progress: Progress) -> PermutationImportance:
    """`seeds` has one for each tree's shuffle."""
    on_host, n_trees = bags.backend.download(bags.block), bags.forest.n_trees
    each = bags.backend.map if on_host.size > THREADED_CELLS else map
    per_tree = each(lambda tree: _rises_in_error(bags, on_host, tree, seeds[tree]), range(n_trees))
    importances = np.stack(list(progress.track(per_tree, Goal("shuffled features in", n_trees, "trees"))), axis=1)
    known = importances[:, ~np.isnan(importances[0])]
    spreads = known.std(axis=1, ddof=1) if known.shape[1] > 1 else np.full(len(names), np.nan)
    return PermutationImportance(known.mean(axis=1), spreads / known.shape[1] ** 0.5, names, importances)


def draw_donors(rows: Array, seed: int) -> Array:
    """The row whose value each one takes. A tree shuffles every feature alike, one at a time."""
    return np.random.default_rng(seed).permutation(rows)


def _rises_in_error(bags: Bags, on_host: Array, tree: int, seed: int) -> Array:
    rows = bags.left_out(tree)
    n_features = bags.forest.n_features
    upload = bags.backend.upload
    if not len(rows):
        return np.full(n_features, np.nan)
    donors, rises = draw_donors(rows, seed), np.zeros(n_features)
    for some in slices(len(rows), LISTED_CELLS // n_features):
        original, given = on_host.take(rows[some], axis=0), on_host.take(donors[some], axis=0)
        errors = bags.errors(bags.votes(tree, upload(original)), rows[some])
        for places, features in _detours(bags, tree, original, given):
            changed = rows[some].take(places)
            block, values = bags.take(changed), given.ravel().take(places * n_features + features)
            block.ravel()[upload(np.arange(0, block.size, n_features) + features)] = upload(values)
            np.add.at(rises, features, bags.errors(bags.votes(tree, block), changed) - errors.take(places))
    return rises / len(rows)


def _detours(bags: Bags, tree: int, original: Array, given: Array) -> Iterator[Array]:
    """Blocks of (places, features): the only exchanges that change a row's leaf, and so need another walk."""
    forest, found = bags.forest, np.empty((2, original.size + 1), np.int64)
    n_found = list_detours(
        forest.tree_nodes(tree), forest.takes_sets, original, given, np.full(original.shape[1], -1), found
    )
    if n_found:
        yield from (found[:, some] for some in slices(n_found, bags.backend.block_cells // original.shape[1]))
