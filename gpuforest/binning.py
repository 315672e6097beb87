"""Find each column's levels, and replace each value with its rank among them.

Both steps go through the table in blocks, and neither depends on how it is cut into them.
"""

import itertools
from typing import NamedTuple

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import MAX_LEVELS, Array, Levels, TrainingSet

from .blocks import slices
from .tables import Table

# A block has at least this many columns, since reading fewer from rows that lie together wastes most of each read.
MIN_COLUMNS = 4
# Rows are ranked this many columns at a time, at most, which leaves each column enough rows to pay for its levels.
RANKED_COLUMNS = 128
# Bins of up to this many bytes are not worth asking the system about.
ALWAYS_FITS = 2**26
NO_SETS = np.empty(0, np.bool_)


class Summary(NamedTuple):
    """The levels of some columns over some rows. See `gpuforest_kernels.levels` for why summaries merge exactly."""

    levels: Array  # float64: each column's, ascending, end to end
    counts: Array  # of each column's levels
    floors: Array  # columns x 2
    has_missing: Array


def summarise(block: Array, backend: Backend, floors: Array | None = None) -> Summary:
    xp, values = backend.xp, backend.sort_columns(block)
    floors = xp.zeros((len(values), 2), np.int32) if floors is None else floors
    marks = backend.mark_levels(values, floors)
    return Summary(values[marks].astype(np.float64) + 0.0, marks.sum(axis=1), floors, xp.isnan(values[:, -1]))


def merge(first: Summary, second: Summary, backend: Backend) -> Summary:
    xp = backend.xp
    both = xp.concatenate([_padded(first, backend), _padded(second, backend)], axis=1)
    merged = summarise(both.T, backend, xp.maximum(first.floors, second.floors))
    return merged._replace(has_missing=first.has_missing | second.has_missing)


def _padded(summary: Summary, backend: Backend) -> Array:
    xp = backend.xp
    padded = xp.full((len(summary.counts), int(summary.counts.max()) + 1), np.nan)
    padded[xp.arange(padded.shape[1]) < summary.counts[:, None]] = summary.levels
    return padded


def summarise_table(table: Table, backend: Backend) -> Summary:
    n_rows, n_columns = table.shape
    row_slices = slices(n_rows, backend.block_cells // min(n_columns, MIN_COLUMNS))

    def summarise_columns(columns: slice) -> Summary:
        summary = summarise(table.block(row_slices[0], columns), backend)
        for rows in row_slices[1:]:
            summary = merge(summary, summarise(table.block(rows, columns), backend), backend)
        if backend.xp.isinf(summary.levels).any():
            table.refuse_infinities(backend.xp.isinf(_padded(summary, backend)).any(axis=1), columns.start)
        return summary

    column_slices = slices(n_columns, backend.block_cells // row_slices[0].stop, backend.n_threads)
    return Summary(*map(backend.xp.concatenate, zip(*backend.map(summarise_columns, column_slices), strict=True)))


def thin(levels: Array, max_bins: int) -> Array:
    """At most `max_bins` of a column's levels: a quarter for both sides of its widest gaps, the rest evenly spaced."""
    if len(levels) <= max_bins:
        return levels
    n_gaps = max_bins // 8
    widest = np.argsort(levels[:-1] / 2 - levels[1:] / 2, kind="stable")[:n_gaps]
    even = np.linspace(0, len(levels) - 1, max_bins - 2 * n_gaps).round().astype(np.int64)
    return levels[np.unique(np.concatenate([even, widest, widest + 1]))]


def _refuse_oversize(table: Table, rank_bytes: int, backend: Backend) -> None:
    """Bins are dense, so those of a sparse table can be far larger than it is."""
    needed = table.shape[0] * table.shape[1] * rank_bytes
    if needed > ALWAYS_FITS and needed > (free := backend.free_bytes()):
        raise MemoryError(
            "the bins of {:,} rows x {:,} columns".format(*table.shape)
            + f" take {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free. Use fewer rows or columns"
        )


def merged_in_float32(levels: Levels, backend: Backend) -> Array:
    """(column, level, next level) for each two neighbouring levels that are the same float32. On the host."""
    values = levels.values[:-1]
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    at = backend.xp.flatnonzero((narrow[1:] == narrow[:-1]) & (values[1:] > values[:-1]))
    columns = backend.xp.searchsorted(levels.starts, at, side="right") - 1
    return backend.download(backend.xp.stack([columns.astype(np.float64), values[at], values[at + 1]], axis=1))


def bin_table(
    table: Table, targets: Array, max_bins: int, backend: Backend, takes_sets: Array = NO_SETS
) -> TrainingSet:
    """Columns that take sets keep all their levels, whatever `max_bins` is."""
    _refuse_oversize(table, 1, backend)
    xp, summary = backend.xp, summarise_table(table, backend)
    values, counts = summary.levels, backend.download(summary.counts)
    if counts.max() > max_bins:
        limits = np.where(takes_sets if takes_sets.size else np.zeros(len(counts)), MAX_LEVELS, max_bins)
        columns = list(map(thin, np.split(backend.download(values), counts.cumsum()[:-1]), limits))
        values, counts = backend.upload(np.concatenate(columns)), np.array([len(column) for column in columns])

    has_missing = bool(summary.has_missing.any())
    # A missing value's rank must be above all others, also those that are rewritten for sets.
    dtype = np.uint8 if counts.max() + has_missing <= 256 and not (has_missing and takes_sets.size) else np.uint16
    _refuse_oversize(table, np.dtype(dtype).itemsize, backend)
    bins, missing = backend.empty_bins(*table.shape, dtype), int(np.iinfo(dtype).max) if has_missing else MAX_LEVELS
    levels = Levels(xp.concatenate([values, xp.zeros(1)]), backend.upload(np.concatenate([[0], counts.cumsum()])))

    def write_ranks(place: tuple[slice, slice]) -> None:
        backend.write_ranks(table.block(*place), levels, place[1].start, missing, bins[place])

    column_slices = slices(table.shape[1], RANKED_COLUMNS)
    row_slices = slices(table.shape[0], backend.block_cells // column_slices[0].stop, backend.n_threads)
    list(backend.map(write_ranks, itertools.product(row_slices, column_slices)))
    return TrainingSet(
        bins, missing, levels, targets, xp.empty((0, 0)), xp.empty(0, np.int8), backend.upload(takes_sets)
    )
