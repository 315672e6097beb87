"""Forests of trees from several fits: warm starts on other data, and assignment to `estimators_`."""

import copy
import gc
import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import gpuforest
from gpuforest import (
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    RandomForestClassifier,
    RandomForestQuantileRegressor,
    RandomForestRegressor,
)
from gpuforest.data.partitions import join_parts, outline
from gpuforest.estimators.parameters import read_settings


def make(estimator=RandomForestClassifier, n_estimators=4, **parameters):
    return estimator(n_estimators, **{"random_state": 0, "device": "cpu", "max_depth": 4, **parameters})


def batch(seed, labels=(0, 1), n_rows=120):
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 3)).astype(np.float32)
    places = ((X[:, 0] + rng.normal(0, 0.2, n_rows)).clip(0, 0.999) * len(labels)).astype(int)
    return X, np.array(labels)[places]


def towns(seed, levels, n_rows=400):
    """Each level has an effect of its own, which is the same in every batch."""
    rng = np.random.default_rng(seed)
    numbers = rng.choice(levels, n_rows)
    frame = pd.DataFrame({"town": [f"t{number}" for number in numbers], "noise": rng.random(n_rows)})
    return frame, np.sin(numbers * 12.9898) * 3


def shares_among(classes, shares, own_classes):
    spread = np.zeros((len(shares), len(classes)))
    spread[:, np.searchsorted(classes, own_classes)] = shares
    return spread


@pytest.fixture
def survives(tmp_path):
    def check(model, X):
        model.save(tmp_path / "model.gpf")
        method = "predict_proba" if hasattr(model, "classes_") else "predict"
        for again in gpuforest.load(tmp_path / "model.gpf"), pickle.loads(pickle.dumps(model)):
            assert joblib.hash(getattr(again, method)(X)) == joblib.hash(getattr(model, method)(X))
            assert_array_equal(again.estimators_samples_[-1], model.estimators_samples_[-1])
        assert model.feature_importances_.sum() == pytest.approx(1)
        assert str(model.describe())

    return check


def test_new_trees_are_those_of_a_fit_on_the_new_rows(device, survives):
    first, second = batch(0), batch(1, n_rows=90)
    model = make(RandomForestRegressor, 2, warm_start=True, device=device).fit(*first)
    before = model.predict(first[0])
    model.set_params(n_estimators=5).fit(*second)
    alone = make(RandomForestRegressor, 5).fit(*second)
    added = sum(tree.predict(first[0]) for tree in alone.estimators_[2:])
    assert_allclose(model.predict(first[0]), (2 * before + added) / 5)
    assert [len(rows) for rows in model.estimators_samples_] == [120, 120, 90, 90, 90]
    assert_array_equal(model.estimators_samples_[4], alone.estimators_samples_[4])
    survives(model, first[0])


@pytest.mark.parametrize(
    ("earlier", "later"),
    [("ab", "ab"), ("b", "a"), ("bd", "abc"), ("acd", "bc"), ("bcd", "abe"), ("c", "abd"), ("ab", "b")],
)
def test_batches_may_have_other_classes(earlier, later, device, survives):
    first, second = batch(0, list(earlier)), batch(1, list(later))
    model = make(warm_start=True, device=device).fit(*first).set_params(n_estimators=8).fit(*second)
    classes, X = sorted({*earlier, *later}), batch(2)[0]
    old = shares_among(classes, make().fit(*first).predict_proba(X), list(earlier))
    new = np.mean([tree.predict_proba(X) for tree in make(n_estimators=8).fit(*second).estimators_[4:]], axis=0)
    expected = (old + shares_among(classes, new, list(later))) / 2
    assert model.classes_.tolist() == classes and model.n_classes_ == len(classes)
    assert_allclose(model.predict_proba(X), expected, atol=1e-12)
    assert_allclose(model.predict_proba(X[:1]), expected[:1], atol=1e-12)
    assert_allclose(model.to_sklearn().predict_proba(X), expected, atol=1e-12)
    if len(earlier) > 1:
        survives(model, X)


def test_several_outputs_may_gain_classes(survives):
    (X, y), (other_X, other_y) = batch(0, (1, 3)), batch(1, (0, 1, 2))
    first = make().fit(X, np.c_[y, y > 1])
    second = make().fit(other_X, np.c_[other_y, other_y + 5])
    model = copy.deepcopy(first)
    model.estimators_ += second.estimators_
    for output, classes in enumerate([[0, 1, 2, 3], [0, 1, 5, 6, 7]]):
        parts = [shares_among(classes, m.predict_proba(X)[output], m.classes_[output]) for m in (first, second)]
        assert_allclose(model.predict_proba(X)[output], np.mean(parts, axis=0), atol=1e-12)
    survives(model, X)


def test_other_class_weights_apply_to_the_new_trees():
    X, y = batch(0)
    model = make(warm_start=True).fit(X, y).set_params(n_estimators=8, class_weight={0: 1, 1: 0}).fit(X, y)
    assert_allclose(model.predict_proba(X)[:, 1], make().fit(X, y).predict_proba(X)[:, 1] / 2)


def test_out_of_bag_figures_are_refused_from_then_on():
    first, second = batch(0), batch(1)
    model = make(n_estimators=30, warm_start=True, oob_score=True).fit(*first)
    model.set_params(n_estimators=32, oob_score=False).fit(*second)
    assert not hasattr(model, "oob_score_") and "grown on different data" in str(model.describe())
    for data in first, second:
        with pytest.raises(ValueError, match="different data"):
            model.oob_curve(*data)
        with pytest.raises(ValueError, match="Set oob_score=False"):
            model.set_params(n_estimators=34, oob_score=True).fit(*data)


def test_weighted_trees_keep_the_accuracy_that_they_had_on_their_own_rows(survives):
    first, second = batch(0), batch(1)
    model = make(voting="weighted", warm_start=True).fit(*first).set_params(n_estimators=8).fit(*second)
    old, new = make(voting="weighted").fit(*first), make(n_estimators=8, voting="weighted").fit(*second)
    assert_array_equal(model.forest_.tree_weights, [*old.forest_.tree_weights, *new.forest_.tree_weights[4:]])
    survives(model, first[0])
    with pytest.raises(ValueError, match="accuracy is unknown"):
        make(voting="hard", warm_start=True).fit(*first).set_params(n_estimators=8, voting="weighted").fit(*second)


@pytest.mark.parametrize(("earlier", "later"), [(range(6), range(3, 12)), (range(80), range(40, 130))], ids=str)
def test_new_trees_learn_new_levels_and_the_others_vote_as_they_did(earlier, later, device, survives):
    first, second, (X, y) = towns(0, earlier, 900), towns(1, later, 900), towns(2, later)
    model = make(RandomForestRegressor, max_depth=None, warm_start=True, device=device).fit(*first)
    before = model.predict(X)
    model.set_params(n_estimators=8).fit(*second)
    survives(model, X)
    old, new = copy.copy(model), copy.copy(model)
    old.estimators_, new.estimators_ = model.estimators_[:4], model.estimators_[4:]
    assert_array_equal(old.predict(X), before)
    assert new.score(X, y) > 0.9
    on_cpu = make(RandomForestRegressor, max_depth=None, warm_start=True).fit(*first)
    assert_array_equal(on_cpu.set_params(n_estimators=8).fit(*second).predict(X), model.predict(X))


@pytest.mark.parametrize(("earlier", "later"), [(range(6), range(3, 12)), (range(80), range(40, 130))], ids=str)
def test_a_batch_in_parts_gives_the_same_trees(earlier, later):
    X, y = towns(1, later)
    whole = make(RandomForestRegressor, warm_start=True).fit(*towns(0, earlier, 900)).set_params(n_estimators=6)
    parted = copy.copy(whole)
    parts = [X[:150], X[150:]]
    parted._fit(read_settings(parted, "best"), join_parts(parts, list(map(outline, parts))), y, None)
    assert_array_equal(parted.predict(X), whole.fit(X, y).predict(X))


def test_rows_that_recur_do_not_tell_new_trees_their_target():
    """The target is noise. With the first fit's means, shallow trees would gain much by splitting on them."""
    rng = np.random.default_rng(0)
    X, y = towns(0, range(500), 1500)[0], rng.normal(size=1500)
    model = make(RandomForestRegressor, 1, max_depth=2, warm_start=True).fit(X, y)
    order = rng.permutation(1500)
    model.set_params(n_estimators=11).fit(X.iloc[order], y[order])
    model.estimators_ = model.estimators_[1:]
    assert model.predict(towns(1, range(500))[0]).std() < 0.12


def test_levels_that_find_no_room_are_reported():
    model = make(RandomForestRegressor, warm_start=True).fit(*towns(0, range(60)))
    with pytest.warns(UserWarning, match="'town'.*sets of at most 64"):
        model.set_params(n_estimators=5).fit(*towns(1, range(70), 900))
    sizes = pd.DataFrame({"size": pd.Categorical(["s", "m"] * 5, ["s", "m"], ordered=True)})
    model = make(RandomForestRegressor, warm_start=True).fit(sizes, np.arange(10))
    sizes = pd.DataFrame({"size": pd.Categorical(["xs", "m"] * 5, ["xs", "s", "m"], ordered=True)})
    with pytest.raises(ValueError, match="new level 'xs', which has no place in the order"):
        model.set_params(n_estimators=5).fit(sizes, np.arange(10))


def test_a_column_that_is_fine_in_one_batch_keeps_its_structure(survives):
    fine, y = 1e9 + np.arange(40.0)[:, None] / 8, np.arange(40.0)
    model = make(RandomForestRegressor, 1, max_depth=None, bootstrap=False, warm_start=True)
    model.fit(y[:, None], np.zeros(40)).set_params(n_estimators=2).fit(fine, y)
    assert_array_equal(model.predict(fine), y / 2)
    survives(model, fine)
    with pytest.raises(gpuforest.ExportError, match="float32"):
        model.to_sklearn()


def test_constraints_hold_over_batches(survives):
    model = make(RandomForestRegressor, monotonic_cst=[1, 0, 0], warm_start=True).fit(*batch(0))
    model.set_params(n_estimators=8).fit(*batch(1))
    line = np.c_[np.linspace(0, 1, 50), np.full((50, 2), 0.5)]
    assert (np.diff(model.predict(line)) >= 0).all()
    survives(model, line)


@pytest.mark.parametrize(
    ("change", "labels", "words"),
    [
        ({"criterion": "entropy"}, (0, 1), "criterion must be that of the first fit"),
        ({"categorical_features": [1]}, (0, 1), "read as numbers"),
        ({}, ("a", "b"), "text for labels"),
    ],
)
def test_what_cannot_be_added_is_refused(change, labels, words):
    model = make(warm_start=True).fit(*batch(0)).set_params(n_estimators=5, **change)
    with pytest.raises(ValueError, match=words):
        model.fit(*batch(1, labels))
    assert len(model) == 4


def test_without_more_trees_other_data_changes_nothing():
    X, y = batch(0)
    model = make(warm_start=True).fit(X, y)
    for other in y + 5, np.c_[y, y]:
        with pytest.warns(UserWarning, match="does not fit new trees"):
            model.fit(X, other)
        assert_array_equal(model.predict(X), make().fit(X, y).predict(X))


def test_a_quantile_forest_keeps_its_table_and_trees():
    model = make(RandomForestQuantileRegressor, min_samples_leaf=3, warm_start=True).fit(*batch(0))
    with pytest.raises(ValueError, match="one table's targets"):
        model.set_params(n_estimators=5).fit(*batch(1))
    with pytest.raises(ValueError, match="cannot be replaced"):
        model.estimators_ = []


def test_the_first_trees_are_a_smaller_forest(survives):
    X, y = batch(0, (0, 1, 2))
    model, smaller = make(n_estimators=40, oob_score=True).fit(X, y), make(n_estimators=25).fit(X, y)
    model.predict(X[:1])
    model.estimators_ = model.estimators_[:25]
    assert_array_equal(model.predict_proba(X[:1]), smaller.predict_proba(X[:1]))
    assert_array_equal(model.oob_curve(X, y)[0], smaller.oob_curve(X, y)[0])
    assert len(model) == 25 and not hasattr(model, "oob_score_")
    survives(model, X)


@pytest.mark.parametrize(
    "change",
    [
        lambda trees, more: trees.extend(more),
        lambda trees, more: trees.append(more[1]),
        lambda trees, more: trees.insert(1, more[0]),
        lambda trees, more: trees.pop(0),
        lambda trees, more: trees.remove(trees[2]),
        lambda trees, more: trees.reverse(),
        lambda trees, more: trees.__setitem__(slice(2), more[:3]),
    ],
)
def test_estimators_change_as_a_list_does(change):
    X = batch(2)[0]
    model, other = make().fit(*batch(0)), make(ExtraTreesClassifier).fit(*batch(1))
    expected = list(model.estimators_)
    change(expected, list(other.estimators_))
    change(model.estimators_, other.estimators_)
    assert_allclose(model.predict_proba(X), np.mean([tree.predict_proba(X) for tree in expected], axis=0))
    assert [tree.tree_.node_count for tree in model] == [tree.tree_.node_count for tree in expected]


def test_trees_outlive_their_forests_and_fill_an_unfitted_one(survives):
    X, y = batch(0)
    trees = [tree for seed in range(3) for tree in make(RandomForestRegressor).fit(*batch(seed))]
    trees.append(DecisionTreeRegressor(max_depth=2).fit(X, y))
    gc.collect()
    model = RandomForestRegressor()
    model.estimators_ = trees
    assert_allclose(model.predict(X), np.mean([tree.predict(X) for tree in trees], axis=0))
    survives(model, X)


def test_two_forests_may_code_their_levels_differently(survives):
    first = make(RandomForestRegressor).fit(*towns(0, range(8)))
    second = make(RandomForestRegressor).fit(*towns(1, range(4, 14)))
    X = towns(2, range(15))[0]
    expected = (first.predict(X) + second.predict(X)) / 2
    first.estimators_ += second.estimators_
    assert_allclose(first.predict(X), expected)
    survives(first, X)


def test_levels_with_means_among_many_classes_are_recoded(survives):
    (X, y), (other_X, other_y) = towns(0, range(12)), towns(1, range(2, 15))
    first, second = make().fit(X, (y * 9).astype(int)), make().fit(other_X, (other_y * 9).astype(int))
    assert first.forest_.means and second.forest_.means
    model = clone(first)
    model.estimators_ = first.estimators_ + second.estimators_
    parts = [shares_among(model.classes_, m.predict_proba(other_X), m.classes_) for m in (first, second)]
    assert_allclose(model.predict_proba(other_X), np.mean(parts, axis=0), atol=1e-12)
    survives(model, X)


def test_a_window_of_trees_never_repeats_one():
    model = make(warm_start=True).fit(*batch(0))
    model.estimators_ = model.estimators_[2:]
    model.fit(*batch(0))
    assert len({rows.tobytes() for rows in model.estimators_samples_}) == 4


def test_trees_that_do_not_belong_are_refused():
    X, y = batch(0)
    model = make().fit(X, y)
    edited = make().fit(X, y)[0]
    edited.tree_.threshold[0] = 0
    named = [make().fit(pd.DataFrame(X, columns=list(names)), y).estimators_ for names in ("abc", "cba")]
    many = [make().fit(towns(seed, range(90))[0], np.arange(400) % 2).estimators_ for seed in (0, 1)]
    for trees, words in [
        ([], "at least one tree"),
        (model.to_sklearn().estimators_, "not copies of them"),
        ([edited], "was edited"),
        (make(RandomForestRegressor).fit(X, y).estimators_, "the other task"),
        (model.estimators_ + make().fit(X[:, :2], y).estimators_, "the number of columns"),
        (model.estimators_ + make(voting="hard").fit(X, y).estimators_, "voting"),
        (named[0] + named[1], "other columns"),
        (many[0] + many[1], "warm_start=True"),
    ]:
        with pytest.raises((TypeError, ValueError), match=words):
            model.estimators_ = trees
    assert_array_equal(model.predict_proba(X), make().fit(X, y).predict_proba(X))


def test_a_file_whose_trees_come_from_an_unknown_fit_is_refused(tmp_path):
    model = make(warm_start=True).fit(*batch(0)).set_params(n_estimators=5).fit(*batch(1))
    model._history_["origin_of"][0] = 2
    model.save(tmp_path / "model.gpf")
    with pytest.raises(ValueError, match="unknown fit"):
        gpuforest.load(tmp_path / "model.gpf")


@pytest.mark.parametrize("name", ["regression", "monotonic"])
def test_a_model_of_format_1_takes_other_data(name, survives):
    model = gpuforest.load(Path(__file__).parents[1] / "models" / "format-1" / f"{name}.gpf")
    X = np.random.default_rng(0).random((60, model.n_features_in_))
    if hasattr(model, "feature_names_in_"):
        X = pd.DataFrame(X, columns=model.feature_names_in_)
    before, n_trees = model.predict(X), len(model)
    model.set_params(n_estimators=2 * n_trees, warm_start=True, oob_score=False).fit(X, np.ones_like(before))
    assert_allclose(model.predict(X), (before + 1) / 2)
    survives(model, X)
