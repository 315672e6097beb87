"""Treelite predicts what we do."""

import sys

import numpy as np
import pytest
import treelite
from sklearn.exceptions import NotFittedError

import gpuforest
from tests.fitted_models import CASES, X, Y, fitted, with_sets


def treelite_predictions(model, rows):
    """Through Treelite's own file, which shows that the model is whole."""
    exported = treelite.Model.deserialize_bytes(model.to_treelite().serialize_bytes())
    return treelite.gtil.predict(exported, rows, nthread=1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", CASES)
def test_the_same_predictions(name, dtype):
    model, rows = fitted(name), X.astype(dtype)
    rows[::5, 0] = np.nan  # which no training row lacked
    actual, tolerance = treelite_predictions(model, rows), 1e-12 if dtype is np.float64 else 1e-5
    if not hasattr(model, "classes_"):
        np.testing.assert_allclose(actual[:, :, 0], model.predict(rows).reshape(len(X), -1), atol=tolerance, rtol=0)
        return
    shares = model.predict_proba(rows)
    for output, own in enumerate(shares if model.n_outputs_ > 1 else [shares]):
        padded = np.pad(own, [(0, 0), (0, actual.shape[2] - own.shape[1])])
        np.testing.assert_allclose(actual[:, output], padded, atol=tolerance, rtol=0)


def test_a_value_at_the_threshold_goes_left():
    model = gpuforest.DecisionTreeRegressor().fit([[0.0], [1.0]], [3, 4])
    last = 0.5 + 2**-25  # that rounds to 0.5
    assert treelite_predictions(model, np.array([[last], [np.nextafter(last, 1)]])).ravel().tolist() == [3, 4]


def test_sets_of_levels():
    places = np.array([[0], [2], [52], [63], [1], [3], [51], [np.nan]])
    assert treelite_predictions(with_sets(), places).ravel().tolist() == [10, 10, 10, 10, 20, 30, 30, 30]


def test_nodes_keep_their_numbers():
    model = fitted("regression")
    np.testing.assert_array_equal(treelite.gtil.predict_leaf(model.to_treelite(), X, nthread=1), model.apply(X))


def test_errors_say_what_is_missing(monkeypatch):
    with pytest.raises(NotFittedError):
        gpuforest.RandomForestRegressor().to_treelite()
    monkeypatch.setitem(sys.modules, "treelite", None)
    with pytest.raises(ImportError, match="pip install treelite"):
        gpuforest.DecisionTreeRegressor().fit(X, Y).to_treelite()


def test_a_fitted_forest_with_sets(tmp_path):
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(50, size=500), rng.integers(90, size=500), rng.normal(size=500)]
    X[::11, 0] = np.nan
    model = gpuforest.RandomForestRegressor(4, categorical_features=[0, 1], device="cpu").fit(X, rng.normal(size=500))
    model.save(tmp_path / "model.gpf")
    places = X.copy()
    for column, (_, levels) in enumerate(model.forest_.columns[:2]):
        lookup = {level: place for place, level in enumerate(levels)}
        places[:, column] = [lookup.get(value, np.nan) for value in X[:, column]]
    exported = gpuforest.load(tmp_path / "model.gpf").to_treelite()
    np.testing.assert_allclose(treelite.gtil.predict(exported, places).ravel(), model.predict(X), atol=1e-12)
