"""What a fit remembers of its data: enough to tell other data later, and to replay the bootstraps."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any, TypedDict

import numpy as np

from gpuforest_kernels.backend import Backend, Result
from gpuforest_kernels.layout import Array, Sampling, TrainingSet

from ..runtime.blocks import slices

SAMPLED_BINS = 2**15
CACHED_CELLS = 2**16  # the CPU hashes this many values at a time, so that they stay in its cache
FEWEST_BLOCKS = 16  # that are worth a thread
_GOLDEN, _MIXER = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9], np.uint64).view(np.int64).tolist()


class TrainingRecord(TypedDict, total=False):
    """A plain dict on the host. Its keys are part of the model file's format."""

    fingerprint: tuple  # of the shape, the settings that must not change, the weights and a sample of the bins
    levels: int  # a checksum, as are the next two
    bins: int | None
    targets: int
    n_rows: int  # that had weight
    n_given: int  # with those that had none
    kept: Array | None  # the rows that had weight, unless all did
    n_draws: int  # these two as in `Sampling`
    odds: Array
    seeds: Array  # of the trees
    is_weighed: bool  # present if the trees' weights are their accuracies
    # Present if the record is *mixed*: its trees come from fits on different data. All else describes the last.
    origins: list["TrainingRecord"]  # of each such fit, without seeds
    origin_of: Array  # each tree's number among those


def record(
    training: TrainingSet, sampling: Sampling, rows: tuple, facts: list[Any], thorough: bool, backend: Backend
) -> TrainingRecord:
    """`rows` is (targets, weights or None, the kept rows or None), and `facts` is whatever else must stay the same.

    Every level, target and weight is read, and a sample of the bins. All bins are read if the record is `thorough`,
    or if there are rows out of bag, which may be brought back to be scored.
    """
    (targets, weights, kept), bins = rows, training.bins
    arrays = bins[:: -(-bins.size // SAMPLED_BINS)], training.constraints, weights
    checksums = [checksum(array, backend) for array in arrays if array is not None]
    return {
        "fingerprint": (*bins.shape, sampling.n_draws, weights is None, zlib.crc32(repr(facts).encode()), *checksums),
        "levels": checksum(training.levels.values, backend),
        "bins": _bins_checksum(bins, backend) if thorough or sampling.n_draws else None,
        "targets": checksum(targets, backend),
        "n_rows": len(bins),
        "kept": None if kept is None else backend.download(kept),
        "n_draws": sampling.n_draws,
        "odds": backend.download(sampling.odds),
    }


def _mix(bits: Array) -> Array:
    """In place, in integers that wrap around alike on every device."""
    bits ^= bits >> 32
    bits *= _MIXER
    bits ^= bits >> 29
    return bits


def hash_numbers(numbers: Array) -> Array:
    return _mix(numbers * _GOLDEN)


def _by_blocks(function: Callable[[slice], Result], shape: tuple[int, int], backend: Backend) -> list[Result]:
    """Each thread takes a run of blocks of rows."""
    blocks = (
        slices(shape[0], (CACHED_CELLS if backend.xp is np else backend.block_cells) // shape[1]) if shape[0] else []
    )
    runs = slices(len(blocks), max(-(-len(blocks) // backend.n_threads), FEWEST_BLOCKS)) if blocks else []
    return [result for run in backend.map(lambda run: list(map(function, blocks[run])), runs) for result in run]


def checksum(array: Array, backend: Backend) -> int:
    """Of the values and their order."""
    values = array.ravel()

    def add_up(part: slice) -> int:
        bits = backend.xp.arange(part.start, part.stop)
        bits *= _GOLDEN
        bits += values[part].astype(np.float64, copy=False).view(np.int64)
        return int(_mix(bits).sum())

    return sum(_by_blocks(add_up, (values.size, 1), backend)) % 2**64


def _bins_checksum(bins: Array, backend: Backend) -> int:
    """Each column has an odd factor, so a change to one bin always changes its row's sum."""
    factors = backend.upload(hash_numbers(np.arange(1, bins.shape[1] + 1)).astype(np.uint32) | 1)
    sums = _by_blocks(lambda rows: (bins[rows] * factors).sum(axis=1, dtype=np.uint32), bins.shape, backend)
    return checksum(backend.xp.concatenate(sums), backend)


def is_same_table(history: TrainingRecord, training: TrainingSet, backend: Backend) -> bool:
    """Whether every level and bin is that of a fit with rows out of bag."""
    is_same = checksum(training.levels.values, backend) == history["levels"]
    return is_same and _bins_checksum(training.bins, backend) == history["bins"]


def is_same_data(first: TrainingRecord, second: TrainingRecord) -> bool:
    """As far as the less thorough of the two can tell."""
    has_bins = first["bins"] is not None and second["bins"] is not None
    names = ["fingerprint", "levels", "targets", *["bins"] * has_bins]
    return all(first.get(name) == second.get(name) for name in names)


def is_mixed(history: TrainingRecord) -> bool:
    return "origins" in history


def origin_of(history: TrainingRecord, tree: int) -> TrainingRecord:
    """The record of the data that a tree was grown on."""
    return history["origins"][history["origin_of"][tree]] if is_mixed(history) else history


def join_records(
    histories: Sequence[TrainingRecord], picks: Sequence[tuple[int, int]], is_recoded: bool
) -> TrainingRecord:
    """For the trees (a history's number, the tree's number there). Trees that were recoded see other features."""
    origins: list[TrainingRecord] = []
    numbers: dict[int, int] = {}  # by the identity of a record
    given = [origin_of(histories[source], tree) for source, tree in picks]
    for identity, origin in {id(origin): origin for origin in given}.items():
        numbers[identity] = next((at for at, known in enumerate(origins) if is_same_data(known, origin)), len(origins))
        if numbers[identity] == len(origins):
            origins.append(origin.copy())
            origins[-1].pop("seeds", None)
    joined = origins[-1].copy()
    joined["seeds"] = np.array([histories[source]["seeds"][tree] for source, tree in picks], np.int64)
    if not all(history.get("is_weighed") for history in histories):
        joined.pop("is_weighed", None)
    if len(origins) > 1 or is_recoded or any(map(is_mixed, histories)):
        joined["origins"] = origins
        joined["origin_of"] = np.array([numbers[id(origin)] for origin in given], np.int64)
    return joined


def count_draws(history: TrainingRecord, tree: int, cpu: Backend) -> Array:
    """How often a tree drew each row that has weight. Without the bootstrap, that is once."""
    origin = origin_of(history, tree)
    if origin["n_draws"] == 0:
        return np.ones(origin["n_rows"], np.int32)
    odds = np.require(origin["odds"], requirements="W")
    sampling = Sampling(origin["n_draws"], odds, np.empty((0, 0)), 0.0, np.empty(0, np.uint32))
    return cpu.count_draws(sampling, origin["n_rows"], history["seeds"][tree : tree + 1])[0]


def drawn_rows(history: TrainingRecord, tree: int, cpu: Backend) -> Array:
    """The rows of its own table that a tree drew, ascending, with repeats."""
    origin = origin_of(history, tree)
    rows = np.arange(origin["n_rows"], dtype=np.int32) if origin["kept"] is None else origin["kept"].astype(np.int32)
    return np.repeat(rows, count_draws(history, tree, cpu))
