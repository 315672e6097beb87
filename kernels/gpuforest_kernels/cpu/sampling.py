"""Expand a tree's seed into its in-bag rows."""

from numba import uint64

from ..compilation import cpu_kernel, inline
from ..draws import drawn_row, row_at
from ..lanes import is_raised
from ..layout import Array, Sampling
from .values import Source

DRAWS_AT_A_TIME = 2**20  # between looks at whether to halt


@inline
def _count(sampling: Sampling, seed: int, counts: Array, first: int, stop: int) -> None:
    for draw in range(first, stop):
        counts[uint64(drawn_row(sampling, counts.size, seed, draw))] += 1


@cpu_kernel
def count_draws(sampling: Sampling, seed: int, counts: Array) -> None:
    _count(sampling, seed, counts, 0, sampling.n_draws)


@inline
def list_samples(sampling: Sampling, source: Source, seed: int, counts: Array, halt: Array) -> int:
    """Write the in-bag rows to the start of the bag and return their number. `counts` starts and ends as zeros."""
    for first in range(0, sampling.n_draws, DRAWS_AT_A_TIME):
        if not is_raised(halt):
            _count(sampling, seed, counts, first, min(first + DRAWS_AT_A_TIME, sampling.n_draws))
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
