"""Rows are paired by their index where that names them, and by position where it only counts them."""

import numpy as np
import pandas as pd
import pytest

from gpuforest.dask.pairing import pair_rows


def paired(own, index):
    return pair_rows(pd.Series(np.arange(len(own)), pd.Index(own)), "y", pd.Index(index)).tolist()


@pytest.mark.parametrize(
    ("own", "index", "places"),
    [
        ([2, 0, 1], [0, 1, 2], [1, 2, 0]),
        ([0, 1, 2], [2, 0, 1], [2, 0, 1]),
        (["b", "a"], ["a", "b"], [1, 0]),
        ([(1, "b"), (1, "a")], [(1, "a"), (1, "b")], [1, 0]),
        ([5, 5, 3], [5, 5, 3], [0, 1, 2]),
        ([0, 1, 2], [0, 1, 0], [0, 1, 2]),
        ([0, 0, 1], [0, 1, 0], [0, 1, 2]),
        ([0, 1, 2], ["c", "a", "b"], [0, 1, 2]),
        ([7, 3, 9], [0, 1, 0], [0, 1, 2]),
    ],
)
def test_rows_that_can_be_paired(own, index, places):
    assert paired(own, index) == places


@pytest.mark.parametrize(
    ("own", "index", "cause"), [([0, 1, 0, 1], [0, 0, 1, 1], "repeats labels"), ([3, 4], [4, 5], "has other labels")]
)
def test_rows_that_cannot(own, index, cause):
    with pytest.raises(ValueError, match=f"The index of y {cause}.* by position"):
        paired(own, index)
