"""The top of one tree as plain records, which the text, the picture and the page all show. It reads no other tree."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy.special import entr
from sklearn.utils.validation import check_is_fitted, check_scalar

from gpuforest_kernels.host.statistics import Statistics, summarise_tree
from gpuforest_kernels.layout import MAX_ROWS, Array, first_leaf, left_child

from ..model.criteria import find_criterion
from ..model.forest import Forest
from ..model.routing import children_of
from ..model.statistics import node_statistics, one_tree, targets_of
from .conditions import Condition, among, beside, column_of, is_missing
from .wording import class_names, feature_name

# A threshold's significant digits. More than float32 has would show its noise, as in 2.450000048.
DIGITS = 7
ID3_DIGITS = 10
FLOAT64_DIGITS = 17


@dataclass(eq=False)
class Node:
    condition: Condition  # that leads to it
    weight: float
    impurity: float
    values: list[Array]  # for each output: the weight of each class, or the mean
    predictions: list[float]  # for each output: a class's place, or an amount
    rows: int | None = None  # distinct in-bag ones. ID3 keeps only their weight
    gain: float | None = None  # of its split, for ID3
    is_split: bool = False  # though its children may be cut off
    depth: int = 0
    children: list["Node"] = field(default_factory=list)


class Outline(NamedTuple):
    nodes: list[Node]  # depth first
    impurity: str  # its name
    classes: list[list[str]]  # for each output. Empty for regression


def outline_tree(model: Any, tree: int, max_depth: int | None, most_branches: int = MAX_ROWS) -> Outline:
    """A split with more than `most_branches` has its lightest ones merged."""
    check_is_fitted(model)
    n_trees = model.forest_.n_trees if hasattr(model, "forest_") else 1
    if not isinstance(tree, Integral) or not -n_trees <= tree < n_trees:
        raise ValueError(f"tree must be a whole number from 0 to {n_trees - 1}, for this model. Got {tree!r}.")
    depth = MAX_ROWS if max_depth is None else check_scalar(max_depth, "max_depth", Integral, min_val=0)
    is_id3 = not hasattr(model, "forest_")
    reader: Any = _Id3Tree(model, most_branches) if is_id3 else _BinaryTree(model, int(tree) % n_trees, depth)

    nodes, pending = [], [reader.root()]
    while pending:
        node, place = pending.pop()
        nodes.append(node)
        if node.is_split and node.depth < depth and place is not None:
            branches = list(reader.branches(place))
            node.children = [child for child, _ in branches]
            for child in node.children:
                child.depth = node.depth + 1
            pending += reversed(branches)
    return Outline(nodes, reader.impurity, class_names(model))


class _Place(NamedTuple):
    """A node, and what the splits above it have left of each column that they asked about."""

    number: int
    levels: dict[int, Array]  # the codes of those that can still arrive
    never_missing: frozenset[int]


class _BinaryTree:
    def __init__(self, model: Any, tree: int, max_depth: int) -> None:
        self.model, self.forest = model, _alone(model.forest_, tree)
        self.votes = self.statistics = _top_statistics(self.forest, max_depth)
        if len(self.forest.unclipped_values):
            self.statistics = _top_statistics(self.forest.unclipped(), max_depth)
        self.impurity = find_criterion(self.forest.criterion, bool(self.forest.classes)).impurity

    def root(self) -> tuple[Node, _Place]:
        return self._node(0, Condition("all rows")), _Place(0, {}, frozenset())

    def branches(self, place: _Place) -> Iterator[tuple[Node, _Place]]:
        split = self.forest.trees.nodes[place.number]
        column, left = int(self.forest.sources[split["feature"]]), left_child(int(split["child"]))
        name, (kind, levels) = feature_name(self.model, column), column_of(self.forest, column)
        follower = split["child"] if levels is None else children_of(self.forest, split, np.array([np.nan]))[0]
        for child in left, left + 1:
            takes_missing, remaining = bool(child == follower) and column not in place.never_missing, place.levels
            if levels is None:
                digits = FLOAT64_DIGITS if column in self.forest.fine_columns else DIGITS
                condition = beside(name, kind, float(split["value"]), child > left, takes_missing, digits)
            else:
                codes = remaining.get(column, np.arange(len(levels)))
                remaining = remaining | {column: codes[children_of(self.forest, split, codes) == child]}
                condition = among(name, levels[remaining[column]], takes_missing)
            never_missing = place.never_missing if child == follower else place.never_missing | {column}
            yield self._node(child, condition), _Place(child, remaining, never_missing)

    def _node(self, number: int, condition: Condition) -> Node:
        statistics, weight = self.statistics, float(self.statistics.weights[number])
        values, votes = (self._by_output(each.means[each.slots[number]]) for each in (statistics, self.votes))
        if self.forest.classes:
            values, predictions = [shares * weight for shares in values], [shares.argmax() for shares in votes]
        else:
            predictions = [mean[0] for mean in votes]
        is_split = bool(self.forest.trees.nodes["child"][number] > 0)
        return Node(
            condition,
            weight,
            statistics.impurities[number],
            values,
            predictions,
            statistics.rows[number],
            None,
            is_split,
        )

    def _by_output(self, channels: Array) -> list[Array]:
        if not self.forest.classes:
            return list(channels[:, None])
        outputs, channels = [], channels.round(12)  # so that equal shares are equal, and the first of them wins
        for trained in self.forest.classes:
            outputs.append(np.bincount(trained, channels[: len(trained)]))
            channels = channels[len(trained) :]
        return outputs


def _alone(forest: Forest, tree: int) -> Forest:
    first, stop = (first_leaf(forest.trees.node_starts, number) for number in (tree, tree + 1))
    return replace(forest, trees=one_tree(forest, tree), unclipped_values=forest.unclipped_values[first:stop])


def _top_statistics(tree: Forest, max_depth: int) -> Statistics:
    """Only nodes down to `max_depth` keep their means, so that the memory is not nodes x classes."""
    working = node_statistics(tree, 0)
    is_shown = working.depths <= max_depth
    slots = np.where(is_shown, len(working.means) + is_shown.cumsum() - 1, working.slots).astype(np.int32)
    result = working._replace(means=np.empty((slots.max() + 1, working.means.shape[1])), slots=slots)
    summarise_tree(tree.trees, targets_of(tree), working.weights[0], result)
    return result


class _Id3Tree:
    impurity = "entropy"

    def __init__(self, model: Any, most_branches: int) -> None:
        self.model, self.most_branches = model, most_branches

    def root(self) -> tuple[Node, int | None]:
        return self._node([0], Condition("all rows")), 0

    def branches(self, number: int) -> Iterator[tuple[Node, int | None]]:
        column, split = int(self.model.nodes_["column"][number]), self.model.node(number)
        name, kind = feature_name(self.model, column), self.model.kinds_[column]
        by_weight = sorted(split.children.values(), key=lambda child: -self.model.counts_[child].sum())
        merged = set(by_weight[self.most_branches - 1 :] if len(by_weight) > self.most_branches else ())
        for branch, child in split.children.items():
            if child in merged:
                continue
            if branch is None:
                condition = is_missing(name)
            elif split.threshold is None:
                condition = among(name, [branch], False)
            else:
                condition = beside(name, kind, split.threshold, branch == ">", False, ID3_DIGITS)
            yield self._node([child], condition), child
        if merged:
            yield self._node(sorted(merged), Condition(name, "in", [f"{len(merged):,} other levels"])), None

    def _node(self, numbers: list[int], condition: Condition) -> Node:
        counts, record = self.model.counts_[numbers].sum(axis=0), self.model.nodes_[numbers[0]]
        entropy = entr(counts / counts.sum()).sum() / np.log(2)
        gain = float(record["gain"]) if len(numbers) == 1 and record["n_children"] else None
        is_split = len(numbers) > 1 or gain is not None
        return Node(condition, counts.sum(), entropy, [counts], [counts.argmax()], None, gain, is_split)
