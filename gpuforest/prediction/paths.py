"""The nodes that rows pass on the way to their leaves."""

import numpy as np
from scipy import sparse

from gpuforest_kernels.host.statistics import (
    write_paths,
)
from gpuforest_kernels.layout import Array

from ..model.forest import Forest
from ..model.statistics import ancestry
from ..runtime.versions import wants_sparse_arrays


def decision_path(forest: Forest, leaves: Array) -> tuple[sparse.csr_matrix | sparse.csr_array, Array]:
    """A rows x nodes matrix that marks the nodes on the way to `leaves`, and the column where each tree starts.

    `leaves` is rows x trees, and numbers the nodes within each tree.
    """
    starts = forest.trees.node_starts
    parents, lengths = [], np.empty(leaves.shape, np.int64)
    for tree in range(forest.n_trees):
        own_parents, depths = ancestry(forest, tree)
        parents.append(own_parents)
        lengths[:, tree] = depths[leaves[:, tree]] + 1
    ends = lengths.cumsum().reshape(leaves.shape)
    row_starts = np.append(0, ends[:, -1])
    index_type = np.int32 if max(row_starts[-1], forest.n_nodes) < 2**31 else np.int64
    paths = np.empty(row_starts[-1], index_type)
    for tree in range(forest.n_trees):
        write_paths(parents[tree], starts[tree], leaves[:, tree].astype(np.int64), ends[:, tree].copy(), paths)
    csr = sparse.csr_array if wants_sparse_arrays() else sparse.csr_matrix
    arrays = np.ones(len(paths), np.intp), paths, row_starts.astype(index_type)
    return csr(arrays, shape=(len(leaves), forest.n_nodes)), starts.copy()
