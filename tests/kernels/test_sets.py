"""Splits on sets of levels, against a search through every set."""

import itertools

import numpy as np
import pytest

from gpuforest import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreesClassifier, RandomForestClassifier


def squared_error(y, weights):
    return (weights * (y - np.average(y, weights=weights)) ** 2).sum()


def error_of_parting(goes_left, y, weights):
    return sum(squared_error(y[side], weights[side]) for side in (goes_left, ~goes_left))


@pytest.mark.parametrize("n_rows", [20, 300, 4000], ids=["small", "medium", "large"])
@pytest.mark.parametrize("estimator", [DecisionTreeRegressor, DecisionTreeClassifier])
@pytest.mark.parametrize("seed", range(4))
def test_the_chosen_set_is_the_best_of_all(device, n_rows, estimator, seed):
    rng = np.random.default_rng(seed)
    levels, weights = rng.integers(7, size=n_rows), rng.uniform(0.5, 2, n_rows)
    y = rng.normal(size=7)[levels] + rng.normal(size=n_rows)
    y = y if estimator is DecisionTreeRegressor else (y > np.median(y)).astype(float)
    X = np.where((levels == 6) & (seed % 2 == 1), np.nan, levels)[:, None]
    leaves = estimator(max_depth=1, categorical_features=[0], device=device).fit(X, y, weights).apply(X)

    present = np.unique(levels)
    sets = [chosen for size in range(1, len(present)) for chosen in itertools.combinations(present, size)]
    best = min(error_of_parting(np.isin(levels, chosen), y, weights) for chosen in sets)
    assert error_of_parting(leaves == 1, y, weights) == pytest.approx(best, rel=1e-5)


@pytest.mark.parametrize("n_levels", [20, 64])
@pytest.mark.parametrize("max_bins", [4, 65535])
def test_one_split_separates_levels_that_were_given_their_classes_at_random(device, n_levels, max_bins):
    rng = np.random.default_rng(0)
    levels = rng.integers(n_levels, size=2000)
    X, y = np.char.add("level ", levels.astype(str))[:, None], rng.integers(2, size=n_levels)[levels]
    assert DecisionTreeClassifier(max_depth=1, max_bins=max_bins, device=device).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("estimator", [RandomForestClassifier, ExtraTreesClassifier])
@pytest.mark.parametrize("n_levels", [30, 200])
def test_many_classes_are_told_apart_by_their_levels(device, estimator, n_levels):
    X = np.arange(1000)[:, None] % n_levels
    y = np.random.default_rng(0).integers(6, size=n_levels)[X[:, 0]]
    assert estimator(2, bootstrap=False, categorical_features=[0], device=device).fit(X, y).score(X, y) == 1


def test_an_unseen_level_goes_the_way_of_a_missing_value(device):
    X = np.array([0] * 50 + [1] * 10 + [np.nan] * 5)[:, None]
    tree = DecisionTreeClassifier(categorical_features=[0], device=device).fit(X, X[:, 0] != 0)
    assert tree.predict([[0], [1], [np.nan], [7]]).tolist() == [False, True, True, True]
