"""The out-of-bag error after each tree, and Breiman's strength and correlation of the trees."""

from typing import NamedTuple

import numpy as np

from gpuforest_kernels.layout import Array

from ..runtime.progress import Progress
from ..training.out_of_bag.replay import Bags, RunningVotes, ballots


class OutOfBagCurve(NamedTuple):
    n_trees: Array  # 1, 2, 3, ...
    errors: Array  # of the first so many trees, over the rows that any of them left out. NaN while there are none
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
        errors[tree] = row_errors.sum() / (np.count_nonzero(running.weights) or np.nan)
        if len(rows):
            trees.add(rows, votes)
    with np.errstate(invalid="ignore", divide="ignore"):  # trees that never err have no correlation
        strength, correlation = (float(np.mean(per_output)) for per_output in trees.summary(progress))
    metric = "misclassification rate" if forest.classes else "mean squared error"
    return OutOfBagCurve(np.arange(1, forest.n_trees + 1), errors, metric, strength, correlation)


class _Margins:
    """A row's margin is the share of trees that name its class, less the share that name the likeliest rival.

    Strength is the mean margin. Correlation is the margins' variance, over the squared mean of the deviations of single
    trees' margins, which are 1, 0 or -1.
    """

    def __init__(self, bags: Bags) -> None:
        self.bags = bags
        self.tallies = [
            np.zeros((len(bags.targets), max(len(trained), 2)), np.int32) for trained in bags.forest.classes
        ]

    def add(self, rows: Array, votes: Array) -> None:
        for tally, named in zip(self.tallies, self.bags.predictions(votes).T, strict=True):
            tally[rows, named] += 1

    def summary(self, progress: Progress) -> tuple[Array, Array]:
        targets = self.bags.targets
        every = np.arange(len(self.bags.targets))
        n_voters = self.tallies[0].sum(axis=1)
        rivals, leads = np.empty((2, *targets.shape), np.int64)
        for output, tally in enumerate(self.tallies):
            others = np.where(np.arange(tally.shape[1]) == targets[:, output, None], -1, tally)
            rivals[:, output] = others.argmax(axis=1)
            leads[:, output] = tally[every, targets[:, output]] - others.max(axis=1)
        margins, deviations = leads[n_voters > 0] / n_voters[n_voters > 0, None], []
        for rows, votes in ballots(self.bags, progress, "correlated"):
            if len(rows):
                named = self.bags.predictions(votes)
                deviations.append(((named == targets[rows]) * 1.0 - (named == rivals[rows])).std(axis=0))
        return margins.mean(axis=0), margins.var(axis=0) / np.mean(deviations, axis=0) ** 2


class _Residuals:
    """Strength is the mean R² of single trees. Correlation is the forest's MSE over the square of their mean RMSE."""

    def __init__(self, bags: Bags) -> None:
        self.targets = bags.targets.astype(np.float64)
        self.sums, self.n_voters = np.zeros_like(self.targets), np.zeros(len(self.targets))
        self.squared_errors: list[Array] = []

    def add(self, rows: Array, votes: Array) -> None:
        residuals = votes - self.targets[rows]
        self.sums[rows] += residuals
        self.n_voters[rows] += 1
        self.squared_errors.append((residuals**2).mean(axis=0))

    def summary(self, progress: Progress) -> tuple[Array, Array]:
        scored, errors = self.n_voters > 0, np.array(self.squared_errors)
        forest_error = ((self.sums[scored] / self.n_voters[scored, None]) ** 2).mean(axis=0)
        return 1 - errors.mean(axis=0) / self.targets.var(axis=0), forest_error / np.sqrt(errors).mean(axis=0) ** 2
