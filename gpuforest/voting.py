"""Average the trees' votes. Each row adds them in the order of the trees, so every device gets the same bits."""

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import Array, Model

from .blocks import slices
from .forest import Forest
from .tables import Table

# Of a tree that is never right out of bag, so that a forest of such trees still has a vote.
LEAST_WEIGHT = 2.0**-30


def row_slices(table: Table, backend: Backend) -> list[slice]:
    return slices(table.shape[0], backend.block_cells // table.shape[1], backend.n_threads)


def _finite_block(table: Table, rows: slice, backend: Backend) -> Array:
    block = table.block(rows)
    if not -np.inf < block.min() <= block.max() < np.inf:  # quick, though NaN fails it too
        table.refuse_infinities(backend.xp.isinf(block).any(axis=0))
    return block


def find_leaves(model: Model, chosen: range, table: Table, backend: Backend) -> Array:
    """Rows x chosen trees: the node that each row ends at, counted within its tree."""

    def find(rows: slice) -> Array:
        return backend.find_leaves(model, chosen, _finite_block(table, rows, backend))

    return backend.xp.concatenate(list(backend.map(find, row_slices(table, backend))))


def average_votes(forest: Forest, table: Table, backend: Backend, fitting: bool = False) -> Array:
    """Rows x 1: the mean target, or the share of the second of two classes. Else a column per class or channel."""
    model, votes = forest.on(backend, keep=not fitting), backend.xp.zeros((table.shape[0], forest.n_votes))

    def vote(rows: slice) -> None:
        block = table.block(rows) if fitting else _finite_block(table, rows, backend)
        backend.add_votes(model, range(forest.n_trees), block, None, votes[rows])

    list(backend.map(vote, row_slices(table, backend)))
    votes /= forest.total_weight
    return votes


def class_shares(votes: Array, forest: Forest, classes: list[Array], backend: Backend) -> list[Array]:
    """Average votes as an array for each output, with a column for each of its `classes`."""
    xp, outputs = backend.xp, []
    if not forest.has_shares:
        votes = xp.concatenate([1 - votes, votes][: forest.n_classes], axis=1)
    for trained, labels in zip(forest.classes, classes, strict=True):
        shares, votes = votes[:, : len(trained)], votes[:, len(trained) :]
        if len(trained) < len(labels):
            shares, own = xp.zeros((len(shares), len(labels))) * shares[:, :1], shares  # a row of NaN stays one
            shares[:, backend.upload(trained)] = own
        outputs.append(shares)
    return outputs
