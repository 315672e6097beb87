"""ID3, on the textbook's table and against a plain recursive version."""

import itertools
import math
import pickle
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.datasets import load_iris
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpuforest.estimators.id3 import ID3Classifier

DAYS = """\
Sunny Hot High Weak No
Sunny Hot High Strong No
Overcast Hot High Weak Yes
Rain Mild High Weak Yes
Rain Cool Normal Weak Yes
Rain Cool Normal Strong No
Overcast Cool Normal Strong Yes
Sunny Mild High Weak No
Sunny Cool Normal Weak Yes
Rain Mild Normal Weak Yes
Sunny Mild Normal Strong Yes
Overcast Mild High Strong Yes
Overcast Hot Normal Weak Yes
Rain Mild High Strong No"""
WEATHER = pd.DataFrame(
    map(str.split, DAYS.splitlines()), columns=["Outlook", "Temperature", "Humidity", "Wind", "Play"]
)
PLAY = WEATHER.pop("Play")

FRAMES = {
    "pandas": pd.DataFrame,
    "pandas objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "pandas nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas categories": lambda columns: pd.DataFrame(columns).astype({"word": "category"}),
    "polars": pl.DataFrame,
    "polars categories": lambda columns: pl.DataFrame(columns).cast({"word": pl.Categorical}),
    "arrow": pa.table,
    "arrow dictionary": lambda columns: pa.table(columns | {"word": pa.array(columns["word"]).dictionary_encode()}),
    "objects": lambda columns: np.array(list(columns.values()), object).T,
    "objects with NA": lambda columns: pd.DataFrame(columns).convert_dtypes().to_numpy(),
    "lists": lambda columns: list(zip(*columns.values(), strict=True)),
}


@parametrize_with_checks([ID3Classifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_weather_table():
    model = ID3Classifier().fit(WEATHER, PLAY)
    root = model.node()
    assert (root.column, round(root.gain, 3), root.counts.tolist()) == ("Outlook", 0.247, [5, 9])
    below = {level: model.node(child).column for level, child in root.children.items()}
    assert below == {"Overcast": None, "Rain": "Wind", "Sunny": "Humidity"}
    assert pickle.loads(pickle.dumps(model)).to_text().splitlines() == [
        "all rows -> Yes (Yes: 9, No: 5), entropy 0.94, gain 0.247",
        "|   Outlook = Overcast -> Yes (Yes: 4), entropy 0",
        "|   Outlook = Rain -> Yes (Yes: 3, No: 2), entropy 0.971, gain 0.971",
        "|   |   Wind = Strong -> No (No: 2), entropy 0",
        "|   |   Wind = Weak -> Yes (Yes: 3), entropy 0",
        "|   Outlook = Sunny -> No (No: 3, Yes: 2), entropy 0.971, gain 0.971",
        "|   |   Humidity = High -> No (No: 3), entropy 0",
        "|   |   Humidity = Normal -> Yes (Yes: 2), entropy 0",
    ]
    removed = np.array([14 * 0.24675, 0, 5 * 0.97095, 5 * 0.97095])
    assert model.feature_importances_ == pytest.approx(removed / (14 * 0.94029), abs=1e-4)


@pytest.mark.parametrize("dtype", [str, bytes, np.dtypes.StringDType()])
def test_arrays_of_strings(dtype):
    X = WEATHER.to_numpy().astype(dtype)
    model = ID3Classifier().fit(X, PLAY)
    assert model.node().column == 0 and model.score(X, PLAY) == 1


def test_two_levels_on_iris():
    X, y = load_iris(return_X_y=True)
    model = ID3Classifier(max_depth=2).fit(X, y)
    assert model.to_text().splitlines()[1] == "|   x[2] <= 2.45 -> 0 (0: 50), entropy 0"
    assert model.score(X, y) == 0.96


def weigh(rows):
    """Rows are (values, label, weight)."""
    counts = Counter()
    for _, label, weight in rows:
        counts[label] += weight
    return counts


def total_entropy(rows):
    counts = weigh(rows)
    return sum(count * math.log2(counts.total() / count) for count in counts.values())


def plain_splits(rows):
    for column in range(len(rows[0][0])):
        present = sorted({values[column] for values, _, _ in rows} - {None})
        thresholds = [None]
        if present and isinstance(present[0], float):
            thresholds = [(low + high) / 2 for low, high in itertools.pairwise(present)] or [math.inf]
        for threshold in thresholds:
            parts = {}
            for row in rows:
                branch = row[0][column]
                if branch is not None and threshold is not None:
                    branch = "<=" if branch <= threshold else ">"
                parts.setdefault(branch, []).append(row)
            if len(parts) > 1:
                gain = (total_entropy(rows) - sum(map(total_entropy, parts.values()))) / weigh(rows).total()
                yield gain, column, threshold, parts


def assert_plain_id3(model, number, rows, depth=0):
    node, counts, splits = model.node(number), weigh(rows), list(plain_splits(rows))
    np.testing.assert_allclose(node.counts, [counts[label] for label in model.classes_])
    if len(counts) == 1 or not splits or depth == model.max_depth or len(rows) < model.min_samples_split:
        assert not node.children
        assert set(model.apply([values for values, _, _ in rows])) == {number}
        return
    gain, column, threshold, parts = max(splits, key=lambda split: round(split[0], 9))
    assert (node.column, node.threshold, set(node.children)) == (column, threshold, set(parts))
    assert node.gain == pytest.approx(gain, abs=1e-6)
    for branch, part in parts.items():
        assert_plain_id3(model, node.children[branch], part, depth + 1)


def mixed_columns(rng, n_rows):
    choices = {"number": np.arange(12) / 4, "word": list("abcd"), "flag": [False, True], "other": [-1.0, 0.5, 9.0]}
    columns = {name: rng.choice(values, n_rows).tolist() for name, values in choices.items()}
    return {name: [None if rng.random() < 0.1 else value for value in values] for name, values in columns.items()}


@pytest.mark.parametrize("limits", [{}, {"max_depth": 2}, {"min_samples_split": 15}])
@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("weighted", [False, True])
def test_against_a_plain_id3(limits, n_classes, weighted):
    rng = np.random.default_rng(n_classes)
    X, y = FRAMES["lists"](mixed_columns(rng, 300)), rng.integers(n_classes, size=300)
    weights = rng.random(300) * (rng.random(300) < 0.8) if weighted else np.ones(300)
    model = ID3Classifier(**limits).fit(X, y, weights)
    assert_plain_id3(model, 0, [row for row in zip(X, y, weights, strict=True) if row[2]])


@pytest.mark.parametrize("form", FRAMES)
def test_every_form_of_input_gives_the_same_tree(form):
    rng = np.random.default_rng(0)
    columns, y = mixed_columns(rng, 200), rng.integers(3, size=200)
    expected, model = (ID3Classifier().fit(FRAMES[name](columns), y) for name in ("lists", form))
    assert model.categories_ == [None, list("abcd"), [False, True], None]
    np.testing.assert_array_equal(model.counts_, expected.counts_)
    np.testing.assert_array_equal(model.apply(FRAMES[form](columns)), expected.apply(FRAMES["lists"](columns)))


def test_levels_are_matched_by_value():
    model = ID3Classifier().fit(pd.DataFrame({"code": pd.Categorical([30, 10, 20])}), ["c", "a", "b"])
    assert list(model.node().children) == [10, 20, 30]
    for column in (pd.Categorical([20, 30], categories=[30, 5, 20]), [20, 30]):
        assert model.predict(pd.DataFrame({"code": column})).tolist() == ["b", "c"]


def test_a_row_stops_at_a_split_that_has_no_branch_for_it():
    days = pd.DataFrame([["Snow", "Hot", "High", "Weak"], ["Sunny", "Hot", None, "Weak"]], columns=WEATHER.columns)
    shares = ID3Classifier().fit(WEATHER, PLAY).predict_proba(days)
    np.testing.assert_allclose(shares, [[5 / 14, 9 / 14], [3 / 5, 2 / 5]])


def test_a_split_without_gain_can_lead_to_one_with():
    X, y = [[False, False], [False, True], [True, False], [True, True]], [0, 1, 1, 0]
    assert ID3Classifier().fit(X, y).score(X, y) == 1
    assert not ID3Classifier(min_samples_split=1.0).fit(X, y).node(1).children


def test_light_rows_are_split_once_the_heavy_ones_are_gone():
    X, y = np.arange(6.0)[:, None], [0, 1, 1, 0, 0, 1]
    assert ID3Classifier().fit(X, y, [1e100, 1, 1, 1e-100, 1e-100, 1e-100]).score(X, y) == 1


def test_more_numbers_than_bins_and_many_levels():
    rng = np.random.default_rng(0)
    number, code = rng.normal(size=100_000), rng.integers(1000, size=100_000)
    X, y = pd.DataFrame({"number": number, "word": code.astype(str)}), code % 3 + (number > 0.5)
    model = ID3Classifier().fit(X, y)
    assert len(model.node().children) == 1000 and model.score(X, y) > 0.9999
    leaves = model.nodes_["n_children"] == 0
    np.testing.assert_array_equal(np.bincount(model.apply(X))[leaves], model.counts_[leaves].sum(axis=1))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1.5, "many"], "'a' of X mixes kinds"),
        ([1.5, np.inf], "infinity in column 'a'"),
        (np.arange(70_000).astype(str), "'a' of X has 70,000 levels"),
        ([], "X is empty"),
    ],
)
def test_bad_columns_are_named(values, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ID3Classifier().fit(pd.DataFrame({"a": values}), np.arange(len(values)) % 2)


def test_a_column_may_not_change_its_kind():
    model = ID3Classifier().fit([["a", 1.0], ["b", 2.0]], [0, 1])
    with pytest.raises(ValueError, match="Column 0 of X holds 1, but was fitted on levels such as 'a'"):
        model.predict([[1, 1.0]])
    with pytest.raises(ValueError, match="Column 1 of X must hold numbers"):
        model.predict([["a", "b"]])
