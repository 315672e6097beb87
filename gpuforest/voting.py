"""Average the trees' votes. Each row adds them in the order of the trees, so every device gets the same bits."""

from functools import partial

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import Array, Model, Sampling

from .blocks import slices
from .forest import Forest
from .tables import Table

# Of a tree that is never right out of bag, so that a forest of such trees still has a vote.
LEAST_WEIGHT = 2.0**-30


def _empty_votes(forest: Forest, n_rows: int, backend: Backend) -> Array:
    return backend.xp.zeros((n_rows, forest.n_votes))


def _row_slices(table: Table, backend: Backend) -> list[slice]:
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

    return backend.xp.concatenate(list(backend.map(find, _row_slices(table, backend))))


def average_votes(forest: Forest, table: Table, backend: Backend, fitting: bool = False) -> Array:
    """Rows x 1: the mean target, or the share of the second of two classes. Else a column per class or channel."""
    model, votes = forest.on(backend, keep=not fitting), _empty_votes(forest, table.shape[0], backend)

    def vote(rows: slice) -> None:
        block = table.block(rows) if fitting else _finite_block(table, rows, backend)
        backend.add_votes(model, range(forest.n_trees), block, None, votes[rows])

    list(backend.map(vote, _row_slices(table, backend)))
    votes /= forest.total_weight
    return votes


def out_of_bag_votes(forest: Forest, table: Table, sampling: Sampling, seeds: Array, backend: Backend) -> Array:
    """As `average_votes` for the training rows, each over the trees that never drew it. NaN where there are none."""
    n_rows, model = table.shape[0], forest.on(backend, keep=False)
    votes, n_voters = _empty_votes(forest, n_rows, backend), backend.xp.zeros(n_rows)

    def vote(chosen: slice, counts: Array, rows: slice) -> None:
        backend.add_votes(model, range(forest.n_trees)[chosen], table.block(rows), counts[:, rows], votes[rows])
        n_voters[rows] += (counts[:, rows] == 0).sum(axis=0)

    for chosen in slices(forest.n_trees, backend.block_cells // n_rows):
        counts = backend.count_draws(sampling, n_rows, seeds[chosen])
        list(backend.map(partial(vote, chosen, counts), _row_slices(table, backend)))
    return votes / backend.xp.where(n_voters > 0, n_voters, np.nan)[:, None]


def weigh_out_of_bag(
    forest: Forest, table: Table, codes: Array, sampling: Sampling, seeds: Array, backend: Backend
) -> tuple[Array, Array]:
    """Each tree's out-of-bag accuracy, and the out-of-bag votes under those weights. `codes` and both are on the host.

    A row's own vote must not profit from being right about it. So there a tree has its accuracy on the other rows.
    """
    n_rows, model, winners = table.shape[0], forest.on(backend, keep=False), forest.winners()
    accuracies, votes = np.empty(forest.n_trees), np.zeros((n_rows, max(forest.n_classes, 2)))
    for chosen in slices(forest.n_trees, backend.block_cells // n_rows):
        some = range(forest.n_trees)[chosen]
        counts = backend.download(backend.count_draws(sampling, n_rows, seeds[chosen]))
        leaves = backend.download(find_leaves(model, some, table, backend))
        for index, tree in enumerate(some):
            rows = np.flatnonzero(counts[index] == 0)
            predicted = winners[forest.trees.node_starts[tree] + leaves[rows, index]]
            is_right = predicted == codes[rows]
            accuracies[tree] = is_right.sum() / max(len(rows), 1)
            votes[rows, predicted] += np.maximum((is_right.sum() - is_right) / max(len(rows) - 1, 1), LEAST_WEIGHT)
    totals = votes.sum(axis=1, keepdims=True)
    return np.maximum(accuracies, LEAST_WEIGHT), votes[:, -forest.n_votes :] / np.where(totals > 0, totals, np.nan)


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
