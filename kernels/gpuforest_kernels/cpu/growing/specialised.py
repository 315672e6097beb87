"""The kernels that grow a batch of trees: one for any rules, and faster ones for the usual rules."""

import functools

from ...compiler.compilation import Function, cpu_kernel
from ...layout import SQUARES, Rules, Trees, many_classes
from .grower import Job, grow
from .workspace import Workspace


def _is_usual(rules: Rules) -> bool:
    return not (rules.n_channels or rules.is_monotonic or rules.criterion != SQUARES or rules.n_classes == 1)


def is_plain(rules: Rules) -> bool:
    return _is_usual(rules) and not (rules.is_random or rules.has_sets)


def grower(rules: Rules) -> Function:
    """The kernel for these rules. The usual ones have kernels of their own, with other branches compiled away."""
    if not _is_usual(rules):
        return _grow_any_trees
    return _usual_grower(min(rules.n_classes, 3), rules.is_random, rules.has_sets, rules.min_samples_leaf > 1)


@cpu_kernel
def _grow_any_trees(job: Job, rules: Rules, space: Workspace, trees: Trees) -> None:
    for tree in range(job.seeds.size):
        grow(job, rules, space, trees, tree)


@functools.cache
def _usual_grower(kind: int, is_random: int, has_sets: int, counts_rows: bool) -> Function:
    """`kind` is 0 for regression, 2 for two classes, and 3 for more."""

    def grow_usual_trees(job: Job, rules: Rules, space: Workspace, trees: Trees) -> None:
        n_classes = max(rules.n_classes, kind) if many_classes(kind) else kind
        min_samples_leaf = max(rules.min_samples_leaf, 2) if counts_rows else 1
        known = Rules(
            criterion=SQUARES,
            n_classes=n_classes,
            n_channels=0,
            is_random=is_random,
            is_monotonic=0,
            has_sets=has_sets,
            max_features=rules.max_features,
            max_depth=rules.max_depth,
            min_samples_split=rules.min_samples_split,
            min_samples_leaf=min_samples_leaf,
            coarse_rows=rules.coarse_rows,
            magnifies_ends=rules.magnifies_ends,
            refined_rows=rules.refined_rows,
            refined_ends=rules.refined_ends,
            faint_excess=rules.faint_excess,
            min_weight_leaf=rules.min_weight_leaf,
            min_weight_split=rules.min_weight_split,
        )
        for tree in range(job.seeds.size):
            grow(job, known, space, trees, tree)

    return cpu_kernel(grow_usual_trees)
