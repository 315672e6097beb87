"""Breiman's importance: how much a tree's out-of-bag error grows when one feature is shuffled among those rows."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gpuforest_kernels.host.permutation import list_detours
from gpuforest_kernels.layout import Array

from ..model.forest import Forest
from ..model.level_means import features_of_means
from ..prediction.voting import class_shares
from ..runtime.blocks import slices
from ..runtime.devices import HOST
from ..runtime.progress import Goal, Progress
from ..training.out_of_bag.chances import TooFewOutOfBag
from ..training.out_of_bag.metrics import Predictions, apply_scorer
from ..training.out_of_bag.replay import Bags
from ..training.out_of_bag.scores import of_scored

Scorer = Callable[..., float]

# Rows x features whose detours are listed at a time.
LISTED_CELLS = 2**20
# Over smaller tables than this, threads would only take turns at the GIL.
THREADED_CELLS = 30_000


class PermutationImportance(NamedTuple):
    """The rise in the share of rows misclassified or in the mean squared error, or the fall in a chosen score."""

    importances_mean: Array  # per feature
    standard_errors: Array  # of that mean, over the trees
    feature_names: Array
    importances: Array  # features x trees. NaN for a tree that left out too few rows


class _Exchanges(NamedTuple):
    """Some of a tree's out-of-bag rows, each with one column's value taken from its donor."""

    places: Array  # among those rows
    columns: Array
    votes: Array  # of the tree, after the exchange


def permutation_importance(
    bags: Bags, names: Array, seeds: Array, scorer: Scorer | None, progress: Progress
) -> PermutationImportance:
    """`seeds` has one for each tree's shuffle."""
    on_host, n_trees = bags.backend.download(bags.block), bags.forest.n_trees
    weights, seldom_classes = bags.ballot_weights(), bags.chances.seldom_classes()

    def measure(tree: int) -> Array:
        rows = bags.left_out(tree)
        if not len(rows):
            return np.full(len(names), np.nan)
        donors = draw_donors(rows, seeds[tree], None if weights is None else len(on_host))
        votes = _unchanged_votes(bags, tree, rows)
        exchanges = _exchange(bags, tree, on_host, rows, donors)
        if scorer is None:
            return _rises_in_error(bags, rows, votes, exchanges, weights)
        return _falls_in_score(bags, rows, votes, exchanges, scorer, seldom_classes)

    each = bags.backend.map if on_host.size > THREADED_CELLS else map
    per_tree = progress.track(each(measure, range(n_trees)), Goal("shuffled features in", n_trees, "trees"))
    importances = np.stack(list(per_tree), axis=1)
    is_known = ~np.isnan(importances).any(axis=0)
    if not is_known.any():
        raise TooFewOutOfBag("No tree left out rows enough, and of every class, for this scoring")
    if weights is not None and scorer is None:
        importances *= np.count_nonzero(is_known)  # from each tree's part of the mean
    known = importances[:, is_known]
    spreads = known.std(axis=1, ddof=1) if known.shape[1] > 1 else np.full(len(names), np.nan)
    return PermutationImportance(known.mean(axis=1), spreads / known.shape[1] ** 0.5, names, importances)


def draw_donors(rows: Array, seed: int, n_rows: int | None = None) -> Array:
    """The row whose value each one takes. A tree shuffles every feature alike, one at a time.

    Under uneven weights `rows` lack the heavy rows' values, so the donors come from all `n_rows`.
    """
    random = np.random.default_rng(seed)
    return random.permutation(rows) if n_rows is None else random.permutation(n_rows)[: len(rows)]


def _unchanged_votes(bags: Bags, tree: int, rows: Array) -> Array:
    blocks = slices(len(rows), LISTED_CELLS // bags.forest.n_features)
    return np.concatenate([bags.votes(tree, bags.take(rows[some])) for some in blocks])


def _exchange(bags: Bags, tree: int, on_host: Array, rows: Array, donors: Array) -> Iterator[_Exchanges]:
    n_features, upload = bags.forest.n_features, bags.backend.upload
    for some in slices(len(rows), LISTED_CELLS // n_features):
        original, given = on_host.take(rows[some], axis=0), on_host.take(donors[some], axis=0)
        for places, columns in _detours(bags, tree, original, given):
            block = bags.take(rows[some].take(places))
            for changed, features in _features_of(bags.forest, columns):
                values = given.ravel().take(places.take(changed) * n_features + features)
                block.ravel()[upload(changed * n_features + features)] = upload(values)
            yield _Exchanges(places + some.start, columns, bags.votes(tree, block))


def _features_of(forest: Forest, columns: Array) -> Iterator[tuple[Array, Array | int]]:
    """Positions among `columns`, with a feature that comes from each. A column's means are exchanged with it."""
    yield np.arange(len(columns)), columns
    for column, features in features_of_means(forest.means, forest.n_columns).items():
        positions = np.flatnonzero(columns == column)
        yield from ((positions, feature) for feature in features)


def _rises_in_error(
    bags: Bags, rows: Array, votes: Array, exchanges: Iterator[_Exchanges], weights: Array | None
) -> Array:
    """Per feature: the mean over the rows, or the sum by their `Bags.ballot_weights`."""
    errors, rises = bags.errors(votes, rows), np.zeros(bags.forest.n_columns)
    for places, columns, changed_votes in exchanges:
        changed = rows.take(places)
        changes = bags.errors(changed_votes, changed) - errors.take(places)
        np.add.at(rises, columns, changes if weights is None else changes * weights.take(changed))
    return rises / len(rows) if weights is None else rises


def _falls_in_score(
    bags: Bags, rows: Array, votes: Array, exchanges: Iterator[_Exchanges], scorer: Scorer, seldom_classes: list[Array]
) -> Array:
    """Per feature. NaN if the rows lack a class that is seldom out, or any class where probabilities are scored."""
    forest, actual = bags.forest, bags.targets[rows]
    unknown = np.full(forest.n_columns, np.nan)
    absent = [np.bincount(actual[:, output], None, len(labels)) == 0 for output, labels in enumerate(bags.classes)]
    if any((is_absent & is_seldom).any() for is_absent, is_seldom in zip(absent, seldom_classes, strict=True)):
        return unknown
    has_shares = bool(bags.classes) and not any(is_absent.any() for is_absent in absent)
    weights = of_scored(bags.chances.weights(np.bincount(rows, None, len(bags.targets)) > 0, 1), rows)

    def score(some_votes: Array) -> float:
        shares = class_shares(some_votes, forest, bags.classes, HOST) if has_shares else []
        return apply_scorer(scorer, Predictions(actual, bags.predictions(some_votes), weights, bags.classes, shares))

    try:
        unchanged = score(votes)
    except TooFewOutOfBag:
        return unknown
    falls = np.zeros(forest.n_columns)
    if blocks := list(exchanges):
        places, columns, changed_votes = map(np.concatenate, zip(*blocks, strict=True))
        for column in np.unique(columns):
            shuffled, chosen = votes.copy(), columns == column
            shuffled[places[chosen]] = changed_votes[chosen]
            falls[column] = unchanged - score(shuffled)
    return falls


def _detours(bags: Bags, tree: int, original: Array, given: Array) -> Iterator[Array]:
    """Blocks of (places, columns): the only exchanges that change a row's leaf, and so need another walk."""
    forest, found = bags.forest, np.empty((2, original.size + 1), np.int64)
    n_found = list_detours(
        forest.tree_nodes(tree),
        forest.takes_sets,
        forest.sources,
        original,
        given,
        np.full(original.shape[1], -1),
        found,
    )
    if n_found:
        yield from (found[:, some] for some in slices(n_found, bags.backend.block_cells // original.shape[1]))
