"""Put categorical features' levels in each node's own order, and read the chosen sets. See `rules.sets`."""

from typing import NamedTuple

from numba import cuda, int32, int64, uint64

from ...compiler.compilation import inline
from ...layout import SET_LEVELS, Array, NodeRows, Rules
from ...rules.sets import (
    Moments,
    add_row,
    draw_guide,
    guide_pair,
    level_key,
    level_spread,
    merit_of,
    rewritten,
    set_member,
    takes_sets,
)
from ..gpu import WARP
from ..warp import WARPS, my_lane, split_task, warp_in_block, warp_or, warp_sum, warp_task
from .features import Drawn, stretch_start
from .frontier import Finished, Frontier, part_stop

LEVEL_SUMS = 2 * SET_LEVELS  # per node and slot: each level's weight and amount
SHARED_SUMS = WARPS * LEVEL_SUMS
SHARED_LEVELS = WARPS * SET_LEVELS
N_MOMENTS = len(Moments._fields)


class LevelSums(NamedTuple):
    """Per node and slot, starting as zeros."""

    levels: Array  # int32: LEVEL_SUMS each
    moments: Array  # int64: N_MOMENTS each


@inline
def _warp_feature(n_tasks: int, rules: Rules, frontier: Frontier, flags: Array, drawn: Drawn) -> tuple[int, int, int]:
    """The warp's chunk, its slot, and its feature if that takes sets or else -1."""
    index, slot = split_task(min(warp_task(), n_tasks - 1), drawn.n_slots)
    number, feature = frontier.chunks[index].node, -1
    if warp_task() < n_tasks and slot < frontier.nodes[number].n_drawn:
        feature = int64(drawn.features[number * drawn.n_slots + slot])
    return index, slot, feature if takes_sets(rules, flags, feature) else -1


def sum_levels(n_tasks: int, rules: Rules, frontier: Frontier, flags: Array, drawn: Drawn, sums: LevelSums) -> None:
    """A warp per chunk and slot adds its rows to their levels' sums, and to their node's moments."""
    index, slot, feature = _warp_feature(n_tasks, rules, frontier, flags, drawn)
    if feature < 0:
        return
    chunk = frontier.chunks[index]
    warp_sums, first = cuda.shared.array(SHARED_SUMS, int32), warp_in_block() * LEVEL_SUMS
    node = frontier.nodes[chunk.node]
    rows = NodeRows(drawn.pairs, drawn.pairs, int64(node.start), int64(node.stop), 0, drawn.pairs, 0, drawn.stretch)
    guide = draw_guide(rules, rows, node.key, feature)
    for step in range(0, LEVEL_SUMS, WARP):
        warp_sums[first + step + my_lane()] = 0
    cuda.syncwarp()
    moments = Moments(0, 0, 0, 0, 0)
    for position in range(chunk.start + my_lane(), part_stop(chunk, frontier.sizes.chunk, node), WARP):
        level = drawn.ranks[uint64(stretch_start(drawn, slot) + position)]
        weight, amount = guide_pair(rules, rows, guide, position)
        moments = add_row(moments, (weight, amount))
        if level != drawn.missing:
            cuda.atomic.add(warp_sums, uint64(first + 2 * level), weight)
            cuda.atomic.add(warp_sums, uint64(first + 2 * level + 1), amount)
    cuda.syncwarp()
    for step in range(0, LEVEL_SUMS, WARP):
        if warp_sums[first + step + my_lane()]:
            at = (chunk.node * drawn.n_slots + slot) * LEVEL_SUMS + step + my_lane()
            cuda.atomic.add(sums.levels, uint64(at), warp_sums[first + step + my_lane()])
    for field in range(N_MOMENTS):
        total = warp_sum(moments[field])
        if my_lane() == 0:
            cuda.atomic.add(sums.moments, uint64((chunk.node * drawn.n_slots + slot) * N_MOMENTS + field), total)


@inline
def _merit(rules: Rules, sums: LevelSums, entry: int) -> float:
    """What the levels leave of the node's sums is the missing values'."""
    stored = sums.moments[entry * N_MOMENTS :]
    moments = Moments(stored[0], stored[1], stored[2], stored[3], stored[4])
    spread = n_levels = total_weight = total_amount = 0
    for level in range(my_lane(), SET_LEVELS, WARP):
        weight, amount = sums.levels[entry * LEVEL_SUMS + 2 * level], sums.levels[entry * LEVEL_SUMS + 2 * level + 1]
        spread, n_levels = spread + level_spread(moments, weight, amount), n_levels + (weight > 0)
        total_weight, total_amount = total_weight + weight, total_amount + amount
    missing_weight, missing_amount = moments.weight - warp_sum(total_weight), moments.amount - warp_sum(total_amount)
    spread = warp_sum(spread) + level_spread(moments, missing_weight, missing_amount)
    return merit_of(rules, moments, spread, warp_sum(n_levels) + (missing_weight > 0))


def reorder(n_tasks: int, rules: Rules, frontier: Frontier, flags: Array, drawn: Drawn, sums: LevelSums) -> None:
    """The same warps rewrite their ranks, and a node's first finds the merit. A lane has two of the levels."""
    index, slot, feature = _warp_feature(n_tasks, rules, frontier, flags, drawn)
    if feature < 0:
        return
    keys, ranks = cuda.shared.array(SHARED_LEVELS, int64), cuda.shared.array(SHARED_LEVELS, int32)
    chunk, first = frontier.chunks[index], warp_in_block() * SET_LEVELS
    node, stored = frontier.nodes[chunk.node], (chunk.node * drawn.n_slots + slot) * LEVEL_SUMS
    for level in range(my_lane(), SET_LEVELS, WARP):
        keys[first + level] = level_key(level, sums.levels[stored + 2 * level], sums.levels[stored + 2 * level + 1])
    if chunk.start == node.start:
        merit = _merit(rules, sums, chunk.node * drawn.n_slots + slot)
        if my_lane() == 0:
            drawn.merits[chunk.node * drawn.n_slots + slot] = merit
    cuda.syncwarp()
    for level in range(my_lane(), SET_LEVELS, WARP):
        position = 0
        for other in range(SET_LEVELS):
            position += keys[first + other] < keys[first + level]
        ranks[first + level] = rewritten(rules, node.key, feature, level, position)
    cuda.syncwarp()
    for position in range(chunk.start + my_lane(), part_stop(chunk, frontier.sizes.chunk, node), WARP):
        at = uint64(stretch_start(drawn, slot) + position)
        if drawn.ranks[at] != drawn.missing:
            drawn.ranks[at] = ranks[uint64(first + drawn.ranks[at])]


def read_sets(n_chunks: int, rules: Rules, frontier: Frontier, flags: Array, drawn: Drawn, finished: Finished) -> None:
    """A warp per chunk adds its rows' levels to the set of its node's split."""
    if warp_task() >= n_chunks or frontier.nodes[frontier.chunks[warp_task()].node].slot < 0:
        return
    chunk, members = frontier.chunks[warp_task()], 0
    node = frontier.nodes[chunk.node]
    split = finished.splits[node.middle]
    if takes_sets(rules, flags, split.feature):
        for position in range(chunk.start + my_lane(), part_stop(chunk, frontier.sizes.chunk, node), WARP):
            rank = drawn.ranks[uint64(stretch_start(drawn, node.slot) + position)]
            members |= set_member(rank, drawn.missing, node.choice, split.absent_left != 0)
        members = warp_or(members)
        if my_lane() == 0:
            cuda.atomic.or_(finished.sets, node.middle, members)
