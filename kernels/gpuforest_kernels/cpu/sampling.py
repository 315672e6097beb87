"""Expand a tree's seed into its in-bag rows."""

from numba import uint64

from ..compilation import cpu_kernel, inline
from ..draws import drawn_row, row_at
from ..layout import Array, Sampling
from .workspace import Bag


@inline
def _count(sampling: Sampling, seed: int, counts: Array) -> None:
    for draw in range(sampling.n_draws):
        counts[uint64(drawn_row(sampling, counts.size, seed, draw))] += 1


@cpu_kernel
def count_draws(sampling: Sampling, seed: int, counts: Array) -> None:
    _count(sampling, seed, counts)


@inline
def list_samples(sampling: Sampling, targets: Array, has_labels: bool, seed: int, counts: Array, bag: Bag) -> int:
    """Write the in-bag rows to the start of `bag` and return their number. `counts` starts and ends as zeros."""
    _count(sampling, seed, counts)
    n_samples = 0
    for position in range(counts.size):
        row = uint64(row_at(sampling, position))
        count, counts[row] = counts[row] if sampling.n_draws else 1, 0
        at = uint64(n_samples)
        bag.rows[at], bag.counts[at], bag.labels[at] = row, count, targets[row] if has_labels else 0
        n_samples += count > 0
    return n_samples
