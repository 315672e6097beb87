"""Group rows by leaf, and pool those that share a leaf with another row: for its neighbours, or for its quantiles.

`spans` is 2 x rows x trees: where the members of each row's leaf start and stop. A kernel adds them into a dense tally
and then clears only what it touched, so that a row costs no pass over all rows.
"""

from typing import NamedTuple

from numba import int64, uint64

from ..compilation import cpu_kernel, inline
from ..layout import Array

# Weights that add up to a quantile's level, but for rounding, reach it.
ROUNDING = 1 - 1e-12


@cpu_kernel
def group_by_leaf(leaves: Array, rows: Array, starts: Array, members: Array) -> None:
    """Sort `rows` by their `leaves` into `members`. `starts` has a zero per node, and gets each node's first place."""
    for row in rows:
        starts[leaves[row]] += 1
    for node in range(1, starts.size):
        starts[node] += starts[node - 1]
    for row in rows[::-1]:
        starts[leaves[row]] -= 1
        members[starts[leaves[row]]] = row


@inline
def _keep_greatest(heap: Array, key: int) -> None:
    """Put `key` in place of the least in a heap, if it is greater."""
    if key <= heap[0]:
        return
    place = 0
    while (child := 2 * place + 1) < heap.size:
        child += child + 1 < heap.size and heap[child + 1] < heap[child]
        if heap[child] >= key:
            break
        heap[place], place = heap[child], child
    heap[place] = key


@cpu_kernel
def find_neighbors(spans: Array, members: Array, tally: Array, touched: Array, out: Array) -> None:
    """Write each row's k greatest keys to `out`, which starts as -1, in any order.

    A member's key is (shared leaves x all members) + (members after it). `tally` starts and ends as a zero per member,
    and `touched` has room for one more.
    """
    k = out.shape[1]
    for member in range(k):  # these always compete, so that there are enough
        touched[member] = member
    for row in range(len(out)):
        n_touched = k
        for tree in range(spans.shape[2]):
            for member in members[spans[0, row, tree] : spans[1, row, tree]]:
                touched[uint64(n_touched)] = member
                n_touched += (tally[uint64(member)] == 0) & (member >= k)
                tally[uint64(member)] += 1
        for member in touched[:n_touched]:
            _keep_greatest(out[row], (int64(tally[member]) + 1) * tally.size - 1 - member)
            tally[member] = 0


class Tally(NamedTuple):
    """Weight by the rank of a target, and by stretches of ranks, so that a search can skip those."""

    ranks: Array  # int64: it starts and ends as zeros
    stretches: Array  # likewise
    shift: int  # a stretch has 2**shift ranks


@inline
def _add_members(spans: Array, row: int, members: tuple, sign: int, tally: Tally) -> int:
    (rows, weights, ranks), total = members, 0
    for tree in range(spans.shape[2]):
        for place in range(uint64(spans[0, row, tree]), uint64(spans[1, row, tree])):
            rank, weight = uint64(ranks[uint64(rows[place])]), sign * weights[place]
            tally.ranks[rank] += weight
            tally.stretches[rank >> uint64(tally.shift)] += weight
            total += weight
    return total


@inline
def _search(tally: Tally, total: int, levels: Array, out: Array) -> None:
    stretch = below = 0
    for index, level in enumerate(levels):
        needed = min(max(int64(level * ROUNDING * total), 1), total)
        while below + tally.stretches[stretch] < needed:
            below, stretch = below + tally.stretches[stretch], stretch + 1
        rank, reached = stretch << tally.shift, below
        while reached + tally.ranks[rank] < needed:
            reached, rank = reached + tally.ranks[rank], rank + 1
        out[index] = rank


@cpu_kernel
def find_quantiles(spans: Array, members: tuple, levels: Array, tally: Tally, out: Array) -> None:
    """For each row and ascending level, write the least rank with that share of the weight at or below it.

    `members` is (each one's row, each one's weight as an integer, each row's rank). A row with none is left as it is.
    """
    for row in range(len(out)):
        if total := _add_members(spans, row, members, 1, tally):
            _search(tally, total, levels, out[row])
            _add_members(spans, row, members, -1, tally)
