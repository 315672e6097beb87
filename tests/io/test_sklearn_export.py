"""Exported models predict as ours do, and the libraries that read scikit-learn's trees read ours."""

import copy
import dataclasses
import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, tree
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.inspection import partial_dependence, permutation_importance

import gpuforest
from gpuforest.io import sklearn_export
from gpuforest.io.sklearn_export import ExportError
from gpuforest.runtime import versions
from tests.training.test_pruning import KINDS, convert, problem, stock_tree

FORESTS = [family + task for family in ("RandomForest", "ExtraTrees") for task in ("Classifier", "Regressor")]
TREES = ["DecisionTreeClassifier", "DecisionTreeRegressor"]


def make(name, **parameters):
    return getattr(gpuforest, name)(random_state=0, **({} if name in TREES else {"n_estimators": 5}) | parameters)


def data(name, n_classes=3, missing=True):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4)).astype(np.float32)
    y = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=300) / 3
    if missing:
        X[:, :2][rng.random((300, 2)) < 0.15] = np.nan
        y += 2 * np.isnan(X[:, 1])
    return X, y.argsort().argsort() * n_classes // 300 if name.endswith("Classifier") else y


def fitted(name, n_classes=3, missing=True, **parameters):
    """A model, and rows to ask it about. With `missing`, these lack values in columns that had none in training."""
    X, y = data(name, n_classes, missing)
    return make(name, **parameters).fit(X, y), np.vstack([X[:60], X[:60, ::-1]])


def response(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


@pytest.mark.parametrize("name", FORESTS + TREES)
@pytest.mark.parametrize("n_classes", [1, 2, 5])
def test_the_export_is_a_stock_estimator_with_the_same_predictions(name, n_classes):
    model, X = fitted(name, n_classes, max_depth=7)
    stock = pickle.loads(pickle.dumps(model.to_sklearn()))
    assert type(stock) is getattr(tree if name in TREES else ensemble, name) and isinstance(model, type(stock))
    assert stock.max_depth == 7
    assert_allclose(response(stock, X), response(model, X), atol=1e-12)
    assert_allclose(stock.feature_importances_, model.feature_importances_, atol=1e-10)
    clone(stock).fit(*data(name))
    if name in FORESTS:
        assert type(model[0]) is type(model.estimator_) is type(stock.estimator)
        assert_allclose(np.mean([response(member, X) for member in model], axis=0), response(model, X), atol=1e-12)


@pytest.mark.parametrize("kind", KINDS, ids=str)
@pytest.mark.parametrize("family", ["RandomForest", "DecisionTree"])
def test_a_scikit_learn_tree_survives_the_round_trip(kind, family):
    original, X = stock_tree(kind), problem(kind[1])[0]
    model = make(family + ("Classifier" if is_classifier(original) else "Regressor"))
    model.forest_ = convert(original)
    vars(model).update({name: value for name, value in vars(original).items() if "classes" in name})
    model.max_features_ = original.max_features_
    model.n_features_in_, model.n_outputs_ = original.n_features_in_, original.n_outputs_
    assert_allclose(model.to_sklearn().predict(X), original.predict(X))


def test_names_labels_and_a_class_without_weight_carry_over():
    X, y = data("Classifier", 4)
    X, labels = pd.DataFrame(X, columns=list("abcd")), np.array(list("wxyz"))[y]
    model = make("RandomForestClassifier", n_estimators=30, oob_score=True).fit(X, labels, y != 1)
    stock = model.to_sklearn()
    assert stock.oob_score_ == model.oob_score_ and list(stock.feature_names_in_) == list("abcd")
    assert_allclose(stock.predict_proba(X), model.predict_proba(X), atol=1e-12)
    assert_array_equal(stock.predict(X), model.predict(X))


@pytest.mark.parametrize("scale", [1, 1e-42, 1e37])
def test_float32_queries_on_and_beside_each_threshold_agree(scale):
    x = np.linspace(-3, 3, 200) * scale
    model = make("DecisionTreeRegressor").fit(x[:, None], np.arange(200))
    nodes = model.forest_.tree_nodes(0)
    on = nodes["value"][nodes["child"] > 0].astype(np.float32)
    X = np.concatenate([on, np.nextafter(on, np.float32(np.inf)), np.nextafter(on, np.float32(-np.inf))])[:, None]
    with np.errstate(over="ignore", invalid="ignore"):
        assert_array_equal(model.to_sklearn().predict(X), model.predict(X))
    assert_array_equal(model.tree_.value[nodes["child"] < 0].ravel(), nodes["value"][nodes["child"] < 0])


def test_trees_are_made_on_first_use_and_never_stored():
    model, _ = fitted("RandomForestRegressor")
    size = len(pickle.dumps(model))
    assert "estimators_" in dir(model) and model._repr_html_() and len(model) == len(model.estimators_) == 5
    assert not sklearn_export._exported.get(model.forest_)
    assert model[-1] is model.estimators_[4] is list(model)[4] is model[3:][1]
    assert len(pickle.dumps(model)) == size and type(copy.copy(model.estimators_)) is list
    members, first = model.estimators_, weakref.ref(model[0])
    model.fit(*data("Regressor", missing=False))
    assert members[0] is first() is not model[0]
    del members
    gc.collect()
    assert first() is None


@pytest.mark.parametrize("name", ["RandomForestClassifier", "DecisionTreeRegressor"])
def test_an_unfitted_estimator_is_true_and_has_no_trees(name):
    model = make(name)
    assert model and model._repr_html_()
    assert not any(hasattr(model, attribute) for attribute in ("estimators_", "estimator_", "tree_"))
    assert np.array([model, model]).shape == (2,)  # as a grid search does with its candidates
    with pytest.raises(NotFittedError):
        model.to_sklearn()


@pytest.mark.parametrize("name", FORESTS + TREES)
def test_a_refused_export_leaves_inspection_working(name):
    X, y = data(name, missing=False)
    model = make(name).fit(X, y)
    expected = partial_dependence(model.to_sklearn(), X, [0, 2], grid_resolution=5).average
    assert_allclose(partial_dependence(model, X, [0, 2], grid_resolution=5).average, expected, atol=1e-12)

    model.forest_ = dataclasses.replace(model.forest_, fine_columns=(0,))
    for ask in model.to_sklearn, lambda: model.tree_ if name in TREES else model.estimators_[0]:
        with pytest.raises(ExportError, match="float32, which merges values of column 0"):
            ask()
    assert not hasattr(model, "tree_") and model._repr_html_()
    assert_allclose(partial_dependence(model, X, [0, 2], grid_resolution=5).average, expected, atol=1e-12)
    assert permutation_importance(model, X, y, n_repeats=1).importances_mean[0] > 0


def test_partial_dependence_tells_apart_values_that_float32_merges():
    X = 1.7e9 + np.arange(60.0)[:, None]
    model = make("DecisionTreeRegressor").fit(X, np.arange(60) // 30)
    assert_array_equal(partial_dependence(model, X, [0]).average, [np.arange(60) // 30])


@pytest.mark.skipif(versions.SCIKIT_LEARN < (1, 7), reason="partial_dependence takes custom_values from 1.7")
def test_partial_dependence_has_a_row_for_each_output():
    original, X = stock_tree(("squared_error", [0, 0, 0])), problem([0])[0]
    model = make("DecisionTreeRegressor")
    model.forest_, model.n_features_in_ = convert(original), 4
    expected = partial_dependence(
        original, X[:1], [0, 1, 2, 3], custom_values=dict.fromkeys(range(4), (1, 4)), method="brute"
    )
    actual = partial_dependence(model, X[:1], [0, 1, 2, 3], custom_values=dict.fromkeys(range(4), (1, 4)))
    assert_allclose(actual.average, expected.average)


def test_voting_that_is_not_soft_is_refused():
    model, _ = fitted("RandomForestClassifier", voting="hard")
    model.set_params(voting="soft")  # which takes effect only at the next fit
    with pytest.raises(ExportError, match="voting='soft'"):
        model.to_sklearn()
    with pytest.raises(ExportError, match="voting='soft'"):
        model.estimators_[0]
    assert len(model) == 5


@pytest.mark.parametrize("name", FORESTS + TREES)
def test_trees_can_be_printed_and_plotted(name):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    pytest.importorskip("matplotlib.backends.backend_agg").FigureCanvasAgg(figure)
    model, _ = fitted(name, max_depth=2)
    one, stock = (model, model.to_sklearn()) if name in TREES else (model[1], model.to_sklearn()[1])
    assert tree.export_text(one) == tree.export_text(stock)
    assert tree.export_graphviz(one) == tree.export_graphviz(stock)
    assert len(tree.plot_tree(one, filled=True, ax=figure.subplots())) >= 7


@pytest.mark.parametrize("name", FORESTS + TREES)
def test_shap_values_add_up_to_our_predictions(name):
    shap = pytest.importorskip("shap")
    model, X = fitted(name)
    explainer = shap.TreeExplainer(model)
    assert_allclose(explainer.shap_values(X).sum(axis=1) + explainer.expected_value, response(model, X), atol=1e-9)


@pytest.mark.parametrize("name", FORESTS)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_treelite_predicts_as_we_do(name, n_classes):
    treelite = pytest.importorskip("treelite")
    model, X = fitted(name, n_classes)
    predicted = treelite.gtil.predict(treelite.sklearn.import_model(model), X)
    assert_allclose(predicted.squeeze(), response(model, X), atol=1e-6)


@pytest.mark.parametrize("name", FORESTS + TREES)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_onnx_predicts_as_we_do(name, n_classes):
    """Without missing values, whose side skl2onnx drops from scikit-learn's own trees too."""
    skl2onnx, onnxruntime = pytest.importorskip("skl2onnx"), pytest.importorskip("onnxruntime")
    model, X = fitted(name, n_classes, missing=False)
    graph = skl2onnx.to_onnx(model.to_sklearn(), X[:1], options={"zipmap": False} if is_classifier(model) else None)
    session = onnxruntime.InferenceSession(graph.SerializeToString(), providers=["CPUExecutionProvider"])
    assert_allclose(session.run(None, {"X": X})[-1].squeeze(), response(model, X), atol=1e-5)


def test_partial_dependence_on_a_category():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"town": rng.choice(list("abcd"), 200), "size": rng.random(200)})
    model = make("RandomForestRegressor").fit(X, X["town"].map({"a": 5.0, "b": 0.0, "c": 7.0, "d": 1.0}))
    assert_allclose(partial_dependence(model, X, ["town"], categorical_features=["town"]).average, [[5, 0, 7, 1]])
