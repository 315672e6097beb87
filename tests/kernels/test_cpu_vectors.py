"""The CPU reads rows, and walks them, in different ways by their size. Each way gives the same result."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuforest import DecisionTreeRegressor
from gpuforest_kernels.cpu.predicting import sketches
from gpuforest_kernels.layout import NODE
from tests.forests import assert_same_on_both, assert_same_trees, make_data, make_forest, votes


def with_rare_flags(n_classes, n_columns, two_bytes):
    X, y = make_data(n_classes, 400, n_columns, two_bytes, missing=True)
    X[:, 7:-1] = X[:, 7:-1] > 1.8
    return X, y


@pytest.mark.parametrize("row_bytes", [30, 32, 34, 64, 66, 96, 128, 130, 600])
@pytest.mark.parametrize("two_bytes", [False, True], ids=["one-byte", "two-byte"])
@pytest.mark.parametrize("max_features", [3, 0.9])
def test_rows_of_any_length_give_the_gpus_trees(cuda, row_bytes, two_bytes, max_features):
    X, y = with_rare_flags(3, row_bytes // (1 + two_bytes), two_bytes)
    assert_same_on_both(make_forest(3, n_estimators=1, max_features=max_features), X, y)


@pytest.mark.parametrize("n_classes", [0, 2, 5])
@pytest.mark.parametrize("categories", [None, [2]])
def test_a_row_gets_the_same_votes_in_a_batch_of_any_size(n_classes, categories):
    X, y = make_data(n_classes, missing=True)
    X[:, 2] = (X[:, 2] * 5).round()
    forest = make_forest(n_classes, n_estimators=130, min_samples_leaf=2, categorical_features=categories, device="cpu")
    expected = votes(forest.fit(X, y), X)
    for n_rows in 1, 2, 16, 17, 63, 64, 65, 257:
        assert_array_equal(votes(forest, X[-n_rows:]), expected[-n_rows:])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("scale", [1, 1e-42, 1e-300, 1e300])
def test_values_that_round_to_a_threshold_take_their_own_side_in_a_large_batch(dtype, scale):
    """A float32 holds neither 1e300 nor 1e-300, and few digits of 1e-42."""
    rng = np.random.default_rng(0)
    X = (rng.permutation(200) - rng.uniform(99, 99.5, 200))[:, None] / 40 * scale
    tree = DecisionTreeRegressor(device="cpu").fit(X, X[:, 0].argsort().argsort())
    nodes = tree.forest_.trees.nodes
    thresholds = np.sort(nodes["value"][nodes["child"] > 0])
    near = thresholds.clip(np.finfo(dtype).min / 2, np.finfo(dtype).max / 2).astype(dtype)
    values = np.concatenate([np.nextafter(near, -np.inf), near, np.nextafter(near, np.inf)])
    assert len(thresholds) == 199 and values.dtype == dtype
    assert_array_equal(tree.predict(values[:, None]), thresholds.searchsorted(values))


@pytest.mark.parametrize("n_levels", [32, 33, 64])
def test_rare_unseen_and_missing_levels_take_their_own_side_in_a_large_batch(n_levels):
    rng = np.random.default_rng(0)
    levels, effects = rng.integers(n_levels, size=2000), rng.permutation(n_levels)
    tree = DecisionTreeRegressor(categorical_features=[0], device="cpu").fit(levels[:, None], effects[levels])
    assert_array_equal(tree.predict(levels[:, None]), effects[levels])
    strangers = np.array([[np.nan], [n_levels], [-1]])
    assert_array_equal(tree.predict(strangers.repeat(500, axis=0)), tree.predict(strangers).repeat(500))


@pytest.mark.parametrize(("n_nodes", "fits"), [(2**11 - 1, True), (2**11 + 1, False)])
def test_a_tree_is_sketched_only_if_a_word_holds_its_children_and_features(n_nodes, fits):
    assert sketches.can_sketch(np.empty(n_nodes, NODE), sketches.make_sketch(10**6, 2**19)) == fits


FIT_FROM_STDIN = """
import pickle, sys
forest, tables = pickle.load(sys.stdin.buffer)
pickle.dump([(forest.fit(X, y).forest_, forest.predict_proba(X)) for X, y in tables], sys.stdout.buffer)
"""


def test_a_processor_without_wide_vectors_grows_the_same_forest():
    forest, tables = make_forest(3, device="cpu"), [with_rare_flags(3, 20, two_bytes) for two_bytes in (False, True)]
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_BOUNDSCHECK": "1"}
    command = [sys.executable, "-c", FIT_FROM_STDIN]
    output = subprocess.check_output(command, input=pickle.dumps((forest, tables)), env=environment)
    for (X, y), (trees, shares) in zip(tables, pickle.loads(output), strict=True):
        other = make_forest(3)
        other.forest_ = trees
        assert_same_trees(forest.fit(X, y), other)
        assert np.array_equal(forest.predict_proba(X), shares)
