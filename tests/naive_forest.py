"""What a forest is, written slowly and obviously, with no code from the product.

Hashes are Python ints, and impurities are the textbook's, in float64. Rounding may decide between splits that are
equally good, so a tree is not grown here alone: a node lists its candidates, and is told which of them to take.
"""

import bisect
import itertools
import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

EXACT_ROWS = 32  # a node of no more rows than this tries every boundary between them
CELLS = 256  # a larger one tries the boundaries between this many cells of ranks, at most


def hashed(seed, counter):
    """Output number `counter` of SplitMix64."""
    bits = (seed + counter * 0x9E3779B97F4A7C15) % 2**64
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
    return bits ^ bits >> 31


def bootstrap_counts(seed, n_draws, weights):
    """How often each row is drawn. Its odds are its weight, rounded up to 32 bits below the greatest."""
    unit = Fraction(2) ** (math.ceil(math.log2(max(weights))) - 32)
    ends = list(itertools.accumulate(math.ceil(Fraction(weight) / unit) for weight in weights))
    counts = np.zeros(len(weights))
    for draw in range(n_draws):
        fraction = hashed(seed, draw) % 2**53 / 2**53
        counts[bisect.bisect_right(ends, fraction * ends[-1])] += 1
    return counts


def feature_order(key, n_features):
    """Scramble a power of two of places in eight rounds, drop those beyond the features, and rotate the rest."""
    n_bits = max((n_features - 1).bit_length(), 4)
    places = range(2**n_bits)
    for word in [key >> shift for shift in range(0, 48, 6)]:
        places = [(place + word) * (word >> 3 | 1) % 2**n_bits for place in places]
        places = [place ^ place >> math.ceil(n_bits / 2) for place in places]
    rotation = (key >> 32) * n_features // 2**32
    return [(place + rotation) % n_features for place in places if place < n_features]


def impurity(criterion, targets, weights):
    """Of each row of `weights`, times its sum. `targets` has one column, or one for each class."""
    total = weights.sum(axis=-1)
    means = weights @ targets / total[..., None]
    if criterion == "gini":
        return total * (1 - (means**2).sum(axis=-1))
    if criterion == "squared_error":
        return (weights * (targets[:, 0] - means) ** 2).sum(axis=-1)
    return total * -(means * np.log2(np.where(means > 0, means, 1))).sum(axis=-1)


@dataclass
class Candidate:
    feature: int
    left: np.ndarray  # whether each of the node's rows goes left
    impurity: float  # of the two sides together


@dataclass
class Forest:
    """The data, and scikit-learn's parameters."""

    X: np.ndarray
    y: np.ndarray
    sample_weight: np.ndarray | None
    n_estimators: int
    criterion: str
    max_features: int
    random_state: int
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    bootstrap: bool = True
    max_samples: float | None = None

    def __post_init__(self):
        self.X = np.asarray(self.X, np.float64)
        self.weights = np.ones(len(self.y)) if self.sample_weight is None else self.sample_weight
        self.kept = np.flatnonzero(self.weights > 0)
        self.levels = [np.unique(column[~np.isnan(column)]) for column in self.X[self.kept].T]
        self.classes = None if self.criterion == "squared_error" else np.unique(self.y)
        self.targets = (self.y[:, None] if self.classes is None else self.y[:, None] == self.classes).astype(np.float64)
        seeds = np.random.RandomState(self.random_state).randint(2**63 - 1, size=self.n_estimators, dtype=np.int64)
        self.roots = [self._root(int(seed)) for seed in seeds]

    def _root(self, seed):
        weights = self.weights[self.kept]
        if self.bootstrap:
            weights = bootstrap_counts(seed, self._n_draws(), weights)
        return Node(self, self.kept[weights > 0], weights[weights > 0], hashed(seed, -1), depth=0)

    def _n_draws(self):
        if isinstance(self.max_samples, float):
            return max(int(self.max_samples * self.weights.sum()), 1)
        return self.max_samples or len(self.kept)

    def as_rows(self, parameter):
        return math.ceil(parameter * len(self.kept)) if isinstance(parameter, float) else parameter

    def predict(self, X):
        """Rows x 1 for regression, and otherwise rows x classes."""
        return np.array([np.mean([root.leaf(row).value for root in self.roots], axis=0) for row in X])

    def predict_out_of_bag(self):
        predictions = np.full(self.targets.shape, np.nan)
        for number, row in enumerate(self.X):
            if votes := [root.leaf(row).value for root in self.roots if number not in root.rows]:
                predictions[number] = np.mean(votes, axis=0)
        return predictions

    def decreases(self):
        """Trees x features: the impurity that the splits on each feature remove."""
        decreases = np.zeros((self.n_estimators, self.X.shape[1]))
        for tree, root in enumerate(self.roots):
            for node in root.depth_first():
                if node.children:
                    decreases[tree, node.feature] += node.impurity - sum(child.impurity for child in node.children)
        return decreases


class Node:
    """A leaf, until it is split. It holds each of its rows once, with its weight in the tree."""

    def __init__(self, forest, rows, weights, key, depth):
        self.forest, self.rows, self.weights, self.key, self.depth = forest, rows, weights, key, depth
        self.targets = forest.targets[rows]
        self.value = np.average(self.targets, axis=0, weights=weights)
        self.impurity = impurity(forest.criterion, self.targets, weights)
        self.children = ()

    def candidates(self):
        """Every allowed split, in the order in which they win ties. A node that has none is a leaf."""
        forest = self.forest
        is_pure = (self.targets == self.targets[0]).all()
        if is_pure or self.depth == forest.max_depth or len(self.rows) < forest.as_rows(forest.min_samples_split):
            return []
        order = feature_order(self.key, forest.X.shape[1])
        varying = [feature for feature in order if len(np.unique(forest.X[self.rows, feature], equal_nan=True)) > 1]
        return [candidate for feature in varying[: forest.max_features] for candidate in self._candidates_on(feature)]

    def _candidates_on(self, feature):
        values = self.forest.X[self.rows, feature]
        missing = np.isnan(values)
        cells = np.searchsorted(self.forest.levels[feature], values)
        cells -= cells[~missing].min()
        while len(self.rows) > EXACT_ROWS and cells[~missing].max() >= CELLS:
            cells //= 2

        lefts = ~missing & (cells <= np.unique(cells[~missing])[:, None])
        if missing.any():
            lefts = np.concatenate([lefts, lefts | missing])
        smaller_side = np.minimum(lefts.sum(axis=1), (~lefts).sum(axis=1))
        lefts = lefts[smaller_side >= self.forest.as_rows(self.forest.min_samples_leaf)]
        both = sum(impurity(self.forest.criterion, self.targets, self.weights * side) for side in (lefts, ~lefts))
        return [Candidate(feature, *pair) for pair in zip(lefts, both, strict=True)]

    def split(self, candidate):
        self.feature, left = candidate.feature, candidate.left
        values = self.forest.X[self.rows, self.feature]
        missing = np.isnan(values)
        low, high = values[left & ~missing].max(), values[~left & ~missing].min(initial=np.inf)
        self.threshold = (low + high) / 2
        self.missing_left = left[missing].all() if missing.any() else left.sum() > (~left).sum()
        self.children = tuple(
            Node(self.forest, self.rows[side], self.weights[side], hashed(self.key, counter), self.depth + 1)
            for counter, side in [(1, left), (2, ~left)]
        )

    def leaf(self, row):
        if not self.children:
            return self
        value = float(row[self.feature])
        goes_left = self.missing_left if math.isnan(value) else value <= self.threshold
        return self.children[0 if goes_left else 1].leaf(row)

    def depth_first(self):
        yield self
        for child in self.children:
            yield from child.depth_first()
