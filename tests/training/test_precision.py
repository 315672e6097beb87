"""Ordinary columns count as float32, so that exports agree on every row. Fine ones keep their structure."""

import json

import numba
import numpy as np
import pandas as pd
import pytest
import shap
from numpy.testing import assert_allclose, assert_array_equal

from gpuforest import DecisionTreeClassifier, ExportError, ExtraTreesRegressor, RandomForestRegressor
from gpuforest.training.precision import is_fine
from gpuforest_kernels.rules.levels import float32_threshold

RANDOM = np.random.default_rng(0)
FARES = RANDOM.integers(300, 4000, 300) / 100


def noisy(fees):
    return (FARES + RANDOM.choice(fees, 300)).round(2) - FARES


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (RANDOM.normal(size=60_000), False),
        (RANDOM.lognormal(sigma=5, size=60_000), False),
        (noisy([0.3, 0.8, 1.3, 3.3]), False),
        (np.append(noisy([0.3]), 5), False),
        (1.7e9 + 86_400 * np.arange(100), False),
        (np.append(RANDOM.normal(40.7, 0.05, 150), [40.7, 40.7 + 1e-7]), False),
        (1.7e9 + np.arange(60), True),
        (np.append(1.7e9 + np.arange(10_000) / 1000, 0), True),
        (np.append(1.7e9 + np.arange(60) / 7, [0, 1e30]), True),
        (RANDOM.integers(10**9, 10**10, 60_000), True),
        (np.array([1, np.nextafter(1, 2)]), True),
        (np.array([1, 1e300]), True),
        (np.array([1e-60, 2e-60, 3e-60]), True),
    ],
)
def test_which_columns_are_fine(values, expected):
    assert is_fine(np.unique(values).astype(np.float64)) == expected


@pytest.mark.parametrize("estimator", [RandomForestRegressor, ExtraTreesRegressor])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("scale", [1, 1e-40, 1e37])
def test_an_export_agrees_on_and_beside_every_threshold(device, estimator, dtype, scale):
    X = (np.c_[RANDOM.normal(size=300).round(1), noisy([-0.3, 0.8, 1.3])] * scale).astype(dtype)
    model = estimator(3, random_state=0, device=device).fit(X, RANDOM.normal(size=300))
    cuts = model.forest_.trees.nodes["value"][model.forest_.trees.nodes["child"] > 0]
    values = np.r_[cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf), np.arange(-30, 30) / 20 * scale]
    queries = RANDOM.choice(values, (3000, 2))
    assert_array_equal(model.to_sklearn().apply(queries), model.apply(queries))
    assert_array_equal(model.apply(queries.astype(np.float32)), model.apply(queries))


def test_training_rows_end_in_their_leaves_where_levels_are_a_sample(device):
    X = RANDOM.normal(size=(70_000, 1))
    model = ExtraTreesRegressor(1, max_depth=6, max_bins=50, random_state=0, device=device).fit(X, X[:, 0])
    nodes = model.forest_.tree_nodes(0)
    assert_array_equal(np.bincount(model.apply(X)[:, 0], minlength=len(nodes)), (-nodes["child"]).clip(0))


def test_a_fine_column_refuses_the_export_by_name(device):
    X = pd.DataFrame({"noise": RANDOM.normal(size=60), "seconds": 1.7e9 + np.arange(60)})
    tree = DecisionTreeClassifier(device=device).fit(X, np.arange(60) > 29)
    assert tree.score(X, np.arange(60) > 29) == 1
    with pytest.raises(ExportError, match="column 'seconds'"):
        tree.to_sklearn()
    assert tree.fit(X, X["noise"] > 0).to_sklearn().get_depth() == 1  # no split asks about it


def test_extra_trees_interpolate(device):
    model = ExtraTreesRegressor(200, random_state=0, device=device).fit([[0], [10]], [0, 10])
    assert_allclose(model.predict([[1], [4], [8]]), [1, 4, 8], atol=0.8)


def test_an_exported_tree_offers_no_seed_for_other_rows():
    from sklearn.utils import check_random_state

    model = RandomForestRegressor(2, random_state=0).fit(FARES[:, None], FARES)
    with pytest.raises(ValueError, match="estimators_samples_"):
        check_random_state(model.estimators_[0].random_state)


def test_shap_is_told_why_there_is_no_export():
    model = RandomForestRegressor(2).fit(pd.DataFrame({"kind": np.arange(300).astype(str)}), range(300))
    with pytest.raises(ExportError, match="categories"):
        shap.TreeExplainer(model)


def test_treelite_can_write_a_split_that_parts_missing_values():
    x = np.array([0, 0, np.nan, np.nan])[:, None]
    model = RandomForestRegressor(1, bootstrap=False).fit(x, [0, 0, 1, 1])
    assert json.loads(model.to_treelite().dump_as_json())["trees"][0]["nodes"][0]["threshold"] > 1e308


def test_a_threshold_is_the_last_float64_that_rounds_below_it():
    edges = np.outer(2.0 ** np.arange(-152, 127), [1, 1 + 2**-23, 1 - 2**-24, 1 + 2**-40, 1 - 2**-40, 1.37])
    stored = numba.njit(lambda threshold: float32_threshold(threshold))
    for threshold in [0.0, *edges.ravel().tolist(), *(-edges).ravel().tolist()]:
        last = stored(threshold)
        assert float(np.float32(last)) <= threshold < float(np.float32(np.nextafter(last, np.inf)))
