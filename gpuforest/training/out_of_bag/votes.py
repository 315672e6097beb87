"""Vote on each training row with the trees that never drew it.

Which those are is noted first, in a bit per row and tree. So the table is read once, however many trees there are.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import Array, Sampling

from ...data.tables import Table
from ...model.forest import Forest
from ...prediction.voting import average_votes, row_slices
from ...runtime.blocks import slices, stack
from ...runtime.devices import move_arrays
from ..executor import Executor, Job

# Of a tree that is never right out of bag, so that a forest of such trees still has a vote.
LEAST_WEIGHT = 2.0**-30
CACHED_CELLS = 2**18
BITS = 8
_SET_BITS = np.bitwise_count(np.arange(2**BITS, dtype=np.uint8))


def mark_bags(sampling: Sampling, n_rows: int, seeds: Array, executor: Executor) -> Array:
    """Bytes x rows: tree t's bit, t % 8 of byte t // 8, is set for each row that it drew."""
    pieces = executor.divide(_mark_some, executor.share((sampling, n_rows)), seeds, BITS)
    return stack(pieces, -(-len(seeds) // BITS), executor.backend.xp.empty)


def _group_cells(backend: Backend) -> int:
    """Trees x rows to handle at a time. A GPU wants many, and the CPU no more than stay in its cache."""
    return min(backend.block_cells, CACHED_CELLS) if backend.name == "cpu" else backend.block_cells


def _mark_some(draws: tuple[Sampling, int], seeds: Array, backend: Backend) -> Array:
    sampling, n_rows = move_arrays(draws, backend.upload)
    bags = backend.xp.zeros((-(-len(seeds) // BITS), n_rows), np.uint8)
    for chosen in slices(len(seeds), max(backend.block_cells // n_rows, backend.n_threads)):
        drawn = (backend.count_draws(sampling, n_rows, seeds[chosen]) > 0).view(np.uint8)
        for first in range(min(BITS, len(drawn))):
            byte, bit = divmod(chosen.start + first, BITS)
            same_bit = drawn[first::BITS]
            bags[byte : byte + len(same_bit)] |= same_bit * (1 << bit)
    return bags


def _groups(n_trees: int, bags: Array, backend: Backend) -> Iterator[tuple[range, Array]]:
    """A few trees at a time, with trees x rows of numbers that are 0 where a tree never drew a row."""
    for chosen in slices(n_trees, _group_cells(backend) // bags.shape[1]):
        trees = np.arange(chosen.start, chosen.stop)
        bits = backend.upload((1 << trees % BITS).astype(np.uint8)[:, None])
        yield range(n_trees)[chosen], bags[backend.upload(trees // BITS)] & bits


def _by_row(table: Table, executor: Executor, job: Job, forest: Forest, *shared: Array, by_row: tuple = ()) -> Array:
    """A job's results for all rows, on the host. It gets a twin of the forest, whose device copy ends with the call."""
    pieces = executor.results(executor.visit(table, job, replace(forest), *shared, by_row=by_row))
    return stack(pieces, table.shape[0], np.empty)


def out_of_bag_votes(forest: Forest, table: Table, bags: Array, executor: Executor) -> Array:
    """As `average_votes` for the training rows, each over the trees that never drew it. NaN where there are none."""
    return _by_row(table, executor, _vote_out_of_bag, forest, by_row=(bags,))


def _vote_out_of_bag(table: Table, forest: Forest, bags: Array, backend: Backend) -> Array:
    model = forest.on(backend)
    bags = backend.upload(bags)
    xp = backend.xp
    votes, n_set = xp.zeros((table.shape[0], forest.n_votes)), backend.upload(_SET_BITS)

    def vote(rows: slice) -> None:
        block, n_voters = table.block(rows), forest.n_trees - n_set[bags[:, rows]].sum(axis=0, dtype=np.int32)
        for trees, drawn in _groups(forest.n_trees, bags[:, rows], backend):
            backend.add_votes(model, trees, block, drawn.astype(np.int32), votes[rows])
        votes[rows] /= xp.where(n_voters > 0, n_voters, np.nan)[:, None]

    list(backend.map(vote, row_slices(table, backend)))
    return backend.download(votes)


def votes_of_all(forest: Forest, table: Table, executor: Executor) -> Array:
    """For rows that are out of every bag."""
    return _by_row(table, executor, _vote_with_all, forest)


def _vote_with_all(table: Table, forest: Forest, backend: Backend) -> Array:
    return backend.download(average_votes(forest, table, backend, fitting=True))


def tally_trees(forest: Forest, table: Table, bags: Array, codes: Array, executor: Executor) -> Array:
    """2 x trees: how many of the rows out of its bag each tree gets right, and how many there are."""
    return sum(executor.results(executor.visit(table, _tally, replace(forest), forest.winners(), by_row=(bags, codes))))


def accuracies(tallies: Array) -> Array:
    return np.maximum(tallies[0] / np.maximum(tallies[1], 1), LEAST_WEIGHT)


def accuracies_on_others(tallies: Array) -> Array:
    """Trees x 2: the weight of a wrong and of a right vote. A vote must not profit from being right about its row."""
    return np.stack([accuracies(tallies - [[is_right], [1]]) for is_right in (0, 1)], axis=1)


def _predictions(
    table: Table, rows: slice, forest: Forest, winners: Array, bags: Array, backend: Backend
) -> Iterator[tuple[Array, Array, Array]]:
    """Trees, ascending; with each, a row that it never drew; and the class that it gives that row. On the host."""
    model, block = forest.on(backend), table.block(rows)
    for group, drawn in _groups(forest.n_trees, backend.upload(bags[:, rows]), backend):
        is_unseen = backend.download(drawn == 0)
        pairs, counts = np.flatnonzero(is_unseen), np.count_nonzero(is_unseen, axis=1)
        leaves = backend.download(backend.find_leaves(model, group, block).T).ravel()[pairs]
        trees = np.repeat(np.arange(group.start, group.stop), counts)
        pairs += rows.start - (trees - group.start) * len(block)
        yield trees, pairs, winners[forest.trees.node_starts[trees] + leaves]


def _tally(table: Table, forest: Forest, winners: Array, bags: Array, codes: Array, backend: Backend) -> Array:
    def tally(rows: slice) -> Array:
        found = _predictions(table, rows, forest, winners, bags, backend)
        outcomes = (2 * trees + (classes == codes[unseen]) for trees, unseen, classes in found)
        return sum(np.bincount(group, minlength=2 * forest.n_trees) for group in outcomes)

    n_wrong, n_right = np.reshape(sum(backend.map(tally, row_slices(table, backend))), (-1, 2)).T
    return np.stack([n_right, n_right + n_wrong])


def weighted_votes(
    forest: Forest, table: Table, bags: Array, codes: Array, tallies: Array, executor: Executor
) -> Array:
    """The out-of-bag votes of trees that weigh as much as their accuracy."""
    weights = accuracies_on_others(tallies)
    return _by_row(table, executor, _vote_by_weight, forest, forest.winners(), weights, by_row=(bags, codes))


def _vote_by_weight(
    table: Table, forest: Forest, winners: Array, weights: Array, bags: Array, codes: Array, backend: Backend
) -> Array:
    votes = np.zeros((table.shape[0], max(forest.n_classes, 2)))

    def vote(rows: slice) -> None:
        for trees, unseen, classes in _predictions(table, rows, forest, winners, bags, backend):
            amounts = weights.take(2 * trees + (classes == codes[unseen]))
            np.add.at(votes.ravel(), unseen * votes.shape[1] + classes, amounts)  # in order, so tree by tree

    list(backend.map(vote, row_slices(table, backend)))
    totals = votes.sum(axis=1, keepdims=True)
    return votes[:, -forest.n_votes :] / np.where(totals > 0, totals, np.nan)
