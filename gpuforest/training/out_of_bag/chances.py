"""Each row's chance of being out of bag, and how many rows a scored one therefore stands for.

Weights are odds of being drawn, so a heavy row is in nearly every bag. The rows that are left out are then no fair
sample of the table, and each must count as one over its chance. Under equal weights nothing here changes any figure.
"""

from collections.abc import Sequence

import numpy as np

from gpuforest_kernels.layout import Array

from ...model.training_record import TrainingRecord

MEND = "Use more trees, a smaller max_samples, or less uneven weights, such as class_weight='balanced_subsample'."

# A row is seldom out if it has less than this part of the chance that equal weights would give it.
SELDOM = 0.5
# So many scored rows can stand for their kind: the standard error of their accuracy is then at most 0.11.
FEWEST_SCORED = 20
# A figure may overlook these parts of all rows, of one class, and of a target's variance.
OVERLOOKED_ROWS = 0.03
OVERLOOKED_CLASS = 0.5
OVERLOOKED_VARIANCE = 0.05
# A few trees err more than the forest. The heavy rows' lack of them may add this part to the squared error, or else
# take this much off R².
ADDED_ERROR, LOST_R2 = 0.1, 0.02
# Shares of fewer votes than this are too coarse to score: with 6 on each row of a rare class, an AUC of 0.85 reads
# 0.74. This part of all rows may have them.
FEWEST_VOTERS, COARSE_ROWS = 12, 0.15


class TooFewOutOfBag(ValueError):
    """The rows out of bag cannot estimate a figure. The message has the cause and the mend."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}, so there is no out-of-bag estimate. {MEND}")
        self.cause = cause


class Chances:
    """For the rows that had weight. `targets` are amounts, or places among the `classes` of each output."""

    def __init__(self, history: TrainingRecord, targets: Array, classes: Sequence[Array]) -> None:
        self.targets, self.classes = targets, classes
        odds = np.diff(history["odds"], prepend=0)
        self.are_equal = not len(odds) or odds.min() == odds.max()
        if self.are_equal:
            return
        self._per_tree = _chance_of_no_draw(odds / odds.sum(), history["n_draws"])
        self._per_tree_if_equal = _chance_of_no_draw(np.float64(1 / len(odds)), history["n_draws"])
        self._heaviest_first = np.argsort(-odds, kind="stable")
        self._strata = np.zeros(len(odds), np.intp)  # the rows that have the same labels
        for output, labels in enumerate(classes):
            self._strata = np.unique(self._strata * len(labels) + targets[:, output], return_inverse=True)[1]

    def weights(self, is_scored: Array, n_trees: int) -> Array | None:
        """How many rows each one stands for, which is 0 unless it is scored. None if scored rows count alike.

        That is one over its chance, scaled so that each class has its true size. The heaviest rows share their mean
        chance, lest one of them that is out by luck outweigh the table.
        """
        if self.are_equal or is_scored.all():
            return None
        chances = _chance_in_any(self._per_tree, n_trees)
        heaviest = self._heaviest(chances, n_trees)
        if len(heaviest):
            chances[heaviest] = max(chances[heaviest].mean(), 1 / len(heaviest))
        weights = np.divide(1, chances, out=np.zeros(len(chances)), where=is_scored)
        sizes, totals = np.bincount(self._strata), np.bincount(self._strata, weights)
        return weights * (sizes / np.where(totals > 0, totals, 1))[self._strata]

    def require_rows(self, is_scored: Array, n_trees: int) -> None:
        """Raises TooFewOutOfBag if too few rows of some kind are scored to stand for the others."""
        if self.are_equal:
            return
        is_overlooked = np.zeros(len(is_scored), np.bool_)
        is_overlooked[self._heaviest(_chance_in_any(self._per_tree, n_trees), n_trees)] = True
        is_overlooked &= ~is_scored
        if mostly_overlooked := self._classes_mostly(is_overlooked):
            raise TooFewOutOfBag(f"Too few rows of class {mostly_overlooked[0]!r} were ever out of bag")
        if is_overlooked.mean() > OVERLOOKED_ROWS or self._variance_share(is_overlooked) > OVERLOOKED_VARIANCE:
            raise TooFewOutOfBag("Too few of the rows with the greatest weights were ever out of bag")

    def require_voters(self, squared_errors: Array, weights: Array | None, n_trees: int) -> None:
        """Raises TooFewOutOfBag if much of a regression's error is owed to the few trees that vote on heavy rows.

        `squared_errors` has a mean over the outputs for each row, or 0. A deep tree's own noise is about as large as
        the forest's error, so it is one part in k + 1 of the squared error of k trees.
        """
        if self.are_equal:
            return
        errors = squared_errors if weights is None else squared_errors * weights
        voters = _expected_voters(self._per_tree, n_trees)
        added = (errors * (1 / (voters + 1) - 1 / (self.voters_if_equal(n_trees) + 1))).mean()
        if added > max(ADDED_ERROR * errors.mean(), LOST_R2 * self.targets.var(axis=0, dtype=np.float64).mean()):
            raise TooFewOutOfBag("The rows with the greatest weights were out of bag in too few trees")

    def have_fine_shares(self, n_trees: int) -> bool:
        """Whether the weights leave each kind of row enough trees for its shares to pass for the forest's."""
        if self.are_equal:
            return True
        fewest = min(FEWEST_VOTERS, SELDOM * n_trees * self._per_tree_if_equal)
        is_coarse = n_trees * self._per_tree < fewest
        return not self._classes_mostly(is_coarse) and is_coarse.mean() <= COARSE_ROWS

    def voters_if_equal(self, n_trees: int) -> float:
        """How many trees would vote on a scored row, on average, if these uneven weights were equal."""
        return float(_expected_voters(self._per_tree_if_equal, n_trees))

    def seldom_classes(self) -> list[Array]:
        """For each output, whether most rows of each class are seldom out of one tree's bag."""
        is_seldom = np.zeros(len(self.targets)) if self.are_equal else self._is_seldom(self._per_tree, 1)
        return self._are_mostly(is_seldom)

    def _is_seldom(self, chances: Array, n_trees: int) -> Array:
        return chances < SELDOM * _chance_in_any(self._per_tree_if_equal, n_trees)

    def _heaviest(self, chances: Array, n_trees: int) -> Array:
        """As many of the rows that are seldom out as are expected to have FEWEST_SCORED scored among them."""
        seldom = self._heaviest_first[: np.count_nonzero(self._is_seldom(chances, n_trees))]
        ascending = chances[seldom]
        n_rows = ascending.cumsum().searchsorted(FEWEST_SCORED)
        if n_rows == len(seldom):
            return seldom
        return seldom[ascending < ascending[n_rows]]  # rows of one weight stay together

    def _are_mostly(self, flags: Array) -> list[Array]:
        return [
            np.bincount(codes, flags, len(labels)) > OVERLOOKED_CLASS * np.bincount(codes, None, len(labels))
            for codes, labels in zip(self.targets.T, self.classes, strict=False)
        ]

    def _classes_mostly(self, flags: Array) -> list:
        """The labels of the classes in which most rows are flagged."""
        per_output = zip(self.classes, self._are_mostly(flags), strict=True)
        return [label for labels, is_flagged in per_output for label in labels[is_flagged].tolist()]

    def _variance_share(self, flags: Array) -> float:
        """The greatest part that the flagged rows have of any output's variance."""
        if self.classes or not flags.any():
            return 0
        squares = (self.targets - self.targets.mean(axis=0, dtype=np.float64)) ** 2
        totals = squares.sum(axis=0)
        return float((squares[flags].sum(axis=0) / np.where(totals > 0, totals, 1)).max())


def _chance_of_no_draw(share: Array, n_draws: int) -> Array:
    with np.errstate(under="ignore"):
        return np.exp(n_draws * np.log1p(-share))


def _expected_voters(per_tree: Array, n_trees: int) -> Array:
    """Given that there is one."""
    return np.maximum(n_trees * per_tree / np.maximum(_chance_in_any(per_tree, n_trees), np.finfo(float).tiny), 1)


def _chance_in_any(per_tree: Array, n_trees: int) -> Array:
    with np.errstate(divide="ignore", under="ignore"):
        return -np.expm1(n_trees * np.log1p(-per_tree))
