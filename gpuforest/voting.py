"""Average the trees' votes. Each row adds them in the order of the trees, so every device gets the same bits."""

from functools import partial

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import Array, Sampling, many_classes

from .blocks import slices
from .forest import Forest
from .tables import Table


def _empty_votes(forest: Forest, n_rows: int, backend: Backend) -> Array:
    return backend.xp.zeros((n_rows, forest.n_votes))


def _row_slices(table: Table, backend: Backend) -> list[slice]:
    return slices(table.shape[0], backend.block_cells // table.shape[1], backend.n_threads)


def average_votes(forest: Forest, table: Table, backend: Backend, fitting: bool = False) -> Array:
    """Rows x 1: the mean target, or the share of the second of two classes. Rows x classes if there are more."""
    trees, votes = forest.on(backend, keep=not fitting), _empty_votes(forest, table.shape[0], backend)

    def vote(rows: slice) -> None:
        block = table.block(rows)
        if not fitting and backend.xp.isinf(block).any():
            table.refuse_infinities(backend.xp.isinf(block).any(axis=0))
        backend.add_votes(trees, range(forest.n_trees), block, None, votes[rows])

    list(backend.map(vote, _row_slices(table, backend)))
    votes /= forest.n_trees
    return votes


def out_of_bag_votes(forest: Forest, table: Table, sampling: Sampling, seeds: Array, backend: Backend) -> Array:
    """As `average_votes` for the training rows, each over the trees that never drew it. NaN where there are none."""
    n_rows, trees = table.shape[0], forest.on(backend, keep=False)
    votes, n_voters = _empty_votes(forest, n_rows, backend), backend.xp.zeros(n_rows)

    def vote(chosen: slice, counts: Array, rows: slice) -> None:
        backend.add_votes(trees, range(forest.n_trees)[chosen], table.block(rows), counts[:, rows], votes[rows])
        n_voters[rows] += (counts[:, rows] == 0).sum(axis=0)

    for chosen in slices(forest.n_trees, backend.block_cells // n_rows):
        counts = backend.count_draws(sampling, n_rows, seeds[chosen])
        list(backend.map(partial(vote, chosen, counts), _row_slices(table, backend)))
    return votes / backend.xp.where(n_voters > 0, n_voters, np.nan)[:, None]


def class_shares(votes: Array, forest: Forest, n_classes: int, backend: Backend) -> Array:
    """Average votes with a column for each of the estimator's classes."""
    xp = backend.xp
    if not many_classes(forest.n_classes):
        votes = xp.concatenate([1 - votes, votes][: forest.n_classes], axis=1)
    if forest.n_classes == n_classes:
        return votes
    shares = xp.zeros((len(votes), n_classes)) * votes[:, :1]  # a row without votes is NaN throughout
    shares[:, backend.upload(forest.classes[0])] = votes
    return shares
