"""The open nodes of one level, over all trees of a batch, and the record that is kept of the nodes that are finished.

The trees' samples lie end to end, and a *position* is an index into them. Nodes come in three sizes:

- a *small* node's whole subtree is grown by one warp, with a lane for each row;
- a *medium* node is scored by one warp per feature, which keeps its histogram in shared memory;
- a *large* node is first counted by many warps, a *stripe* of rows each, into a histogram in global memory.

Whatever else passes over a node's rows gives each warp a *chunk* of them.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import cuda, int64, uint32, uint64

from ...compiler.compilation import inline
from ...layout import SMALL_ROWS, Array, Levels, Rules
from ...rules.children import Tally, absent_go_left, gap_of, missing_goes_left
from ...rules.draws import root_key
from ...rules.fixed_point import root_scale
from ...rules.splits import UNBOUNDED, may_split
from ..gpu import WARP
from ..warp import from_lane, my_lane, warp_task


def _record(**fields: type) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


OPEN = _record(
    key=np.int64,
    scale=np.float64,
    least=np.float64,  # of its targets
    greatest=np.float64,
    lower=np.float64,  # the bounds on its value, under monotonic rules
    upper=np.float64,
    start=np.uint32,
    stop=np.uint32,
    parent_start=np.uint32,
    left_turns=np.uint32,  # on the way from the root
    parent=np.uint32,  # on the level above; for a root, its tree
    first_chunk=np.uint32,
    histogram=np.int32,  # its number among the level's large nodes, or -1
    n_drawn=np.uint32,  # its features. 0 if it is a leaf
    slot=np.int32,  # which of those it splits on, or -1
    choice=np.int32,
    middle=np.uint32,  # where its right child starts
)
STRIPE = _record(node=np.uint32, start=np.uint32)
CHUNK = _record(
    node=np.uint32,
    start=np.uint32,
    lefts_before=np.uint32,  # rows that go left in the node's earlier chunks
    **dict.fromkeys(Tally._fields, np.int32),
)
# A finished node's number in its tree follows from where it and its parent start, and from its left turns.
LEAF = _record(parent_start=np.uint32, left_turns=np.uint32)
SPLIT = _record(
    start=np.uint32,
    parent_start=np.uint32,
    left_turns=np.uint32,
    feature=np.uint32,
    low=np.uint16,
    high=np.uint16,
    step=np.uint16,
    missing_left=np.uint8,
    absent_left=np.uint8,
)


class Sizes(NamedTuple):
    """How rows are dealt to warps. They change the speed, and never the trees."""

    chunk: int = 512  # rows. Longer chunks leave a few warps running alone at the end of a launch
    stripe: int = 4096  # rows: enough to outweigh adding a histogram to global memory
    large: int = 3072  # a node of more rows than this is large


class Frontier(NamedTuple):
    depth: int
    sizes: Sizes
    small: Array  # OPEN: the small nodes, in no particular order
    nodes: Array  # OPEN: the others
    chunks: Array  # CHUNK: each node's are together, in order
    stripes: Array  # STRIPE
    counts: Array  # int64: nodes | chunks << 32; large nodes | stripes << 32; small nodes


class Finished(NamedTuple):
    """By position. No two leaves start at the same one, and no two splits have the same middle."""

    halves: Array  # uint8: 0 where no leaf starts, and otherwise 1 + the half of the samples that its rows lie in
    leaves: Array  # LEAF, at its start
    splits: Array  # SPLIT, at its middle
    sets: Array  # int64, likewise, starting as zeros. Empty unless some feature takes sets


class Place(NamedTuple):
    """Where a node is, among the samples and in its tree."""

    start: int
    stop: int
    parent_start: int
    left_turns: int


class Origin(NamedTuple):
    """What a node inherits."""

    parent: int
    key: int
    scale: float
    bounds: tuple[float, float]


class Lookups(NamedTuple):
    """The parts of a TrainingSet whose types never vary, so that kernels which need no others are compiled once."""

    missing: int
    levels: Levels
    outputs: Array
    constraints: Array
    takes_sets: Array


@inline
def new_place(start: int, stop: int, parent_start: int, left_turns: int) -> Place:
    return Place(uint32(start), uint32(stop), uint32(parent_start), uint32(left_turns))


@inline
def count_rows(place: Place) -> int:
    return int64(uint32(place.stop - place.start))


@inline
def place_of(node: Any) -> Place:
    return Place(node.start, node.stop, node.parent_start, node.left_turns)


@inline
def child_place(parent: Place, middle: int, is_right: bool) -> Place:
    if is_right:
        return new_place(middle, parent.stop, parent.start, parent.left_turns)
    return new_place(parent.start, middle, parent.start, parent.left_turns + 1)


@inline
def half_start(rows: Array, depth: int) -> int:
    """Where position 0 is in the samples' arrays. Each level reads one half of them and writes the other."""
    return (depth & 1) * (rows.size >> 1)


@inline
def part_stop(part: Any, size: int, node: Any) -> int:
    """Where a chunk or a stripe ends."""
    return min(uint32(part.start + size), node.stop)


@inline
def finish_leaf(finished: Finished, place: Place, depth: int) -> None:
    """`depth` is that of the level whose half of the samples holds the leaf's rows."""
    leaf = finished.leaves[uint64(place.start)]
    leaf.parent_start, leaf.left_turns = place.parent_start, place.left_turns
    finished.halves[uint64(place.start)] = 1 + (depth & 1)


@inline
def finish_split(
    rules: Rules, finished: Finished, place: Place, key: int, feature: int, choice: int, tally: Tally
) -> None:
    split = finished.splits[uint64(place.start + tally.left_rows)]
    split.start, split.parent_start, split.left_turns = place.start, place.parent_start, place.left_turns
    split.feature, split.missing_left = feature, missing_goes_left(choice, tally, count_rows(place))
    split.absent_left = absent_go_left(choice, tally, count_rows(place))
    split.low, split.high, split.step = gap_of(rules, key, choice, tally)


@inline
def _claim(frontier: Frontier, counter: int, parts: Array, size: int, place: Place, owner: int) -> tuple[int, int]:
    """Take the counter's next number, and list the node's rows in parts. Return the number and the first part.

    The parts name `owner` as their node, or the new number if that is -1.
    """
    n_parts, claimed = int64(uint32(place.stop - place.start + size - 1) // uint32(size)), 0
    if my_lane() == 0:
        claimed = cuda.atomic.add(frontier.counts, counter, 1 | n_parts << 32)
    claimed = from_lane(claimed, 0)
    number, first = claimed & 0xFFFFFFFF, claimed >> 32
    index = my_lane()
    while index < n_parts:
        part = parts[uint64(first + index)]
        part.node, part.start = number if owner < 0 else owner, place.start + index * size
        index += WARP
    return number, first


@inline
def open_node(rules: Rules, frontier: Frontier, finished: Finished, place: Place, origin: Origin) -> None:
    """A whole warp adds a node to the frontier, or finishes it as a leaf."""
    n_rows = count_rows(place)
    if not may_split(rules, n_rows, frontier.depth, origin.scale):
        if my_lane() == 0:
            finish_leaf(finished, place, frontier.depth)
    elif n_rows <= SMALL_ROWS:
        if my_lane() == 0:
            _describe(frontier.small[uint64(cuda.atomic.add(frontier.counts, 2, 1))], place, origin, 0, -1)
    else:
        number, first_chunk = _claim(frontier, 0, frontier.chunks, frontier.sizes.chunk, place, -1)
        histogram = -1
        if n_rows > frontier.sizes.large:
            histogram = _claim(frontier, 1, frontier.stripes, frontier.sizes.stripe, place, number)[0]
        if my_lane() == 0:
            _describe(frontier.nodes[uint64(number)], place, origin, first_chunk, histogram)


@inline
def _describe(node: Any, place: Place, origin: Origin, first_chunk: int, histogram: int) -> None:
    node.start, node.stop, node.parent_start, node.left_turns = place
    node.parent, node.key, node.scale, (node.lower, node.upper) = origin
    node.least, node.greatest = np.inf, -np.inf
    node.first_chunk, node.histogram, node.slot = first_chunk, histogram, -1


def open_roots(
    n_trees: int, rules: Rules, frontier: Frontier, finished: Finished, starts: Array, seeds: Array, total_weight: float
) -> None:
    """A warp per tree."""
    tree = warp_task()
    if tree < n_trees:
        place = new_place(starts[tree], starts[tree + 1], starts[tree], 0)
        origin = Origin(tree, root_key(seeds[tree]), root_scale(total_weight), UNBOUNDED)
        open_node(rules, frontier, finished, place, origin)
