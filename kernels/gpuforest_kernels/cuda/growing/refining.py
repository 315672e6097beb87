"""Write the two windows of each node's best split as a second draw of features. See `rules.refining`."""

from numba import int64, uint64

from ...compiler.arithmetic import to_int32
from ...compiler.compilation import inline
from ...rules.refining import WINDOWS, clamped, window_of
from ...rules.splits import MISSING_LEFT
from ..gpu import WARP
from ..warp import my_lane, warp_task
from .features import Drawn, stretch_start
from .frontier import Frontier, part_stop
from .scoring import best_slot, choice_of, gain_of


def write_windows(n_chunks: int, frontier: Frontier, drawn: Drawn, windows: Drawn) -> None:
    """A warp per chunk clamps its ranks of the best feature, if its node is refined. The first says whether it is."""
    if warp_task() >= n_chunks:
        return
    chunk = frontier.chunks[warp_task()]
    node, number = frontier.nodes[chunk.node], int64(chunk.node)
    slot = best_slot(drawn, number, int64(node.n_drawn))
    entry = uint64(number * drawn.n_slots + slot)
    shift = int64(drawn.shifts[entry]) if slot >= 0 else 0
    if chunk.start == node.start and my_lane() == 0:
        windows.n_windows[number] = WINDOWS if shift else 0
    for index in range(WINDOWS if shift else 0):
        choice = choice_of(drawn.candidates[entry])
        window = window_of(choice, shift, index, drawn.missing)
        if chunk.start == node.start and my_lane() == 0:
            windows.features[number * WINDOWS + index] = drawn.features[entry]
        for position in range(chunk.start + my_lane(), part_stop(chunk, frontier.sizes.chunk, node), WARP):
            rank = to_int32(drawn.ranks[uint64(stretch_start(drawn, slot) + position)])
            windows.ranks[uint64(stretch_start(windows, index) + position)] = clamped(
                rank, drawn.missing, choice, window
            )


@inline
def refined_choice(windows: Drawn, number: int, first: int) -> int:
    """The choice of a node's `first` candidate, or that of a window which gains more."""
    best = first
    for index in range(windows.n_windows[uint64(number)] if windows.n_windows.size else 0):
        found = windows.candidates[uint64(number * WINDOWS + index)]
        if gain_of(found) > gain_of(best):
            best = found
    return choice_of(best) | choice_of(first) & MISSING_LEFT
