"""A cuDF frame gives the forest of the same pandas frame, and its rows stay on the GPU."""

import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gpuforest import ID3Classifier
from tests import gpus
from tests.emulator import arrays
from tests.runtime import cudf_stand_in
from tests.training.test_same_forest import assert_same_trees, make_forest

N_ROWS = 1500


@pytest.fixture
def to_gpu(cuda, monkeypatch):
    if not gpus.why_no_gpu():
        return pytest.importorskip("cudf").from_pandas
    monkeypatch.setitem(sys.modules, "cudf", cudf_stand_in)
    return lambda host: (cudf_stand_in.Series if host.ndim == 1 else cudf_stand_in.DataFrame)(host)


def table(seed=0, n_shops=128):
    rng = np.random.default_rng(seed)
    codes = rng.integers(n_shops, size=N_ROWS)
    X = pd.DataFrame(
        {
            "size": rng.random(N_ROWS, np.float32),
            "count": pd.Series(rng.integers(9, size=N_ROWS), dtype="Int64").mask(codes % 7 == 0),
            "is_open": pd.Series(codes % 2 == 0, dtype="boolean").mask(codes % 5 == 0),
            "shop": [f"shop {code}" for code in codes],
            "colour": pd.Categorical.from_codes(codes % 4 - 1, ["red", "green", "blue"]),
            "grade": pd.Categorical.from_codes(codes % 3, ["low", "middle", "high"], ordered=True),
        }
    )
    return X, X["size"] + codes % 6


@pytest.mark.parametrize("where", ["auto", "cpu"])
@pytest.mark.parametrize("n_classes", [0, 3])
def test_a_frame_gives_the_forest_of_pandas_and_device_output(to_gpu, n_classes, where):
    (X, y), weights = table(), pd.Series(np.arange(N_ROWS) % 3)
    y = (y // 2).astype(int) if n_classes else y
    expected = make_forest(n_classes, max_depth=5, device="cpu").fit(X, y, weights)
    forest = make_forest(n_classes, max_depth=5, device=where).fit(to_gpu(X), to_gpu(y), to_gpu(weights))
    assert forest.device_ == {"auto": "cuda:0", "cpu": "cpu"}[where]
    assert_same_trees(forest, expected)
    assert list(forest.feature_names_in_) == list(X)
    new = table(1, n_shops=140)[0]
    assert_array_equal(forest.predict(to_gpu(new)).get(), expected.predict(new))
    assert forest.score(to_gpu(X), to_gpu(y), to_gpu(weights)) == expected.score(X, y, weights)


def test_only_the_levels_visit_the_host(to_gpu, monkeypatch):
    if not gpus.why_no_gpu():
        pytest.skip("only the stand-ins count their downloads")
    (X, y), sizes, get = table(n_shops=20), [], arrays.ndarray.get
    monkeypatch.setattr(cudf_stand_in, "downloads", sizes)
    monkeypatch.setattr(
        arrays.ndarray, "get", lambda array, **options: sizes.append(array.size) or get(array, **options)
    )
    make_forest(0, max_depth=2).fit(to_gpu(X), to_gpu(y)).predict(to_gpu(X))
    assert 0 < max(sizes) < 100


def test_times_marked_numbers_and_text_labels_go_through_the_host(to_gpu):
    X, y = table()
    X = X[["size", "count"]].assign(day=pd.to_datetime(y, unit="D").mask(y < 1), nothing=np.nan)
    labels = pd.Series(np.where(y > 3, "high", "low"))
    expected = make_forest(2, categorical_features=["count"], device="cpu").fit(X, labels)
    forest = make_forest(2, categorical_features=["count"]).fit(to_gpu(X), to_gpu(labels))
    assert_same_trees(forest, expected)
    assert forest._schema_ == expected._schema_
    assert_array_equal(forest.predict(to_gpu(X)), expected.predict(X))


def test_several_outputs(to_gpu):
    X, y = table()
    X, y = X[["size", "count"]], pd.DataFrame({"first": y, "second": -y})
    forest = make_forest(0, max_depth=3)
    assert_same_trees(forest.fit(to_gpu(X), to_gpu(y)), make_forest(0, max_depth=3, device="cpu").fit(X, y))


def test_id3_takes_a_frame(to_gpu):
    X, y = table(n_shops=12)
    expected = ID3Classifier(max_depth=2).fit(X, y > 3).predict(X)
    assert_array_equal(ID3Classifier(max_depth=2).fit(to_gpu(X), to_gpu(y > 3)).predict(to_gpu(X)), expected)


def test_bad_values_are_named(to_gpu):
    X, y = table(n_shops=20)
    with pytest.raises(ValueError, match="y contains NaN, first in row 4"):
        make_forest(0).fit(to_gpu(X), to_gpu(y.mask(y.index == 4)))
    forest = make_forest(0, max_depth=2).fit(to_gpu(X), to_gpu(y))
    with pytest.raises(ValueError, match="Column 'size' of X must hold numbers, as it did in fit, but holds 'large'"):
        forest.predict(to_gpu(X.assign(size="large")))
