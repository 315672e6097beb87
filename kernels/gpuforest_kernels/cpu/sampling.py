"""Expand a tree's seed into its in-bag rows."""

from numba import uint64

from ..compilation import cpu_kernel, inline
from ..draws import drawn_row, row_at
from ..layout import Array, Sampling
from .values import Source


@inline
def _count(sampling: Sampling, seed: int, counts: Array) -> None:
    for draw in range(sampling.n_draws):
        counts[uint64(drawn_row(sampling, counts.size, seed, draw))] += 1


@cpu_kernel
def count_draws(sampling: Sampling, seed: int, counts: Array) -> None:
    _count(sampling, seed, counts)


@inline
def list_samples(sampling: Sampling, source: Source, seed: int, counts: Array) -> int:
    """Write the in-bag rows to the start of the bag and return their number. `counts` starts and ends as zeros."""
    _count(sampling, seed, counts)
    bag, n_samples = source.bag, 0
    for position in range(counts.size):
        row, at = uint64(row_at(sampling, position)), uint64(n_samples)
        if sampling.n_draws:
            count, counts[row] = counts[row], 0
        else:
            count = source.weights.size == 0 or source.weights[row] > 0
        bag.rows[at], bag.counts[at], bag.labels[at] = row, count, source.targets[row] if source.has_labels else 0
        n_samples += count > 0
    return n_samples
