"""The training rows, brought back to be scored by the trees that never drew them."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import Array

from ...data.tables import EVERY, Table
from ...model.fitted import Fitted, output_classes
from ...model.forest import Forest
from ...model.training_record import count_draws
from ...prediction.voting import winners
from ...runtime.blocks import in_turns
from ...runtime.devices import HOST
from ...runtime.progress import Goal, Progress
from .chances import Chances
from .recognition import training_table, training_targets
from .votes import accuracies_on_others


class Bags:
    """The checked training data, whole and dense. Only `block` is on the device."""

    def __init__(self, model: Fitted, table: Table, y: Any, backend: Backend) -> None:
        self.forest: Forest = model.forest_
        self.history = model._history_
        self.backend = backend
        self.walked = self.forest.on(backend)
        self.block = backend.xp.ascontiguousarray(training_table(model, table, backend).block(EVERY))
        self.targets = training_targets(model, y, table.shape[0])
        if not any(len(self.left_out(tree)) for tree in range(self.forest.n_trees)):
            raise ValueError(
                "Every tree drew every row, so none is out of bag. Use more rows or a smaller max_samples."
            )
        trained = zip(output_classes(model), self.forest.classes, strict=True)
        self.classes = [labels[places] for labels, places in trained]  # the labels that `targets` stand for
        self.chances = Chances(self.history, self.targets, self.classes)

    @cached_property
    def _n_voters(self) -> Array:
        return sum(self._is_left_out(tree) for tree in range(self.forest.n_trees))

    def ballot_weights(self) -> Array | None:
        """For each row, the part of a mean over all trees' out-of-bag rows that one vote on it has.

        None under equal weights, where each tree's rows are a fair sample. Raises TooFewOutOfBag if some kind of row
        has too few votes.
        """
        if self.chances.are_equal:
            return None
        is_scored = self._n_voters > 0
        self.chances.require_rows(is_scored, self.forest.n_trees)
        weights = self.chances.weights(is_scored, self.forest.n_trees)
        if weights is None:
            weights = np.ones(len(is_scored))
        return weights / weights.sum() / np.maximum(self._n_voters, 1)

    def left_out(self, tree: int) -> Array:
        return np.flatnonzero(self._is_left_out(tree))

    def _is_left_out(self, tree: int) -> Array:
        return count_draws(self.history, tree, HOST) == 0

    def take(self, rows: Array) -> Array:
        """A copy of these rows, on the device."""
        return self.backend.xp.take(self.block, self.backend.upload(rows), axis=0)

    def votes(self, tree: int, block: Array) -> Array:
        """As `voting.average_votes`, for a forest of this one tree."""
        votes, weights = self.backend.xp.zeros((len(block), self.forest.n_votes)), self.forest.tree_weights
        if len(block):
            self.backend.add_votes(self.walked, range(tree, tree + 1), block, None, votes)
        return self.backend.download(votes if weights is None else votes / float(weights[tree]))

    def predictions(self, votes: Array) -> Array:
        """Rows x outputs, in the form of `targets`."""
        return np.stack(list(winners(votes, self.forest)), axis=1) if self.forest.classes else votes

    def errors(self, votes: Array, rows: Array) -> Array:
        """For each row, whether any of its labels is wrong, or its squared error as a mean over the outputs."""
        predicted, actual = self.predictions(votes), self.targets.take(rows, axis=0)
        errors = predicted != actual if self.forest.classes else (predicted - actual) ** 2
        if self.forest.n_outputs == 1:
            return errors[:, 0].astype(np.float64, copy=False)
        return errors.any(axis=1).astype(np.float64) if self.forest.classes else errors.mean(axis=1)


def ballots(bags: Bags, progress: Progress, verb: str) -> Iterator[tuple[Array, Array]]:
    """For each tree in turn, the rows that it left out, and its votes on them."""

    def ballot(tree: int) -> tuple[Array, Array]:
        rows = bags.left_out(tree)
        return rows, bags.votes(tree, bags.take(rows))

    n_trees = bags.forest.n_trees
    return progress.track(in_turns(ballot, range(n_trees), bags.backend), Goal(verb, n_trees, "trees"))


class RunningVotes:
    """The out-of-bag votes of the trees so far."""

    def __init__(self, bags: Bags) -> None:
        self.bags = bags
        self.sums = np.zeros((len(bags.targets), bags.forest.n_votes))
        self.weights: Array = np.zeros(len(bags.targets))

    def add(self, rows: Array, votes: Array) -> None:
        """One of the `ballots`."""
        tree_weights, weights = self.bags.forest.tree_weights, np.ones(len(rows))
        if tree_weights is not None and (tree_weights != 1).any():
            is_right = self.bags.errors(votes, rows) == 0
            ((if_wrong, if_right),) = accuracies_on_others(np.array([[np.sum(is_right)], [len(rows)]]))
            weights = np.where(is_right, if_right, if_wrong)
        self.sums[rows] = self.sums.take(rows, axis=0) + votes * weights[:, None]
        self.weights[rows] = self.weights.take(rows) + weights

    def means(self, rows: Array) -> Array:
        return self.sums.take(rows, axis=0) / self.weights.take(rows)[:, None]

    def row_weights(self, row_errors: Array, n_trees: int) -> Array | None:
        """As `Chances.weights`, given each row's error or 0. Raises TooFewOutOfBag where `oob_score_` is NaN."""
        chances = self.bags.chances
        if chances.are_equal:
            return None
        is_scored = self.weights > 0
        chances.require_rows(is_scored, n_trees)
        weights = chances.weights(is_scored, n_trees)
        if not self.bags.classes:
            chances.require_voters(row_errors, weights, n_trees)
        return weights
