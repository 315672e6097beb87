"""Schedule the CPU's kernels on threads.

The kernels are serial and release the GIL, and each call has a pool of its own. Unlike Numba's parallel loops, that
survives a fork, and callers on several threads.
"""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np

from .. import layout
from ..backend import Result, Task
from ..layout import Array, Levels, Model, Results, Rules, Sampling, TrainingSet, Trees
from . import free_memory
from .binning import ranking
from .binning.levels import distinct_enough, mark_levels
from .growing import grower, sampling, specialised, workspace
from .predicting import sketches, walkers, walking

# Small trees are grown several to a call, up to about this many rows, so that Python's share stays small.
ROWS_PER_TASK = 50_000
# A tree over more values than this takes long enough that Ctrl-C should not wait for it.
LONG_TREE_CELLS = 10**6


class CpuBackend:
    """See `Backend`."""

    name = "cpu"
    xp: Any = np
    block_cells = 2**22

    def __init__(self, n_threads: int) -> None:
        self.n_threads = n_threads

    def running(self) -> AbstractContextManager[None]:
        return contextlib.nullcontext()

    def free_bytes(self) -> int:
        return free_memory.free_bytes()

    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        tasks = list(tasks)
        if min(self.n_threads, len(tasks)) <= 1:
            return map(function, tasks)
        if len(tasks) <= self.n_threads:
            return _side_by_side(function, tasks)
        return self._on_threads(function, tasks, np.zeros(1, np.uint8))

    def _on_threads(self, function: Callable[[Task], Result], tasks: Iterable[Task], halt: Array) -> Iterator[Result]:
        """Compiled code ignores Ctrl-C. The calling thread is free to notice it, and then sets `halt`."""
        pool = ThreadPoolExecutor(self.n_threads)
        try:
            yield from pool.map(function, tasks)
        finally:
            halt[0] = 1
            pool.shutdown(cancel_futures=True)

    def upload(self, array: Array) -> Array:
        return array if isinstance(array, np.ndarray) else array.get()

    def download(self, array: Array, out: Array | None = None) -> Array:
        if out is None:
            return array
        np.copyto(out.view(np.uint8), array.view(np.uint8))  # NumPy copies records field by field
        return out

    def sort_columns(self, block: Array) -> Array:
        values = distinct_enough(_read_only(block))
        values.sort(axis=1)
        return values

    def mark_levels(self, values: Array, floors: Array) -> Array:
        return mark_levels(values, floors)

    def empty_bins(self, n_rows: int, n_columns: int, dtype: Any) -> Array:
        n_bytes = n_rows * n_columns * np.dtype(dtype).itemsize
        return np.empty(n_bytes + workspace.TABLE_PADDING, np.uint8)[:n_bytes].view(dtype).reshape(n_rows, n_columns)

    def write_ranks(self, block: Array, levels: Levels, first_column: int, missing: int, bins: Array) -> None:
        ranking.write_ranks(_read_only(block), levels, first_column, missing, bins, ranking.make_guides(block.shape[1]))

    def count_draws(self, policy: Sampling, n_rows: int, seeds: Array) -> Array:
        counts = np.zeros((len(seeds), n_rows), np.int32)
        list(self.map(lambda tree: sampling.count_draws(policy, seeds[tree], counts[tree]), range(len(seeds))))
        return counts

    def grow(
        self, training: TrainingSet, policy: Sampling, rules: Rules, seeds: Array, masks: Array
    ) -> Iterator[Trees]:
        table = workspace.table_of(training)
        labels, targets = training.targets, training.targets[:0].astype(np.float64)
        if not rules.n_classes:
            labels, targets = np.empty(0, np.float32), training.targets.astype(np.float64, copy=False)
        training = training._replace(bins=np.empty(0), targets=targets, takes_sets=training.takes_sets.view(np.uint8))
        max_samples = min(policy.n_draws or table.n_rows, table.n_rows)
        n_rounds = -(-len(seeds) * max(table.n_rows, policy.n_draws) // (ROWS_PER_TASK * self.n_threads))
        per_task = -(-len(seeds) // (n_rounds * self.n_threads))  # so that every thread has work in the last round
        kernel = specialised.grower(rules)
        per_thread = threading.local()
        halt = np.zeros(1, np.uint8)
        spare = SimpleQueue[Trees]()
        n_leaves = per_task * max_samples
        n_shares = n_leaves * (rules.n_channels or layout.many_classes(rules.n_classes))

        def grow_some(first: int) -> tuple[Trees, int]:
            if not hasattr(per_thread, "space"):
                per_thread.space = workspace.allocate(table, rules, max_samples, halt, specialised.is_plain(rules))
            try:
                batch = spare.get_nowait()
            except Empty:
                batch = layout.empty_trees(np, rules.n_classes, per_task, n_leaves, n_shares)
            some = slice(first, first + per_task)
            job = grower.Job(table, training, labels, layout.sampling_of(policy, some), seeds[some], masks[some])
            kernel(job, rules, per_thread.space, batch)
            return batch, len(job.seeds)

        firsts = range(0, len(seeds), per_task)
        is_long = table.n_rows * rules.max_features + policy.n_draws > LONG_TREE_CELLS
        for batch, n_trees in self._on_threads(grow_some, firsts, halt) if is_long else self.map(grow_some, firsts):
            lengths = layout.used_lengths(batch, n_trees, batch.node_starts[n_trees], batch.share_starts[n_trees])
            yield Trees(*(array[:length] for array, length in zip(batch, lengths, strict=True)))
            spare.put(batch)

    def has_infinity(self, block: Array) -> bool:
        return walking.has_infinity(_read_only(block.ravel("K")))

    def load_model(self, trees: Trees, takes_sets: Array) -> Model:
        return Model(Trees(*map(_read_only, trees)), _read_only(takes_sets.view(np.uint8)))

    def find_leaves(self, model: Model, chosen: range, block: Array) -> Array:
        leaves = np.empty((len(chosen), len(block)), np.int32)
        _walk(model, chosen, block, Results(np.empty((0, 0), np.int32), np.empty((0, 0)), leaves))
        return leaves.T

    def add_votes(self, model: Model, chosen: range, block: Array, counts: Array | None, votes: Array) -> None:
        empty = np.empty((0, 0), np.int32)
        _walk(model, chosen, block, Results(empty if counts is None else np.ascontiguousarray(counts), votes, empty))


def _side_by_side(function: Callable[[Task], Result], tasks: list[Task]) -> Iterator[Result]:
    """The calling thread does the first task. That saves starting one thread, and waking another at the end."""
    with ThreadPoolExecutor(len(tasks) - 1) as pool:
        others = pool.map(function, tasks[1:])
        yield function(tasks[0])
        yield from others


def _walk(model: Model, chosen: range, block: Array, results: Results) -> None:
    n_rows, n_columns = block.shape
    sketch = sketches.make_sketch(walking.SKETCHED_PER_ROW * n_rows, n_columns)
    job = walking.Walk(_read_only(block.ravel()), block.shape, walkers.make_walkers(n_rows), sketch)
    walking.walk_kernel(model.takes_sets.size > 0)(model, (chosen.start, chosen.stop), job, results)


def _read_only(array: Array) -> Array:
    """Numba compiles anew for arrays that cannot be written, such as memory maps. Let it see no other kind."""
    view = array.view()
    view.flags.writeable = False
    return view
