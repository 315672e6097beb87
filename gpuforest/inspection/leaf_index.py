"""An index from each leaf to the rows that end there. It takes memory in proportion to rows x trees."""

from collections.abc import Callable, Iterable

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.host.leaf_members import Members, group_by_leaf
from gpuforest_kernels.layout import Array

from ..data.tables import Table
from ..model.forest import Forest
from ..model.leaves import dense_shares
from ..prediction.voting import find_leaves
from ..runtime.blocks import slices
from ..runtime.progress import Goal, Progress

# A task pools the members of about this many leaves, or fewer if they hold more than this many members.
TASK_LEAVES, TASK_MEMBERS = 2**17, 2**26


def leaves_on_host(forest: Forest, table: Table, backend: Backend) -> Array:
    """Rows x trees."""
    return backend.download(find_leaves(forest.on(backend), range(forest.n_trees), table, backend))


def leaf_means(forest: Forest, tree: int) -> Array:
    """Nodes x outputs: a regression tree's votes. Only the leaves' rows mean anything."""
    nodes = forest.tree_nodes(tree)
    means, is_leaf = np.zeros((len(nodes), forest.n_outputs)), nodes["child"] < 0
    means[is_leaf] = (
        dense_shares(forest.trees, tree, forest.n_votes) if forest.has_shares else nodes["value"][is_leaf, None]
    )
    return means


def means_at(forest: Forest, leaves: Array) -> Array:
    """Rows x outputs: a regression's predictions for rows that end at `leaves`."""
    return mean_over_trees((leaf_means(forest, tree) for tree in range(forest.n_trees)), leaves)


def mean_over_trees(trees: Iterable[Array], leaves: Array) -> Array:
    """Each tree has a row of values for each node. A leaf of -1 is left out, and a row with no other gets NaN."""
    per_tree = zip(trees, leaves.T, strict=True)
    sums = sum(np.where(reached[:, None] < 0, 0, values[reached]) for values, reached in per_tree)
    n_trees = np.count_nonzero(leaves >= 0, axis=1)
    return sums / np.where(n_trees > 0, n_trees, np.nan)[:, None]


def group(forest: Forest, tree: int, leaves: Array, rows: Array) -> tuple[Array, Array]:
    """One tree's part of the index, over these of the rows that `leaves` has an entry for."""
    starts, members = np.zeros(len(forest.tree_nodes(tree)), np.int64), np.empty(len(rows), np.int32)
    group_by_leaf(np.array(leaves, np.int32), rows, starts, members)
    return starts, members


def join(forest: Forest, groups: list[tuple[Array, Array]], weights: Array) -> Members:
    firsts = np.cumsum([0, *(len(rows) for _, rows in groups)])
    starts = np.concatenate(
        [*(tree_starts + first for (tree_starts, _), first in zip(groups, firsts, strict=False)), firsts[-1:]]
    )
    return Members(forest.trees.node_starts[:-1], starts, np.concatenate([rows for _, rows in groups]), weights)


def pool(
    search: Callable[[Array, Array, slice], None], members: Members, leaves: Array, cpu: Backend, progress: Progress
) -> None:
    """Call `search(their leaves, room for spans, rows)` on threads, for slices of the rows that end at `leaves`."""
    n_rows, n_trees = leaves.shape

    def run(rows: slice) -> int:
        search(np.ascontiguousarray(leaves[rows]), np.empty((n_trees, 2), np.int64), rows)
        return rows.stop - rows.start

    nodes = members.roots + leaves[0].clip(0)  # the first row stands for all
    per_row = int((members.starts[nodes + 1] - members.starts[nodes]).sum())
    parts = slices(n_rows, min(TASK_LEAVES // n_trees, TASK_MEMBERS // max(per_row, 1)), cpu.n_threads)
    sum(progress.track(cpu.map(run, parts), Goal("pooled the leaves of", n_rows, "rows"), int))
