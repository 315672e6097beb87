"""The host's side of growing a batch of trees: a few launches per level, and one wait to learn the next one's size."""

import math

import numpy as np

from ..layout import (
    SMALL_ROWS,
    Array,
    Rules,
    Samples,
    Sampling,
    TrainingSet,
    Trees,
    count_stretches,
    empty_trees,
    has_shares,
    many_classes,
)
from . import assembling, features, partition, small_nodes
from . import sampling as sampling_kernels
from .frontier import CHUNK, LEAF, OPEN, SPLIT, STRIPE, Finished, Frontier, Lookups, Sizes, open_roots
from .gpu import WARP, Gpu
from .histograms import PLANE
from .large_nodes import Large, count_planes, count_stripes, measure_stripes
from .scoring import score_features
from .toolchain import Constant

# Sorting a level's chunks pays where the table outgrows the cache, and many rows are in large nodes.
SORTED_TABLE_BYTES = 2**24
SORTED_STRIPES = 1000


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
    level = 8 + 3 * rules.max_features + per_node // SMALL_ROWS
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
    finished = Finished(xp.zeros(n_samples + 1, np.uint8), xp.empty(n_samples, LEAF), xp.empty(n_samples, SPLIT))

    roots = _empty_frontier(gpu, 0, sizes, len(seeds), n_samples)
    gpu.per_warp(open_roots, len(seeds), rules, roots, finished, tree_starts, seeds, sampling.total_weight)
    _grow_levels(gpu, training, rules, roots, gpu.upload(masks.ravel()), samples, finished)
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
        n_classes=Constant(3 if many_classes(rules.n_classes) else 2),
        n_channels=rules.n_channels or Constant(0),
        is_random=Constant(rules.is_random),
        is_monotonic=Constant(rules.is_monotonic),
        min_samples_leaf=Constant(1) if rules.min_samples_leaf == 1 else rules.min_samples_leaf,
    )


def _gathering_order(
    gpu: Gpu, frontier: Frontier, n_chunks: int, n_stripes: int, bins: Array, samples: Samples
) -> Array:
    """The chunks sorted by where in the table their rows lie, so that warps which run together share it in the cache.

    A node keeps its rows in order, so a chunk of a large node lies in a narrow band. Empty where that gains nothing.
    """
    if bins.nbytes < SORTED_TABLE_BYTES or n_stripes < SORTED_STRIPES:
        return gpu.xp.empty(0, np.int64)
    rows = gpu.xp.empty(n_chunks, np.uint32)
    gpu.per_thread(features.note_rows, n_chunks, frontier, samples, rows)
    return rows.argsort()


def _grow_levels(
    gpu: Gpu,
    training: TrainingSet,
    rules: Rules,
    frontier: Frontier,
    masks: Array,
    samples: Samples,
    finished: Finished,
) -> None:
    xp, bins, n_slots, n_samples = gpu.xp, training.bins, rules.max_features, len(finished.leaves)
    stretch = -(-n_samples // WARP) * WARP
    ranks, words = xp.empty(n_slots * stretch, np.uint16), xp.empty(count_stretches(rules) * stretch, np.int64)
    lookups, pairs = (
        Lookups(training.missing, training.levels, training.outputs, training.constraints),
        words.view(np.int32),
    )
    n_words, n_planes, scoring_rules = -(-bins.shape[1] // 32), count_planes(rules), _specialised(rules)
    inherited = masks
    while True:
        n_nodes, n_chunks, n_large, n_stripes, n_small, _ = gpu.download(frontier.counts).view(np.uint32).tolist()
        table = small_nodes.Table(bins, lookups, inherited, pairs, stretch)
        gpu.per_warp(small_nodes.grow_small, n_small, scoring_rules, frontier, table, samples, finished)
        if n_nodes == 0:
            return

        frontier, n_entries = frontier._replace(nodes=frontier.nodes[:n_nodes]), n_nodes * n_slots
        varying = xp.zeros(n_nodes * n_words, np.uint32)
        drawn = features.Drawn(
            training.missing,
            n_slots,
            xp.empty(n_entries, np.uint32),
            ranks,
            words,
            pairs,
            stretch,
            xp.empty(n_entries, np.int64),
        )
        gpu.per_warp(features.survey, n_chunks * n_words, frontier, bins, samples, training.outputs, inherited, varying)
        gpu.per_thread(features.draw_features, n_nodes, frontier, finished, varying, bins.shape[1], drawn)
        order = _gathering_order(gpu, frontier, n_chunks, n_stripes, bins, samples)
        gpu.per_warp(features.gather, n_chunks, rules, frontier, order, bins, samples, drawn)
        if rules.n_channels:
            gpu.per_warp(features.fix_outputs, n_chunks, rules, frontier, samples.rows, training.outputs, drawn)

        n_stored = n_large * n_slots
        large = Large(xp.zeros(3 * n_stored, np.int32), xp.zeros(n_stored * n_planes * PLANE, np.int32), n_planes)
        gpu.per_warp(measure_stripes, n_stripes * n_slots, frontier, drawn, large)
        gpu.per_warp(count_stripes, n_stripes * n_slots, scoring_rules, frontier, training.levels, drawn, large)
        gpu.per_warp(score_features, n_entries, scoring_rules, frontier, lookups, drawn, large)

        below = _empty_frontier(gpu, frontier.depth + 1, frontier.sizes, 2 * n_nodes, n_samples)
        gpu.per_warp(partition.tally_chunks, n_chunks, rules, frontier, drawn)
        gpu.per_warp(partition.branch, n_nodes, rules, frontier, training.constraints, drawn, finished, below)
        gpu.per_warp(partition.partition, n_chunks, frontier, drawn, samples)
        frontier, inherited = below, varying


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

    if has_shares(rules):
        counts = xp.zeros(n_leaves + 1, np.int64)
        gpu.per_thread(assembling.count_leaf_shares, n_leaves, rules, leaves, finished, samples, counts[1:])
        leaves = leaves._replace(first_shares=counts.cumsum())
    trees = empty_trees(xp, rules.n_classes, n_trees, n_leaves, int(leaves.first_shares[-1]))
    trees.node_starts[:] = 2 * first_leaves - xp.arange(n_trees + 1)
    if has_shares(rules):
        trees.share_starts[:] = leaves.first_shares[first_leaves]

    long = xp.flatnonzero(starts[1:] - starts[:-1] > assembling.THREAD_ROWS)
    gpu.per_thread(assembling.write_splits, n_leaves, leaves, finished, training.levels, trees)
    gpu.per_thread(
        assembling.write_leaves, n_leaves, rules, leaves, finished, samples, training.outputs, trees, long[:0]
    )
    gpu.per_warp(assembling.write_leaves, len(long), rules, leaves, finished, samples, training.outputs, trees, long)
    return trees
