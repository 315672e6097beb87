"""Expand a tree's seed into its in-bag rows."""

from numba import int64, uint64

from ...compiler.arithmetic import LANES, minimum, to_int32, where
from ...compiler.compilation import cpu_kernel, inline
from ...compiler.lanes import chosen_first, count_lanes, gather, lane_bits, lane_numbers, permute, store
from ...compiler.memory import is_raised, stack_array
from ...layout import Array, Sampling
from ...rules.draws import draw_ticket, seek_holder
from .values import Source

DRAWS_AT_A_TIME = 2**20  # between looks at whether to halt
DRAWS_ABREAST = 64


@inline
def _count_by_odds(sampling: Sampling, seed: int, counts: Array, first: int, stop: int) -> None:
    """As `drawn_row`, with the searches of several draws in step, so that they wait for memory together."""
    tickets, rows = stack_array(DRAWS_ABREAST, int64), stack_array(DRAWS_ABREAST, int64)
    for start in range(first, stop, DRAWS_ABREAST):
        n_draws, remaining = min(stop - start, DRAWS_ABREAST), counts.size
        for index in range(n_draws):
            tickets[index], rows[index] = draw_ticket(sampling, counts.size, seed, start + index), 0
        while remaining > 1:
            for index in range(n_draws):
                rows[index] = seek_holder(sampling, tickets[index], rows[index], remaining >> 1)
            remaining -= remaining >> 1
        for index in range(n_draws):
            counts[uint64(rows[index])] += 1


@inline
def _count(sampling: Sampling, seed: int, counts: Array, first: int, stop: int) -> None:
    if sampling.odds.size:
        _count_by_odds(sampling, seed, counts, first, stop)
    else:
        for draw in range(first, stop):
            counts[uint64(draw_ticket(sampling, counts.size, seed, draw))] += 1


@cpu_kernel
def count_draws(sampling: Sampling, seed: int, counts: Array) -> None:
    _count(sampling, seed, counts, 0, sampling.n_draws)


@inline
def list_samples(sampling: Sampling, source: Source, labels: Array, seed: int, counts: Array, halt: Array) -> int:
    """Write the in-bag rows to the start of the bag and return their number. `counts` is room for each row."""
    for row in range(counts.size if sampling.n_draws else 0):
        counts[row] = 0
    for first in range(0, sampling.n_draws, DRAWS_AT_A_TIME):
        if not is_raised(halt):
            _count(sampling, seed, counts, first, min(first + DRAWS_AT_A_TIME, sampling.n_draws))
    n_samples, n_rows = 0, counts.size
    for position in range(0, n_rows, LANES):
        exists = lane_numbers() < n_rows - position
        rows = minimum(lane_numbers() + position, n_rows - 1)
        if sampling.order.size:
            rows = gather(sampling.order, rows, 0)
        if sampling.n_draws:
            n_draws = gather(counts, rows, 0)
        else:
            n_draws = where(gather(source.weights, rows, 0) > 0, 1, 0) if source.weights.size else where(exists, 1, 0)
        row_labels = to_int32(gather(labels, rows, 0)) if source.has_labels else rows
        in_bag = lane_bits(exists & (n_draws > 0))
        store(source.bag.rows, n_samples, permute(rows, chosen_first(in_bag)))
        store(source.bag.counts, n_samples, permute(n_draws, chosen_first(in_bag)))
        store(source.bag.labels, n_samples, permute(row_labels, chosen_first(in_bag)))
        n_samples += count_lanes(in_bag)
    return n_samples
