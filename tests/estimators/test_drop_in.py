"""A program written for scikit-learn's trees and forests runs on ours after a change of import."""

import inspect
import pickle
import re
import tracemalloc

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import datasets, ensemble, metrics, tree
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectFromModel
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpuforest import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from gpuforest.runtime.versions import SCIKIT_LEARN
from gpuforest_kernels.cpu.backend import CpuBackend

RANDOM_FORESTS = [RandomForestClassifier, RandomForestRegressor]
FORESTS = [*RANDOM_FORESTS, ExtraTreesClassifier, ExtraTreesRegressor]
TREES = [DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor]
OWN_DEFAULTS = {
    "categorical_features": None,
    "max_bins": 65535,
    "device": "auto",
    "n_jobs": None,
    "max_features_per_tree": None,
    "voting": "soft",
}

every_estimator = pytest.mark.parametrize("estimator", FORESTS + TREES)
random_forests = pytest.mark.parametrize("estimator", RANDOM_FORESTS)


def theirs(estimator):
    return getattr(tree if estimator in TREES else ensemble, estimator.__name__)


def make(estimator, **parameters):
    size = {} if estimator in TREES else {"n_estimators": 5}
    return estimator(**{"random_state": 0, "device": "cpu", **size, **parameters})


def problem(estimator, n_rows=300, n_classes=3, n_outputs=1):
    """y rises with column 0 and falls with column 1. The other two are noise."""
    rng = np.random.default_rng(0)
    X = rng.integers(100, size=(n_rows, 4)).astype(float)
    y = X[:, :1] - X[:, 1:2] + rng.normal(200, 20, (n_rows, n_outputs))
    y = np.digitize(y, [210, 240][: n_classes - 1]) if is_classifier(estimator()) else y
    return X, y if n_outputs > 1 else y[:, 0]


def outputs(model, X):
    predictions = model.predict_proba(X) if is_classifier(model) else model.predict(X)
    return np.hstack(predictions) if isinstance(predictions, list) else predictions


def expected_failures(model):
    reason = "With the bootstrap, weights are odds and not repeats. scikit-learn's forests fail this too."
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(names if type(model) in RANDOM_FORESTS else [], reason)


@parametrize_with_checks(
    [make(estimator, random_state=None) for estimator in FORESTS + TREES], expected_failed_checks=expected_failures
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@random_forests
def test_the_namesake_fails_each_check_that_we_are_excused_from(estimator):
    for name in expected_failures(estimator()):
        with pytest.raises(AssertionError, match="not equivalent"):
            getattr(inspect.getmodule(parametrize_with_checks), name)(estimator.__name__, theirs(estimator)(5))


@every_estimator
def test_parameters_and_defaults(estimator):
    ours, reference = estimator().get_params(), theirs(estimator)().get_params()
    assert reference.items() <= ours.items()
    assert ours.items() - reference.items() <= OWN_DEFAULTS.items()

    def positional(cls):
        return [name for name, one in inspect.signature(cls).parameters.items() if one.kind != one.KEYWORD_ONLY]

    assert positional(estimator) == positional(theirs(estimator))


@every_estimator
def test_tags(estimator):
    expected = get_tags(theirs(estimator)())
    if sklearn.__version__ == "1.6.0":  # which takes sparse input too, but does not say so
        expected.input_tags.sparse = True
    assert get_tags(estimator()) == expected


def fit_both(estimator, n_outputs=1):
    X, y = problem(estimator, n_rows=60, n_classes=2, n_outputs=n_outputs)
    X = pd.DataFrame(X, columns=list("abcd"))
    options = {} if estimator in TREES else {"n_estimators": 30, "bootstrap": True, "oob_score": True}
    return X, make(estimator, **options).fit(X, y), theirs(estimator)(random_state=0, **options).fit(X, y)


@every_estimator
def test_every_public_attribute_exists(estimator):
    _, ours, reference = fit_both(estimator)
    names = [name for name in dir(reference) if not name.startswith("_") and hasattr(reference, name)]
    assert [name for name in names if not hasattr(ours, name)] == []


@every_estimator
def test_methods_take_the_same_arguments(estimator):
    def arguments(cls, name):
        return {(name, one.name, one.default) for one in inspect.signature(getattr(cls, name)).parameters.values()}

    methods = [name for name, _ in inspect.getmembers(theirs(estimator), inspect.isfunction) if name[0] != "_"]
    absent = [
        arguments(theirs(estimator), name) - arguments(estimator, name) for name in methods if hasattr(estimator, name)
    ]
    assert set().union(*absent) == set()


@every_estimator
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_attributes_and_results_have_the_same_shapes(estimator, n_outputs):
    X, ours, reference = fit_both(estimator, n_outputs)
    for name in "classes_", "n_classes_", "n_outputs_", "n_features_in_", "feature_names_in_", "max_features_":
        if hasattr(reference, name):
            assert_array_equal(getattr(ours, name), getattr(reference, name), name)
    for name in "oob_score_", "oob_prediction_", "oob_decision_function_", "feature_importances_":
        assert np.shape(getattr(ours, name, [])) == np.shape(getattr(reference, name, [])), name
    for name in "predict", "predict_proba", "apply":
        if hasattr(reference, name):
            actual, expected = getattr(ours, name)(X), getattr(reference, name)(X)
            assert type(actual) is type(expected), name
            assert (np.shape(actual), actual[0].dtype) == (np.shape(expected), expected[0].dtype), name


@pytest.mark.parametrize(
    ("estimator", "n_classes", "n_outputs", "options"),
    [
        (DecisionTreeRegressor, 0, 1, {"criterion": "poisson"}),
        (DecisionTreeRegressor, 0, 2, {"criterion": "poisson"}),
        (DecisionTreeRegressor, 0, 3, {}),
        (DecisionTreeRegressor, 0, 1, {"min_weight_fraction_leaf": 0.08}),
        (DecisionTreeRegressor, 0, 1, {"monotonic_cst": [1, 0, -1, 0]}),
        (DecisionTreeClassifier, 2, 1, {"monotonic_cst": [1, 0, -1, 0]}),
        (DecisionTreeClassifier, 3, 2, {}),
        (DecisionTreeClassifier, 3, 2, {"criterion": "entropy"}),
        (DecisionTreeClassifier, 3, 1, {"class_weight": "balanced"}),
        (DecisionTreeClassifier, 3, 1, {"class_weight": {0: 0.3, 2: 4}}),
        (DecisionTreeClassifier, 3, 2, {"class_weight": [{0: 0.3, 1: 1, 2: 4}, {0: 1, 1: 2, 2: 1}]}),
        (RandomForestClassifier, 3, 1, {"class_weight": "balanced"}),
        (RandomForestClassifier, 3, 2, {"class_weight": "balanced_subsample"}),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_a_tree_with_nothing_left_to_chance_is_that_of_scikit_learn(estimator, n_classes, n_outputs, options):
    X, y = problem(estimator, 600, n_classes, n_outputs)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    options = {"max_depth": 5, "min_samples_split": 60, "min_samples_leaf": 10, "random_state": 0, **options}
    if estimator in FORESTS and SCIKIT_LEARN < (1, 9):  # whose forests balance rows, where we always balance weights
        weights = None
    if estimator in FORESTS:
        options |= {"n_estimators": 1, "bootstrap": False, "max_features": None}
    ours, reference = make(estimator, **options).fit(X, y, weights), theirs(estimator)(**options).fit(X, y, weights)
    assert_allclose(outputs(ours, X), outputs(reference, X), atol=1e-9)
    assert_allclose(ours.feature_importances_, reference.feature_importances_, atol=1e-9)
    if estimator in TREES:
        # scikit-learn also splits pure nodes whose impurity rounds to just above zero.
        is_real = (reference.tree_.feature >= 0) & (reference.tree_.impurity > 1e-12)
        assert (ours.get_depth(), ours.get_n_leaves()) == (reference.get_depth(), is_real.sum() + 1)
        assert_array_equal(
            np.ravel(ours.decision_path(X).sum(axis=1)), reference.decision_path(X) @ is_real.astype(int) + 1
        )


def test_the_pruning_path_of_a_monotonic_tree_is_that_of_scikit_learn():
    X, y = problem(DecisionTreeRegressor, 600)
    options = {"monotonic_cst": [1, 0, 0, 0], "min_samples_leaf": 20, "random_state": 0}
    ours = make(DecisionTreeRegressor, **options).cost_complexity_pruning_path(X, y)
    reference = tree.DecisionTreeRegressor(**options).cost_complexity_pruning_path(X, y)
    assert_allclose(ours.ccp_alphas, reference.ccp_alphas)


@pytest.mark.parametrize("mean", [1e2, 1e4, 1e6, 1e8])
def test_poisson_finds_a_step_of_three_deviations_in_counts_of_any_size(mean):
    rng = np.random.default_rng(0)
    X = rng.integers(100, size=(500, 4))
    y = rng.poisson(mean + 3 * mean**0.5 * (X[:, 2] > 60))
    ours = make(DecisionTreeRegressor, criterion="poisson", max_depth=1).fit(X, y)
    reference = tree.DecisionTreeRegressor(criterion="poisson", max_depth=1).fit(X, y)
    assert_allclose(ours.predict(X), reference.predict(X), rtol=1e-12)


@random_forests
@pytest.mark.parametrize("seed", [int, np.random.RandomState])
def test_a_warm_start_gives_the_forest_of_one_fit(estimator, seed, device):
    X, y = problem(estimator, n_rows=50)
    options = {"oob_score": True, "max_depth": 4, "device": device}
    whole = make(estimator, n_estimators=100, random_state=seed(3), **options).fit(X, y)
    halves = make(estimator, n_estimators=50, random_state=seed(3), warm_start=True, **options).fit(X, y)
    halves.predict(X)
    halves.set_params(n_estimators=100).fit(X, y)
    assert joblib.hash(halves.forest_) == joblib.hash(whole.forest_)
    assert halves.oob_score_ == whole.oob_score_
    assert_array_equal(outputs(halves, X), outputs(whole, X))
    assert_array_equal(halves.estimators_samples_, whole.estimators_samples_)


@pytest.mark.parametrize(
    "options",
    [
        {"voting": "weighted"},
        {"class_weight": "balanced_subsample"},
        {"max_features_per_tree": 2},
        {"ccp_alpha": 0.01, "max_leaf_nodes": 9},
    ],
    ids=str,
)
def test_a_warm_start_after_a_pickle_keeps_each_option(options):
    X, y = problem(ExtraTreesClassifier)
    weights = np.arange(len(y)) % 3
    model = make(ExtraTreesClassifier, bootstrap=True, warm_start=True, **options).fit(X, y, weights)
    model = pickle.loads(pickle.dumps(model)).set_params(n_estimators=12).fit(X, y, weights)
    assert_array_equal(outputs(model, X), outputs(clone(model).fit(X, y, weights), X))


def changed(array, where, value):
    array = array.copy()
    array[where] = value
    return array


OTHER_DATA = {
    "fewer rows": lambda X, y, w: (X[1:], y[1:], w[1:]),
    "fewer columns": lambda X, y, w: (X[:, 1:], y, w),
    "shuffled rows": lambda X, y, w: (X[::-1], y[::-1], w[::-1]),
    "scaled X": lambda X, y, w: (2 * X, y, w),
    "one cell": lambda X, y, w: (changed(X, (1, 0), X[2, 0]), y, w),
    "other labels": lambda X, y, w: (X, y + 10, w),
    "shuffled y": lambda X, y, w: (X, y[::-1], w),
    "no weights": lambda X, y, w: (X, y, None),
    "shuffled weights": lambda X, y, w: (X, y, w[::-1]),
}


@random_forests
@pytest.mark.parametrize("change", OTHER_DATA)
def test_a_warm_start_on_other_data_refuses_an_out_of_bag_score_and_changes_nothing(estimator, change):
    data = *problem(estimator, n_rows=1500), np.linspace(1, 2, 1500)
    model = make(estimator, warm_start=True, max_depth=3, random_state=np.random.RandomState(0)).fit(*data)
    before = pickle.dumps(model.set_params(n_estimators=8, oob_score=True))
    with pytest.raises(ValueError, match=r"Set oob_score=False|is expecting 4 features"):
        model.fit(*OTHER_DATA[change](*data))
    assert pickle.dumps(model) == before


@random_forests
def test_a_warm_start_needs_more_trees(estimator):
    X, y = problem(estimator)
    model = make(estimator, warm_start=True, n_estimators=30).fit(X, y)
    with pytest.warns(UserWarning, match="does not fit new trees"):
        model.set_params(oob_score=True).fit(X, y)
    assert model.oob_score_ == clone(model).fit(X, y).oob_score_
    with pytest.raises(ValueError, match=r"n_estimators=4 must be larger or equal to len\(estimators_\)=30"):
        model.set_params(n_estimators=4).fit(X, y)


@random_forests
@pytest.mark.parametrize(("max_samples", "weighted"), [(None, False), (70, True)])
def test_a_row_is_out_of_bag_for_the_trees_whose_samples_lack_it(estimator, max_samples, weighted, device):
    X, y = problem(estimator, n_rows=100)
    weights = np.arange(len(y)) % 3 if weighted else np.ones(len(y))
    model = make(estimator, n_estimators=30, oob_score=True, max_samples=max_samples, device=device)
    model.fit(X, y, weights if weighted else None)
    counts = np.array([np.bincount(rows, minlength=len(y)) for rows in model.estimators_samples_])
    assert (counts.sum(axis=1) == (max_samples or len(y))).all() and not counts[:, weights == 0].any()

    votes = np.array([outputs(member, X) for member in model.estimators_])
    expected = [votes[counts[:, row] == 0, row].mean(axis=0) for row in range(len(y))]
    assert_allclose(model.oob_decision_function_ if is_classifier(model) else model.oob_prediction_, expected)


def test_without_the_bootstrap_each_tree_samples_every_row():
    X, y = problem(ExtraTreesRegressor)
    assert_array_equal(make(ExtraTreesRegressor).fit(X, y).estimators_samples_, [range(len(y))] * 5)


@pytest.mark.parametrize("estimator", [*RANDOM_FORESTS, *TREES])
def test_apply_and_decision_path_follow_the_splits(estimator, device):
    X, y = problem(estimator, n_rows=100)
    X[::9, 0] = np.nan
    model = make(estimator, device=device).fit(X, y)
    paths, starts = model.decision_path(X) if estimator in FORESTS else (model.decision_path(X), None)
    assert paths.format == "csr"
    leaves, expected, start = model.apply(X).reshape(len(X), -1), np.zeros(paths.shape), 0
    for index in range(leaves.shape[1]):
        nodes = (model.estimators_[index] if estimator in FORESTS else model).tree_
        for row, values in enumerate(X):
            node, expected[row, start] = 0, 1
            while nodes.children_left[node] >= 0:
                value = values[nodes.feature[node]]
                is_left = nodes.missing_go_to_left[node] if np.isnan(value) else value <= nodes.threshold[node]
                node = (nodes.children_left if is_left else nodes.children_right)[node]
                expected[row, start + node] = 1
            assert leaves[row, index] == node
        start += nodes.node_count
        assert starts is None or starts[index + 1] == start
    assert_array_equal(paths.toarray(), expected)


@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_predict_log_proba(n_outputs):
    X, y = problem(RandomForestClassifier, n_outputs=n_outputs)
    model = make(RandomForestClassifier).fit(X, y)
    assert np.isneginf(model.predict_log_proba(X)).any()
    assert_array_equal(model.predict_log_proba(X), np.log(model.predict_proba(X)))


def test_outputs_may_have_their_own_numbers_of_classes_out_of_bag():
    X, y = problem(RandomForestClassifier, n_outputs=2)
    y = np.array(["low", "middle", "high"])[np.minimum(y, [1, 2])]
    model = make(RandomForestClassifier, n_estimators=30, oob_score=True).fit(X, y)
    assert np.mean(model.predict(X) == y) > 0.95
    assert [shares.shape[1] for shares in model.predict_proba(X)] == [2, 3]
    assert_allclose(model.oob_decision_function_.sum(axis=1), 1)


@pytest.mark.parametrize("estimator", TREES)
def test_depth_and_leaves_of_a_stump_and_of_a_lone_root(estimator):
    for y, expected in ([0, 0], (0, 1)), ([0, 1], (1, 2)):
        model = make(estimator).fit([[0], [1]], y)
        assert (model.get_depth(), model.get_n_leaves()) == expected


@every_estimator
def test_use_before_fit(estimator):
    calls = [lambda model: model.apply([[0]]), lambda model: model.decision_path([[0]])]
    calls += [estimator.get_depth, estimator.get_n_leaves] if estimator in TREES else [len]
    for call in calls:
        with pytest.raises(NotFittedError):
            call(estimator())


@pytest.mark.parametrize(
    ("estimator", "options", "device"),
    [
        *[(estimator, {}, "cpu") for estimator in FORESTS + TREES],
        (RandomForestRegressor, {}, "cuda"),
        (RandomForestRegressor, {"criterion": "poisson"}, "cpu"),
        (RandomForestRegressor, {"max_leaf_nodes": 20, "ccp_alpha": 0.5}, "cpu"),
        (RandomForestClassifier, {"voting": "weighted"}, "cpu"),
    ],
    indirect=["device"],
)
@pytest.mark.parametrize("missing", [0, 0.1])
def test_predictions_are_monotonic_on_a_grid(estimator, options, missing, device):
    X, y = problem(estimator, n_classes=2)
    X[np.random.default_rng(1).random(X.shape) < missing] = np.nan
    axis = np.linspace(-5, 105, 12)
    grid = np.stack(np.meshgrid(*[axis] * 4, indexing="ij"), axis=-1)

    def worst_step(constraints):
        model = make(estimator, monotonic_cst=constraints, device=device, **options).fit(X, y)
        values = outputs(model, grid.reshape(-1, 4)).reshape(*grid.shape[:-1], -1)[..., -1]
        assert np.ptp(values) > 0.5
        return min(np.diff(values, axis=0).min(), -np.diff(values, axis=1).max())

    assert worst_step([1, -1, 0, 0]) >= 0 > worst_step(None)


@random_forests
@pytest.mark.parametrize("convert", [sparse.csr_array, sparse.csc_array, sparse.coo_array, sparse.csr_matrix])
def test_sparse_input_gives_the_dense_forest(estimator, convert, device):
    X, y = problem(estimator, n_rows=100)
    X = np.where(X % 3 == 0, X - 50, 0)
    X[::11, 1] = np.nan
    for weights in None, np.arange(len(y)) % 4:
        dense = make(estimator, n_estimators=3).fit(X, y, weights)
        model = make(estimator, n_estimators=3, device=device).fit(convert(X), y, weights)
        assert joblib.hash(model.forest_) == joblib.hash(dense.forest_)
        assert_array_equal(outputs(model, convert(X)), outputs(dense, X))
        assert_array_equal(model.apply(convert(X)), dense.apply(X))


def test_repeated_sparse_entries_add_up_and_the_input_is_left_alone():
    rng = np.random.default_rng(0)
    X = sparse.csr_array((rng.integers(3, size=600), rng.integers(4, size=600), np.arange(0, 601, 6)))
    y, before = rng.random(100), joblib.hash((X.data, X.indices, X.indptr))
    predictions = make(RandomForestRegressor).fit(X, y).predict(X)
    assert joblib.hash((X.data, X.indices, X.indptr)) == before
    assert_array_equal(predictions, make(RandomForestRegressor).fit(X.toarray(), y).predict(X.toarray()))


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_sparse_input_is_never_dense_whole(layout, monkeypatch):
    """The bins take a byte for each cell, and floats would take four or more. Blocks are scaled down with X."""
    monkeypatch.setattr(CpuBackend, "block_cells", 2**17)
    X = sparse.csr_array(np.random.default_rng(0).random((10_000, 400)) < 0.01).astype(np.float32)
    y = np.arange(X.shape[0]) % 2
    model = make(RandomForestClassifier, n_estimators=1, max_depth=2, n_jobs=1)
    model.fit(X, y).predict(X)  # compiling takes memory too
    X = X.asformat(layout)
    tracemalloc.start()
    try:
        model.fit(X, y).predict(X)
        assert tracemalloc.get_traced_memory()[1] < 3 * X.shape[0] * X.shape[1]
    finally:
        tracemalloc.stop()


def test_bins_that_cannot_fit_are_refused_before_any_cell_is_read(monkeypatch, device):
    monkeypatch.setattr("gpuforest.data.tables.Table.block", lambda *_: pytest.fail("a block was read"))
    X = sparse.coo_array(([1.0], ([0], [0])), shape=(2_000_000, 10_000_000))
    with pytest.raises(MemoryError, match=r"2,000,000 rows x 10,000,000 columns take 20,000\.0 GB"):
        make(RandomForestRegressor, device=device).fit(X, np.zeros(X.shape[0]))


@every_estimator
def test_from_dtype_takes_the_categorical_columns_of_a_frame_and_none_of_an_array(estimator):
    codes = np.arange(120) % 4
    X, y = pd.DataFrame({"number": np.zeros(120), "shop": pd.Categorical(codes)}), codes % 2
    model = make(estimator, categorical_features="from_dtype").fit(X, y)
    assert model.is_categorical_.tolist() == [False, True]
    assert_array_equal(model.predict(X), y)
    marked = make(estimator, categorical_features=[1]).fit(X.astype(float), y)
    assert_array_equal(model.apply(X), marked.apply(X))
    assert model.fit(X.to_numpy(float), y).is_categorical_ is None


@pytest.mark.skipif(SCIKIT_LEARN < (1, 10), reason="scikit-learn's trees split on categories from 1.10")
@pytest.mark.parametrize("estimator", [DecisionTreeClassifier, DecisionTreeRegressor])
def test_a_tree_on_categories_is_that_of_scikit_learn(estimator):
    X, y = problem(estimator, 600, n_classes=2)
    X = pd.DataFrame({"shop": pd.Categorical(X[:, 0] // 10 * 7 % 10), "number": X[:, 1]})
    options = {"categorical_features": "from_dtype", "max_depth": 3, "min_samples_split": 60}
    ours, reference = make(estimator, **options).fit(X, y), theirs(estimator)(**options).fit(X, y)
    assert_allclose(outputs(ours, X), outputs(reference, X), atol=1e-9)
    assert_array_equal(ours.is_categorical_, reference.is_categorical_)


@every_estimator
def test_a_clone_has_the_parameters_and_no_fit(estimator):
    X, y = problem(estimator, n_classes=2)
    model = make(estimator, monotonic_cst=[1, 0, 0, 0], max_leaf_nodes=7).fit(X, y)
    twin = clone(model)
    assert twin.get_params() == model.get_params() and not hasattr(twin, "forest_")
    assert_array_equal(outputs(twin.fit(X, y), X), outputs(model, X))


def test_a_grid_search_over_a_pipeline_is_the_same_in_two_processes():
    X, y = problem(RandomForestClassifier)
    pipeline = make_pipeline(StandardScaler(), make(RandomForestClassifier, n_estimators=20))
    grid = {"randomforestclassifier__max_depth": [1, 5]}
    one, two = (GridSearchCV(pipeline, grid, cv=2, n_jobs=n, error_score="raise").fit(X, y) for n in (1, 2))
    assert_array_equal(one.cv_results_["mean_test_score"], two.cv_results_["mean_test_score"])
    assert two.best_params_ == {"randomforestclassifier__max_depth": 5}


@pytest.mark.parametrize("estimator", [RandomForestClassifier, ExtraTreesClassifier, DecisionTreeClassifier])
def test_calibration_mends_the_probabilities_of_a_shallow_or_overfitted_model(estimator):
    X, y = datasets.load_breast_cancer(return_X_y=True)
    model = make(estimator, max_depth=None if estimator in TREES else 1)
    plain, calibrated = (one.fit(X[::2], y[::2]) for one in (model, CalibratedClassifierCV(model)))
    before, after = (metrics.log_loss(y[1::2], one.predict_proba(X[1::2])) for one in (plain, calibrated))
    assert after < before


@every_estimator
def test_inspection_and_selection_find_the_columns_that_matter(estimator):
    X, y = problem(estimator, n_rows=1000)
    X = pd.DataFrame(X, columns=list("abcd"))
    model = make(estimator).fit(X[:700], y[:700])
    importances = permutation_importance(model, X[700:], y[700:], n_repeats=2, random_state=0).importances_mean
    assert importances[:2].min() > 0.1 > importances[2:].max()
    assert list(SelectFromModel(model).fit(X, y).get_feature_names_out()) == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("min_weight_fraction_leaf", [-0.1, 0.51, np.nan, None, "half"]),
        ("min_impurity_decrease", [-1e-9, np.inf, np.nan, None]),
        ("ccp_alpha", [-1, np.inf, np.nan, None, [0.1]]),
        ("max_leaf_nodes", [1, 0, 2.0, True]),
        ("max_features_per_tree", [0, 0.0, 1.5, "all", [0, 1]]),
        ("categorical_features", ["auto", "a", 1]),
        ("splitter", ["worst", None]),
        ("voting", ["majority", None, True]),
        ("warm_start", ["yes", 1, None]),
        ("class_weight", ["even", 2, (1, 2), np.ones(2)]),
    ],
)
def test_bad_parameters(name, values):
    for estimator in (one for one in FORESTS + TREES if name in one().get_params()):
        for value in values:
            message = f"'{name}' parameter of {estimator.__name__} must be .*Got {re.escape(repr(value))}"
            with pytest.raises(ValueError, match=message):
                make(estimator, **{name: value}).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize(
    ("estimator", "parameters", "y", "message"),
    [
        *[(one, {"criterion": "absolute_error"}, [0, 1, 2], "not supported.*Use 'squared") for one in FORESTS[1::2]],
        (DecisionTreeRegressor, {"criterion": "absolute_error"}, [0, 1, 2], "not supported.*Use 'squared_error'"),
        (DecisionTreeRegressor, {"criterion": "chi2"}, [0, 1, 2], "'criterion' parameter"),
        (DecisionTreeClassifier, {"criterion": "poisson"}, [0, 1, 2], "'criterion' parameter"),
        (DecisionTreeRegressor, {"criterion": "poisson"}, [0, -1, 2], "negative"),
        (DecisionTreeRegressor, {"criterion": "poisson"}, [0, 0, 0], "not strictly positive"),
        (DecisionTreeRegressor, {"monotonic_cst": [1, 0]}, [0, 1, 2], r"shape \(2,\), but X has 1 features"),
        (DecisionTreeRegressor, {"monotonic_cst": [2]}, [0, 1, 2], "-1, 0 or 1"),
        (DecisionTreeRegressor, {"monotonic_cst": ["up"]}, [0, 1, 2], "-1, 0 or 1"),
        (DecisionTreeRegressor, {"monotonic_cst": [1]}, np.eye(3), "multiple outputs"),
        (DecisionTreeClassifier, {"monotonic_cst": [1]}, [0, 1, 2], "multiclass"),
        (DecisionTreeClassifier, {"class_weight": "balanced_subsample"}, [0, 1, 2], "for a forest"),
        (DecisionTreeClassifier, {"class_weight": {7: 1}}, [0, 1, 2], "not in class_weight"),
        (DecisionTreeClassifier, {"class_weight": {0: -1}}, [0, 1, 2], "finite numbers of at least 0"),
        (DecisionTreeClassifier, {"class_weight": {0: np.nan}}, [0, 1, 2], "finite numbers of at least 0"),
        (DecisionTreeClassifier, {"class_weight": {0: 0, 1: 0}}, [0, 1, 1], "weight of zero"),
        (DecisionTreeClassifier, {"class_weight": {0: 2}}, np.eye(3), "a dict for each"),
        (DecisionTreeClassifier, {"class_weight": [{0: 2}] * 2}, np.eye(3), "a dict for each"),
        (DecisionTreeClassifier, {"class_weight": ["even"] * 3}, np.eye(3), "class_weight"),
        (ExtraTreesClassifier, {"voting": "weighted"}, [0, 1, 2], "needs bootstrap=True"),
        (RandomForestClassifier, {"voting": "hard"}, np.eye(3), "takes one output.*voting='soft'"),
    ],
)
def test_parameters_that_do_not_suit_the_task(estimator, parameters, y, message):
    with pytest.raises(ValueError, match=message):
        make(estimator, **parameters).fit([[0], [1], [2]], y)
