"""Neighbours are the top of the dense matrix of proximities, which is never made."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuforest.inspection import leaf_index as members
from tests.inspected_forests import REGRESSOR, X, fitted


@pytest.mark.parametrize("k", [1, 6, 150])
@pytest.mark.parametrize("name", ["regression", "pruned", "class outputs", "only roots"])
def test_neighbours_are_the_greatest_proximities(name, k, device, monkeypatch):
    monkeypatch.setattr(members, "TASK_LEAVES", 100)
    model, reference = fitted(name, device), X[50:]
    for rows in X[:70], reference:
        proximities = (model.apply(rows)[:, None] == model.apply(reference)).mean(axis=2)
        expected = np.argsort(-proximities, axis=1, kind="stable")[:, :k]
        found = model.neighbors(rows, reference, k)
        assert_array_equal(found.indices, expected)
        assert_array_equal(found.proximities, np.take_along_axis(proximities, expected, axis=1))


def test_memory_does_not_grow_with_the_rows_of_a_leaf():
    rows = np.random.default_rng(0).normal(size=(6000, 2))
    model = REGRESSOR(2, max_depth=2).fit(rows, rows[:, 0])
    model.neighbors(rows[:9], rows[:9])
    tracemalloc.start()
    model.neighbors(rows, rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(rows) ** 2 / 10


@pytest.mark.parametrize("k", [0, -1, 2.0, True, "3", None])
def test_k_must_be_a_count(k):
    with pytest.raises(ValueError, match="k must be an int of at least 1"):
        fitted("pruned").neighbors(X, X, k)


def test_the_reference_must_have_enough_rows_and_the_same_columns():
    with pytest.raises(ValueError, match="k=5 is more than the 4 rows of reference"):
        fitted("pruned").neighbors(X, X[:4])
    with pytest.raises(ValueError, match=r"(?s)In reference: .*now missing:\n- age"):
        fitted("pruned").neighbors(X, X.drop(columns="age"))
