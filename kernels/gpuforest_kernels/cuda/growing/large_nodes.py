"""Count a large node's histograms in global memory, with a warp for each stripe of its rows and each feature."""

from typing import NamedTuple

from numba import cuda, int32, uint32, uint64

from ...compiler.arithmetic import to_int32, where
from ...compiler.compilation import inline
from ...layout import Array, Rules, count_stretches, many_classes
from ...rules.splits import NO_RANK, Span
from ..gpu import WARP
from ..warp import my_lane, split_task, warp_task
from . import histograms
from .features import Drawn, count_slots
from .frontier import Frontier, Lookups, part_stop
from .histograms import PLANE, SHARED_CELLS, Task

# The planes of a stored histogram. The channels come last.
WEIGHTS, ROWS, CHANNELS = 0, 1, 2


class Large(NamedTuple):
    """One entry for each large node and slot, starting as zeros."""

    spans: Array  # three values that can only grow: NO_RANK - least, greatest, has_missing
    histograms: Array
    n_planes: int  # in each histogram


def count_planes(rules: Rules) -> int:
    return CHANNELS + (rules.n_classes if many_classes(rules.n_classes) else max(2 * count_stretches(rules) - 2, 1))


@inline
def stored_span(large: Large, entry: int) -> Span:
    at = uint64(3 * entry)
    return Span(to_int32(NO_RANK - large.spans[at]), large.spans[at + 1], large.spans[at + 2] != 0)


@inline
def _flush(cells: Array, plane: int, large: Large, entry: int, to_plane: int) -> None:
    """Add a plane to a stored histogram, and clear it."""
    cuda.syncwarp()
    first = (entry * large.n_planes + to_plane) * PLANE + my_lane()
    for step in range(PLANE // WARP):
        at = histograms.cell_at(plane, step * WARP + my_lane())
        if cells[at] != 0:
            cuda.atomic.add(large.histograms, uint64(first + step * WARP), cells[at])
            cells[at] = 0
    cuda.syncwarp()


@inline
def fetch(cells: Array, plane: int, large: Large, entry: int, from_plane: int) -> None:
    first = (entry * large.n_planes + from_plane) * PLANE + my_lane()
    for step in range(PLANE // WARP):
        cells[histograms.cell_at(plane, step * WARP + my_lane())] = large.histograms[uint64(first + step * WARP)]


@inline
def _warp_stripe(n_tasks: int, frontier: Frontier, drawn: Drawn) -> tuple[Task, int]:
    """The warp's task, and its entry among the large nodes'. With no work, start is stop."""
    index, slot = split_task(min(warp_task(), n_tasks - 1), drawn.n_slots)
    stripe = frontier.stripes[uint64(index)]
    node = frontier.nodes[stripe.node]
    has_work = warp_task() < n_tasks and slot < count_slots(drawn, node, stripe.node)
    stop = uint32(part_stop(stripe, frontier.sizes.stripe, node)) if has_work else stripe.start
    task = Task(stripe.node, node.key, node.stop - node.start, slot, stripe.start, stop)
    return task, node.histogram * drawn.n_slots + slot


def measure_stripes(n_tasks: int, frontier: Frontier, drawn: Drawn, large: Large) -> None:
    """A warp per stripe and slot widens the span of its node's ranks."""
    task, entry = _warp_stripe(n_tasks, frontier, drawn)
    span = histograms.measure(drawn, task.slot, task.start, task.stop)
    if task.start < task.stop and my_lane() < 3:
        value = where(my_lane() == 0, NO_RANK - span.least, where(my_lane() == 1, span.greatest, span.has_missing))
        cuda.atomic.max(large.spans, uint64(3 * entry + my_lane()), to_int32(value))


def count_stripes(n_tasks: int, rules: Rules, frontier: Frontier, lookups: Lookups, drawn: Drawn, large: Large) -> None:
    """A warp per stripe and slot adds its rows to its node's histogram."""
    task, entry = _warp_stripe(n_tasks, frontier, drawn)
    start, stop = task.start, task.stop
    if start == stop:
        return
    cells = cuda.shared.array(SHARED_CELLS, int32)
    feature = histograms.view(rules, lookups, drawn, task, stored_span(large, entry))
    histograms.clear(cells)
    histograms.count_pairs(rules, cells, feature, 0)
    _flush(cells, 0, large, entry, WEIGHTS)
    if many_classes(rules.n_classes):
        while start < stop:
            label, start = histograms.class_at(feature, start), histograms.count_class(cells, feature, start)
            _flush(cells, 0, large, entry, CHANNELS + label)
    elif rules.n_channels == 0:
        _flush(cells, 1, large, entry, CHANNELS)
    for pair in range(1, count_stretches(rules)):
        histograms.count_pairs(rules, cells, feature, pair)
        _flush(cells, 0, large, entry, CHANNELS + 2 * pair - 2)
        _flush(cells, 1, large, entry, CHANNELS + 2 * pair - 1)
    if rules.min_samples_leaf > 1:
        histograms.count_rows(cells, feature)
        _flush(cells, 0, large, entry, ROWS)
