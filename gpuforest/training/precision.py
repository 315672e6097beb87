"""Decide which columns count as float32, as they do in scikit-learn, ONNX and shap, and round their levels.

Those libraries then agree with the model on every row. A *fine* column stays float64, since it would lose structure.
"""

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import Array

NOISE = 1e-12  # of a column's spread. A smaller gap is what arithmetic leaves, as between 0.1 + 0.2 and 0.3
MOST_MERGED = 0.01  # of a column's levels, that may become one float32
BY_CHANCE = 3  # or this many, in a short column


def is_fine(levels: Array) -> bool:
    """Given a column's levels in ascending order, on the host."""
    with np.errstate(over="ignore"):
        rounded = levels.astype(np.float32)
    if np.isinf(rounded).any():
        return True
    is_merged = rounded[1:] == rounded[:-1]
    if not is_merged.any() or (levels == np.floor(levels.clip(-(2.0**64), 2.0**64))).all():
        return bool(is_merged.any())  # whole numbers name or count something, so none may merge
    is_real = np.append(True, np.diff(levels) >= NOISE * np.ptp(np.quantile(levels, [0.25, 0.75])))
    firsts = np.flatnonzero(np.append(True, ~is_merged))  # of the levels that become each float32
    counts = np.add.reduceat(is_real, firsts)
    if len(firsts) > 1:  # the quartiles may both be copies of one value, so noise is also judged by that value's size
        spans = np.maximum.reduceat(levels, firsts) - levels[firsts]
        counts[spans < NOISE * np.abs(levels[firsts])] = 1
    n_real = counts.sum()
    return bool(counts.max() > max(MOST_MERGED * n_real, min(BY_CHANCE, n_real / 3), 1))


def round_levels(values: Array, counts: Array, may_round: Array, backend: Backend) -> tuple[Array, Array, Array]:
    """The columns' levels end to end, their counts and a flag for each column that was rounded.

    `counts` and the flags are on the host.
    """
    xp = backend.xp
    starts = np.append(0, counts.cumsum())
    is_rounded = may_round.copy()
    with np.errstate(over="ignore"):
        rounded = values.astype(np.float32).astype(np.float64) + 0.0
    # Only a column in which a level merges with the next, or overflows, need be looked at.
    is_lossy = xp.isinf(rounded)
    is_lossy[:-1] |= (rounded[:-1] == rounded[1:]) & (values[:-1] < values[1:])
    lossy = np.unique(starts.searchsorted(backend.download(xp.flatnonzero(is_lossy)), "right") - 1)
    for column in lossy[may_round[lossy]]:
        is_rounded[column] = not is_fine(backend.download(values[starts[column] : starts[column + 1]]))

    values = xp.where(backend.upload(is_rounded.repeat(counts)), rounded, values)
    is_kept = xp.ones(len(values), np.bool_)
    is_kept[1:] = values[1:] != values[:-1]
    is_kept[backend.upload(starts[:-1][counts > 0])] = True
    dropped = starts.searchsorted(backend.download(xp.flatnonzero(~is_kept)), "right") - 1
    return values[is_kept], counts - np.bincount(dropped, minlength=len(counts)), is_rounded
