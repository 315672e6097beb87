"""The rows that share the most leaves with each row."""

from typing import NamedTuple

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.host.leaf_members import find_neighbors
from gpuforest_kernels.layout import Array

from ..model.forest import Forest
from ..runtime.progress import Progress
from .leaf_index import group, join, pool


class Neighbors(NamedTuple):
    """Both are rows x k, nearest first. Of equally near rows, the earlier comes first."""

    indices: Array  # positions in the reference
    proximities: Array  # the share of trees in which the two rows end at the same leaf


def nearest(forest: Forest, leaves: Array, reference: Array, k: int, cpu: Backend, progress: Progress) -> Neighbors:
    """`leaves` and `reference` are rows x trees."""
    n_members, keys = len(reference), np.full((len(leaves), k), -1)
    every = np.arange(n_members)
    groups = cpu.map(lambda tree: group(forest, tree, reference[:, tree], every), range(forest.n_trees))
    members = join(forest, list(groups), np.empty(0, np.int64))

    def search(some_leaves: Array, spans: Array, rows: slice) -> None:
        tally, touched = np.zeros(n_members, np.int32), np.empty(n_members + 1, np.int32)
        find_neighbors(members, some_leaves, spans, tally, touched, keys[rows])
        keys[rows].sort(axis=1)

    pool(search, members, leaves, cpu, progress)
    n_shared, n_after = np.divmod(keys[:, ::-1], n_members)
    return Neighbors(n_members - 1 - n_after, n_shared / forest.n_trees)
