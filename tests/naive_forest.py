"""What a forest is, written slowly and obviously, with no code from the product.

Hashes are Python ints, and impurities are the textbook's, in float64. Rounding may decide between splits that are
equally good, so a tree is not grown here alone: a node lists its candidates, and is told which of them to take.
"""

import bisect
import itertools
import math
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

EXACT_ROWS = 32  # a node of no more rows than this tries every boundary between them
CELLS = 256  # a larger one tries the boundaries between this many cells of ranks, at most
ROUNDING = 1e-6  # a split that is this close to a limit on its weights or means may fall on either side of it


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


def subspace(seed, n_features, size):
    """The features that a tree may use."""
    shuffled = np.random.PCG64(seed).random_raw(n_features).argsort()
    return {feature for feature in range(n_features) if shuffled[feature] < size}


def last_that_rounds_below(threshold):
    """The greatest float64 whose float32 is at most the threshold, by bisection."""
    if not math.isfinite(threshold):
        return threshold
    low, high = threshold - abs(threshold) * 1e-6 - 1e-44, threshold + abs(threshold) * 1e-6 + 1e-44
    while low < (middle := low + (high - low) / 2) < high:
        low, high = (middle, high) if float(np.float32(middle)) <= threshold else (low, middle)
    return low


def balancing(labels, weights):
    """For each row, the factor that gives every class the same weight and leaves the total as it is."""
    totals = {label: weights[labels == label].sum() for label in labels[weights > 0]}
    return np.array([weights.sum() / len(totals) / totals.get(label, np.inf) for label in labels])


def impurity(criterion, targets, weights):
    """Of each row of `weights`, times its sum, over all outputs. `targets` has a column for each output or class."""
    means = weights @ targets / weights.sum(axis=-1)[..., None]
    if criterion in ("gini", "chi2"):
        return weights.sum(axis=-1) * (means * (1 - means)).sum(axis=-1)
    if criterion == "entropy":
        return weights.sum(axis=-1) * -(means * np.log2(np.where(means > 0, means, 1))).sum(axis=-1)
    means = means[..., None, :]
    if criterion == "squared_error":
        return (weights * ((targets - means) ** 2).sum(axis=-1)).sum(axis=-1)
    ratios = np.where(targets > 0, targets, 1) / np.where(means > 0, means, 1)
    return (weights * (targets * np.log(ratios) - targets + means).sum(axis=-1)).sum(axis=-1)


def chi_squared(targets, left, right):
    """Pearson's statistic for the table of sides by classes, for each row of the weights `left` and `right`."""
    shares = (left + right) @ targets / (left + right).sum(axis=-1)[..., None]
    statistic = 0
    for side in left, right:
        expected = side.sum(axis=-1)[..., None] * shares
        statistic += ((side @ targets - expected) ** 2 / np.where(expected > 0, expected, 1)).sum(axis=-1)
    return statistic


@dataclass
class Candidate:
    feature: int
    left: np.ndarray  # whether each of the node's rows goes left
    cost: float  # the impurity of the two sides together, or minus their chi-squared
    is_certain: bool  # whether it is allowed however the sums are rounded
    cut: tuple = ()  # among cells: the greatest rank on the left, the cells' width, and whether missing values go left


@dataclass
class Forest:
    """The data, and the estimator's parameters."""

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
    min_weight_fraction_leaf: float = 0
    bootstrap: bool = True
    max_samples: float | None = None
    max_features_per_tree: int | None = None
    class_weight: str | dict | list | None = None
    monotonic_cst: list | None = None
    extra: bool = False

    def __post_init__(self):
        self.X, self.outputs = np.asarray(self.X, np.float32).astype(np.float64), self.y.reshape(len(self.y), -1).T
        self.weights = np.ones(len(self.y)) if self.sample_weight is None else self.sample_weight
        self.balances_each_tree = self.class_weight == "balanced_subsample" and self.bootstrap
        if self.class_weight and not self.balances_each_tree:
            self.weights = self.weights * self._class_factors()
        self.kept = np.flatnonzero(self.weights > 0)
        self.levels = [np.unique(column[~np.isnan(column)]) for column in self.X[self.kept].T]
        self.classes, self.targets = None, self.outputs.T.astype(np.float64)
        if self.criterion not in ("squared_error", "poisson"):
            self.classes = [np.unique(labels) for labels in self.outputs]
            self.targets = np.hstack([labels[:, None] == np.unique(labels) for labels in self.outputs]).astype(float)
        counts = [np.unique(labels[self.kept], return_counts=True)[1].min() for labels in self.outputs]
        self.has_rare_class = self.classes is not None and min(counts) < len(self.kept) / CELLS
        self.trends = self.monotonic_cst or [0] * self.X.shape[1]
        seeds = np.random.RandomState(self.random_state).randint(2**63 - 1, size=self.n_estimators, dtype=np.int64)
        self.roots = [self._root(int(seed)) for seed in seeds]

    def _class_factors(self):
        if isinstance(self.class_weight, str):
            return math.prod(balancing(labels, self.weights) for labels in self.outputs)
        tables = self.class_weight if isinstance(self.class_weight, list) else [self.class_weight]
        pairs = zip(tables, self.outputs, strict=True)
        return math.prod(np.array([table.get(label, 1) for label in labels]) for table, labels in pairs)

    def _root(self, seed):
        weights, n_features = self.weights[self.kept], self.X.shape[1]
        if self.bootstrap:
            weights = bootstrap_counts(seed, self._n_draws(), weights)
        if self.balances_each_tree:
            weights = weights * math.prod(balancing(labels[self.kept], weights) for labels in self.outputs)
            weights *= self._n_draws() / weights.sum()
        features = subspace(seed, n_features, self.max_features_per_tree or n_features)
        tree = Tree(features, self.min_weight_fraction_leaf * weights.sum())
        return Node(self, tree, self.kept[weights > 0], weights[weights > 0], hashed(seed, -1), 0, (-np.inf, np.inf))

    def _n_draws(self):
        if isinstance(self.max_samples, float):
            return max(int(round(self.max_samples * self.weights.sum(), 9)), 1)
        return self.max_samples or len(self.kept)

    def as_rows(self, parameter):
        return math.ceil(parameter * len(self.kept)) if isinstance(parameter, float) else parameter

    def count_cells(self, n_rows):
        """A small part of the table has fewer in a tree that is random anyway, and whose splits nothing limits."""
        is_random = self.bootstrap or self.max_features < self.X.shape[1]
        is_limited = self.as_rows(self.min_samples_leaf) > 1 or self.min_weight_fraction_leaf or self.monotonic_cst
        if not is_random or is_limited or self.criterion == "poisson" or n_rows >= len(self.kept) // 16:
            return CELLS
        return next((cells for cells in (16, 32, 64, 128) if n_rows < 8 * cells), CELLS)

    def refining(self):
        """A split is refined above so many rows, within this share of an end, and up to this share of excess."""
        if not (self.bootstrap or self.max_features < self.X.shape[1]) or self.criterion not in (
            "gini",
            "squared_error",
        ):
            return 32 if self.n_estimators == 1 else CELLS, 1, np.inf
        if not self.has_rare_class:
            return CELLS, 1 / 16, 1 / 64
        return 32, 1, 1 / 16 if self.sample_weight is None and not self.class_weight else np.inf

    def predict(self, X):
        """Rows x outputs for regression, and otherwise rows x the classes of each output in turn."""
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


@dataclass
class Tree:
    features: set
    lightest_leaf: float


class Node:
    """A leaf, until it is split. It holds each of its rows once, with its weight in the tree.

    Monotonic splits above it set `bounds` on its value: the mean target, or the share of the second class.
    """

    def __init__(self, forest, tree, rows, weights, key, depth, bounds):
        self.forest, self.tree, self.rows, self.weights = forest, tree, rows, weights
        self.key, self.depth, self.bounds = key, depth, bounds
        self.targets = forest.targets[rows]
        self.value = np.average(self.targets, axis=0, weights=weights)
        if self.value[-1] != (clipped := np.clip(self.value[-1], *bounds)):
            self.value = np.array([1 - clipped, clipped][-len(self.value) :])
        self.impurity = impurity(forest.criterion, self.targets, weights)
        self.children = ()

    def candidates(self):
        """Every allowed split, in the order in which they win ties. A node that has none is a leaf."""
        forest = self.forest
        is_pure = (self.targets == self.targets[0]).all()
        if is_pure or self.depth == forest.max_depth or len(self.rows) < forest.as_rows(forest.min_samples_split):
            return []
        order = [feature for feature in feature_order(self.key, forest.X.shape[1]) if feature in self.tree.features]
        varying = [feature for feature in order if len(np.unique(forest.X[self.rows, feature], equal_nan=True)) > 1]
        return [candidate for feature in varying[: forest.max_features] for candidate in self._candidates_on(feature)]

    def _ranks(self, feature):
        values = self.forest.X[self.rows, feature]
        return np.searchsorted(self.forest.levels[feature], values), np.isnan(values)

    def _every_cut(self, ranks, missing):
        """The rows on the left of each, and its `Candidate.cut`."""
        least, greatest, width = ranks[~missing].min(), ranks[~missing].max(), 1
        while len(self.rows) > EXACT_ROWS and (greatest - least) // width >= self.forest.count_cells(len(self.rows)):
            width *= 2
        steps = np.ones(greatest - least, int)  # from each rank to the next. Spare cells go to both ends
        spare = width * self.forest.count_cells(len(self.rows)) - len(steps) - 1
        if width > 1 and self.forest.has_rare_class and (edge := min(spare // 32, len(steps) // 64)):
            steps[:edge] = steps[-edge:] = 16
        cells = np.append(0, steps.cumsum()) // width
        boundaries = least + cells.searchsorted(np.unique(cells[ranks[~missing] - least]), "right") - 1
        lefts, sides = ~missing & (ranks <= boundaries[:, None]), [False, True][: 1 + missing.any()]
        cuts = [(boundary, width, side) for side in sides for boundary in boundaries]
        return np.concatenate([lefts | missing & side for side in sides]), cuts

    def _random_cut(self, feature):
        """A threshold, and whether missing values go left. One draw picks the gap, and another a point in it."""
        values, levels = self.forest.X[self.rows, feature], self.forest.levels[feature]
        least, greatest, bits = np.nanmin(values), np.nanmax(values), hashed(self.key, 3 + feature)
        if least == greatest:
            return np.inf, False
        drawn, along = least + (greatest - least) * (bits % 2**53 / 2**53), hashed(self.key, 0) % 2**16 / 2**16
        return levels[levels <= drawn].max() * (1 - along) + levels[levels > drawn].min() * along, bits >= 2**63

    def _candidates_on(self, feature):
        if not self.forest.extra:
            return self._allowed(feature, *self._every_cut(*self._ranks(feature)))
        values, (threshold, missing_left) = self.forest.X[self.rows, feature], self._random_cut(feature)
        return self._allowed(feature, np.where(np.isnan(values), missing_left, values <= threshold)[None], [()])

    def _allowed(self, feature, lefts, cuts):
        forest = self.forest
        is_allowed = np.minimum(lefts.sum(axis=1), (~lefts).sum(axis=1)) >= forest.as_rows(forest.min_samples_leaf)
        if forest.criterion == "poisson":
            is_allowed &= (lefts @ self.targets > 0).all(axis=1) & (~lefts @ self.targets > 0).all(axis=1)
        lefts, cuts = lefts[is_allowed], itertools.compress(cuts, is_allowed)

        sides = self.weights * lefts, self.weights * ~lefts
        if forest.criterion == "chi2":
            costs = -chi_squared(self.targets, *sides)
        else:
            costs = sum(impurity(forest.criterion, self.targets, side) for side in sides)
        found = zip(lefts, costs, self._margins(feature, sides), cuts, strict=True)
        return [
            Candidate(feature, left, cost, margin > ROUNDING, cut)
            for left, cost, margin, cut in found
            if margin > -ROUNDING
        ]

    def refinements(self, winner):
        """The cuts inside the two cells beside a winner. They are certain only if the winner is surely refined."""
        least_rows, ends, faint_excess = self.forest.refining()
        if not winner.cut or winner.cut[1] == 1 or len(self.rows) <= least_rows:
            return []
        faintness = self._excess(winner.left) / faint_excess
        if faintness > 1.001:
            return []
        (boundary, width, missing_left), (ranks, missing) = winner.cut, self._ranks(winner.feature)
        least, greatest = ranks[~missing].min(), ranks[~missing].max()
        if min(boundary - least, greatest - boundary) > ends * (greatest - least):
            return []
        ranks, found = np.where(missing, -1 if missing_left else 2**16, ranks), []
        for end in boundary, boundary + width:
            lefts, _ = self._every_cut(ranks.clip(max(end - width + 1, 0), end), np.zeros_like(missing))
            found += self._allowed(winner.feature, lefts, [()] * len(lefts))
        return [replace(one, is_certain=one.is_certain and faintness < 0.999) for one in found]

    def _excess(self, left):
        """How far the left side's sums lie from its share of the node's, with the targets scaled to about 1."""
        forest, targets = self.forest, self.targets
        if len(forest.outputs) > 1:
            unit = 2 * 2.0 ** math.ceil(math.log2(np.abs(targets - targets[0]).max()))
        elif forest.classes is None:
            unit = 2.0 ** math.ceil(math.log2(np.ptp(targets)))
        else:  # two classes have one sum
            unit = 2**0.5 if len(np.unique(forest.y[forest.kept])) == 2 else 1
        excess = (self.weights * left) @ (targets - np.average(targets, axis=0, weights=self.weights))
        return np.linalg.norm(excess) / unit / self.weights.sum()

    def _margins(self, feature, sides):
        """How far each split is from the nearest limit, as a part of the node's weight or range. Negative beyond it."""
        margins, target = [np.ones(len(sides[0]))], self.targets[:, -1]
        if self.tree.lightest_leaf:
            margins += [(side.sum(axis=1) - self.tree.lightest_leaf) / self.weights.sum() for side in sides]
        if trend := self.forest.trends[feature]:
            lower, upper = [side @ target / side.sum(axis=1) for side in sides][::trend]
            margins += [gap / np.ptp(target) for gap in (lower - self.bounds[0], upper - lower, self.bounds[1] - upper)]
        return np.min(margins, axis=0)

    def split(self, candidate):
        self.feature, left = candidate.feature, candidate.left
        values = self.forest.X[self.rows, self.feature]
        missing = np.isnan(values)
        low, high = values[left & ~missing].max(), values[~left & ~missing].min(initial=np.inf)
        self.threshold = self._random_cut(self.feature)[0] if self.forest.extra else (low + high) / 2
        self.threshold = last_that_rounds_below(float(self.threshold))
        self.missing_left = left[missing].all() if missing.any() else left.sum() > (~left).sum()

        bounds = [self.bounds] * 2
        if trend := self.forest.trends[self.feature]:
            middle = sum(np.average(self.targets[side, -1], weights=self.weights[side]) for side in (left, ~left)) / 2
            middle = np.clip(middle, *self.bounds)
            bounds = [(self.bounds[0], middle), (middle, self.bounds[1])][::trend]
        self.children = tuple(
            Node(self.forest, self.tree, self.rows[side], self.weights[side], hashed(self.key, n), self.depth + 1, own)
            for n, side, own in zip((1, 2), (left, ~left), bounds, strict=True)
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
