"""How a thread finds its task, and how the 32 lanes of a warp combine their values.

Tasks belong to warps or to single threads, never to blocks, so no kernel waits at a block's barrier. Every lane of the
warp must reach a function here that combines values.
"""

from typing import Any, NamedTuple

from numba import cuda, int64, uint32, uint64

from ..compiler.arithmetic import maximum, minimum, same_type, where
from ..compiler.compilation import Function, inline
from .gpu import WARP
from .toolchain import BLOCK_THREADS

ALL = 0xFFFFFFFF
WARPS = BLOCK_THREADS // WARP


class Segment(NamedTuple):
    """Where a warp is cut into runs of lanes, the run that a lane is in: as a range, and as bits."""

    start: int
    stop: int
    members: int


@inline
def thread_task() -> int:
    return int64(uint32(cuda.blockIdx.x)) * BLOCK_THREADS + int64(uint32(cuda.threadIdx.x))


@inline
def warp_task() -> int:
    return int64(uint32(cuda.blockIdx.x)) * WARPS + warp_in_block()


@inline
def warp_in_block() -> int:
    return int64(uint32(cuda.threadIdx.x)) >> 5


@inline
def my_lane() -> int:
    return int64(uint32(cuda.threadIdx.x)) & (WARP - 1)


@inline
def split_task(task: int, n_parts: int) -> tuple[int, int]:
    """divmod(task, n_parts), without the cost of signs."""
    whole = int64(uint64(task) // uint64(n_parts))
    return whole, task - whole * n_parts


@inline
def ballot(vote: bool) -> int:
    """A bit for each lane that votes True."""
    return uint32(cuda.ballot_sync(ALL, vote))


@inline
def count_bits(lanes: int) -> int:
    return int64(cuda.popc(uint32(lanes)))


@inline
def count_before(lanes: int) -> int:
    """How many of these lanes come before mine."""
    return count_bits(lanes & ((1 << my_lane()) - 1))


@inline
def from_lane(value: Any, lane: int) -> Any:
    return cuda.shfl_sync(ALL, value, lane)


@inline
def _add(first: Any, second: Any) -> Any:
    return same_type(first + second, first)


@inline
def _or(first: int, second: int) -> int:
    return first | second


def _reductions(combine: Function) -> tuple[Function, Function]:
    @inline
    def over_warp(value: Any, _: int = 0) -> Any:
        for step in range(5):
            value = combine(value, cuda.shfl_xor_sync(ALL, value, 1 << step))
        return value

    @inline
    def over_segment(value: Any, segment: Segment) -> Any:
        for step in range(5):
            other = cuda.shfl_down_sync(ALL, value, 1 << step)
            value = where(uint32(my_lane() + (1 << step)) < segment.stop, combine(value, other), value)
        return from_lane(value, segment.start)

    return over_warp, over_segment


warp_sum, segment_sum = _reductions(_add)
warp_or, segment_or = _reductions(_or)
warp_min, segment_min = _reductions(minimum)
warp_max, segment_max = _reductions(maximum)


@inline
def sum_before(value: int) -> tuple[int, int]:
    """The sum over the lanes before mine, and that over all."""
    running = value
    for step in range(5):
        other = cuda.shfl_up_sync(ALL, running, 1 << step)
        running = where(my_lane() >= 1 << step, _add(running, other), running)
    return same_type(running - value, value), from_lane(running, WARP - 1)
