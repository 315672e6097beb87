"""One fit, from checked input to a forest: drop rows without weight, bin, grow, and score out of bag."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import Array, Trees

from .binning import bin_table
from .forest import Forest, join
from .parameters import resolve_rules
from .sampling import feature_masks, plan_sampling
from .tables import Table
from .voting import average_votes, out_of_bag_votes


class Fit(NamedTuple):
    """All on the host. The last three are None unless the out-of-bag score was asked for."""

    forest: Forest
    out_of_bag: Array  # each row's mean vote among the trees that never drew it, or NaN if there are none
    targets: Array  # each row's target, or its place in `classes_`
    has_weight: Array


def train(
    estimator: Any, criterion: int, table: Table, targets: Array, weights: Array | None, seeds: Array, backend: Backend
) -> Fit:
    """`targets` are floats for regression, and integer codes for classes."""
    xp, progress = backend.xp, _Progress(bool(estimator.verbose), backend.name)
    whole = table = table.on(backend)
    all_targets = targets
    has_weight = xp.ones(len(targets), np.bool_) if weights is None else weights > 0
    if weights is not None and not has_weight.all():
        kept = xp.flatnonzero(has_weight)
        table, targets, weights = table.only(kept), targets[kept], weights[kept]

    classes = np.empty(0, np.int64)
    if targets.dtype.kind != "f":
        classes, targets = _number_classes(targets, table is whole, backend)
    rules = resolve_rules(estimator, criterion, len(classes), *table.shape)
    sampling = plan_sampling(estimator.bootstrap, estimator.max_samples, weights, targets, len(classes), backend)
    training = bin_table(table, targets, int(estimator.max_bins), backend)
    progress.say(f"binned {table.shape[0]:,} rows x {table.shape[1]:,} columns")

    batches = backend.grow(training, sampling, rules, seeds, feature_masks(len(seeds), table.shape[1]))
    forest = Forest(
        join(progress.count(batches, len(seeds)), len(seeds), backend),
        table.shape[1],
        criterion,
        (classes,) if len(classes) else (),
    )
    if not estimator.oob_score:
        return Fit(forest, None, None, None)

    del training, batches
    votes = out_of_bag_votes(forest, table, sampling, seeds, backend)
    if table is not whole:
        votes, some_votes = xp.empty((whole.shape[0], votes.shape[1])), votes
        votes[has_weight] = some_votes
        votes[~has_weight] = average_votes(forest, whole.only(xp.flatnonzero(~has_weight)), backend, fitting=True)
    progress.say("scored the rows out of bag")
    return Fit(forest, *map(backend.download, (votes, all_targets, has_weight)))


def _number_classes(codes: Array, all_occur: bool, backend: Backend) -> tuple[Array, Array]:
    """The codes that occur, and each row's number among them. A class with no weight then changes nothing."""
    if all_occur:
        classes = np.arange(int(codes.max()) + 1)
    else:
        present = backend.xp.unique(codes)
        classes, codes = backend.download(present), backend.xp.searchsorted(present, codes)
    return classes, codes.astype(np.float32 if len(classes) <= 2**24 else np.float64)


class _Progress:
    def __init__(self, verbose: bool, device: str) -> None:
        self.verbose, self.device, self.start = verbose, device, time.perf_counter()

    def say(self, news: str) -> None:
        if self.verbose:
            print(f"[gpuforest, {self.device}, {time.perf_counter() - self.start:.1f} s] {news}", file=sys.stderr)

    def count(self, batches: Iterable[Trees], n_trees: int) -> Iterator[Trees]:
        """Pass the batches on, with a line at each tenth of the trees."""
        n_done = 0
        for batch in batches:
            before, n_done = n_done, n_done + len(batch.node_starts) - 1
            if 10 * n_done // n_trees > 10 * before // n_trees:
                self.say(f"grew {n_done:,} of {n_trees:,} trees")
            yield batch
