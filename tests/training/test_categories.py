"""Categories keep their signal, add no noise, leak nothing, and are spoken of as the user's columns."""

import itertools
import math
import pickle

import numpy as np
import pandas as pd
import pytest
import treelite
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.inspection import partial_dependence
from sklearn.metrics import roc_auc_score

import gpuforest
from gpuforest import DecisionTreeRegressor, RandomForestClassifier, RandomForestRegressor
from gpuforest.model.level_means import FOLDS, folds_of
from gpuforest.training.level_means import PRIOR_ROWS
from tests.forests import assert_same_trees, votes


def shops(n_levels, n_rows, n_classes=0):
    """Each shop shifts the target, or has a usual class."""
    rng = np.random.default_rng(0)
    shop, X = rng.integers(n_levels, size=n_rows), pd.DataFrame(rng.normal(size=(n_rows, 3))).add_prefix("x")
    X.insert(1, "shop", [f"shop {code}" for code in shop])
    if n_classes:
        usual = rng.integers(n_classes, size=n_levels)[shop]
        return X, np.where(rng.random(n_rows) < 0.85, usual, rng.integers(n_classes, size=n_rows))
    return X, rng.normal(size=n_levels)[shop] + X["x0"].to_numpy() + rng.normal(size=n_rows) / 2


def forest(n_classes=0, n_trees=40, **options):
    return (RandomForestClassifier if n_classes else RandomForestRegressor)(n_trees, random_state=0, **options)


@pytest.mark.parametrize("n_levels", [60, 64, 65, 400])
@pytest.mark.parametrize("n_classes", [0, 2, 5, 30])
def test_levels_keep_their_signal_and_the_out_of_bag_score_is_honest(n_levels, n_classes):
    X, y = shops(n_levels, 10_000, n_classes)
    model = forest(n_classes, oob_score=True).fit(X[:5000], y[:5000])
    score = model.score(X[5000:], y[5000:])
    assert score > 0.8 and abs(model.oob_score_ - score) < 0.04


@pytest.mark.parametrize(("n_columns", "n_levels"), [(2, 50), (4, 12)])
def test_idle_categories_do_little_harm(device, n_columns, n_levels):
    (X, y), rng = make_friedman1(1000, 5, noise=1, random_state=0), np.random.default_rng(0)
    wider = np.c_[X, rng.integers(n_levels, size=(1000, n_columns))]
    model = forest(n_trees=20, categorical_features=list(range(5, 5 + n_columns)), device=device)
    alone = forest(n_trees=20).fit(X[:500], y[:500]).score(X[500:], y[500:])
    assert model.fit(wider[:500], y[:500]).score(wider[500:], y[500:]) > alone - 0.03
    assert model.feature_importances_[5:].sum() < 0.05


@pytest.mark.parametrize("size", [8, 80], ids=["small", "medium"])
@pytest.mark.parametrize(("slope", "winner"), [(0.3, 0), (0.7, 1)])
def test_a_set_wins_only_by_more_than_chance(device, size, slope, winner):
    """Four levels part the targets at 0, and each level's rows are ±1 from it in turn. So does a flag, a little."""
    level, flag = np.arange(size) // 2 % 4, np.arange(size) % 2
    between = 1 / math.sqrt(1 - 2 * (1 + 0.25) / size)  # so that a set's gain, less chance, is about 1 a row
    y = between * (2 * (level % 2) - 1) + (slope + 0.5) * (2 * flag - 1)
    tree = DecisionTreeRegressor(max_depth=1, categorical_features=[0], device=device).fit(np.c_[level, flag], y)
    assert tree.forest_.tree_nodes(0)["feature"][0] == winner


@pytest.mark.parametrize("repeats", [1, 3, 10])
def test_ids_in_a_table_sorted_by_its_label_do_not_leak(repeats):
    rng = np.random.default_rng(0)
    y = np.sort(rng.integers(2, size=1200))
    ids = np.arange(1200) if repeats == 1 else rng.integers(1200 // repeats, size=1200)
    X = pd.DataFrame({"noise": rng.normal(size=1200), "id": [f"S{number:05}" for number in ids]})
    assert forest(2, oob_score=True).fit(X, y).oob_score_ < 0.56


def test_equally_frequent_levels_are_in_no_order_of_their_names():
    X = np.arange(400)[:, None] % 200
    levels = DecisionTreeRegressor(categorical_features=[0]).fit(X, np.arange(400.0)).forest_.columns[0][1]
    assert abs(np.corrcoef(levels, np.arange(200))[0, 1]) < 0.25


@pytest.mark.parametrize("n_missing", [10, 500], ids=["small", "medium"])
def test_a_known_level_that_a_node_lacks_goes_with_most_levels(device, n_missing):
    """The left branch has no row of level c, and most of its rows lack a level."""
    kinds = [None] * n_missing + ["a"] * (n_missing // 2) + ["b"] * (n_missing // 5)
    X = pd.DataFrame({"branch": [0] * len(kinds) + [1] * 4, "kind": [*kinds, "a", "b", "c", None]})
    y = np.where(X["branch"] == 1, 1000, X["kind"].fillna("b").map({"a": 0, "b": 10, "c": 0}))
    tree = DecisionTreeRegressor(device=device).fit(X, y)
    assert tree.predict(pd.DataFrame({"branch": 0, "kind": ["a", "c", "b", None, "new"]})).tolist() == [
        0,
        0,
        10,
        10,
        10,
    ]


def test_a_training_row_has_its_levels_shrunk_mean_over_the_other_folds():
    X, y = shops(70, 700, 2)
    model = forest(2, 1).fit(X, y)
    [[_, by_fold]], levels = model.forest_.means.values(), model.forest_.columns[1][1]
    folds = folds_of(range(700), 0, np)
    assert np.bincount(folds).min() > 110
    for fold, code in itertools.product(range(FOLDS + 1), [0, 35]):
        others = y[(X["shop"] == levels[code]) & (folds != fold)]
        assert by_fold[fold, code] == pytest.approx((others - y.mean()).sum() / (len(others) + PRIOR_ROWS), abs=1e-7)


def test_an_outlier_leaves_the_other_levels_their_signal():
    X, y = shops(200, 8000)
    y[0] = 1e12
    predicted = forest().fit(X[:4000], y[:4000]).predict(X[4000:])
    assert np.median(abs(predicted - y[4000:])) < 0.45


def test_rows_without_weight_change_no_mean():
    X, y = shops(100, 900)
    weights = np.arange(900) % 3
    junk = forest(n_trees=3).fit(X, np.where(weights, y, 1e6), weights)
    assert_same_trees(junk, forest(n_trees=3).fit(X[weights > 0], y[weights > 0], weights[weights > 0]))


@pytest.mark.filterwarnings("ignore:.*never out of bag")
@pytest.mark.parametrize("n_classes", [0, 3, 20])
def test_both_devices_see_the_same_means(cuda, n_classes):
    X, y = shops(150, 600, n_classes)
    X.loc[::9, "shop"] = None
    model = forest(n_classes, 4, oob_score=True, max_features_per_tree=3)
    on_cpu, on_gpu = (clone(model).set_params(device=name).fit(X, y, np.arange(600) % 7 > 0) for name in ("cpu", cuda))
    assert_same_trees(on_cpu, on_gpu)
    assert_array_equal(votes(on_cpu, X), votes(on_gpu, X))
    assert_array_equal(on_cpu.oob_score_, on_gpu.oob_score_)


@pytest.fixture(scope="module", params=[0, 3], ids=["regression", "classes"])
def fitted(request):
    """Some levels occur once, some rows lack one, and the new rows have one that is unseen."""
    X, y = shops(150, 700, request.param)
    X.loc[::11, "shop"] = None
    new = X[600:].copy()
    new.iloc[1, 1] = "new"
    return forest(request.param, 12, max_depth=6).fit(X[:600], y[:600]), X[:600], y[:600], new


def test_importances_are_those_of_the_columns(fitted):
    model, X, y, _ = fitted
    assert model.n_features_in_ == 4
    for importances in model.feature_importances_, model.oob_permutation_importance(X, y).importances_mean:
        assert importances.shape == (4,) and importances[1] > 2 * importances[2:].max()


def test_shap_values_are_the_shapley_values_of_the_columns(fitted):
    model, X, y, new = fitted
    model = clone(model).set_params(n_estimators=1, bootstrap=False).fit(X, y)
    nodes, sources = model.forest_.tree_nodes(0), model.forest_.sources
    assert (nodes["feature"][nodes["child"] > 0] > 3).any()
    row, paths = new[2:3], model.decision_path(X)[0].toarray()
    sizes, features = paths.sum(axis=0), model._read_rows(row).block(slice(None))[0]
    for number in reversed(np.flatnonzero(nodes["child"])):  # the rows as they were in training
        left = (nodes["child"][number] - 1) | 1
        sizes[number] = sizes[left] + sizes[left + 1] if nodes["child"][number] > 0 else -nodes["child"][number]
    leaf_votes = model.to_treelite().get_tree_accessor(0)

    def worth(known, number=0):
        value, feature, child = nodes[number].item()
        if child < 0:
            start = int(leaf_votes.get_field("leaf_vector_begin")[number])
            return leaf_votes.get_field("leaf_vector")[start : start + 3] if hasattr(model, "classes_") else value
        left = (child - 1) | 1
        if sources[feature] in known:
            return worth(known, left + (features[feature] > value))
        return sum(worth(known, side) * sizes[side] for side in (left, left + 1)) / sizes[number]

    orders = list(itertools.permutations(range(4)))
    expected = [
        np.mean([worth(order[: order.index(at) + 1]) - worth(order[: order.index(at)]) for order in orders], axis=0)
        for at in range(4)
    ]
    assert_allclose(model.shap_values(row)[0], expected, atol=1e-9)


def test_treelite_takes_the_columns(fitted):
    model, _, _, new = fitted
    codes = {level: code for code, level in enumerate(model.forest_.columns[1][1])}
    numbers = new.assign(shop=new["shop"].map(codes)).to_numpy("float64", na_value=np.nan)
    assert_allclose(treelite.gtil.predict(model.to_treelite(), numbers).squeeze(), votes(model, new))


def test_a_picture_lists_the_levels_that_go_each_way():
    X, y = shops(70, 700)
    tree = DecisionTreeRegressor(max_depth=1).fit(X[["shop"]], y)
    assert tree.forest_.tree_nodes(0)["feature"][0] == 1
    leaves = dict(zip(X["shop"], tree.apply(X[["shop"]]), strict=True))
    for leaf, line in enumerate(tree.to_text().splitlines()[-2:], 1):
        listed = line.partition("shop in {")[2].partition("}")[0].split(", ")[:5]
        assert {leaves[name] for name in listed} == {leaf}


def test_a_saved_model_and_a_few_rows_predict_alike(fitted, tmp_path):
    model, _, _, new = fitted
    model.save(tmp_path / "model")
    for twin in gpuforest.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(votes(twin, new), votes(model, new))
    assert_array_equal(votes(model, new[2:14]), votes(model, new)[2:14])


def test_a_warm_start_sees_the_same_means(fitted):
    model, X, y, _ = fitted
    grown = clone(model).set_params(n_estimators=5, warm_start=True).fit(X, y)
    assert_same_trees(grown.set_params(n_estimators=12).fit(X, y), model)


def test_partial_dependence_follows_the_levels():
    X, y = shops(70, 2000)
    options = {"X": X[:200], "features": ["shop"], "categorical_features": ["shop"]}
    model = forest().fit(X, y)
    fast, brute = (partial_dependence(model, method=way, **options)["average"][0] for way in ("recursion", "brute"))
    assert np.corrcoef(fast, brute)[0, 1] > 0.98


def test_a_level_without_rows_lies_between_its_neighbours_in_a_long_order():
    def grades(values):
        return pd.DataFrame({"grade": pd.Categorical(values, range(100), ordered=True)})

    seen = np.setdiff1d(np.arange(100), [80, 99]).repeat(20)
    assert_allclose(forest().fit(grades(seen), 1.0 * seen).predict(grades([80, 99])), [80, 98], atol=2)


@pytest.mark.parametrize("n_levels", [1000, 100], ids=["order alone", "order and means"])
def test_a_long_order_does_not_leak(n_levels):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"grade": pd.Categorical(rng.integers(n_levels, size=8000), range(n_levels), ordered=True)})
    y = rng.random(8000) < rng.uniform(0.2, 0.8, n_levels)[X["grade"].cat.codes]
    model = forest(2, 60, oob_score="roc_auc").fit(X[:4000], y[:4000])
    assert model.oob_score_ < roc_auc_score(y[4000:], model.predict_proba(X[4000:])[:, 1]) + 0.03
    assert model.forest_.n_features == 1 + (n_levels == 100)
    codes = X["grade"].cat.codes.to_numpy("float64")[:, None]
    assert_allclose(treelite.gtil.predict(model.to_treelite(), codes).squeeze(), model.predict_proba(X))
    assert forest().fit(X[:1], [3.0]).predict(X[:2]).tolist() == [3, 3]


def test_levels_that_a_later_batch_brought_are_read_alike_by_every_way_of_predicting():
    X, y = shops(150, 4000)
    numbers = X["shop"].str[5:].astype(int)
    first = X[numbers < 100].assign(shop=lambda rows: rows["shop"].mask(rows.index % 9 == 0))
    model = forest(n_trees=5, warm_start=True).fit(first, y[numbers < 100])
    expected = model.set_params(n_estimators=8).fit(X[numbers >= 50], y[numbers >= 50]).predict(X[:96])
    assert_array_equal(np.concatenate([model.predict(X[row : row + 8]) for row in range(0, 96, 8)]), expected)
    codes = {level: code for code, level in enumerate(model.forest_.columns[1][1])}
    rows = X[:96].assign(shop=X["shop"].map(codes)).to_numpy("float64")
    assert_allclose(treelite.gtil.predict(model.to_treelite(), rows).squeeze(), expected)


@pytest.mark.parametrize(
    ("odds", "n_features"), [((0.3, 0.3), 1), ((0.28, 0.32), 1), ((0.002, 0.02), 2), ((0.1, 0.5), 2)]
)
def test_means_are_kept_where_they_tell_something(odds, n_features):
    rng = np.random.default_rng(0)
    X = rng.integers(100, size=(50_000, 1))
    model = forest(2, 1, categorical_features=[0]).fit(X, rng.random(50_000) < np.take(odds, X[:, 0] % 2))
    assert model.forest_.n_features == n_features
