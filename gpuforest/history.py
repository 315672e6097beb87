"""What a fit remembers of its data: enough to refuse other data later, and to replay the bootstraps.

It is a dict of plain values on the host, which is saved with the model.
"""

import zlib
from typing import Any

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import Array, Sampling, TrainingSet

from .blocks import slices

History = dict[str, Any]

SAMPLED_BINS = 2**15
# Bins are hashed in blocks of this part of a back end's usual size, so that the CPU's stay in its cache.
BLOCK_PART = 16
_GOLDEN, _MIXER = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9], np.uint64).view(np.int64).tolist()


def record(
    training: TrainingSet, sampling: Sampling, rows: tuple, facts: list[Any], thorough: bool, backend: Backend
) -> History:
    """`rows` is (targets, weights or None, the kept rows or None), and `facts` is whatever else must stay the same.

    Every level, target and weight is read, and a sample of the bins. All bins are read if the record is `thorough`,
    or if there are rows out of bag, which may be brought back to be scored.
    """
    (targets, weights, kept), bins = rows, training.bins
    arrays = training.levels.values, bins[:: -(-bins.size // SAMPLED_BINS)], training.constraints, weights
    checksums = [checksum(array, backend) for array in arrays if array is not None]
    return {
        "fingerprint": (*bins.shape, sampling.n_draws, weights is None, zlib.crc32(repr(facts).encode()), *checksums),
        "table": table_checksum(training, backend) if thorough or sampling.n_draws else None,
        "targets": checksum(targets, backend),
        "n_rows": len(bins),
        "kept": None if kept is None else backend.download(kept),
        "n_draws": sampling.n_draws,
        "odds": backend.download(sampling.odds),
    }


def _mix(bits: Array) -> Array:
    """In integers that wrap around alike on every device."""
    bits = (bits ^ (bits >> 32)) * _MIXER
    return bits ^ (bits >> 29)


def checksum(array: Array, backend: Backend) -> int:
    """Of the values and their order."""
    bits = array.astype(np.float64).ravel().view(np.int64)
    return int(_mix(bits + backend.xp.arange(len(bits)) * _GOLDEN).sum())


def table_checksum(training: TrainingSet, backend: Backend) -> int:
    """Of every level and bin. Each column has an odd factor, so a change to one bin always changes its row's sum."""
    bins, (n_rows, n_columns) = training.bins, training.bins.shape
    factors = backend.upload(_mix(np.arange(1, n_columns + 1) * _GOLDEN).astype(np.uint32) | 1)
    blocks = slices(n_rows, backend.block_cells // BLOCK_PART // n_columns)
    sums = backend.xp.concatenate([(bins[rows] * factors).sum(axis=1, dtype=np.uint32) for rows in blocks])
    return checksum(sums, backend) ^ checksum(training.levels.values, backend)


def is_same_data(first: History, second: History) -> bool:
    """As far as the less thorough of the two can tell."""
    has_tables = first["table"] is not None and second["table"] is not None
    return all(first[name] == second[name] for name in ["fingerprint", "targets", *["table"] * has_tables])


def count_draws(history: History, tree: int, cpu: Backend) -> Array:
    """How often a tree drew each row that has weight. Without the bootstrap, that is once."""
    if history["n_draws"] == 0:
        return np.ones(history["n_rows"], np.int32)
    odds = np.require(history["odds"], requirements="W")
    sampling = Sampling(history["n_draws"], odds, np.empty((0, 0)), 0.0, np.empty(0, np.uint32))
    return cpu.count_draws(sampling, history["n_rows"], history["seeds"][tree : tree + 1])[0]


def list_draws(history: History, cpu: Backend) -> list[Array]:
    """The rows that each tree drew, ascending, with repeats."""
    rows = np.arange(history["n_rows"], dtype=np.int32) if history["kept"] is None else history["kept"].astype(np.int32)
    return [np.repeat(rows, count_draws(history, tree, cpu)) for tree in range(len(history["seeds"]))]
