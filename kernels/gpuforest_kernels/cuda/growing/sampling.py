"""Expand the seeds of a batch of trees into their in-bag rows."""

from numba import cuda, uint64

from ...compiler.compilation import inline
from ...layout import Array, Samples, Sampling
from ...rules.draws import drawn_row, row_at
from ..gpu import WARP
from ..warp import ballot, count_before, count_bits, my_lane, split_task, thread_task, warp_task

LISTED_ROWS = 1024  # of one tree, by one warp


def count_draws(n_tasks: int, sampling: Sampling, seeds: Array, counts: Array) -> None:
    """A thread per tree and draw."""
    if thread_task() < n_tasks:
        tree, draw = split_task(thread_task(), sampling.n_draws)
        cuda.atomic.add(counts, (uint64(tree), uint64(drawn_row(sampling, counts.shape[1], seeds[tree], draw))), 1)


@inline
def _lane_row(sampling: Sampling, counts: Array, n_rows: int, step: int) -> tuple[int, float]:
    """The row that this lane looks at in the given step of its warp's task, and its weight in the task's tree."""
    tree, part = split_task(warp_task(), (n_rows + LISTED_ROWS - 1) // LISTED_ROWS)
    position = part * LISTED_ROWS + step * WARP + my_lane()
    if position >= n_rows:
        return 0, 0.0
    row = row_at(sampling, position)
    if sampling.n_draws:
        return row, float(counts[uint64(tree), uint64(row)])
    return row, sampling.weights[min(tree, len(sampling.weights) - 1), uint64(row)] if sampling.weights.size else 1.0


def count_samples(n_tasks: int, sampling: Sampling, counts: Array, n_rows: int, sizes: Array) -> None:
    """A warp per tree and LISTED_ROWS rows writes how many of them are in the bag."""
    if warp_task() < n_tasks:
        size = 0
        for step in range(LISTED_ROWS // WARP):
            size += count_bits(ballot(_lane_row(sampling, counts, n_rows, step)[1] > 0))
        sizes[warp_task()] = size


def list_samples(n_tasks: int, sampling: Sampling, counts: Array, targets: Array, starts: Array, out: Samples) -> None:
    """The same warps write those rows, in order, from their `starts` on."""
    if warp_task() < n_tasks:
        start = starts[warp_task()]
        for step in range(LISTED_ROWS // WARP):
            row, weight = _lane_row(sampling, counts, targets.size, step)
            in_bag = ballot(weight > 0)
            if weight > 0:
                at = uint64(start + count_before(in_bag))
                out.rows[at], out.weights[at], out.targets[at] = row, weight, targets[uint64(row)]
            start += count_bits(in_bag)
