"""Pair the rows of y and the weights with those of X. Dask moves rows: `from_pandas` sorts them by their index."""

from typing import Any

import numpy as np
import pandas as pd


def index_of(values: Any) -> pd.Index | None:
    return values.index if isinstance(values, pd.Series | pd.DataFrame) else None


def pair_rows(values: Any, name: str, index: pd.Index | None) -> Any:
    """The values in the order of X's `index`. They stay as they are if either has no index that names its rows."""
    given = index_of(values)
    if given is None or index is None or len(given) != len(index) or given.equals(index):
        return values
    counting = _only_counts(given), _only_counts(index)
    if all(counting):
        return values
    are_same = given.nlevels == index.nlevels and given.isin(index).all() and index.isin(given).all()
    if are_same and given.is_unique:
        return values.iloc[given.get_indexer(index)]
    if not are_same and any(counting):
        return values
    cause = "repeats labels, in another order than X's" if are_same else "has other labels than X's"
    raise ValueError(
        f"The index of {name} {cause}, so their rows cannot be paired. Take both from one Dask frame, or pass {name} "
        "as an array to pair them by position."
    )


def _only_counts(index: pd.Index) -> bool:
    """Whether it runs 0, 1, 2 and so on, perhaps anew in each partition."""
    if index.dtype.kind not in "iu" or index.hasnans:
        return False
    numbers = index.to_numpy(np.int64)
    return bool(((numbers == 0) | (np.diff(numbers, prepend=-1) == 1)).all())
