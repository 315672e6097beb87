"""The export under each release of scikit-learn: categories where it has them, and a refusal where it is unknown."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.tree import _tree

from gpuforest import ExportError
from gpuforest.runtime import versions
from tests.io.test_sklearn_export import FORESTS, TREES, fitted, make, response

pytestmark = pytest.mark.filterwarnings("error:X.*feature names")
with_sets = pytest.mark.skipif(not versions.SPLITS_ON_LEVELS, reason="scikit-learn splits on categories from 1.10")


def shops(n_rows, seed, n_shops=100):
    """A category for each kind of split: on sets, on an order and on means. One has numbers for levels."""
    rng = np.random.default_rng(seed)
    colour, grade, shop, floor = (rng.integers(count, size=n_rows) for count in (5, 4, n_shops, 3))
    X = pd.DataFrame(
        {
            "colour": np.array(["red", "green", None, "blue", "amber"])[colour],
            "size": rng.random(n_rows, np.float32),
            "grade": pd.Categorical.from_codes(grade - 1, ["low", "middle", "high"], ordered=True),
            "shop": [f"shop {number}" if number else None for number in shop],
            "floor": pd.Categorical(10 - 3 * floor),
            "is_open": rng.random(n_rows) < 0.5,
        }
    )
    return X, colour % 2 + grade + shop % 4 + floor % 2 + X["size"].to_numpy()


@with_sets
@pytest.mark.parametrize("name", FORESTS + TREES)
def test_every_kind_of_split_on_a_category_sends_each_row_to_our_leaf(name):
    X, y = shops(1500, 0)
    y = (y // 3).astype(int) if name.endswith("Classifier") else y
    model = make(name).fit(X, y)
    splits = model.forest_.trees.nodes[model.forest_.trees.nodes["child"] > 0]
    assert {0, 2, 4, X.shape[1]} <= set(splits["feature"])

    stock, new = pickle.loads(pickle.dumps(model.to_sklearn())), shops(2000, 1, n_shops=120)[0]
    assert stock.is_categorical_.tolist() == model.is_categorical_.tolist() == [True, False, True, True, True, False]
    for rows in new, pl.from_pandas(new.astype({"floor": int})):
        assert_array_equal(stock.apply(rows), model.apply(rows))
        assert_allclose(response(stock, rows), response(model, rows), atol=1e-12)
    assert_allclose(stock.feature_importances_, model.feature_importances_, atol=1e-10)
    if name in FORESTS:
        leaves = np.column_stack([member.apply(new.to_numpy()) for member in model.estimators_])
        assert_array_equal(leaves, model.apply(new))
    assert_array_equal(clone(stock).categorical_features, model.is_categorical_)


@with_sets
@pytest.mark.filterwarnings("ignore:.*levels that the fit never saw")
@pytest.mark.parametrize("n_levels", [1, 64, 65, 256])
def test_marked_columns_of_an_array_up_to_the_most_levels(n_levels):
    codes = np.arange(2000) % n_levels
    X = np.column_stack([codes * 2.0 - 7, np.full(2000, np.nan)])
    model = make("RandomForestRegressor", categorical_features=[0, 1]).fit(X, codes * 37 % 11)
    rows = np.column_stack([[*range(-9, 520), np.nan], np.ones(530)])
    assert_array_equal(model.to_sklearn().apply(rows), model.apply(rows))


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        (np.arange(257).astype(str), "257 categories.*at most 256" if versions.SPLITS_ON_LEVELS else "version 1.10"),
        (np.arange(257).astype("M8[D]").astype("M8[s]"), "datetimes, and scikit-learn's trees take no times"),
    ],
    ids=["categories", "times"],
)
def test_a_column_that_scikit_learn_cannot_split_is_named(column, cause):
    model = make("RandomForestRegressor").fit(pd.DataFrame({"odd": column}), np.arange(257))
    with pytest.raises(ExportError, match=f"Column 'odd' holds .*{cause}.*to_treelite"):
        model.to_sklearn()


@pytest.fixture
def later_release(monkeypatch):
    monkeypatch.setattr(versions, "SCIKIT_LEARN", (1, 99))
    versions.why_no_export.cache_clear()
    yield
    versions.why_no_export.cache_clear()


@with_sets
def test_a_later_release_with_the_same_trees_gets_its_export(later_release):
    model, X = fitted("RandomForestRegressor")
    assert_allclose(model.to_sklearn().predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("name", "value"),
    [("Tree", lambda: None), ("NODE_DTYPE", np.dtype([*versions.NODE.descr, ("novelty", "u1")]))],
    ids=["other arguments", "another field"],
)
def test_a_later_release_with_other_trees_is_refused(later_release, monkeypatch, name, value):
    monkeypatch.setattr(_tree, name, value)
    with pytest.raises(ExportError, match=r"does not know.*Upgrade gpuforest, install 'scikit-learn<1\.11'"):
        fitted("RandomForestRegressor")[0].to_sklearn()


@with_sets
def test_a_later_release_that_reads_the_nodes_otherwise_is_refused(later_release, monkeypatch):
    monkeypatch.setattr("sklearn.tree._utils.SPLIT_CATEGORICAL_BITSET", 0)
    with pytest.raises(ExportError, match="a trial tree predicts wrongly"):
        fitted("DecisionTreeRegressor")[0].to_sklearn()


WITHOUT_PRIVATE_NAMES = """
import sklearn.ensemble, sklearn.tree._tree
del sklearn.tree._tree.Tree, sklearn.tree._tree.NODE_DTYPE
sklearn.__version__ = "2.0.dev0"

from gpuforest import DecisionTreeRegressor
model = DecisionTreeRegressor(device="cpu").fit([[0], [1]], [3, 5])
assert model.predict([[0], [1]]).tolist() == [3, 5] and not hasattr(model, "tree_")
"""


def test_a_release_without_the_private_names_costs_only_the_export():
    subprocess.run([sys.executable, "-c", WITHOUT_PRIVATE_NAMES], check=True)
