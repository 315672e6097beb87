"""The out-of-bag error after each tree, and Breiman's strength and correlation of the trees."""

from typing import NamedTuple

import numpy as np

from gpuforest_kernels.layout import Array

from ..runtime.progress import Progress
from ..training.out_of_bag.chances import TooFewOutOfBag
from ..training.out_of_bag.replay import Bags, RunningVotes, ballots
from ..training.out_of_bag.scores import of_scored


class OutOfBagCurve(NamedTuple):
    n_trees: Array  # 1, 2, 3, ...
    errors: Array  # of the first so many trees, from the rows that they left out. NaN while those are too few
    metric: str  # "misclassification rate" or "mean squared error"
    strength: float
    correlation: float


def out_of_bag_curve(bags: Bags, progress: Progress) -> OutOfBagCurve:
    forest, running = bags.forest, RunningVotes(bags)
    trees = _Margins(bags) if forest.classes else _Residuals(bags)
    row_errors, errors = np.zeros(len(bags.targets)), np.empty(forest.n_trees)
    for tree, (rows, votes) in enumerate(ballots(bags, progress, "scored")):
        running.add(rows, votes)
        row_errors[rows] = bags.errors(running.means(rows), rows)
        errors[tree] = _mean_error(running, row_errors, tree + 1)
        if len(rows):
            trees.add(rows, votes)
    weights = running.row_weights(row_errors, forest.n_trees)
    with np.errstate(invalid="ignore", divide="ignore"):  # trees that never err have no correlation
        strength, correlation = (float(np.mean(per_output)) for per_output in trees.summary(weights, progress))
    metric = "misclassification rate" if forest.classes else "mean squared error"
    return OutOfBagCurve(np.arange(1, forest.n_trees + 1), errors, metric, strength, correlation)


def _mean_error(running: RunningVotes, row_errors: Array, n_trees: int) -> float:
    try:
        weights = running.row_weights(row_errors, n_trees)
    except TooFewOutOfBag:
        return np.nan
    if weights is None:
        return row_errors.sum() / (np.count_nonzero(running.weights) or np.nan)
    return (row_errors * weights).sum() / (weights.sum() or np.nan)


def _variance(values: Array, weights: Array | None) -> Array:
    return np.average((values - np.average(values, 0, weights)) ** 2, 0, weights)


def _added_variance(bags: Bags, sums: Array, squares: Array, n_voters: Array, weights: Array | None) -> Array:
    """What uneven weights add to the mean square of rows' mean votes, by leaving heavy rows fewer trees to average.

    The arguments are of the scored rows. One vote shows no spread, so such a row takes that of the rows with the next
    fewest.
    """
    has_spread = n_voters > 1
    if bags.chances.are_equal or not has_spread.any():
        return np.zeros(sums.shape[1])
    counts = n_voters[:, None]
    spreads = (squares - sums**2 / counts) / np.maximum(counts - 1, 1)
    spreads[~has_spread] = spreads[has_spread & (n_voters <= n_voters[has_spread].min() + 1)].mean(axis=0)
    return np.average(spreads * (1 / counts - 1 / bags.chances.voters_if_equal(bags.forest.n_trees)), 0, weights)


class _TreeMoments:
    """The means of some value and of its square, over the rows that each tree left out.

    Under uneven weights one tree may leave out no heavy row at all, so the trees' rows are pooled as if of one tree.
    """

    def __init__(self, bags: Bags) -> None:
        self.weights = bags.ballot_weights()
        self.moments: list[Array] = []

    def add(self, rows: Array, values: Array) -> None:
        powers = values, values**2
        if self.weights is None:
            self.moments.append(np.array([power.mean(axis=0) for power in powers]))
        else:
            self.moments.append(np.array([(power * self.weights[rows, None]).sum(axis=0) for power in powers]))

    def per_tree(self) -> tuple[Array, Array]:
        """Both are trees x outputs."""
        moments = np.array(self.moments) if self.weights is None else np.sum(self.moments, axis=0, keepdims=True)
        return moments[:, 0], moments[:, 1]


class _Margins:
    """A row's margin is the share of trees that name its class, less the share that name the likeliest rival.

    Strength is the mean margin. Correlation is the margins' variance, over the squared mean of the deviations of single
    trees' margins, which are 1, 0 or -1.
    """

    def __init__(self, bags: Bags) -> None:
        self.bags = bags
        self.moments = _TreeMoments(bags)
        self.tallies = [
            np.zeros((len(bags.targets), max(len(trained), 2)), np.int32) for trained in bags.forest.classes
        ]

    def add(self, rows: Array, votes: Array) -> None:
        for tally, named in zip(self.tallies, self.bags.predictions(votes).T, strict=True):
            tally[rows, named] += 1

    def summary(self, weights: Array | None, progress: Progress) -> tuple[Array, Array]:
        targets = self.bags.targets
        every = np.arange(len(self.bags.targets))
        n_voters = self.tallies[0].sum(axis=1)
        rivals, leads, squares = np.empty((3, *targets.shape), np.int64)
        for output, tally in enumerate(self.tallies):
            others = np.where(np.arange(tally.shape[1]) == targets[:, output, None], -1, tally)
            rivals[:, output] = others.argmax(axis=1)
            leads[:, output] = tally[every, targets[:, output]] - others.max(axis=1)
            squares[:, output] = tally[every, targets[:, output]] + others.max(axis=1)
        is_scored = n_voters > 0
        margins, weights = leads[is_scored] / n_voters[is_scored, None], of_scored(weights, is_scored)
        for rows, votes in ballots(self.bags, progress, "correlated"):
            if len(rows):
                named = self.bags.predictions(votes)
                self.moments.add(rows, (named == targets[rows]) * 1.0 - (named == rivals[rows]))
        means, mean_squares = self.moments.per_tree()
        deviation = np.sqrt((mean_squares - means**2).clip(0)).mean(axis=0)
        added = _added_variance(self.bags, leads[is_scored], squares[is_scored], n_voters[is_scored], weights)
        return np.average(margins, 0, weights), (_variance(margins, weights) - added) / deviation**2


class _Residuals:
    """Strength is the mean R² of single trees. Correlation is the forest's MSE over the square of their mean RMSE."""

    def __init__(self, bags: Bags) -> None:
        self.bags = bags
        self.targets = bags.targets.astype(np.float64)
        self.squares = np.zeros_like(self.targets)
        self.sums, self.n_voters = np.zeros_like(self.targets), np.zeros(len(self.targets))
        self.moments = _TreeMoments(bags)

    def add(self, rows: Array, votes: Array) -> None:
        residuals = votes - self.targets[rows]
        self.sums[rows] += residuals
        self.n_voters[rows] += 1
        if not self.bags.chances.are_equal:
            self.squares[rows] += residuals**2
        self.moments.add(rows, residuals)

    def summary(self, weights: Array | None, progress: Progress) -> tuple[Array, Array]:
        is_scored, errors = self.n_voters > 0, self.moments.per_tree()[1]
        sums = self.sums[is_scored]
        n_voters = self.n_voters[is_scored]
        weights = of_scored(weights, is_scored)
        forest_error = np.average((sums / n_voters[:, None]) ** 2, 0, weights)
        forest_error -= _added_variance(self.bags, sums, self.squares[is_scored], n_voters, weights)
        return 1 - errors.mean(axis=0) / self.targets.var(axis=0), forest_error / np.sqrt(errors).mean(axis=0) ** 2
