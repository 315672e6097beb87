"""The host's side of growing a batch of trees: a few launches per level, and one wait to learn the next one's size."""

import math
from typing import NamedTuple

import numpy as np

from ... import layout
from ...layout import SMALL_ROWS, Array, Rules, Samples, Sampling, TrainingSet, Trees
from ...rules.refining import WINDOWS
from ..gpu import WARP, Gpu
from ..toolchain import Constant
from . import assembling, features, partition, sets, small_nodes
from . import sampling as sampling_kernels
from .frontier import CHUNK, LEAF, OPEN, SPLIT, STRIPE, Finished, Frontier, Lookups, Sizes, open_roots
from .histograms import PLANE
from .large_nodes import Large, count_planes, count_stripes, measure_stripes
from .refining import write_windows
from .scoring import score_features

# Sorting a level's chunks pays where the table outgrows the cache, and many rows are in large nodes.
SORTED_TABLE_BYTES = 2**24
SORTED_STRIPES = 1000


class Counts(NamedTuple):
    """Of a frontier, in the order of its counters' halves."""

    nodes: int
    chunks: int
    large: int
    stripes: int
    small: int


def expected_samples(sampling: Sampling, n_rows: int) -> int:
    """About how many rows are in a tree's bag. Uneven odds only lower it."""
    return math.ceil(n_rows * -math.expm1(-sampling.n_draws / n_rows)) if sampling.n_draws else n_rows


def tree_bytes(training: TrainingSet, sampling: Sampling, rules: Rules) -> int:
    """About the most device memory that one tree of a batch takes.

    Per sample, that is two copies of it, the records of finished nodes, and the larger of a level's scratch space and
    the fitted nodes.
    """
    n_rows, n_features = training.bins.shape
    per_node = 8 * (OPEN.itemsize + CHUNK.itemsize) + n_features // 2 + 24 * rules.max_features
    level = 13 + (3 + 18 * rules.has_sets) * rules.max_features + per_node // SMALL_ROWS
    return 4 * n_rows + expected_samples(sampling, n_rows) * (40 + 33 + max(level, 76) + 12 * rules.n_channels)


def count_draws(gpu: Gpu, sampling: Sampling, n_rows: int, seeds: Array) -> Array:
    counts = gpu.xp.zeros((len(seeds), n_rows if sampling.n_draws else 0), np.int32)
    gpu.per_thread(sampling_kernels.count_draws, len(seeds) * sampling.n_draws, sampling, seeds, counts)
    return counts


def grow_batch(
    gpu: Gpu, training: TrainingSet, sampling: Sampling, rules: Rules, seeds: Array, masks: Array, sizes: Sizes
) -> Trees:
    seeds = gpu.upload(seeds)
    samples, tree_starts = _list_samples(gpu, training, sampling, seeds)
    n_samples, xp = len(samples.rows) // 2, gpu.xp
    records = xp.empty(n_samples, LEAF), xp.empty(n_samples, SPLIT), xp.zeros(n_samples * rules.has_sets, np.int64)
    finished = Finished(xp.zeros(n_samples + 1, np.uint8), *records)

    roots = _empty_frontier(gpu, 0, sizes, len(seeds), n_samples)
    gpu.per_warp(open_roots, len(seeds), rules, roots, finished, tree_starts, seeds, sampling.total_weight)
    _grow_levels(_Batch(gpu, training, rules, samples, finished), roots, gpu.upload(masks.ravel()))
    return _assemble(gpu, training, rules, samples, finished, tree_starts)


def _list_samples(gpu: Gpu, training: TrainingSet, sampling: Sampling, seeds: Array) -> tuple[Samples, Array]:
    """The trees' in-bag rows in the first half of new arrays, and where each tree's start."""
    xp, n_rows = gpu.xp, len(training.bins)
    counts = count_draws(gpu, sampling, n_rows, seeds)
    per_tree = -(-n_rows // sampling_kernels.LISTED_ROWS)
    n_tasks = len(seeds) * per_tree
    sizes = xp.zeros(n_tasks + 1, np.int64)
    gpu.per_warp(sampling_kernels.count_samples, n_tasks, sampling, counts, n_rows, sizes[1:])
    starts = sizes.cumsum()

    # Counts of draws travel as float32 unless one could pass 2**24, where that stops being exact.
    is_narrow = sampling.weights.size == 0 and (sampling.n_draws <= 2**24 or int(counts.max()) <= 2**24)
    dtypes = np.uint32, np.float32 if is_narrow else np.float64, training.targets.dtype
    n_samples = int(starts[-1])
    samples = Samples(*(xp.empty(2 * n_samples, dtype) for dtype in dtypes))
    gpu.per_warp(sampling_kernels.list_samples, n_tasks, sampling, counts, training.targets, starts, samples)
    return samples, starts[::per_tree].copy()


def _empty_frontier(gpu: Gpu, depth: int, sizes: Sizes, n_nodes: int, n_samples: int) -> Frontier:
    """Room for this many nodes, over at most this many samples."""
    xp, n_large = gpu.xp, min(n_nodes, n_samples // sizes.large)
    chunks = xp.empty(n_nodes + n_samples // sizes.chunk, CHUNK)
    stripes = xp.empty(n_large + n_samples // sizes.stripe, STRIPE)
    return Frontier(
        depth, sizes, xp.empty(n_nodes, OPEN), xp.empty(n_nodes, OPEN), chunks, stripes, xp.zeros(3, np.int64)
    )


def _specialised(rules: Rules) -> Rules:
    """The rules for kernels that score splits, with the branches that they take fixed at compile time."""
    return rules._replace(
        criterion=Constant(rules.criterion),
        n_classes=Constant(3 if layout.many_classes(rules.n_classes) else 2),
        n_channels=rules.n_channels or Constant(0),
        is_random=Constant(rules.is_random),
        is_monotonic=Constant(rules.is_monotonic),
        magnifies_ends=Constant(rules.magnifies_ends),
        has_sets=Constant(rules.has_sets),
        min_samples_leaf=Constant(1) if rules.min_samples_leaf == 1 else rules.min_samples_leaf,
    )


def _gathering_order(gpu: Gpu, frontier: Frontier, counts: Counts, bins: Array, samples: Samples) -> Array:
    """The chunks sorted by where in the table their rows lie, so that warps which run together share it in the cache.

    A node keeps its rows in order, so a chunk of a large node lies in a narrow band. Empty where that gains nothing.
    """
    if bins.nbytes < SORTED_TABLE_BYTES or counts.stripes < SORTED_STRIPES:
        return gpu.xp.empty(0, np.int64)
    rows = gpu.xp.empty(counts.chunks, np.uint32)
    gpu.per_thread(features.note_rows, counts.chunks, frontier, samples, rows)
    return rows.argsort()


class _Batch:
    """The arrays that last through the levels of one batch, and the stages that each level goes through."""

    def __init__(self, gpu: Gpu, training: TrainingSet, rules: Rules, samples: Samples, finished: Finished) -> None:
        self.gpu, self.xp = gpu, gpu.xp
        self.bins = training.bins
        self.samples, self.finished = samples, finished
        self.rules, self.scoring_rules = rules, _specialised(rules)
        self.lookups = Lookups(*(getattr(training, name) for name in Lookups._fields))
        self.stretch = -(-len(finished.leaves) // WARP) * WARP
        self.ranks = self.xp.empty(rules.max_features * self.stretch, np.uint16)
        self.window_ranks = self.xp.empty(WINDOWS * self.stretch * (not rules.is_random), np.uint16)
        self.words = self.xp.empty(layout.count_stretches(rules) * self.stretch, np.int64)
        self.pairs = self.words.view(np.int32)

    def grow_small(self, frontier: Frontier, counts: Counts, inherited: Array) -> None:
        table = small_nodes.SmallTable(self.bins, self.lookups, inherited, self.pairs, self.stretch)
        arguments = self.scoring_rules, frontier, table, self.samples, self.finished
        self.gpu.per_warp(small_nodes.grow_small, counts.small, *arguments)

    def survey(self, frontier: Frontier, counts: Counts, inherited: Array) -> Array:
        """A bit for each feature that varies in each node."""
        n_words = -(-self.bins.shape[1] // 32)
        varying = self.xp.zeros(counts.nodes * n_words, np.uint32)
        arguments = frontier, self.bins, self.samples, self.lookups.outputs, inherited, varying
        self.gpu.per_warp(features.survey, counts.chunks * n_words, *arguments)
        return varying

    def _empty_slots(self, n_nodes: int, n_slots: int, ranks: Array, are_windows: bool = False) -> features.Drawn:
        empty, n_entries = self.xp.empty, n_nodes * n_slots
        return features.Drawn(
            missing=self.lookups.missing,
            n_slots=n_slots,
            features=empty(n_entries, np.uint32),
            ranks=ranks,
            words=self.words,
            pairs=self.pairs,
            stretch=self.stretch,
            candidates=empty(n_entries, np.int64),
            merits=empty(n_entries * self.rules.has_sets, np.float32),
            shifts=empty(n_entries, np.uint8),
            n_windows=empty(n_nodes * are_windows, np.uint32),
        )

    def gather(self, frontier: Frontier, counts: Counts, varying: Array) -> features.Drawn:
        gpu, rules, samples = self.gpu, self.rules, self.samples
        n_slots = self.rules.max_features
        drawn = self._empty_slots(counts.nodes, n_slots, self.ranks)
        gpu.per_thread(
            features.draw_features, counts.nodes, frontier, self.finished, varying, self.bins.shape[1], drawn
        )
        order = _gathering_order(gpu, frontier, counts, self.bins, samples)
        gpu.per_warp(features.gather, counts.chunks, rules, frontier, order, self.bins, samples, drawn)
        if rules.n_channels:
            gpu.per_warp(
                features.fix_outputs, counts.chunks, rules, frontier, samples.rows, self.lookups.outputs, drawn
            )
        if rules.has_sets:
            levels = self.xp.zeros(len(drawn.features) * sets.LEVEL_SUMS, np.int32)
            sums = sets.LevelSums(levels, self.xp.zeros(len(drawn.features) * sets.N_MOMENTS, np.int64))
            for kernel in sets.sum_levels, sets.reorder:
                gpu.per_warp(kernel, counts.chunks * n_slots, rules, frontier, self.lookups.takes_sets, drawn, sums)
        return drawn

    def score(self, frontier: Frontier, counts: Counts, drawn: features.Drawn) -> None:
        n_stored, n_planes = counts.large * drawn.n_slots, count_planes(self.rules)
        spans = self.xp.zeros(3 * n_stored, np.int32)
        large = Large(spans, self.xp.zeros(n_stored * n_planes * PLANE, np.int32), n_planes)
        arguments = self.scoring_rules, frontier, self.lookups, drawn, large
        self.gpu.per_warp(measure_stripes, counts.stripes * drawn.n_slots, frontier, drawn, large)
        self.gpu.per_warp(count_stripes, counts.stripes * drawn.n_slots, *arguments)
        self.gpu.per_warp(score_features, counts.nodes * drawn.n_slots, *arguments)

    def refine(self, frontier: Frontier, counts: Counts, drawn: features.Drawn) -> features.Drawn:
        """The windows of the best splits, scored. Random splits have none, and nor have the features themselves."""
        if self.rules.is_random:
            return drawn
        windows = self._empty_slots(counts.nodes, WINDOWS, self.window_ranks, are_windows=True)
        self.gpu.per_warp(write_windows, counts.chunks, frontier, drawn, windows)
        self.score(frontier, counts, windows)
        return windows

    def split(self, frontier: Frontier, counts: Counts, drawn: features.Drawn, windows: features.Drawn) -> Frontier:
        """Return the level below."""
        gpu, rules, lookups = self.gpu, self.rules, self.lookups
        below = _empty_frontier(gpu, frontier.depth + 1, frontier.sizes, 2 * counts.nodes, self.stretch)
        gpu.per_warp(partition.tally_chunks, counts.chunks, rules, frontier, drawn, windows)
        gpu.per_warp(partition.branch, counts.nodes, rules, frontier, lookups.constraints, drawn, self.finished, below)
        if rules.has_sets:
            gpu.per_warp(sets.read_sets, counts.chunks, rules, frontier, lookups.takes_sets, drawn, self.finished)
        gpu.per_warp(partition.partition, counts.chunks, frontier, drawn, self.samples)
        return below


def _grow_levels(batch: _Batch, frontier: Frontier, varying: Array) -> None:
    """`varying` starts as the trees' feature masks."""
    while True:
        counts = Counts(*batch.gpu.download(frontier.counts).view(np.uint32).tolist()[:5])
        batch.grow_small(frontier, counts, varying)
        if counts.nodes == 0:
            return
        frontier = frontier._replace(nodes=frontier.nodes[: counts.nodes])
        varying = batch.survey(frontier, counts, varying)
        drawn = batch.gather(frontier, counts, varying)
        batch.score(frontier, counts, drawn)
        windows = batch.refine(frontier, counts, drawn)
        frontier = batch.split(frontier, counts, drawn, windows)


def _assemble(
    gpu: Gpu, training: TrainingSet, rules: Rules, samples: Samples, finished: Finished, tree_starts: Array
) -> Trees:
    xp, n_trees = gpu.xp, len(tree_starts) - 1
    finished.halves[-1] = 1  # a leaf past the end, where the last one stops
    starts = xp.flatnonzero(finished.halves)
    n_leaves = len(starts) - 1
    leaves = assembling.Leaves(starts, xp.empty(len(finished.halves), np.int32), xp.zeros(1, np.int64))
    leaves.numbers[starts] = xp.arange(len(starts), dtype=np.int32)
    first_leaves = leaves.numbers[tree_starts].astype(np.int64)

    if layout.has_shares(rules):
        counts = xp.zeros(n_leaves + 1, np.int64)
        gpu.per_thread(assembling.count_leaf_shares, n_leaves, rules, leaves, finished, samples, counts[1:])
        leaves = leaves._replace(first_shares=counts.cumsum())
    trees = layout.empty_trees(xp, rules.n_classes, n_trees, n_leaves, int(leaves.first_shares[-1]))
    trees.node_starts[:] = 2 * first_leaves - xp.arange(n_trees + 1)
    if layout.has_shares(rules):
        trees.share_starts[:] = leaves.first_shares[first_leaves]

    long = xp.flatnonzero(starts[1:] - starts[:-1] > assembling.THREAD_ROWS)
    gpu.per_thread(assembling.write_splits, n_leaves, leaves, finished, training.levels, training.takes_sets, trees)
    gpu.per_thread(
        assembling.write_leaves, n_leaves, rules, leaves, finished, samples, training.outputs, trees, long[:0]
    )
    gpu.per_warp(assembling.write_leaves, len(long), rules, leaves, finished, samples, training.outputs, trees, long)
    return trees
