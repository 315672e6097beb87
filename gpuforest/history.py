"""What a fit remembers of its data: enough to refuse other data in a warm start, and to replay the bootstraps.

It is a dict of plain values on the host, which is saved with the model.
"""

import zlib
from typing import Any

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import Array, Sampling, TrainingSet

History = dict[str, Any]

SAMPLED_BINS = 2**15


def record(
    training: TrainingSet, sampling: Sampling, rows: tuple, facts: list[Any], thorough: bool, backend: Backend
) -> History:
    """`rows` is (targets, weights or None, the kept rows or None), and `facts` is whatever else must stay the same.

    The fingerprint reads every level, target and weight, and a sample of the bins. A `thorough` one reads them all.
    """
    (targets, weights, kept), bins = rows, training.bins
    arrays = training.levels.values, bins[:: -(-bins.size // SAMPLED_BINS)], training.constraints, targets, weights
    checksums = [_checksum(array, backend) for array in arrays if array is not None]
    if thorough:
        checksums += [_checksum(bins.sum(axis=axis, dtype=np.int64), backend) for axis in (0, 1)]
    return {
        "fingerprint": (*bins.shape, sampling.n_draws, weights is None, zlib.crc32(repr(facts).encode()), *checksums),
        "n_rows": len(bins),
        "kept": None if kept is None else backend.download(kept),
        "n_draws": sampling.n_draws,
        "odds": backend.download(sampling.odds),
    }


def _checksum(array: Array, backend: Backend) -> int:
    """Of the values and their order, in integers that wrap around alike on every device."""
    bits = array.astype(np.float64).ravel().view(np.int64)
    return int(((bits ^ (bits >> 32)) * backend.xp.arange(1, 2 * len(bits), 2)).sum())


def is_same_data(first: History, second: History) -> bool:
    """As far as the less thorough of the two can tell."""
    return all(ours == theirs for ours, theirs in zip(first["fingerprint"], second["fingerprint"], strict=False))


def list_draws(history: History, cpu: Backend) -> list[Array]:
    """The rows that each tree drew, ascending, with repeats."""
    rows = np.arange(history["n_rows"], dtype=np.int32) if history["kept"] is None else history["kept"].astype(np.int32)
    if history["n_draws"] == 0:
        return [rows.copy() for _ in history["seeds"]]
    sampling = Sampling(history["n_draws"], np.array(history["odds"]), np.empty((0, 0)), 0.0, np.empty(0, np.uint32))
    return [np.repeat(rows, cpu.count_draws(sampling, len(rows), seed)[0]) for seed in history["seeds"][:, None]]
