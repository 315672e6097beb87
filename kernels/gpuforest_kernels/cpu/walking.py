"""Walk rows through fitted trees."""

from numba import uint64

from ..arithmetic import where
from ..compilation import cpu_kernel, inline
from ..layout import Array, Trees
from ..leaves import add_class_votes, next_node

# Rows that go down a tree together, a level at a time, so that each one's wait for its node hides behind the others'.
WALKERS = 256


@inline
def _descend(nodes: Array, block: Array, walkers: Array, n_walkers: int, first_row: int, leaves: Array) -> None:
    """Write each row's leaf to `leaves`. A walker is a node above a row's number, and drops out at its leaf."""
    while n_walkers:
        n_left = 0
        for index in range(n_walkers):
            row, node = uint64(walkers[index] & 0xFFFFFFFF), nodes[uint64(walkers[index] >> 32)]
            leaves[row] = walkers[index] >> 32
            is_split = node.child > 0
            value = block[uint64(first_row + row), uint64(where(is_split, node.feature, 0))]
            walkers[uint64(n_left)] = next_node(value, node.value, node.child) << 32 | row
            n_left += is_split
        n_walkers = n_left


@cpu_kernel
def add_votes(trees: Trees, chosen: tuple, block: Array, counts: Array, votes: Array, room: Array) -> None:
    """See `Backend.add_votes`. `counts` may be empty, and `room` is 3 x WALKERS integers."""
    voters, walkers, leaves = room[0], room[1], room[2]
    for tree in range(chosen[0], chosen[1]):
        nodes = trees.nodes[trees.node_starts[tree] : trees.node_starts[tree + 1]]
        for first_row in range(0, block.shape[0], WALKERS):
            n_voters = 0
            for row in range(min(WALKERS, block.shape[0] - first_row)):
                voters[uint64(n_voters)] = walkers[uint64(n_voters)] = row
                n_voters += counts.size == 0 or counts[tree - chosen[0], first_row + row] == 0
            _descend(nodes, block, walkers, n_voters, first_row, leaves)
            for index in range(n_voters):
                row, leaf = first_row + voters[index], nodes[uint64(leaves[uint64(voters[index])])]
                if votes.shape[1] == 1:
                    votes[uint64(row), 0] += leaf.value
                else:
                    add_class_votes(trees, tree, leaf.value, leaf.feature, votes, row)
