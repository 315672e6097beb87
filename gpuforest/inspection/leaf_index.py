"""An index from each leaf to the rows that end there. It takes memory in proportion to rows x trees."""

from collections.abc import Callable

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.host.leaf_members import Members, group_by_leaf
from gpuforest_kernels.layout import Array

from ..data.tables import Table
from ..model.forest import Forest
from ..prediction.voting import find_leaves
from ..runtime.blocks import slices
from ..runtime.progress import Goal, Progress

# A task pools the members of about this many leaves, or fewer if they hold more than this many members.
TASK_LEAVES, TASK_MEMBERS = 2**17, 2**26


def leaves_on_host(forest: Forest, table: Table, backend: Backend) -> Array:
    """Rows x trees."""
    return backend.download(find_leaves(forest.on(backend), range(forest.n_trees), table, backend))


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
