"""The right cut is found where it lies inside a cell of the histogram."""

import numpy as np
import pytest

from gpuforest import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier, RandomForestRegressor
from tests.forests import assert_same_on_both

from .test_same_forest import n_rows as n_rows


@pytest.mark.parametrize("size", [2000, 20_000, 60_000])
@pytest.mark.parametrize("share", [0.0003, 0.3777, 0.9997])
@pytest.mark.parametrize("estimator", [DecisionTreeClassifier, DecisionTreeRegressor])
def test_a_stump_finds_the_exact_step(device, size, share, estimator):
    x, step = np.arange(float(size))[:, None], np.ceil(share * (size - 1))
    stump = estimator(max_depth=1, device=device).fit(x, x[:, 0] >= step)
    assert stump.forest_.tree_nodes(0)["value"][0] == pytest.approx(step - 0.5, abs=0.01)


@pytest.mark.parametrize("missing_label", [0, 1])
@pytest.mark.parametrize("options", [{}, {"criterion": "entropy"}, {"min_samples_leaf": 3}], ids=str)
def test_missing_values_keep_their_side(device, missing_label, options):
    x = np.r_[np.arange(5000.0), np.full(500, np.nan)][:, None]
    y = np.where(np.isnan(x[:, 0]), missing_label, x[:, 0] > 1234)
    assert DecisionTreeClassifier(max_depth=1, device=device, **options).fit(x, y).score(x, y) == 1


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("n_common", [1, 3])
def test_a_forests_trees_part_a_rare_class_from_its_neighbours(device, class_weight, n_common):
    """The rare rows are the last 12 of the 32 in a cell. The other classes take turns."""
    x = np.arange(8000.0)[:, None]
    y = np.where(x[:, 0] >= 7988, n_common, np.arange(8000) % n_common)
    options = {"max_depth": 1, "bootstrap": False, "max_features": 1, "class_weight": class_weight, "device": device}
    forest = RandomForestClassifier(2, **options).fit(np.c_[x, x], y)
    np.testing.assert_array_equal(forest.predict(np.c_[x, x]) == n_common, y == n_common)


def test_a_few_large_targets_are_parted_from_the_rest(device):
    x = np.arange(8000.0)[:, None]
    y = 100.0 * (x[:, 0] >= 7980) + np.random.default_rng(0).normal(size=8000)
    forest = RandomForestRegressor(10, max_depth=1, random_state=0, device=device).fit(x, y)
    assert abs(forest.predict([[7975], [7985]]) - [0, 100]).max() < 5


def test_new_rows_in_a_narrow_band_are_found():
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(20_000, 3)), rng.normal(size=(1000, 3))
    new[:, 0] = rng.uniform(0.2975, 0.3025, 1000)
    forest = RandomForestClassifier(max_features=2, random_state=0).fit(X, abs(X[:, 0] - 0.3) < 0.003)
    assert forest.predict(new).mean() > 0.9


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("options", [{}, {"min_samples_leaf": 2}, {"class_weight": "balanced"}], ids=str)
def test_both_devices_refine_alike(n_rows, n_classes, options):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12_000, 3))
    y = np.where((X[:, 0] > 1.6) & (X[:, 1] > 1.7), 0, 1 + (X[:, 2] * 3 % (n_classes - 1)).astype(int))
    X[rng.random(X.shape) < 0.05] = np.nan
    forest = RandomForestClassifier(2, max_features=2, max_samples=3 * n_rows, random_state=0, **options)
    assert_same_on_both(forest, X, y)
