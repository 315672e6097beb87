"""ONNX Runtime predicts what we do."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

import gpuforest
from gpuforest import DecisionTreeRegressor, ExportError, RandomForestClassifier, RandomForestRegressor
from gpuforest.io import onnx_trees
from tests.fitted_models import CASES, CLASSES, X, Y, fitted, with_sets
from tests.io.onnx_runtime import assert_same, input_types, run, start
from tests.models.make import wide_table

MODELS = Path(__file__).parents[1] / "models"
COMMON = {"random_state": 0, "device": "cpu"}


def table(seed, n_rows=1500, n_more=0):
    """Every kind of column, with missing values in each. `n_more` adds levels."""
    rng = np.random.default_rng(seed)

    def draw(n_levels):
        return rng.integers(n_levels + n_more, size=n_rows)

    frame = pd.DataFrame(
        {
            "number": rng.normal(size=n_rows),
            "fine": 1.7e9 + draw(50),
            "flag": pd.array(rng.random(n_rows) < 0.5, "boolean"),
            "when": pd.Timestamp("2024-01-01", tz="Europe/Paris") + pd.to_timedelta(draw(500), "s"),
            "how long": pd.to_timedelta(draw(90), "min"),
            "few": [f"grün {level}" for level in draw(5)],
            "most of a set": [f"s{level}" for level in draw(64)],
            "many": [f"m{level}" for level in draw(120) * draw(3)],
            "integers": pd.Categorical(draw(11) * 2**30 - 7),
            "many integers": pd.Categorical(draw(100)),
            "fractions": pd.Categorical(draw(9) / 10),
            "ordered": pd.Categorical(draw(6), range(9, -1, -1), ordered=True),
            "long order": pd.Categorical([f"o{at}" for at in draw(80)], [f"o{at}" for at in range(90)], ordered=True),
            "yes or no": pd.Categorical(rng.random(n_rows) < 0.3),
        }
    )
    amount = sum(rng.normal(size=n_rows)[pd.factorize(column)[0]] for _, column in frame.items())
    return frame.mask(rng.random(frame.shape) < 0.08).assign(nothing=pd.Series([None] * n_rows, dtype="str")), amount


@pytest.mark.parametrize("name", CASES)
def test_the_same_predictions(name):
    rows = X.copy()
    rows[::5, 0] = np.nan  # which no training row lacked
    assert_same(fitted(name), rows)


TARGETS = {
    "regression": lambda amount: amount,
    "outputs": lambda amount: np.c_[amount, amount**2],
    "two classes": lambda amount: np.where(amount > 0, "yes", "nö"),
    "twelve classes": lambda amount: amount.argsort().argsort() * 12 // len(amount) - 3,
    "class outputs": lambda amount: np.c_[amount > 0, np.digitize(amount, [-2, 2])].astype(str),
}


@pytest.mark.parametrize("task", TARGETS)
def test_every_kind_of_column(task):
    frame, amount = table(0)
    estimator = RandomForestClassifier if "class" in task else RandomForestRegressor
    model = estimator(4, max_features=0.3, **COMMON).fit(frame, TARGETS[task](amount))
    nodes = model.forest_.trees.nodes
    assert model.forest_.means
    assert set(model.forest_.sources[nodes["feature"][nodes["child"] > 0]]) == set(range(frame.shape[1] - 1))
    assert_same(model, pd.concat([frame, table(1, n_more=3)[0].astype({"integers": float})]))
    assert_same(model, frame[:1])


def test_inputs_have_the_names_of_the_columns_and_types_that_lose_nothing():
    frame, amount = table(0)
    frame = frame[["number", "fine", "flag", "when", "few", "integers"]]
    model = RandomForestRegressor(2, **COMMON).fit(frame, amount)
    types = ["float", "double", "float", "double", "string", "double"]
    assert list(input_types(model.to_onnx()).items()) == list(zip(frame, types, strict=True))
    assert set(input_types(model.to_onnx(float64=True)).values()) == {"double", "string"}
    assert_same(model, frame, model.to_onnx(float64=True))
    assert run(model.to_onnx(), frame[:0])[0].shape == (0, 1)


def test_an_array_gives_one_matrix():
    assert input_types(fitted("tree").to_onnx()) == {"X": "double"}
    model = RandomForestRegressor(3, **COMMON).fit(X[:, :3], Y)
    assert input_types(model.to_onnx()) == {"X": "float"}
    assert_same(model, X[:, :3])


def test_categories_in_a_matrix_of_numbers():
    frame, amount = table(0)
    rows = frame[["integers", "number", "many integers", "fine"]].astype(float).to_numpy()
    model = RandomForestRegressor(3, categorical_features=[0, 2], **COMMON).fit(rows, amount)
    rows[::7, 2] += 0.5
    assert_same(model, rows)


def test_a_matrix_with_words_is_text():
    rows = np.array([X[:, 1], np.array(["a", "b", "c", "d"])[CLASSES], X[:, 3], CLASSES % 3], object).T
    model = RandomForestRegressor(3, max_features=1, categorical_features=[3], **COMMON).fit(rows, Y)
    assert input_types(model.to_onnx()) == {"X": "string"}
    assert_same(model, rows)


@pytest.mark.parametrize(("first", "dtype", "kind"), [(2**60, np.int64, "int64"), (2**63, np.uint64, "string")])
def test_levels_that_float64_would_merge(first, dtype, kind):
    frame = pd.DataFrame({"id": np.array([first + level for level in range(4)], dtype)})
    model = DecisionTreeRegressor(categorical_features=["id"]).fit(frame, [5, 6, 7, 8])
    assert input_types(model.to_onnx()) == {"id": kind}
    assert run(model.to_onnx(), frame)[0].ravel().tolist() == [5, 6, 7, 8]


def test_a_fraction_matches_its_level_in_either_precision():
    levels = np.array([0.1, 0.3, 0.3 + 1e-12, 2, 5 + 1e-12, np.nan])[:, None]
    model = DecisionTreeRegressor(categorical_features=[0]).fit(levels, range(6))
    rows = np.r_[levels, levels.astype(np.float32), levels + 1e-13]
    assert run(model.to_onnx(), rows)[0].ravel().tolist() == [0, 1, 2, 3, 4, 5, 0, 5, 5, 3, 5, 5, 0, 5, 5, 3, 4, 5]
    assert_same(model, rows)


def test_missing_text_is_no_level():
    frame = pd.DataFrame({"word": ["", "?", "None", "nan", None]})
    exported = DecisionTreeRegressor().fit(frame, range(5)).to_onnx()
    assert start(exported).get_modelmeta().custom_metadata_map == {"missing_text": "??"}
    assert run(exported, frame)[0].ravel().tolist() == [0, 1, 2, 3, 4]


def test_sets_of_levels():
    model, words = with_sets(), np.array([["0"], ["2"], ["52"], ["63"], ["1"], ["3"], ["51"], ["other"]])
    assert run(model.to_onnx(), words)[0].ravel().tolist() == [10, 10, 10, 10, 20, 30, 30, 30]
    sets = model.forest_.trees.nodes["value"][:2].view(np.uint64)
    sets[:] = 0, 2**64 - 1
    assert run(model.to_onnx(), words)[0].ravel().tolist() == [20] * 7 + [30]


@pytest.mark.parametrize("float64", [False, True])
def test_values_on_either_side_of_a_threshold(float64):
    model = DecisionTreeRegressor().fit([[0.0], [1.0]], [3, 4])
    threshold = model.forest_.trees.nodes["value"][0]
    rows = np.array([[threshold], [np.nextafter(threshold, 1)]])
    assert run(model.to_onnx(float64=float64), rows)[0].ravel().tolist() == [3, 4]


def test_a_split_of_missing_values_from_all_others():
    model = DecisionTreeRegressor().fit([[0.0], [1.0], [np.nan]], [3, 3, 4])
    assert run(model.to_onnx(), np.array([[-3e38], [3e38], [np.nan]]))[0].ravel().tolist() == [3, 3, 4]


@pytest.mark.parametrize(
    "labels",
    [[False, True], [-1.0, 4.0], ["a", "ü"], np.array(["a", "b"], object), np.uint8([3, 200]), [-(2**62), 2**62 + 1]],
    ids=str,
)
def test_labels_keep_their_values_and_a_tie_goes_to_the_first(labels):
    model = gpuforest.DecisionTreeClassifier().fit([[0], [0], [1]], np.asarray(labels)[[0, 1, 1]])
    found = run(model.to_onnx(), np.array([[0], [1]]))[0]
    assert found.tolist() == list(labels)
    assert type(found.tolist()[0]) is type(np.asarray(labels).tolist()[0])


@pytest.mark.parametrize("names", [["label", "probabilities", "forest_Cast_0"], [2020, 2021, 2022]])
def test_any_names(names):
    frame = pd.DataFrame(X[:, :3], columns=names)
    model = RandomForestClassifier(3, **COMMON).fit(frame, CLASSES)
    assert list(input_types(model.to_onnx())) == list(map(str, names))
    assert_same(model, frame)


@pytest.mark.parametrize(
    "path",
    sorted(path for path in MODELS.glob("*/*.gpf") if path.stem != "id3"),
    ids=lambda path: "/".join(path.parts[-2:]),
)
def test_saved_models(path):
    for model in gpuforest.load(path), pickle.loads(path.with_name("all.pickle").read_bytes())[path.stem]:
        if path.stem == "quantiles":
            model.set_params(default_quantiles="mean")
        assert_same(model, wide_table()[list(model.feature_names_in_)])


def test_format_1_takes_float64_since_its_thresholds_lie_anywhere():
    model = gpuforest.load(MODELS / "format-1" / "regression.gpf")
    nodes = model.forest_.trees.nodes
    thresholds = nodes["value"][nodes["child"] > 0]
    values = np.r_[thresholds, np.nextafter(thresholds, np.inf)]
    values = values[np.isfinite(values)]
    assert_same(model, pd.DataFrame({"size": values, "count": values}))


def test_a_quantile_is_not_swapped_for_the_mean():
    model = gpuforest.RandomForestQuantileRegressor(3, min_samples_leaf=5, **COMMON).fit(X, Y)
    with pytest.raises(ExportError, match=r"to_onnx\(\) would describe the trees' mean.*default_quantiles='mean'"):
        model.to_onnx()


def test_the_limit_on_size_is_met_closely(monkeypatch):
    model = RandomForestRegressor(4, **COMMON).fit(*table(0))
    n_bytes = model.to_onnx().ByteSize()
    monkeypatch.setattr(onnx_trees, "MAX_BYTES", n_bytes)
    model.to_onnx()
    monkeypatch.setattr(onnx_trees, "MAX_BYTES", n_bytes - 2000)
    with pytest.raises(ExportError, match=r"at most 2 GB.*About 3 such trees.*min_samples_leaf.*to_treelite"):
        model.to_onnx()


def test_a_hopeless_forest_is_refused_after_one_tree(monkeypatch):
    model, converted, convert = fitted("regression"), [], onnx_trees._convert_nodes
    monkeypatch.setattr(onnx_trees, "MAX_BYTES", model.to_onnx().ByteSize() // 2)
    monkeypatch.setattr(onnx_trees, "_convert_nodes", lambda *given: converted.append(1) or convert(*given))
    with pytest.raises(ExportError, match="at most 2 GB"):
        model.to_onnx()
    assert len(converted) == 1


@pytest.mark.parametrize("scale", [1e40, 1e-45])
def test_targets_beyond_float32_are_refused(scale):
    with pytest.raises(ExportError, match="Rescale y"):
        DecisionTreeRegressor().fit(X, Y * scale).to_onnx()


def test_errors_say_what_is_missing(monkeypatch):
    with pytest.raises(NotFittedError):
        RandomForestRegressor().to_onnx()
    with pytest.raises(ExportError, match="Rename that column"):
        DecisionTreeRegressor().fit(pd.DataFrame({"": [0, 1]}), [0, 1]).to_onnx()
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match="pip install onnx"):
        fitted("tree").to_onnx()
