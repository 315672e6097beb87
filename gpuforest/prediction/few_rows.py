"""Vote on a few plain rows in microseconds. Anything unusual, and every error, is left to the full path."""

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_polars_dataframe

from gpuforest_kernels.cpu.predicting.row_walking import FEW_ROWS, bind_walk
from gpuforest_kernels.layout import Array

from ..data.levels import level_codes
from ..model.forest import Forest
from ..model.level_means import append_means
from ..runtime.devices import HOST

_NUMBERS = float, int, bool


class Voter(NamedTuple):
    walk: Callable[[Array, Array], bool]
    n_votes: int
    # Of each column's levels. None for numbers, or for all if any is a time.
    codes: list[dict[Any, float] | None] | None
    takes_arrays: bool  # whether every column is a number as it stands


_voters: weakref.WeakKeyDictionary[Forest, Voter] = weakref.WeakKeyDictionary()


def few_votes(model: Any, X: Any) -> Array | None:
    """As `voting.average_votes`, or None."""
    forest, is_array = vars(model).get("forest_"), type(X) is np.ndarray
    if forest is None or model.device not in ("auto", "cpu") or not (model.n_jobs is None or _is_count(model.n_jobs)):
        return None
    if not (is_array or is_pandas_dataframe(X) or is_polars_dataframe(X)):
        return None
    if X.shape[1:] != (forest.n_columns,) or not 0 < len(X) <= FEW_ROWS:
        return None
    voter, names = _voters.get(forest) or prepare_voter(forest), vars(model).get("feature_names_in_")
    if is_array:
        is_plain = names is None and voter.takes_arrays and X.dtype.kind in "fiub"
        block = X.astype(np.float64, order="C") if is_plain else None
    else:
        block = _code_frame(X, voter) if names is not None and list(X.columns) == names.tolist() else None
    votes = np.zeros((len(X), voter.n_votes))
    return votes if block is not None and voter.walk(append_means(forest.means, block), votes) else None


def _is_count(n_jobs: Any) -> bool:
    return type(n_jobs) is int and n_jobs != 0


def prepare_voter(forest: Forest) -> Voter:
    columns = forest.columns or [("number", None)] * forest.n_columns
    codes = [None if levels is None else level_codes(levels.tolist()) for _, levels in columns]
    is_plain = all(kind in ("number", "boolean", "category") for kind, _ in columns)
    walk = bind_walk(forest.on(HOST), forest.total_weight)
    _voters[forest] = Voter(walk, forest.n_votes, codes if is_plain else None, is_plain and not any(codes))
    return _voters[forest]


def _code_frame(frame: Any, voter: Voter) -> Array | None:
    """Value by value, which for so few is far quicker than column by column."""
    if voter.codes is None:
        return None
    try:
        rows = frame.to_numpy(object).tolist() if is_pandas_dataframe(frame) else frame.rows()
    except ValueError:  # as from an Arrow dictionary that holds a null
        return None
    numbers: list[float] = []
    for row in rows:
        for value, codes in zip(row, voter.codes, strict=True):
            if value is None or (type(value) is float and value != value):
                numbers.append(np.nan)
            elif codes is None and type(value) in _NUMBERS and abs(value) < 1e308:
                numbers.append(value)
            elif codes is not None and type(value) in (str, *_NUMBERS) and value in codes:
                numbers.append(codes[value])
            else:
                return None
    return np.array(numbers, np.float64).reshape(len(frame), -1)
