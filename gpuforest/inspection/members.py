"""An index from each leaf to the rows that end there. It takes memory in proportion to rows x trees."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.cpu.leaf_members import group_by_leaf
from gpuforest_kernels.layout import Array

from ..blocks import slices
from ..forest import Forest
from ..progress import Goal, Progress
from ..tables import Table
from ..voting import find_leaves

# A task pools the members of about this many leaves, or fewer if they hold more than this many members.
TASK_LEAVES, TASK_MEMBERS = 2**18, 2**26


class Members(NamedTuple):
    roots: Array  # each tree's first node
    starts: Array  # each node's first place in `rows`, then their number
    rows: Array  # int32

    def spans(self, leaves: Array) -> Array:
        """2 x rows x trees: where the members of these leaves start and stop. The leaf -1 has none."""
        nodes = leaves.T + self.roots[:, None]
        spans = np.stack([self.starts.take(nodes), self.starts[1:].take(nodes)])
        spans *= leaves.T >= 0
        return np.ascontiguousarray(spans.transpose(0, 2, 1))


def leaves_on_host(forest: Forest, table: Table, backend: Backend) -> Array:
    """Rows x trees."""
    return backend.download(find_leaves(forest.on(backend), range(forest.n_trees), table, backend))


def group(forest: Forest, tree: int, leaves: Array, rows: Array) -> tuple[Array, Array]:
    """One tree's part of the index, over these of the rows that `leaves` has an entry for."""
    starts, members = np.zeros(len(forest.tree_nodes(tree)), np.int64), np.empty(len(rows), np.int32)
    group_by_leaf(np.array(leaves, np.int32), rows, starts, members)
    return starts, members


def join(forest: Forest, groups: list[tuple[Array, Array]]) -> Members:
    firsts = np.cumsum([0, *(len(rows) for _, rows in groups)])
    starts = np.concatenate([*(own + first for (own, _), first in zip(groups, firsts, strict=False)), firsts[-1:]])
    return Members(forest.trees.node_starts[:-1], starts, np.concatenate([rows for _, rows in groups]))


def pool(
    kernel: Callable[[Array, slice], None], members: Members, leaves: Array, cpu: Backend, progress: Progress
) -> None:
    """Call `kernel(spans, rows)` on threads, for slices of the rows that end at `leaves`."""

    def run(rows: slice) -> int:
        kernel(members.spans(leaves[rows]), rows)
        return rows.stop - rows.start

    first = members.spans(leaves[:1])
    most = min(TASK_LEAVES // leaves.shape[1], TASK_MEMBERS // max(int((first[1] - first[0]).sum()), 1))
    parts = slices(len(leaves), most, cpu.n_threads)
    sum(progress.track(cpu.map(run, parts), Goal("pooled the leaves of", len(leaves), "rows"), int))
