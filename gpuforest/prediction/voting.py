"""Average the trees' votes. Each row adds them in the order of the trees, so every device gets the same bits."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import Array, Model

from ..data.tables import Table
from ..model.forest import Forest
from ..runtime.blocks import slices

COUNTS_AT = 0.56, 0.75, 1  # the shares of the trees after which rows that have a majority are set aside
# That pays with this many rows, if each has this many steps to take and three more for each value to copy.
DECIDING_ROWS, DECIDING_STEPS = 3000, 400
WIDE = 128  # a walk reads such rows at random, so the CPU takes few enough to keep them in its cache


def row_slices(table: Table, backend: Backend) -> list[slice]:
    most = backend.block_cells // table.shape[1]
    if backend.name == "cpu" and table.shape[1] > WIDE:
        most = max(most // 4, min(most // 2, 1024))
    return slices(table.shape[0], most, backend.n_threads)


def find_leaves(model: Model, chosen: range, table: Table, backend: Backend) -> Array:
    """Rows x chosen trees: the node that each row ends at, counted within its tree."""

    def find(rows: slice) -> Array:
        return backend.find_leaves(model, chosen, table.finite_block(rows))

    return backend.xp.concatenate(list(backend.map(find, row_slices(table, backend))))


def average_votes(forest: Forest, table: Table, backend: Backend, fitting: bool = False) -> Array:
    """Rows x 1: the mean target, or the share of the second of two classes. Else a column per class or channel."""
    model, votes = forest.on(backend, keep=not fitting), backend.xp.zeros((table.shape[0], forest.n_votes))

    def vote(rows: slice) -> None:
        block = table.block(rows) if fitting else table.finite_block(rows)
        backend.add_votes(model, range(forest.n_trees), block, None, votes[rows])

    list(backend.map(vote, row_slices(table, backend)))
    votes /= forest.total_weight
    return votes


def deciding_votes(forest: Forest, table: Table, backend: Backend) -> Array:
    """As `average_votes`, but good only for `winners`. A row that has a majority walks through no more trees."""
    n_trees, model = forest.n_trees, forest.on(backend)
    n_steps = n_trees * math.log2(forest.n_nodes / n_trees)
    is_worth_it = table.shape[0] >= DECIDING_ROWS and n_steps >= DECIDING_STEPS + 3 * table.shape[1]
    if backend.name != "cpu" or forest.n_outputs > 1 or not is_worth_it:
        return average_votes(forest, table, backend)
    votes = np.zeros((table.shape[0], forest.n_votes))
    cast = np.arange(1, n_trees + 1) if forest.tree_weights is None else forest.tree_weights.cumsum()
    majority = forest.total_weight * (0.5 + 1e-9)  # clear of any rounding
    stops = sorted({min(int(share * n_trees) + 1, n_trees) for share in COUNTS_AT})

    def vote(rows: slice) -> None:
        block = table.finite_block(rows)
        open_votes = votes[rows]
        open_rows = np.arange(rows.start, rows.stop)
        for start, stop in itertools.pairwise([0, *stops]):
            backend.add_votes(model, range(start, stop), block, None, open_votes)
            if start:
                votes[open_rows] = open_votes
            if stop < n_trees:
                is_open = (
                    _greatest(open_votes if forest.has_shares else np.maximum(open_votes, cast[stop - 1] - open_votes))
                    <= majority
                )
                block, open_votes, open_rows = (
                    array.compress(is_open, axis=0) for array in (block, open_votes, open_rows)
                )

    list(backend.map(vote, row_slices(table, backend)))
    votes /= forest.total_weight
    return votes


def _greatest(votes: Array) -> Array:
    """In each row. NumPy's `max` is slow along short rows."""
    return np.take_along_axis(votes, votes.argmax(axis=1)[:, None], 1)[:, 0] if votes.shape[1] > 1 else votes[:, 0]


def winners(votes: Array, forest: Forest) -> Iterator[Array]:
    """For each output, the number among its `Forest.classes` of each row's most probable one; the first of equals."""
    if not forest.has_shares:
        yield (votes[:, 0] > 0.5).astype(np.intp)
        return
    for trained in forest.classes:
        yield votes[:, : len(trained)].argmax(axis=1)
        votes = votes[:, len(trained) :]


def class_shares(votes: Array, forest: Forest, classes: list[Array], backend: Backend) -> list[Array]:
    """Average votes as an array for each output, with a column for each of its `classes`."""
    xp, outputs = backend.xp, []
    if not forest.has_shares:
        votes = xp.concatenate([1 - votes, votes][: forest.n_classes], axis=1)
    for trained, labels in zip(forest.classes, classes, strict=True):
        shares, votes = votes[:, : len(trained)], votes[:, len(trained) :]
        if len(trained) < len(labels):
            shares, trained_shares = (
                xp.zeros((len(shares), len(labels))) * shares[:, :1],
                shares,
            )  # a row of NaN stays one
            shares[:, backend.upload(trained)] = trained_shares
        outputs.append(shares)
    return outputs
