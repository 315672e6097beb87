"""The estimators keep scikit-learn's conventions, and its parameters keep their meanings."""

import copy
import pickle
import re

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets, ensemble, metrics
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gpuforest import RandomForestClassifier, RandomForestRegressor

both_estimators = pytest.mark.parametrize("estimator", [RandomForestClassifier, RandomForestRegressor])


def problem(estimator, n_rows=300, n_features=4):
    rng = np.random.default_rng(0)
    X = rng.integers(200, size=(n_rows, n_features)).astype(float)
    y = X[:, :2].sum(axis=1) + rng.normal(scale=30, size=n_rows)
    return X, np.digitize(y, [160, 240]) if estimator is RandomForestClassifier else y


def theirs(estimator):
    return getattr(ensemble, estimator.__name__)


def outputs(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


@pytest.mark.parametrize(
    ("estimator", "criterion"),
    [(RandomForestRegressor, "squared_error"), *[(RandomForestClassifier, c) for c in ("gini", "entropy", "log_loss")]],
)
@pytest.mark.parametrize(
    "limits",
    [
        {"max_depth": 1},
        {"max_depth": 3},
        {"min_samples_split": 90},
        {"min_samples_split": 0.301},
        {"min_samples_split": 1.0},
        {"min_samples_leaf": 25},
        {"min_samples_leaf": 0.101},
    ],
    ids=str,
)
def test_a_tree_with_nothing_left_to_chance_is_that_of_scikit_learn(estimator, criterion, limits, device):
    X, y = problem(estimator)
    X[::7, 0] = np.nan
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    options = {"criterion": criterion, "bootstrap": False, "max_features": None, "random_state": 0, **limits}
    ours = estimator(1, device=device, **options).fit(X, y, weights)
    reference = theirs(estimator)(1, **options).fit(X, y, weights)
    assert_allclose(outputs(ours, X), outputs(reference, X), atol=1e-9)
    assert_allclose(ours.feature_importances_, reference.feature_importances_, atol=1e-9)


@pytest.mark.parametrize("max_features", ["sqrt", "log2", None, 7, 1000, 0.001, 0.34, 1.0])
def test_max_features_draws_as_many_as_in_scikit_learn(max_features, device):
    X, y = problem(RandomForestRegressor, n_rows=60, n_features=35)
    reference = ensemble.RandomForestRegressor(1, max_features=max_features).fit(X, y).estimators_[0].max_features_

    def grow(value):
        return joblib.hash(
            RandomForestRegressor(3, max_features=value, random_state=0, device=device).fit(X, y).forest_
        )

    assert grow(max_features) == grow(reference) != grow(2)


@pytest.mark.parametrize("max_samples", [None, 40, 1000, 0.333, 1.0, 2.5])
@pytest.mark.parametrize("weight", [None, 3.0, 0.37])
def test_max_samples_draws_as_many_as_in_scikit_learn(max_samples, weight, device):
    X, y = problem(RandomForestRegressor)
    weights = weight and weight * (1 + np.arange(len(y)) % 2)
    ours = RandomForestRegressor(1, max_depth=1, max_samples=max_samples, device=device).fit(X, y, weights)
    reference = ensemble.RandomForestRegressor(1, max_depth=1, max_samples=max_samples).fit(X, y, weights)
    assert ours.forest_.trees.leaf_weights.sum() == len(reference.estimators_samples_[0])


def test_weights_are_the_odds_of_being_drawn(device):
    X, weights = np.arange(4)[:, None], np.array([0.1, 0.2, 0.3, 0.4])
    model = RandomForestRegressor(1, max_samples=10_000, random_state=0, device=device).fit(X, X[:, 0], weights)
    assert_allclose(model.forest_.trees.leaf_weights, 10_000 * weights, atol=200)


@both_estimators
def test_without_the_bootstrap_whole_weights_are_repeats(estimator, device):
    X, y = problem(estimator)
    repeats = np.random.default_rng(1).integers(4, size=len(y))
    model = estimator(3, bootstrap=False, max_depth=4, random_state=0, device=device)
    repeated = clone(model).fit(X.repeat(repeats, axis=0), y.repeat(repeats))
    assert_allclose(outputs(model.fit(X, y, repeats), X), outputs(repeated, X), atol=1e-9)


@both_estimators
def test_oob_score_may_be_a_metric_as_in_scikit_learn(estimator):
    X, y = problem(estimator)
    model = estimator(40, oob_score=metrics.mean_absolute_error, random_state=0, device="cpu").fit(X, y)
    predictions = model.oob_decision_function_.argmax(axis=1) if is_classifier(model) else model.oob_prediction_
    assert model.oob_score_ == metrics.mean_absolute_error(y, predictions)


@both_estimators
def test_random_state_is_a_seed_a_generator_or_none(estimator, device):
    def grow(random_state):
        return joblib.hash(estimator(2, random_state=random_state, device=device).fit(*problem(estimator)).forest_)

    generator = np.random.RandomState(5)
    assert grow(5) == grow(np.int64(5)) == grow(generator) != grow(generator)
    assert grow(5) != grow(6)
    assert grow(None) != grow(None)


def test_more_trees_from_one_seed_begin_with_the_same_trees(device):
    X, y = problem(RandomForestRegressor)
    few, many = (RandomForestRegressor(n, random_state=0, device=device).fit(X, y).forest_ for n in (3, 8))
    assert_array_equal(few.trees.nodes, many.trees.nodes[: few.n_nodes])


@both_estimators
@pytest.mark.parametrize("duplicate", [lambda model: pickle.loads(pickle.dumps(model)), copy.deepcopy])
def test_a_copy_predicts_the_same_on_the_cpu(estimator, duplicate, device):
    X, y = problem(estimator)
    model = estimator(5, min_samples_leaf=3, random_state=0, device=device).fit(X, y)
    expected = outputs(model, X)
    twin = duplicate(model)
    assert all(type(array) is np.ndarray for array in twin.forest_.trees)
    assert_array_equal(outputs(twin, X), expected)
    assert_array_equal(outputs(twin.set_params(device="cpu"), X), expected)
    assert_array_equal(twin.feature_importances_, model.feature_importances_)


def test_a_pickle_holds_no_copy_from_a_device(device):
    X, y = problem(RandomForestRegressor)
    model = RandomForestRegressor(5, device=device).fit(X, y)
    before = pickle.dumps(model)
    model.predict(X)
    assert pickle.dumps(model) == before


@both_estimators
def test_a_model_predicts_from_a_read_only_memory_map(estimator, tmp_path, device):
    X, y = problem(estimator)
    model = estimator(5, min_samples_leaf=3, device=device).fit(X, y)
    joblib.dump(model, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    assert_array_equal(outputs(mapped, X), outputs(model, X))
    assert_array_equal(mapped.feature_importances_, model.feature_importances_)


def test_a_model_from_a_newer_version_is_refused():
    forest = RandomForestRegressor(1, device="cpu").fit([[0], [1]], [0, 1]).forest_
    state = forest.__getstate__()
    with pytest.raises(ValueError, match=r"newer gpuforest.*Upgrade"):
        forest.__setstate__(state | {"format": state["format"] + 1})


@both_estimators
def test_a_refit_leaves_nothing_of_the_first_fit(estimator, device):
    X, y = problem(estimator)
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = estimator(30, oob_score=True, random_state=0, device=device).fit(frame, y)
    assert {"oob_score_", "feature_names_in_"} <= set(vars(model))
    model.predict(frame)

    X, y = X[y > y.min(), :2], y[y > y.min()]
    model.set_params(oob_score=False, n_estimators=3).fit(X, y)
    fresh = clone(model).fit(X, y)
    assert set(vars(model)) == set(vars(fresh))
    assert_array_equal(outputs(model, X), outputs(fresh, X))


def test_the_device_is_reported(device):
    model = RandomForestRegressor(1, device=device).fit([[0], [1]], [0, 1])
    assert re.fullmatch("cpu" if device == "cpu" else r"cuda:\d+", model.device_)
    assert model.device_reason_ == f"device={device!r} was asked for"


def test_auto_keeps_a_small_job_on_the_cpu():
    model = RandomForestRegressor(1).fit([[0], [1]], [0, 1])
    assert model.device_ == "cpu" and "too small" in model.device_reason_


def test_verbose_reports_each_stage_on_stderr(capsys, device):
    X, y = problem(RandomForestRegressor)
    model = RandomForestRegressor(40, oob_score=True, random_state=0, device=device).fit(X, y)
    assert capsys.readouterr() == ("", "")

    model.set_params(verbose=1).fit(X, y)
    out, error = capsys.readouterr()
    lines = error.splitlines()
    assert not out and len(lines) <= 12 and all(line.startswith(f"[gpuforest, {model.device_}, ") for line in lines)
    assert lines[0].endswith("binned 300 rows x 4 columns")
    assert lines[-2].endswith("grew 40 of 40 trees") and lines[-1].endswith("out of bag")


def test_a_grid_search_over_a_pipeline_finds_the_deeper_forest(device):
    pipeline = make_pipeline(StandardScaler(), RandomForestClassifier(10, random_state=0, device=device))
    grid = {"randomforestclassifier__max_depth": np.array([1, 8])}
    X, y = datasets.load_digits(return_X_y=True)
    search = GridSearchCV(pipeline, grid, cv=2, scoring="roc_auc_ovr", error_score="raise").fit(X[:600], y[:600])
    assert search.best_params_ == {"randomforestclassifier__max_depth": 8} and search.best_score_ > 0.9


def test_a_fit_keeps_the_attributes_of_a_subclass():
    class Centred(RandomForestRegressor):
        def fit(self, X, y):
            self.mean_ = np.mean(y)
            return super().fit(X, y - self.mean_)

    assert Centred(2, device="cpu").fit(np.eye(4), np.arange(4)).mean_ == 1.5


def test_numpy_integers_do_not_overflow_in_a_warm_start():
    X = np.arange(3000)[:, None]
    model = RandomForestRegressor(np.int16(2), warm_start=True, device="cpu").fit(X, X[:, 0])
    assert len(model.set_params(n_estimators=np.int16(30)).fit(X, X[:, 0])) == 30
