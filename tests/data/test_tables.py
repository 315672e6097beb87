"""Tables of text, categories and times give the same forest from every library, and are matched by value."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import gpuforest
from gpuforest import DecisionTreeRegressor, ID3Classifier, RandomForestRegressor
from gpuforest.data.categories import learn_categories
from gpuforest.data.tables import EVERY, read_table

START = dt.datetime(1969, 12, 30, 1, 2, 3, 456000)
CHOICES = {
    "word": ["b", "a", "", "é", "nan"],
    "count": [1, 2, 3],
    "flag": [False, True],
    "day": [dt.date(1960, 1, 2), dt.date(2030, 3, 4)],
    "moment": [START + dt.timedelta(days=days, milliseconds=days) for days in (0, 1, 20_000)],
    "hour": [dt.time(1, 2, 3, 4000), dt.time(23)],
    "wait": [dt.timedelta(milliseconds=-1), dt.timedelta(days=2)],
}
KINDS = ["category", "number", "boolean", "date", "datetime", "time", "duration"]
RNG = np.random.default_rng(0)
DATA = {name: RNG.choice(np.array([*values, None], object), 120).tolist() for name, values in CHOICES.items()}
Y = RNG.integers(2, size=120)


def in_dictionary_chunks(data):
    words = [pa.array(part, pa.string()).dictionary_encode() for part in (data["word"][:50], data["word"][50:])]
    return pa.table(data | {"word": pa.chunked_array(words)})


FORMS = {
    "pandas": pd.DataFrame,
    "pandas objects": lambda data: pd.DataFrame(data, dtype=object),
    "pandas nullable": lambda data: pd.DataFrame(data).convert_dtypes(),
    "pandas categories": lambda data: pd.DataFrame(data).astype({"word": pd.CategoricalDtype(["z", *CHOICES["word"]])}),
    "pandas on Arrow": lambda data: pa.table(data).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas on a dictionary": lambda data: in_dictionary_chunks(data).to_pandas(types_mapper=pd.ArrowDtype),
    "Polars": pl.DataFrame,
    "Polars categories": lambda data: pl.DataFrame(data).cast({"word": pl.Categorical}),
    "Arrow": pa.table,
    "Arrow dictionaries": in_dictionary_chunks,
    "Arrow views": lambda data: pa.table(data | {"word": pa.array(data["word"], pa.string_view())}),
    "objects": lambda data: np.array(list(data.values()), object).T,
    "objects with NA": lambda data: pd.DataFrame(data).convert_dtypes().to_numpy(),
    "lists": lambda data: list(zip(*data.values(), strict=True)),
}
LIBRARIES = [pd.DataFrame, pl.DataFrame, pa.table]


def forest(**parameters):
    return RandomForestRegressor(**{"n_estimators": 3, "random_state": 0, "device": "cpu"} | parameters)


def numbers(X, marked=()):
    return learn_categories(read_table(X), marked, None)[0].block(EVERY)


def described(model):
    return [(kind, None if levels is None else levels.tolist()) for kind, levels in model.forest_.columns]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_numbers_and_columns(form):
    X, plain = FORMS[form](DATA), FORMS["lists"](DATA)
    assert_array_equal(numbers(X), numbers(plain))
    model, expected = forest().fit(X, Y), forest().fit(plain, Y)
    assert described(model) == described(expected) and [kind for kind, _ in described(model)] == KINDS
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), expected.predict(plain))


@pytest.mark.parametrize("name", [name for name in gpuforest.__all__ if name.endswith(("Classifier", "Regressor"))])
def test_every_estimator_takes_a_table(name):
    """Y is noise, which only small leaves can learn by heart."""
    options = {"min_samples_leaf": 1} if "Quantile" in name else {}
    model = getattr(gpuforest, name)(**options).fit(pl.DataFrame(DATA), Y)
    assert model.score(pd.DataFrame(DATA), Y) > 0.7


def test_a_table_gives_the_same_forest_on_each_device(device):
    X, weights = pl.DataFrame(DATA), np.arange(120) % 3
    model, expected = (forest(device=name).fit(X, Y, weights) for name in (device, "cpu"))
    assert_array_equal(model.predict(X), expected.predict(X))


def test_times_are_seconds():
    row = [dt.date(1970, 1, 2), dt.datetime(1969, 12, 31, 23, 59, 59, 500000), dt.time(0, 1), dt.timedelta(hours=1)]
    assert numbers([row]).tolist() == [[86400, -0.5, 60, 3600]]
    assert_array_equal(numbers(np.array([["1970-01-02", "NaT"]], "M8[D]")), [[86400, np.nan]])


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Kolkata"])
def test_any_unit_and_time_zone(unit, zone):
    plain = pa.table({name: DATA[name] for name in ("moment", "wait")})
    table = plain.cast(pa.schema({"moment": pa.timestamp(unit, zone), "wait": pa.duration(unit)}))
    frames = table.to_pandas(), table.to_pandas(types_mapper=pd.ArrowDtype), pl.from_arrow(table)
    for X in (table, *frames, frames[0].astype(object), [list(row.values()) for row in table.to_pylist()]):
        assert_array_equal(numbers(X), numbers(plain))


@pytest.mark.parametrize("dtype", [str, bytes, object, np.dtypes.StringDType()])
def test_levels_are_most_frequent_first_among_rows_with_weight(dtype):
    X = np.array(list("dcbbbaaaacddddxx")).astype(dtype)[:, None]
    model = forest().fit(X, np.arange(16), [9] + [1] * 9 + [0] * 6)
    assert described(model) == [("category", list("abcd"))] and model.forest_.columns[0][1].dtype == object
    assert numbers(X).dtype == np.float32


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_level_scores_alike_in_any_batch_and_an_unseen_one_as_missing(library):
    model = DecisionTreeRegressor().fit(library({"word": ["a", "b", "c", None]}), [1, 2, 3, 4])
    assert model.predict(library({"word": ["c", "d", None]})).tolist() == [3, 4, 4]
    assert model.predict(pd.DataFrame({"word": pd.Categorical(["c"])})).tolist() == [3]


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_column_of_nulls_may_have_any_type(library):
    model = forest().fit(library(DATA), Y)
    expected = model.predict(library({name: [None] for name in DATA}))
    for dtype in pl.String, pl.Categorical, pl.Float64, pl.Boolean, pl.Date, pl.Time:
        nulls = pl.DataFrame({name: [None] for name in DATA}).cast(dtype)
        for X in nulls, nulls.to_arrow(), nulls.to_pandas():
            assert model.predict(X) == expected


@pytest.mark.parametrize(
    ("name", "other", "message"),
    [
        ("word", "count", "'word' of X holds [123], but was fitted on levels such as '"),
        ("word", "day", "'word' of X holds dates, but"),
        ("count", "word", "'count' of X must hold numbers, as it did in fit, but holds '"),
        ("day", "count", "'day' of X must hold dates, as it did in fit, but holds numbers"),
        ("wait", "moment", "'wait' of X must hold durations, as it did in fit, but holds datetimes"),
    ],
)
def test_a_column_may_not_change_its_kind(name, other, message):
    for model in forest(), ID3Classifier():
        with pytest.raises(ValueError, match=message):
            model.fit(pl.DataFrame(DATA), Y).predict(pl.DataFrame(DATA | {name: DATA[other]}))


def test_kinds_that_stand_in_for_each_other():
    X = pd.DataFrame(DATA)
    model, alike = forest().fit(X, Y), X.astype({"count": "category", "flag": float, "day": "M8[s]"})
    assert_array_equal(model.predict(alike), model.predict(X))


@pytest.mark.parametrize("values", [["a", 1], [1, "a"], [dt.date.min, 1], [[1], [2]], ["a", {}]])
def test_columns_that_cannot_be_read_are_named(values):
    with pytest.raises((TypeError, ValueError), match="Column 'odd' of X"):
        forest().fit(pd.DataFrame({"odd": values}), [0, 1])


def test_intervals_are_levels():
    X = pd.DataFrame({"band": pd.cut([1, 5, 5], [0, 2, 9])})
    assert described(forest().fit(X, [0, 1, 1])) == [("category", ["(0, 2]", "(2, 9]"])]


CODES = np.array([[0.5, 30], [1.5, 0], [2.5, 30], [0.5, 20], [1.5, np.nan], [2.5, 0], [0.5, 30]])
PLACES = np.column_stack([CODES[:, 0], [0, 1, 0, 2, np.nan, 1, 0]])


@pytest.mark.parametrize(
    ("convert", "marked"),
    [
        (np.array, [1]),
        (np.float32, np.array([False, True])),
        (np.ma.masked_invalid, (1,)),
        (sparse.csr_array, [1]),
        (lambda X: pd.DataFrame(X, columns=["x", "code"]).astype({"code": "Int8"}), pd.Index(["code"])),
        (lambda X: pl.DataFrame(X, ["x", "code"], orient="row"), ["code"]),
    ],
)
def test_numbers_marked_as_categories(convert, marked, device):
    X, weights = convert(CODES), [1, 1, 1, 1, 1, 1, 0]
    model = DecisionTreeRegressor(categorical_features=marked, device=device).fit(X, np.arange(7), weights)
    assert described(model) == [("number", None), ("category", [0, 30, 20])]
    assert model.predict(X).tolist() == [0, 1, 2, 3, 4, 5, 0]
    assert_array_equal(numbers(X, [1]), PLACES)


def test_marked_columns_of_an_array_on_a_gpu(cuda):
    backend = gpuforest.runtime.devices.open_gpu(None)
    with backend.running():
        X = backend.upload(CODES)
    model = DecisionTreeRegressor(categorical_features=[1], device=cuda).fit(X, [0, 1, 2, 3, 4, 5, 0])
    assert model.predict(X).tolist() == model.predict(CODES).tolist() == [0, 1, 2, 3, 4, 5, 0]


@pytest.mark.parametrize("library", [*LIBRARIES, FORMS["objects"]])
def test_large_integers_stay_apart(library):
    X = library({"id": [2**60, 2**60 + 1]})
    assert DecisionTreeRegressor(categorical_features=[0]).fit(X, [0, 1]).predict(X).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"categorical_features": "count"}, "must be None, or a list of column names"),
        ({"categorical_features": ["count", 1]}, "must be None, or a list of column names"),
        ({"categorical_features": ["size"]}, r"columns that X lacks: \['size'\]"),
        ({"categorical_features": [7]}, r"positions \[7\], but X's run from 0 to 6"),
        ({"categorical_features": [True]}, "1 booleans, but X has 7 features"),
        ({"categorical_features": ["day"]}, "column 'day', which holds dates"),
        ({"monotonic_cst": [1, 0, 0, 0, 0, 0, 0]}, "column 'word', whose categories have no order"),
    ],
)
def test_bad_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        forest(**parameters).fit(pl.DataFrame(DATA), Y)


def test_infinity_is_no_level():
    with pytest.raises(ValueError, match="infinity in column 1"):
        forest(categorical_features=[1]).fit([[0, 1], [0, np.inf]], [0, 1])


def test_more_levels_than_bins():
    X = pl.DataFrame({"id": np.arange(70_000).astype(str)})
    model = forest(max_depth=2).fit(X, np.arange(70_000))
    assert len(model.forest_.columns[0][1]) == 70_000 and np.isfinite(model.predict(X)).all()


def test_a_warm_start():
    model = forest(warm_start=True, n_estimators=1).fit(pd.DataFrame(DATA), Y)
    X = pl.DataFrame(DATA)
    assert_array_equal(model.set_params(n_estimators=3).fit(X, Y).predict(X), forest().fit(X, Y).predict(X))
    with pytest.raises(ValueError, match="Set oob_score=False"):
        model.set_params(n_estimators=4, bootstrap=True, oob_score=True).fit(X.with_columns(pl.col("word") + "!"), Y)


def test_plain_numbers_have_no_columns():
    assert forest().fit(pd.DataFrame(CODES), np.arange(7)).forest_.columns == ()
