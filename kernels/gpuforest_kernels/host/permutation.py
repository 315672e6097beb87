"""Find the values that, taken from another row, would lead a row off its path through a tree."""

from numba import uint64

from ..compiler.compilation import cpu_kernel
from ..layout import Array
from ..rules.routing import child_for, is_set_column


@cpu_kernel
def list_detours(
    nodes: Array, takes_sets: Array, sources: Array, block: Array, donors: Array, seen: Array, out: Array
) -> int:
    """List each (row, column) at which the row of `donors` has a value that leads the row of `block` to another leaf.

    `out` is 2 x room for one more than all of them, and their number is returned. `seen` starts as -1 per column.
    """
    n_found = 0
    for row in range(len(block)):
        node = nodes[0]
        while node.child > 0:
            feature = uint64(node.feature)
            column = sources[feature]
            is_set = is_set_column(takes_sets, feature)
            child = child_for(block[row, feature], node.value, node.child, is_set)
            strays = child_for(donors[row, feature], node.value, node.child, is_set) != child
            is_new = strays & (seen[column] != row)
            out[0, uint64(n_found)], out[1, uint64(n_found)] = row, column
            seen[column] += is_new * (row - seen[column])  # no branch, since none could be predicted
            n_found += is_new
            node = nodes[uint64(child)]
    return n_found
