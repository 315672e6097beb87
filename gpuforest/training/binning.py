"""Find each column's levels, and replace each value with its rank among them.

Both steps go through the table in blocks, and neither depends on how it is cut into blocks or parts.
"""

import itertools
from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import COMPLETE, MAX_LEVELS, ROUNDED, Array, Levels, TrainingSet

from ..data.tables import Table
from ..runtime.blocks import slices
from ..runtime.devices import move_arrays
from .executor import Executor
from .precision import round_levels

# A block has at least this many columns, since reading fewer from rows that lie together wastes most of each read.
MIN_COLUMNS = 4
# Rows are ranked this many columns at a time, at most, which leaves each column enough rows to pay for its levels.
RANKED_COLUMNS = 128
TIMES = "date", "datetime", "time", "duration"  # no export takes them, so they lose nothing by staying float64
NO_SETS = np.empty(0, np.bool_)


class Summary(NamedTuple):
    """The levels of some columns over some rows. The kernels' `rules.levels` says why summaries merge exactly."""

    levels: Array  # float64: each column's, ascending, end to end
    counts: Array  # of each column's levels
    floors: Array  # columns x 2
    has_missing: Array


class Ruler(NamedTuple):
    """What turns values into ranks."""

    levels: Levels
    dtype: type
    missing: int


def summarise(block: Array, backend: Backend, floors: Array | None = None) -> Summary:
    xp, values = backend.xp, backend.sort_columns(block)
    floors = xp.zeros((len(values), 2), np.int32) if floors is None else floors
    marks = backend.mark_levels(values, floors)
    levels = values.ravel()[xp.flatnonzero(marks)].astype(np.float64) + 0.0
    return Summary(levels, marks.sum(axis=1), floors, xp.isnan(values[:, -1]))


def merge(first: Summary, second: Summary, backend: Backend) -> Summary:
    xp, both = backend.xp, move_arrays((first, second), backend.upload)
    starts = [np.concatenate([[0], backend.download(summary.counts).cumsum()]).tolist() for summary in both]

    def merge_columns(columns: slice) -> Summary:
        ours, theirs = (_some_columns(summary, at, columns) for summary, at in zip(both, starts, strict=True))
        values = xp.concatenate([_padded(ours, backend), _padded(theirs, backend)], axis=1)
        merged = summarise(values.T, backend, xp.maximum(ours.floors, theirs.floors))
        return merged._replace(has_missing=ours.has_missing | theirs.has_missing)

    n_rows = sum(int(np.diff(offsets).max()) + 1 for offsets in starts)
    return _by_columns(merge_columns, (2 * n_rows, len(first.counts)), backend)  # twice, since they are float64


def _some_columns(summary: Summary, starts: list[int], columns: slice) -> Summary:
    return Summary(
        summary.levels[starts[columns.start] : starts[columns.stop]], *(array[columns] for array in summary[1:])
    )


def _by_columns(summarise_some: Callable[[slice], Summary], shape: tuple[int, int], backend: Backend) -> Summary:
    column_slices = slices(shape[1], backend.block_cells // shape[0], backend.n_threads)
    parts = list(backend.map(summarise_some, column_slices))
    return Summary(*map(backend.xp.concatenate, zip(*parts, strict=True))) if len(parts) > 1 else parts[0]


def _padded(summary: Summary, backend: Backend) -> Array:
    xp = backend.xp
    padded = xp.full((len(summary.counts), int(summary.counts.max()) + 1), np.nan)
    padded[xp.arange(padded.shape[1]) < summary.counts[:, None]] = summary.levels
    return padded


def summarise_table(table: Table, backend: Backend) -> Summary:
    """Stretch by stretch of rows, so that a memory map is read from disk once."""
    n_rows, n_columns = table.shape

    def summarise_rows(rows: slice) -> Summary:
        shape = rows.stop - rows.start, n_columns
        return _by_columns(lambda columns: summarise(table.block(rows, columns), backend), shape, backend)

    row_slices = slices(n_rows, backend.block_cells // min(n_columns, MIN_COLUMNS))
    return reduce(partial(merge, backend=backend), map(summarise_rows, row_slices))


def thin(levels: Array, max_bins: int) -> Array:
    """At most `max_bins` of a column's levels: a quarter for both sides of its widest gaps, the rest evenly spaced."""
    if len(levels) <= max_bins:
        return levels
    n_gaps, gaps = max_bins // 8, levels[:-1] / 2 - levels[1:] / 2
    wide = np.flatnonzero(gaps <= np.partition(gaps, n_gaps)[n_gaps])
    widest = wide[np.argsort(gaps[wide], kind="stable")[:n_gaps]]
    even = np.linspace(0, len(levels) - 1, max_bins - 2 * n_gaps).round().astype(np.int64)
    return levels[np.unique(np.concatenate([even, widest, widest + 1]))]


def _make_ruler(
    table: Table, summary: Summary, max_bins: int, takes_sets: Array, rounds: bool, backend: Backend
) -> Ruler:
    """Columns that take sets keep all their levels, whatever `max_bins` is."""
    xp = backend.xp
    values = summary.levels
    counts = backend.download(summary.counts)
    if (is_infinite := xp.isinf(values)).any():
        table.refuse_infinities(counts.cumsum() > int(is_infinite.argmax()))
    is_rounded, is_complete = np.full(len(counts), rounds), ~backend.download(summary.floors).any(axis=1)
    is_rounded[[index for index, (kind, _) in enumerate(table.columns) if kind in TIMES]] = False
    if rounds and table.dtype is not np.float32:
        values, counts, is_rounded = round_levels(values, counts, is_rounded, backend)
    if counts.max() > max_bins:
        limits = np.where(takes_sets if takes_sets.size else np.zeros(len(counts)), MAX_LEVELS, max_bins)
        is_complete &= counts <= limits
        columns = list(map(thin, np.split(backend.download(values), counts.cumsum()[:-1]), limits))
        values, counts = backend.upload(np.concatenate(columns)), np.array([len(column) for column in columns])

    has_missing = bool(summary.has_missing.any())
    # A missing value's rank must be above all others, also those that are rewritten for sets.
    dtype = np.uint8 if counts.max() + has_missing <= 256 and not (has_missing and takes_sets.size) else np.uint16
    traits = (ROUNDED * is_rounded + COMPLETE * is_complete).astype(np.uint8)
    starts = np.append(0, counts.cumsum())
    levels = Levels(xp.concatenate([values, xp.zeros(1)]), backend.upload(starts), backend.upload(traits))
    return Ruler(levels, dtype, int(np.iinfo(dtype).max) if has_missing else MAX_LEVELS)


def rank_table(table: Table, ruler: Ruler, backend: Backend) -> Array:
    levels, bins = Levels(*map(backend.upload, ruler.levels)), backend.empty_bins(*table.shape, ruler.dtype)

    def write_ranks(place: tuple[slice, slice]) -> None:
        backend.write_ranks(table.block(*place), levels, place[1].start, ruler.missing, bins[place])

    # Each block prepares its columns' levels anew. Where those are many, threads divide the columns, and not the rows.
    (n_rows, n_columns), n_threads = table.shape, backend.n_threads
    by_column = 2 * len(levels.values) * n_threads > bins.size and n_columns >= n_threads
    column_slices = slices(n_columns, RANKED_COLUMNS, n_threads if by_column else 1)
    row_slices = slices(n_rows, backend.block_cells // column_slices[0].stop, 1 if by_column else n_threads)
    list(backend.map(write_ranks, itertools.product(row_slices, column_slices)))
    return bins


def bin_table(
    table: Table,
    targets: Array,
    max_bins: int,
    backend: Backend,
    takes_sets: Array = NO_SETS,
    executor: Executor | None = None,
    rounds: bool = False,
) -> TrainingSet:
    """Given an executor, the bins are one of its handles. If it `rounds`, ordinary columns count as float32."""
    xp, executor = backend.xp, executor or Executor(backend)
    executor.refuse_oversize(table.shape, 1)
    ruler = _make_ruler(
        table, executor.combine(merge, executor.visit(table, summarise_table)), max_bins, takes_sets, rounds, backend
    )
    executor.refuse_oversize(table.shape, np.dtype(ruler.dtype).itemsize)
    bins = executor.stack_bins(executor.visit(table, rank_table, ruler), table.shape[0])
    no_outputs, no_constraints = xp.empty((0, 0)), xp.empty(0, np.int8)
    return TrainingSet(
        bins, ruler.missing, ruler.levels, targets, no_outputs, no_constraints, backend.upload(takes_sets)
    )
