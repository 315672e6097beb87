import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

from gpuforest import DecisionTreeRegressor, ExtraTreesRegressor, RandomForestQuantileRegressor, RandomForestRegressor

RNG = np.random.default_rng(0)
X, NEW = RNG.random((2, 150, 3)).astype(np.float32)
Y = 5 * X[:, 0] + RNG.normal(size=150)


def test_a_tree_gives_the_deviation_in_its_leaf():
    tree = DecisionTreeRegressor(max_depth=1).fit([[0], [0], [1], [1]], [1, 3, 10, 20])
    assert_allclose(tree.predict([[0], [1]], return_std=True), [[2, 15], [1, 5]])


def test_a_forest_pools_the_targets_in_its_leaves(device):
    model = RandomForestRegressor(6, min_samples_leaf=8, random_state=0, device=device).fit(X, Y)
    mean, deviation = model.predict(NEW, return_std=True)
    trained, reached = model.apply(X), model.apply(NEW)
    squares = [
        [np.mean((Y[rows][trained[rows, tree] == reached[row, tree]] - mean[row]) ** 2) for row in range(len(NEW))]
        for tree, rows in enumerate(model.estimators_samples_)
    ]
    assert_array_equal(mean, model.predict(NEW))
    assert_allclose(deviation, np.sqrt(np.mean(squares, axis=0)), rtol=1e-5)
    assert_array_equal(deviation, model.set_params(device="cpu").predict(NEW, return_std=True)[1])


@pytest.mark.parametrize("y", [Y, Y + 1e9, np.c_[Y, 100 * X[:, 1]]], ids=["plain", "offset", "outputs"])
def test_with_pure_leaves_it_is_the_spread_of_the_trees(y):
    model = ExtraTreesRegressor(5, random_state=0).fit(X, y)
    expected = np.std([tree.predict(NEW) for tree in model], axis=0)
    assert_allclose(model.predict(NEW, return_std=True)[1], expected, atol=1e-6)


def test_counts_and_several_outputs_get_estimates_on_their_own_scale():
    rng, group = np.random.default_rng(0), np.arange(4000)[:, None] % 2
    counts = rng.poisson(np.where(group[:, 0], 100, 9))
    tree = DecisionTreeRegressor(criterion="poisson").fit(group, counts)
    assert_allclose(tree.predict([[0], [1]], return_std=True)[1], [3, 10], rtol=0.06)
    outputs = (10 * group + rng.normal(size=(4000, 2))) * [1, 50]
    deviations = DecisionTreeRegressor().fit(group, outputs).predict([[0]], return_std=True)[1]
    assert_allclose(deviations, [[1, 50]], rtol=0.06)


def test_a_quantile_forest_gives_it_beside_its_quantiles():
    model = RandomForestQuantileRegressor(5, min_samples_leaf=5, random_state=0).fit(X, Y)
    plain = RandomForestRegressor(5, min_samples_leaf=5, random_state=0).fit(X, Y)
    expected = model.predict(NEW), plain.predict(NEW, return_std=True)[1]
    assert_array_equal(model.predict(NEW, return_std=True), expected)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_imputer_can_sample_from_it():
    table = np.c_[X[:, 0], Y]
    table[::5, 1] = np.nan
    forest = RandomForestRegressor(10, min_samples_leaf=10, random_state=0)
    filled = IterativeImputer(forest, sample_posterior=True, max_iter=1, random_state=0).fit_transform(table)
    assert 0.6 < np.std(filled[::5, 1] - 5 * X[::5, 0]) < 1.6
