"""Group rows by leaf, and pool those that share a leaf with another row: for its neighbours, or for its quantiles.

A kernel adds the members of a row's leaves into a dense tally, and then clears only what it touched. So a row costs no
pass over all rows. `leaves` is rows x trees, with -1 to leave a tree out, and `spans` is room for trees x 2 positions.
"""

from typing import NamedTuple

from numba import int64, uint64

from ..compiler.compilation import cpu_kernel, inline
from ..compiler.memory import prefetch
from ..layout import Array

# Weights that add up to a quantile's level, but for rounding, reach it.
ROUNDING = 1 - 1e-12


class Members(NamedTuple):
    """The rows that end at each leaf."""

    roots: Array  # each tree's first node
    starts: Array  # each node's first position in `rows`, then their number
    rows: Array  # int32
    weights: Array  # int64, for quantiles: each one's part of its leaf


@cpu_kernel
def group_by_leaf(leaves: Array, rows: Array, starts: Array, members: Array) -> None:
    """Sort `rows` by their `leaves` into `members`. `starts` has a zero per node, and gets each one's start."""
    for row in rows:
        starts[leaves[row]] += 1
    for node in range(1, starts.size):
        starts[node] += starts[node - 1]
    for row in rows[::-1]:
        starts[leaves[row]] -= 1
        members[starts[leaves[row]]] = row


@inline
def _look_up(members: Members, leaves: Array, spans: Array) -> None:
    """Where the members of one row's leaves start and stop. They lie far apart, so all are fetched at once."""
    for tree, leaf in enumerate(leaves):
        node = uint64(members.roots[tree] + max(leaf, 0))
        spans[tree, 0], spans[tree, 1] = members.starts[node], members.starts[node + uint64(leaf >= 0)]
    for tree in range(leaves.size):
        prefetch(members.rows, spans[tree, 0])
        prefetch(members.weights, spans[tree, 0] * (members.weights.size > 0))


@inline
def _keep_greatest(heap: Array, key: int) -> None:
    """Put `key` in place of the least in a heap, if it is greater."""
    if key <= heap[0]:
        return
    position = int64(0)
    while 2 * position + 1 < heap.size:
        child = 2 * position + 1
        if child + 1 < heap.size and heap[child + 1] < heap[child]:
            child += 1
        if heap[child] >= key:
            break
        heap[position], position = heap[child], child
    heap[position] = key


@cpu_kernel
def find_neighbors(members: Members, leaves: Array, spans: Array, tally: Array, touched: Array, out: Array) -> None:
    """Write each row's k greatest keys to `out`, which starts as -1, in any order.

    A member's key is (shared leaves x all members) + (members after it). `tally` starts and ends as a zero per member,
    and `touched` has room for one more.
    """
    k = out.shape[1]
    for member in range(k):  # these always compete, so that there are enough
        touched[member] = member
    for row in range(len(out)):
        _look_up(members, leaves[row], spans)
        n_touched = k
        for tree in range(len(spans)):
            for member in members.rows[spans[tree, 0] : spans[tree, 1]]:
                touched[uint64(n_touched)] = member
                n_touched += (tally[uint64(member)] == 0) & (member >= k)
                tally[uint64(member)] += 1
        for member in touched[:n_touched]:
            _keep_greatest(out[row], (int64(tally[member]) + 1) * tally.size - 1 - member)
            tally[member] = 0


class Tally(NamedTuple):
    """Weight by the rank of a target, and by stretches of ranks, so that a search can skip those."""

    rank_of: Array  # per training row
    ranks: Array  # int64: it starts and ends as zeros
    stretches: Array  # likewise
    touched: Array  # room for every rank, and one more
    shift: int  # a stretch has 2**shift ranks


@inline
def _add_members(members: Members, spans: Array, tally: Tally) -> int:
    """Add them to `tally.ranks`, list their distinct ranks in `tally.touched`, and return how many those are."""
    n_touched = 0
    for tree in range(len(spans)):
        for position in range(spans[tree, 0], spans[tree, 1]):
            rank = uint64(tally.rank_of[uint64(members.rows[uint64(position)])])
            tally.touched[uint64(n_touched)] = rank
            n_touched += tally.ranks[rank] == 0
            tally.ranks[rank] += members.weights[uint64(position)]
    return n_touched


@inline
def _search(tally: Tally, total: int, levels: Array, out: Array) -> None:
    stretch, below = int64(0), int64(0)
    for index, level in enumerate(levels):
        needed = min(max(int64(level * ROUNDING * total), 1), total)
        while below + tally.stretches[stretch] < needed:
            below, stretch = below + tally.stretches[stretch], stretch + 1
        rank, reached = stretch << tally.shift, below
        while reached + tally.ranks[rank] < needed:
            reached, rank = reached + tally.ranks[rank], rank + 1
        out[index] = rank


@cpu_kernel
def find_quantiles(members: Members, leaves: Array, spans: Array, levels: Array, tally: Tally, out: Array) -> None:
    """For each row and ascending level, write the least rank with that share of the weight at or below it.

    A row with no leaves is left as it is.
    """
    for row in range(len(out)):
        _look_up(members, leaves[row], spans)
        touched, total = tally.touched[: _add_members(members, spans, tally)], 0
        for rank in touched:
            tally.stretches[uint64(rank >> tally.shift)] += tally.ranks[uint64(rank)]
            total += tally.ranks[uint64(rank)]
        if total:
            _search(tally, total, levels, out[row])
        for rank in touched:
            tally.ranks[uint64(rank)] = tally.stretches[uint64(rank >> tally.shift)] = 0
