"""Expand a tree's seed into its in-bag rows."""

from numba import uint64

from ..compilation import cpu_kernel, inline
from ..draws import drawn_row, row_at, row_weight
from ..layout import Array, Samples, Sampling


@inline
def _count(sampling: Sampling, seed: int, counts: Array) -> None:
    for draw in range(sampling.n_draws):
        counts[uint64(drawn_row(sampling, counts.size, seed, draw))] += 1


@cpu_kernel
def count_draws(sampling: Sampling, seed: int, counts: Array) -> None:
    _count(sampling, seed, counts)


@inline
def list_samples(sampling: Sampling, targets: Array, seed: int, counts: Array, samples: Samples) -> int:
    """Write the in-bag rows to the start of `samples` and return their number. `counts` starts and ends as zeros."""
    _count(sampling, seed, counts)
    n_samples = 0
    for position in range(counts.size):
        row = uint64(row_at(sampling, position))
        weight, counts[row] = row_weight(sampling, counts, row), 0
        at = uint64(n_samples)
        samples.rows[at], samples.weights[at], samples.targets[at] = row, weight, targets[row]
        n_samples += weight > 0
    return n_samples
