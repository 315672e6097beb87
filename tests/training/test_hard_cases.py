"""Inputs on which other forests have gone wrong. Forks and concurrent callers are in test_threads.py.

Forests have few trees where the result does not depend on their number, so that the emulator can grow them too.
"""

import gc
import pickle
import threading
import tracemalloc

import joblib
import numpy as np
import pandas as pd
import psutil
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.metrics import r2_score

from gpuforest import RandomForestClassifier, RandomForestRegressor

both_bin_counts = pytest.mark.parametrize("max_bins", [65535, 255])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def classifier(device):
    return lambda n_trees=10, **options: RandomForestClassifier(n_trees, random_state=0, device=device, **options)


@pytest.fixture
def regressor(device):
    return lambda n_trees=10, **options: RandomForestRegressor(n_trees, random_state=0, device=device, **options)


def column(*parts):
    return np.hstack(parts)[:, None]


def splits(model):
    nodes = model.forest_.trees.nodes
    return nodes[nodes["child"] > 0]


def roots(model):
    return model.forest_.trees.nodes[model.forest_.trees.node_starts[:-1]]


def smooth_problem(rng, n_rows=1000):
    X = rng.normal(size=(n_rows, 4))
    return X, X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(scale=0.1, size=n_rows)


def held_out_score(model, X, y):
    return model.fit(X[::2], y[::2]).score(X[1::2], y[1::2])


@both_bin_counts
def test_a_few_far_rows_do_not_share_a_bin_with_the_bulk(max_bins, regressor, rng):
    X = column(rng.uniform(0, 1, 4990), rng.uniform(100, 101, 10))
    model = regressor(max_bins=max_bins).fit(X, 1000.0 * (X[:, 0] > 50))
    assert_array_equal(model.predict([[100.5], [0.9995]]), [1000, 0])


@pytest.mark.heavy
@both_bin_counts
def test_rare_far_tails_survive_among_more_values_than_bins(max_bins, regressor, rng):
    X = rng.permutation(column(rng.uniform(0, 1, 200_000), rng.uniform(100, 101, 10), rng.uniform(-1e6, -9e5, 10)))
    model = regressor(max_bins=max_bins).fit(X, 1000.0 * (X[:, 0] > 50) - 500.0 * (X[:, 0] < -50))
    assert_array_equal(model.predict([[-9.5e5], [1e-7], [1 - 1e-7], [100.5]]), [-500, 0, 0, 1000])


@pytest.mark.heavy
@both_bin_counts
@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_a_rare_cluster_in_a_wide_gap_survives_among_more_values_than_bins(max_bins, offset, regressor, rng):
    x = rng.permutation(np.hstack([rng.random(100_000), 40 + rng.random(10), 100 + rng.random(100_000)]))
    model = regressor(max_bins=max_bins).fit(column(x + offset), 1000.0 * (abs(x - 40) < 2))
    assert_array_equal(model.predict(column(0.9999, 40.5, 100.0001) + offset), [0, 1000, 0])


@pytest.mark.heavy
def test_a_flag_set_in_twenty_of_a_million_rows_is_used(classifier, rng):
    X = rng.random((1_000_000, 4), np.float32)
    X[:, 3] = rng.permutation(len(X)) < 20
    queries = np.column_stack([rng.random((200, 3)), np.arange(200) % 2])
    assert_array_equal(classifier().fit(X, X[:, 3]).predict(queries), queries[:, 3])


def test_values_among_mostly_zeros_are_told_apart(regressor, rng):
    X = rng.permutation(column(np.zeros(19_700), np.arange(1, 301)))
    model = regressor(1, bootstrap=False).fit(X, X[:, 0])
    assert_array_equal(model.predict(column(np.arange(301))), np.arange(301))


@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_consecutive_epoch_seconds_stay_distinct(dtype, classifier):
    X, y = column(1_700_000_000 + np.arange(60)).astype(dtype), np.arange(60) >= 30
    assert classifier(100).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("scale", [1e-8, 1e30, 1e-300, 1e300])
def test_the_scale_of_the_features_does_not_matter(scale, classifier, rng):
    X, y = smooth_problem(rng)
    assert held_out_score(classifier(), X * scale, y > 0) == held_out_score(classifier(), X, y > 0) > 0.85


@pytest.mark.parametrize(("scale", "offset"), [(1, 1e9), (1e-8, 0), (1e100, 0), (1e-100, 0)])
def test_the_scale_and_offset_of_the_target_do_not_matter(scale, offset, regressor, rng):
    X, y = smooth_problem(rng)
    plain, moved = regressor(), regressor()
    assert held_out_score(moved, X, y * scale + offset) == pytest.approx(held_out_score(plain, X, y), abs=0.002)
    assert_allclose(moved.feature_importances_, plain.feature_importances_, atol=0.002)


@pytest.mark.parametrize("scale", [2.0**490, 2.0**-600])
def test_importances_neither_overflow_nor_vanish_at_any_accepted_scale(scale, regressor, rng):
    X, y = smooth_problem(rng, 200)
    expected = regressor(bootstrap=False).fit(X, y).feature_importances_
    assert_allclose(regressor(bootstrap=False).fit(X, y * scale, scale).feature_importances_, expected, atol=1e-9)


def test_one_huge_target_does_not_blur_the_others(regressor, rng):
    X, queries = column(rng.random(1999), 0.9), column(rng.uniform(0, 0.5, 2000))

    def error(y):
        return np.abs(regressor().fit(X, y).predict(queries) - queries[:, 0]).mean()

    assert error(np.append(X[:-1, 0], 1e9)) <= 1.1 * error(X[:, 0])


@pytest.mark.parametrize(
    "pair",
    [
        np.float32([3.0e38, 3.3e38]),
        np.float32([1, np.nextafter(np.float32(1), np.float32(2))]),
        np.float32([0, 1e-45]),
        np.float64([1.6e308, 1.7e308]),
        np.float64([-1.7e308, 1.7e308]),
        np.float64([1, np.nextafter(1, 2)]),
        np.float64([np.nextafter(1, 0), 1]),
        np.float64([0, 5e-324]),
        np.float64([-5e-324, 0]),
    ],
    ids=str,
)
def test_thresholds_separate_huge_and_adjacent_floats(pair, classifier):
    model = classifier(1, bootstrap=False).fit(column(pair), [0, 1])
    assert float(pair[0]) <= splits(model)["value"].item() < float(pair[1])
    assert_array_equal(model.predict(column(pair)), [0, 1])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_queries_on_and_beside_a_threshold_reach_the_right_leaf(dtype, regressor, rng):
    x = np.unique(rng.normal(size=400).astype(dtype))
    model = regressor(1, bootstrap=False).fit(column(x), np.arange(len(x)))
    thresholds = np.sort(splits(model)["value"])
    on = thresholds.astype(dtype)
    queries = column(np.nextafter(on, -np.inf), on, np.nextafter(on, np.inf))
    assert_array_equal(model.predict(queries), (queries.astype(np.float64) > thresholds).sum(axis=1))


@pytest.mark.parametrize("n_rows", [20, 200])
def test_being_missing_can_be_the_whole_signal(n_rows, classifier):
    y = np.arange(n_rows) % 2
    model = classifier().fit(column(np.where(y, np.nan, 0)), y)
    assert model.forest_.n_nodes == 3 * model.n_estimators
    assert_array_equal(model.predict_proba(column(0, np.nan, 1e300)), [[1, 0], [0, 1], [1, 0]])


@pytest.mark.parametrize("n_rows", [20, 200])
def test_constant_columns_do_not_use_up_max_features(n_rows, classifier):
    X, y = np.ones((n_rows, 100)), np.arange(n_rows) % 2
    X[:, 61] = y
    model = classifier(max_features=1).fit(X, y)
    assert_array_equal(roots(model)["feature"], 61)
    assert model.score(X, y) == 1


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("copies", [1, 25])
def test_a_split_of_no_gain_opens_the_way_to_xor(criterion, copies, classifier):
    X = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (copies, 1))
    y = X[:, 0] ^ X[:, 1]
    assert classifier(bootstrap=False, criterion=criterion).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(("boundary", "larger_side"), [(20, 1), (80, 0)])
def test_a_missing_value_unseen_in_training_follows_the_larger_child(boundary, larger_side, regressor):
    X = column(np.arange(100))
    assert regressor().fit(X, X[:, 0] >= boundary).predict([[np.nan]]) == [larger_side]


@pytest.mark.parametrize("kind", ["classifier", "regressor"])
@pytest.mark.parametrize(
    "options",
    [{"oob_score": True}, {"bootstrap": False}, {"max_bins": 16, "max_samples": 0.5, "min_samples_leaf": 0.02}],
    ids=str,
)
def test_rows_of_no_weight_change_nothing(kind, options, request, device, rng):
    make = request.getfixturevalue(kind)
    X, y = smooth_problem(rng, 600)
    y = np.round(y).clip(-1, 1) if kind == "classifier" else y
    real = rng.random(600) < 0.3
    X[~real] = rng.choice([np.nan, -1e30, 0.123, 1e30], X[~real].shape)
    y[~real] = rng.choice([-1e12, 1e12], y[~real].shape)

    plain, padded = make(30, **options).fit(X[real], y[real]), make(30, **options).fit(X, y, real)
    assert joblib.hash(padded.forest_.trees) == joblib.hash(plain.forest_.trees)
    assert_array_equal(padded.predict(X), plain.predict(X))
    assert getattr(padded, "oob_score_", None) == getattr(plain, "oob_score_", None)


@pytest.mark.parametrize("bootstrap", [True, False])
def test_two_rows_with_weight_among_a_hundred_are_enough(bootstrap, classifier, regressor, rng):
    X, y = smooth_problem(rng, 100)
    weights = np.isin(np.arange(100), [17, 60])
    predictions = regressor(bootstrap=bootstrap).fit(X, y, weights).predict(X)
    assert ((y[weights].min() - 1e-12 <= predictions) & (predictions <= y[weights].max() + 1e-12)).all()
    shares = classifier(bootstrap=bootstrap).fit(X, np.arange(100) % 4, weights).predict_proba(X)
    assert_allclose(shares[:, :2].sum(axis=1), 1)
    assert_array_equal(shares[:, 2:], 0)


@pytest.mark.parametrize("n_rows", [30, 3000, pytest.param(1_000_000, marks=pytest.mark.huge)])
def test_a_light_row_alone_in_its_leaf_keeps_its_own_target(n_rows, regressor, rng):
    X, y = smooth_problem(rng, n_rows)
    model = regressor(2, bootstrap=False).fit(X, y, 10 ** rng.uniform(-12, 0, n_rows))
    assert_array_equal(model.predict(X), y)
    assert np.isfinite(model.feature_importances_).all()


def test_rows_never_out_of_bag_are_left_out_of_r2(regressor, rng):
    X, y = smooth_problem(rng)
    with pytest.warns(UserWarning, match="never out of bag.*more trees") as caught:
        model = regressor(3, oob_score=True).fit(X, y + 100)
    scored = ~np.isnan(model.oob_prediction_)
    assert len(caught) == 1 and caught[0].filename == __file__
    assert f": {np.count_nonzero(~scored)} of 1,000 rows" in str(caught[0].message)
    assert model.oob_score_ == pytest.approx(r2_score(y[scored] + 100, model.oob_prediction_[scored]))
    assert model.oob_score_ > 0.8


def test_rows_never_out_of_bag_are_left_out_of_accuracy(classifier, rng):
    X, y = smooth_problem(rng)
    with pytest.warns(UserWarning, match="never out of bag.*more trees") as caught:
        model = classifier(3, oob_score=True).fit(X, y > 0)
    shares = model.oob_decision_function_
    scored = ~np.isnan(shares).all(axis=1)
    assert len(caught) == 1 and caught[0].filename == __file__
    assert_allclose(shares[scored].sum(axis=1), 1)
    assert model.oob_score_ == np.mean(shares[scored].argmax(axis=1) == (y > 0)[scored])


def test_a_class_that_is_never_out_of_bag_makes_the_score_nan(classifier, rng):
    y = np.array(["rare"] * 3 + ["common"] * 497)
    balanced = np.where(y == "rare", 1 / 3, 1 / 497)
    with pytest.warns(UserWarning, match="class 'rare'.*NaN.*smaller max_samples") as caught:
        model = classifier(oob_score=True).fit(rng.random((500, 2)), y, balanced)
    assert len(caught) == 1 and caught[0].filename == __file__
    assert np.isnan(model.oob_score_)


def test_a_class_of_one_row_has_its_column(classifier):
    X, y = column(np.arange(101)), np.arange(101) // 50
    shares = classifier(30).fit(X, y).predict_proba(X)
    assert shares.shape == (101, 3) and shares[-1, 2] > 0
    assert_allclose(shares.sum(axis=1), 1)


def test_a_tiny_max_samples_still_draws_a_row(classifier, rng):
    X = rng.random((90, 2))
    model = classifier(max_samples=1e-9).fit(X, np.arange(90) % 3)
    assert_array_equal(model.forest_.trees.leaf_weights, np.ones(10))
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("n_rows", [1, 50])
def test_one_class_or_one_row_gives_a_constant(n_rows, classifier, regressor, rng):
    X, queries = rng.random((n_rows, 2)), rng.random((5, 2))
    model = classifier().fit(X, ["only"] * n_rows)
    assert_array_equal(model.predict_proba(queries), np.ones((5, 1)))
    assert_array_equal(model.predict(queries), ["only"] * 5)
    assert_array_equal(model.feature_importances_, [0, 0])
    assert_array_equal(regressor().fit(X, [2.5] * n_rows).predict(queries), [2.5] * 5)


@pytest.mark.parametrize("labels", [["pear", "apple", "fig"], [True, False], [70, -3, 10**12], [9.0, 2.0]], ids=str)
def test_columns_follow_the_sorted_labels_when_the_majority_comes_first(labels, classifier, rng):
    group = np.repeat(range(len(labels)), [120, 40, 20][: len(labels)])
    X, y = column(group + rng.normal(scale=0.3, size=len(group))), np.array(labels)[group]
    model = classifier(min_samples_leaf=5).fit(X, y)
    shares, predictions = model.predict_proba(X), model.predict(X)
    assert model.classes_.tolist() == sorted(labels) and predictions.dtype == y.dtype
    assert_allclose(shares.sum(axis=1), 1)
    assert_array_equal(predictions, model.classes_[shares.argmax(axis=1)])
    assert model.predict(column(range(len(labels)))).tolist() == labels


def thousand_classes(rng):
    y = np.arange(4000) % 1000
    return np.column_stack([y + rng.random(4000), rng.random(4000)]), y


def test_a_thousand_classes_make_a_model_of_ordinary_size(classifier, rng):
    X, y = thousand_classes(rng)
    model = classifier(3, max_features=2, criterion="entropy").fit(X, y)
    assert model.score(X[:500], y[:500]) > 0.85
    assert len(pickle.dumps(model)) < 40 * model.forest_.n_nodes


def test_a_thousand_classes_train_in_less_than_a_byte_per_node_and_class(rng):
    X, y = thousand_classes(rng)
    model = RandomForestClassifier(8, random_state=0, n_jobs=1, device="cpu").fit(X, y)
    assert peak_bytes(model.fit, X, y) < 1000 * model.forest_.n_nodes


def peak_bytes(function, *arguments):
    tracemalloc.start()
    try:
        function(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.huge
def test_a_table_of_more_than_two_to_the_31_bytes_is_right_to_its_end(classifier, rng):
    X = np.zeros((1_100_000, 2000), np.uint8)
    X[:, -20:] = rng.integers(256, size=(len(X), 20), dtype=np.uint8)
    X[-20_000:, -1], X[:-20_000, -1] = 255, X[:-20_000, -1] // 2
    y, model = X[:, -1] == 255, classifier(2, n_jobs=2)
    assert peak_bytes(model.fit, X, y) < 1.5 * X.nbytes
    assert_array_equal(model.predict(X)[-40_000:], y[-40_000:])


@pytest.mark.parametrize("max_features", [1, 2])
def test_identical_columns_are_equally_important(max_features, classifier, rng):
    x = rng.random(40)
    model = classifier(1000, max_features=max_features).fit(np.column_stack([x, x]), x + rng.random(40) > 1)
    assert model.feature_importances_.max() < 1.2 * model.feature_importances_.min()


def test_features_are_drawn_equally_often(classifier):
    """The best feature wins where it is drawn. Ten copies of one leave the choice to the order alone."""
    y = np.arange(8) % 2
    copies = np.tile(column(y), 10)
    model = classifier(1000, max_features=5, bootstrap=False)
    assert np.abs(np.bincount(roots(model.fit(copies, y))["feature"]) - 100).max() < 4 * np.sqrt(1000 * 0.1 * 0.9)
    for best in 0, 4, 9:
        X = copies.copy()
        X[0, np.arange(10) != best] = 1
        assert abs(np.count_nonzero(roots(model.fit(X, y))["feature"] == best) - 500) < 4 * np.sqrt(1000 / 4)


@pytest.mark.heavy
def test_out_of_bag_accuracy_on_random_labels_is_chance(classifier, rng):
    model = classifier(100, oob_score=True).fit(rng.random((2000, 5)), rng.permutation(2000) % 2)
    assert model.oob_score_ == pytest.approx(0.5, abs=0.04)


def test_swapped_columns_are_refused_by_name(regressor, rng):
    frame = pd.DataFrame(rng.random((20, 3)), columns=["age", "height", "weight"])
    model = regressor().fit(frame, frame["age"])
    with pytest.raises(ValueError, match=r"same order.*\n- weight is where height was\n- height is where weight was"):
        model.predict(frame[["age", "weight", "height"]])


@pytest.mark.skipif(not hasattr(psutil, "heap_info"), reason="psutil cannot read this C library's heap")
def test_fitting_in_a_loop_leaks_neither_memory_nor_threads(regressor, rng):
    """Resident memory is no measure: Linux adds megabytes to that of an idle process, when it merges huge pages."""
    X, y = rng.random((60, 200)), rng.random(60)
    model = regressor(3, max_depth=3, n_jobs=2)
    expected = model.fit(X, y).predict(X)

    def use_after(n_fits):
        for _ in range(n_fits):
            assert_array_equal(model.fit(X, y).predict(X), expected)
        gc.collect()
        heap = psutil.heap_info()
        return tracemalloc.get_traced_memory()[0], heap.heap_used + heap.mmap_used

    n_threads, n_fits = threading.active_count(), 20
    tracemalloc.start()
    try:
        uses = [use_after(n_fits) for _ in range(10)]
    finally:
        tracemalloc.stop()
    traced, allocated = np.median(np.diff(uses, axis=0), axis=0) / n_fits  # a leak shows in every round
    assert traced < 2000 and allocated < 5000
    assert threading.active_count() <= n_threads


def hourly_series(rng):
    hour = np.arange(17_000)
    return column(hour), np.sin(2 * np.pi * hour / 24) + rng.normal(scale=0.3, size=len(hour))


def prices_in_cities(rng):
    city, offsets = rng.integers(20, size=20_000), rng.normal(scale=0.05, size=(20_000, 2))
    prices = np.sin(60 * offsets[:, 0] + city) + np.cos(60 * offsets[:, 1]) + rng.normal(scale=0.2, size=len(city))
    return (rng.uniform(-60, 60, (20, 2))[city] + offsets).astype(np.float32), prices


def repeated_ids(rng):
    ids = rng.integers(2000, size=20_000)
    return column(ids), rng.normal(size=2000)[ids] + rng.normal(scale=0.3, size=len(ids))


@pytest.mark.heavy
@pytest.mark.parametrize("problem", [hourly_series, prices_in_cities, repeated_ids])
def test_fine_structure_is_learnt_as_well_as_by_exact_splits(problem, regressor, rng):
    X, y = problem(rng)
    order = rng.permutation(len(y))
    exact = held_out_score(ensemble.RandomForestRegressor(20, random_state=0), X[order], y[order])
    assert exact > 0.5
    assert held_out_score(regressor(20), X[order], y[order]) > exact - 0.02
