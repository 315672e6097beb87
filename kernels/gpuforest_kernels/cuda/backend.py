"""Schedule the GPU's kernels, in batches that fit its free memory."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

import numpy as np

from ..backend import Result, Task
from ..layout import SMALL_ROWS, Array, Levels, Model, Results, Rules, Sampling, TrainingSet, Trees, sampling_of
from ..rules.levels import GRADES
from . import binning, predicting
from .gpu import Gpu
from .growing import grower
from .growing.frontier import Sizes

# A batch of this many samples keeps any GPU busy. A larger one would only take memory from other work.
BATCH_SAMPLES = 2**27
USABLE_MEMORY = 0.8  # of what is free: the pool cannot hand out every last byte
SECTOR_BYTES = 32
# From this many rows on, sorting each column by radix beats CuPy's merge sort of all columns at once.
RADIX_ROWS = 200_000


class CudaBackend:
    """See `Backend`."""

    n_threads = 1
    sizes = Sizes()

    def __init__(self, gpu: Gpu) -> None:
        self.gpu, self.xp = gpu, gpu.xp
        self.name = f"cuda:{gpu.number}"

    @cached_property
    def block_cells(self) -> int:
        """Sorting a block takes several copies of it, in float64 at worst."""
        return max(min(2**26, self.gpu.free_bytes() // 128), 2**12)

    def running(self) -> AbstractContextManager[None]:
        return self.gpu.selected()

    def free_bytes(self) -> int:
        return self.gpu.free_bytes()

    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        return map(function, tasks)

    def upload(self, array: Array) -> Array:
        return self.gpu.upload(array)

    def download(self, array: Array, out: Array | None = None) -> Array:
        return self.gpu.download(array, out)

    def sort_columns(self, block: Array) -> Array:
        values = block.T.copy()
        for columns in values if len(block) >= RADIX_ROWS else [values]:
            columns.sort()
        return values

    def mark_levels(self, values: Array, floors: Array) -> Array:
        (n_columns, n_rows), gpu = values.shape, self.gpu
        tallies, marks = self.xp.zeros((n_columns, 2, GRADES), np.int32), self.xp.empty(values.shape, np.bool_)
        gpu.per_warp(binning.tally_grades, n_columns * -(-n_rows // binning.GRADED_ROWS), values, tallies)
        gpu.per_thread(binning.set_floors, n_columns, tallies, floors)
        gpu.per_thread(binning.mark_levels, values.size, values, floors, marks)
        return marks

    def empty_bins(self, n_rows: int, n_columns: int, dtype: Any) -> Array:
        """Rows are padded, so that none touches more sectors of memory than it must."""
        row_bytes = n_columns * np.dtype(dtype).itemsize
        padded = min(1 << (row_bytes - 1).bit_length(), -(-row_bytes // SECTOR_BYTES) * SECTOR_BYTES)
        return self.xp.empty((n_rows, padded // np.dtype(dtype).itemsize), dtype)[:, :n_columns]

    def write_ranks(self, block: Array, levels: Levels, first_column: int, missing: int, bins: Array) -> None:
        n_tasks = len(block) * -(-block.shape[1] // binning.RANKED_COLUMNS) * binning.RANKED_COLUMNS
        self.gpu.per_thread(binning.write_ranks, n_tasks, block, levels, first_column, missing, bins)

    def count_draws(self, sampling: Sampling, n_rows: int, seeds: Array) -> Array:
        return grower.count_draws(self.gpu, sampling, n_rows, self.upload(seeds))

    def grow(
        self, training: TrainingSet, sampling: Sampling, rules: Rules, seeds: Array, masks: Array
    ) -> Iterator[Trees]:
        # A large node's histograms grow with the classes. Let the least large node grow likewise.
        large = max(self.sizes.large * max((rules.n_classes + rules.n_channels) // 8, 1), SMALL_ROWS)
        sizes = self.sizes._replace(large=large)
        needed, free = grower.tree_bytes(training, sampling, rules), self.gpu.free_bytes()
        n_samples = grower.expected_samples(sampling, len(training.bins))
        most = min(BATCH_SAMPLES // n_samples, free * USABLE_MEMORY / needed)
        most, first = max(int(most), 1), 0
        while first < len(seeds):
            n_left = len(seeds) - first
            some = slice(first, first + -(-n_left // -(-n_left // most)))  # batches of even size
            try:
                batch = grower.grow_batch(
                    self.gpu, training, sampling_of(sampling, some), rules, seeds[some], masks[some], sizes
                )
            except MemoryError:
                if some.stop - first == 1:
                    raise MemoryError(
                        f"one tree needs about {needed / 1e6:,.1f} MB, and {free / 1e6:,.1f} MB are free"
                    ) from None
                most = (some.stop - first) // 2
                continue
            yield batch
            del batch
            first = some.stop

    def has_infinity(self, block: Array) -> bool:
        return bool(self.xp.isinf(block).any())

    def load_model(self, trees: Trees, takes_sets: Array) -> Model:
        return Model(Trees(*map(self.upload, trees)), self.upload(takes_sets))

    def find_leaves(self, model: Model, chosen: range, block: Array) -> Array:
        xp = self.xp
        results = Results(xp.empty((0, 0), np.int32), xp.empty((0, 0)), xp.empty((len(chosen), len(block)), np.int32))
        self._walk(model, chosen, block, results)
        return results.leaves.T

    def add_votes(self, model: Model, chosen: range, block: Array, counts: Array | None, votes: Array) -> None:
        empty = self.xp.empty((0, 0), np.int32)
        self._walk(model, chosen, block, Results(empty if counts is None else counts, votes, empty))

    def _walk(self, model: Model, chosen: range, block: Array, results: Results) -> None:
        is_narrow = block.dtype == np.float32 and block.shape[1] * block.itemsize <= predicting.NARROW_BYTES
        kernel = predicting.walk_narrow if is_narrow else predicting.walk
        self.gpu.per_thread(kernel, len(block), model, (chosen.start, chosen.stop), block, results)
