"""The leaves that the training rows end at, found while the fit still has the table as the trees saw it."""

from typing import NamedTuple

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import Array

from ..data.tables import Table
from ..data.targets import Targets
from ..model.forest import Forest
from ..prediction.voting import find_leaves
from .settings import Settings, resolve_constraints


class LocatedRows(NamedTuple):
    """On the host, and with the rows that have no weight."""

    leaves: Array  # rows x trees
    targets: Array
    weights: Array | None
    trends: Array  # `monotonic_cst` for each of the forest's features. Empty if none is constrained


def locate_rows(
    settings: Settings, forest: Forest, table: Table, targets: Targets, weights: Array | None, backend: Backend
) -> LocatedRows:
    leaves = find_leaves(forest.on(backend, keep=False), range(forest.n_trees), table.on(backend), backend)
    return LocatedRows(
        leaves=backend.download(leaves),
        targets=backend.download(targets.values),
        weights=None if weights is None else backend.download(weights),
        trends=resolve_constraints(settings, table, forest.n_classes, forest.n_outputs),
    )
