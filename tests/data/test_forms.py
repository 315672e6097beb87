"""Forms of X, y and parameters that mean what a plainer form does give the same answers, or are reported."""

import datetime as dt
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.inspection import partial_dependence

import gpuforest
from gpuforest import DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier, RandomForestRegressor
from gpuforest.data.partitions import join_parts, outline
from gpuforest.estimators.parameters import read_settings
from tests.partitioned import learned

LIBRARIES = [pd.DataFrame, pl.DataFrame, pa.table]
MODELS = [DecisionTreeRegressor, ID3Classifier]
CODES = np.repeat([0, 1, 2], [30, 40, 50])
MEASURED = np.random.default_rng(0).normal(size=(120, 2)).round(4)
DAYS = pd.date_range("2024-01-01", periods=3)


def forest(**parameters):
    return RandomForestRegressor(**{"n_estimators": 3, "bootstrap": False, "random_state": 0} | parameters)


def frame(values):
    return pd.DataFrame({"x": values})


def kinds(model):
    return model.kinds_ if isinstance(model, ID3Classifier) else [kind for kind, _ in model.forest_.columns]


def fit_parts(model, parts, y, weights=None):
    return model._fit(read_settings(model, "best"), join_parts(parts, list(map(outline, parts))), y, weights)


@pytest.fixture(autouse=True)
def no_other_warning():
    with warnings.catch_warnings(action="error", category=UserWarning):
        yield


@pytest.fixture
def reloaded(tmp_path):
    def reload(model):
        model.save(tmp_path / "model.gpf")
        return gpuforest.load(tmp_path / "model.gpf")

    return reload


# Numbers as text

TEXT = {
    "lists": lambda X: X.astype(str).tolist(),
    "strings": lambda X: X.astype(str),
    "bytes": lambda X: X.astype(bytes),
    "variable strings": lambda X: X.astype(str).astype("T"),
    "objects": lambda X: X.astype(str).astype(object),
    "blanks": lambda X: np.where(np.isnan(X), "", np.strings.add(" ", X.astype(str))),
    "text among numbers": lambda X: [*X[:5].tolist(), *X[5:].astype(str).tolist()],
    "frame": lambda X: pd.DataFrame(X.astype(str)),
}


@pytest.mark.parametrize("model", [forest, ID3Classifier])
@pytest.mark.parametrize("form", TEXT)
def test_text_that_spells_numbers_is_numbers(model, form, reloaded):
    X = np.where(MEASURED > 1.5, np.nan, MEASURED)
    fitted, plain = reloaded(model().fit(TEXT[form](X), CODES)), model().fit(X, CODES)
    assert kinds(fitted) == ["number", "number"]
    for new in X + 0.01, X[:2]:
        assert_array_equal(fitted.predict(TEXT[form](new)), plain.predict(new))
        assert_array_equal(fitted.predict(new), plain.predict(new))
        assert_array_equal(plain.predict(TEXT[form](new)), plain.predict(new))


@pytest.mark.parametrize(
    ("X", "marked"),
    [
        ([["007"], ["7"], ["12"]], None),
        ([["1"], ["2"], ["2b"]], None),
        ([["1_000"], ["1000"], ["2"]], None),
        ([[str(2**60 + step)] for step in range(3)], None),
        ([["1"], ["2"], ["3"]], [0]),
        (frame(["1", "2", "3.5"]), None),
        (frame(pd.Categorical(MEASURED[:, 0].astype(str))), None),
    ],
)
def test_codes_stay_categories(X, marked):
    assert kinds(forest(categorical_features=marked).fit(X, np.arange(len(X)))) == ["category"]


def test_a_word_among_numbers_is_shown():
    with pytest.raises(ValueError, match="Column 0 of X must hold numbers, as it did in fit, but holds 'many'"):
        forest().fit([["1"], ["2"]], [0, 1]).predict([["1"], ["many"]])


def test_text_in_parts_and_rows_without_weight():
    X, weights = MEASURED.astype(str), np.r_[0, np.ones(119)]
    X[0] = "junk"
    whole = forest().fit(X, CODES, weights)
    assert learned(fit_parts(forest(), [X[:50], X[50:]], CODES, weights)) == learned(whole)
    assert_array_equal(whole.predict(MEASURED), forest().fit(MEASURED[1:], CODES[1:]).predict(MEASURED))


def test_text_serves_for_a_warm_start_and_out_of_bag():
    X, model = MEASURED.astype(str), forest(n_estimators=20, bootstrap=True, warm_start=True)
    model.fit(X, CODES).set_params(n_estimators=30).fit(X, CODES)
    plain = forest(n_estimators=30, bootstrap=True).fit(MEASURED, CODES)
    assert_array_equal(model.oob_curve(X, CODES).errors, plain.oob_curve(MEASURED, CODES).errors)


# Levels

WAITS = pd.to_timedelta([-1, 90.5, 200_000], unit="s")
MONTHS = pd.period_range("2022-01", periods=3, freq="M")
BANDS = pd.cut([10, 25, 50], [0, 18, 35, 99])


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("first", "again"),
    [
        (BANDS, pd.cut([10, 25, 50], [0.0, 18.0, 35.0, 99.0])),
        (BANDS, pd.IntervalIndex(BANDS)),
        (BANDS, BANDS.astype(object)),
        (pd.Categorical(DAYS), pd.Categorical(DAYS.date)),
        (pd.Categorical(DAYS.date), DAYS),
        (pd.Categorical(DAYS), DAYS.date),
        (DAYS, pd.Categorical(DAYS)),
        (pd.Categorical(DAYS.tz_localize("Asia/Tokyo")), DAYS.tz_localize("Asia/Tokyo").tz_convert("CET")),
        (pd.Categorical(WAITS), pd.Series(WAITS.to_pytimedelta(), dtype=object)),
        (pd.Categorical(MONTHS), MONTHS),
        (pd.Categorical([0.1, 0.2, 1 / 3]), np.float32([0.1, 0.2, 1 / 3])),
        (pd.Categorical(np.float32([0.1, 0.2, 1 / 3])), [0.1, 0.2, 1 / 3]),
        (pd.Categorical([1, 2, 3]), ["1", "2.0", "3"]),
        (np.array(["1", "2", "3"]), [1.0, 2.0, 3.0]),
    ],
)
def test_equal_levels_of_another_type_match(model, first, again, reloaded):
    fitted = reloaded(model().fit(frame(first[CODES]), CODES))
    assert fitted.predict(frame(again)).tolist() == [0, 1, 2]
    assert fitted.predict(frame(again)[1:2]).tolist() == [1]


@pytest.mark.parametrize(
    ("levels", "other"), [(["1.1", "2.1"], "1.10"), (["007", "008"], "7"), ([0.1, 0.1 + 1e-12], 0.1 + 2e-12)]
)
def test_levels_that_only_look_alike_do_not(levels, other):
    model = DecisionTreeRegressor().fit(frame(pd.Categorical([*levels, None])), [0, 1, 2])
    assert model.predict(frame([*levels, other])).tolist() == [0, 1, 2]


def test_a_model_without_a_schema_matches_levels_as_it_did():
    model = DecisionTreeRegressor().fit(frame(pd.Categorical([0.1, 0.2, None])), [0, 1, 2])
    del model._schema_
    assert model.predict(frame(np.float32([0.1] * 20))).tolist() == [2] * 20


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("library", LIBRARIES)
def test_nearly_all_levels_unseen_are_reported(model, library, reloaded):
    def people(sexes, first):
        return library({"id": [f"P{first + row}" for row in range(len(sexes))], "sex": sexes})

    fitted = reloaded(model().fit(people(["male", "female"] * 60, 0), [0, 1] * 60))
    with pytest.warns(UserWarning, match="column 'sex' of X, 19 of 20 values are levels that the fit never saw"):
        fitted.predict(people(["Male"] * 19 + ["male"] + [None] * 30, 200))
    for sexes in ["Male", "Female"], ["male", "other"] * 30:
        fitted.predict(people(sexes, 200))


def test_measurements_that_are_marked_are_reported():
    with pytest.warns(UserWarning, match="categorical_features marks column 1, whose .* look like measurements"):
        forest(categorical_features=[1]).fit(MEASURED, CODES)
    forest(categorical_features=[0, 1]).fit(np.c_[np.arange(120), CODES / 10], CODES)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("blank", [None, np.nan])
@pytest.mark.parametrize("later", ["late", dt.datetime(2024, 1, 1, tzinfo=dt.timezone.max), 5])
def test_a_column_that_was_empty_may_hold_anything(model, library, blank, later, reloaded):
    fitted = reloaded(model().fit(library({"x": CODES, "note": [blank] * 120}), CODES))
    assert fitted.predict(library({"x": [0, 2], "note": [later, None]})).tolist() == [0, 2]


def test_a_column_that_was_empty_in_a_matrix_or_in_every_part(device):
    X = np.c_[CODES, np.full(120, np.nan)]
    assert forest().fit(X, CODES).predict([[2, "late"]]).tolist() == [2]
    assert fit_parts(forest(device=device), [X[:50], X[50:]], CODES).predict([[2, "late"]]).tolist() == [2]
    X[-1, 1] = 1
    sampled = join_parts([X], [outline(X[:5])._replace(n_rows=120)])
    with pytest.raises(ValueError, match="must hold numbers"):
        forest()._fit(read_settings(forest(), "best"), sampled, CODES, None).predict([[2, "late"]])


GRADES = ["none", "low", "fair", "good", "high", "top"]
SEEN = ["low"] * 40 + ["fair", "good", "high"] * 5
RANKS = [GRADES.index(grade) for grade in SEEN]


def dictionary(words, levels=GRADES):
    return pa.DictionaryArray.from_arrays(
        pa.array([levels.index(word) for word in words], "int8"), levels, ordered=True
    )


def in_chunks(words):
    return pa.table(
        {"x": pa.chunked_array([dictionary([], GRADES[2:]), dictionary([], GRADES[:3]), dictionary(words)])}
    )


ORDERED = {
    "pandas": lambda words: frame(pd.Categorical(words, GRADES, ordered=True)),
    "Polars": lambda words: pl.DataFrame({"x": words}, {"x": pl.Enum(GRADES)}),
    "Arrow": lambda words: pa.table({"x": dictionary(words)}),
    "Arrow in chunks": in_chunks,
    "Arrow batch": lambda words: pa.record_batch({"x": dictionary(words)}),
    "pandas on Arrow": lambda words: in_chunks(words).to_pandas(types_mapper=pd.ArrowDtype),
}


@pytest.mark.parametrize("form", ORDERED)
@pytest.mark.parametrize("constraints", [None, {"x": 1}])
def test_an_ordered_categorical_has_all_its_levels_in_order(form, constraints, reloaded):
    model = reloaded(forest(monotonic_cst=constraints).fit(ORDERED[form](SEEN), RANKS))
    assert model.forest_.ordered == (0,) and model.forest_.columns[0][1].tolist() == GRADES
    for X in ORDERED[form](GRADES), frame(GRADES):
        assert model.predict(X).tolist() == [1, 1, 2, 3, 4, 4]
    assert ID3Classifier().fit(ORDERED[form](SEEN), RANKS).categories_ == [sorted(set(SEEN))]


def test_ordered_numbers_stay_numbers():
    model = forest().fit(frame(pd.Categorical([10, 9], [10, 9, 2], ordered=True)), [0, 1])
    assert model.forest_.columns[0][1].tolist() == [10, 9, 2] and model.predict(frame([2])).tolist() == [1]


def test_parts_may_each_list_a_stretch_of_the_order():
    def part(words, levels):
        return frame(pd.Categorical(words, levels, ordered=True))

    parts = [part(SEEN[:40], GRADES[:2]), part([], GRADES), part(["high"], GRADES[3:]), part(SEEN[40:], GRADES[1:5])]
    whole, y = [*SEEN[:40], "high", *SEEN[40:]], np.arange(56)
    assert learned(fit_parts(forest(), parts, y)) == learned(forest().fit(part(whole, GRADES), y))
    for other in part(["top"], GRADES[::-1]), part(["top"], GRADES[4:]), frame(["top"]):
        with pytest.raises(ValueError, match=r"'x' of X is an ordered categorical, but .* do not agree on one order"):
            fit_parts(forest(), [parts[0], other], np.arange(41))


# Names


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "labels", [[0, 1], [2021, 2022], [0.5, np.nan], DAYS[:2], pd.MultiIndex.from_tuples([("a", 1), ("a", 2)])]
)
def test_swapped_columns_whose_names_are_not_text(model, labels, reloaded):
    X = pd.DataFrame(MEASURED, columns=labels)
    fitted = reloaded(model().fit(X, CODES))
    for same in X, MEASURED, pd.DataFrame(MEASURED):
        assert_array_equal(fitted.predict(same), CODES)
    with pytest.raises(ValueError, match="must be in the same order"):
        fitted.predict(X.iloc[:, ::-1])


def test_other_labels_are_reported():
    model = forest().fit(pd.DataFrame(MEASURED, columns=[2021, 2022]), CODES)
    with pytest.warns(UserWarning, match="has the column 2022 where the fit had 2021"):
        model.predict(pd.DataFrame(MEASURED, columns=[2022, 2023]))


def test_a_record_batch_has_names():
    model = forest().fit(pa.record_batch({"a": CODES, "b": CODES}), CODES)
    with pytest.raises(ValueError, match="b is where a was"):
        model.predict(pa.record_batch({"b": [0], "a": [1]}))


@pytest.mark.parametrize(
    ("labels", "constraints"),
    [(["a", "b"], {"b": -1}), (["a", "b"], pd.Series({"b": -1, "a": 0})), ([1, 0], {0: -1}), (None, {1: -1})],
)
def test_constraints_by_name(labels, constraints, reloaded):
    X = MEASURED if labels is None else pd.DataFrame(MEASURED, columns=labels)
    expected = forest(monotonic_cst=[0, -1]).fit(X, CODES).predict(X)
    model = forest(monotonic_cst=constraints).fit(X, CODES)
    assert_array_equal(model.predict(X), expected)
    assert_array_equal(reloaded(model).fit(X, CODES).predict(X), expected)


def test_constraints_on_columns_that_are_not_there():
    with pytest.raises(ValueError, match=r"monotonic_cst names columns that X lacks: \['y'\]. Check"):
        forest(monotonic_cst={"y": 1}).fit(frame(CODES), CODES)
    with pytest.raises(ValueError, match="no names: use their positions"):
        forest(monotonic_cst={"x": 1}).fit(MEASURED, CODES)


# Times


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("convert", [lambda X: X, pl.from_pandas, pa.table, lambda X: X.astype(object)])
def test_a_zone_that_is_lost_or_gained_is_reported(model, convert, reloaded):
    def times(zone, converted=None):
        zoned = DAYS.tz_localize(zone)
        return convert(frame(zoned.tz_convert(converted) if converted else zoned))

    zoned, naive = (reloaded(model().fit(times(zone), [0, 1, 2])) for zone in ("Asia/Tokyo", None))
    with pytest.warns(UserWarning, match="'x' of X has no time zone, but had the time zone Asia/Tokyo"):
        zoned.predict(times(None))
    with pytest.warns(UserWarning, match="'x' of X has the time zone Asia/Tokyo, but had no time zone"):
        naive.predict(times("Asia/Tokyo"))
    assert zoned.predict(times("Asia/Tokyo", "UTC")).tolist() == naive.predict(times("UTC")).tolist() == [0, 1, 2]


@pytest.mark.parametrize("frequency", ["Y", "Q", "M", "W", "h"])
def test_a_period_is_its_start(frequency):
    periods = pd.period_range("2022-01-01", periods=5, freq=frequency)
    model = forest().fit(frame([*periods[:3], pd.NaT]), [0, 1, 2, 9])
    new = frame([*periods, pd.NaT])
    for X in new, new.astype(object), frame(new["x"].dt.start_time):
        assert model.predict(X).tolist() == [0, 1, 2, 2, 2, 9]


@pytest.mark.parametrize(
    "convert",
    [
        lambda y: y.dt.as_unit("s"),
        lambda y: y.dt.as_unit("ns"),
        lambda y: y.to_numpy().astype("m8[D]"),
        lambda y: y.tolist(),
        lambda y: y.astype("duration[ms][pyarrow]"),
        pl.from_pandas,
        pa.array,
        lambda y: y + pd.Timestamp(0),
        lambda y: y + pd.Timestamp(0, tz="Asia/Tokyo"),
    ],
)
def test_times_as_targets_are_seconds(convert):
    y = convert(pd.Series(pd.to_timedelta(CODES, unit="D")))
    warnings.filterwarnings("ignore", "y holds")
    model = forest().fit(MEASURED, y)
    assert_array_equal(model.predict(MEASURED), 86400 * CODES)
    assert model.score(MEASURED, y) == 1


def test_another_unit_than_seconds_is_reported():
    forest().fit(MEASURED, CODES.astype("m8[s]"))
    with pytest.warns(UserWarning, match=r"y holds timedelta64\[ns\], and is predicted in seconds"):
        forest().fit(MEASURED, CODES.astype("m8[ns]"))


def test_a_duration_beside_another_target():
    y = pd.DataFrame({"cost": CODES, "wait": pd.to_timedelta(CODES, unit="min")})
    assert_array_equal(forest().fit(MEASURED, y).predict(MEASURED), np.c_[CODES, 60 * CODES])


@pytest.mark.parametrize("method", ["recursion", "brute"])
@pytest.mark.parametrize(
    "values",
    [
        DAYS.as_unit("ns"),
        DAYS.tz_localize("Asia/Tokyo"),
        DAYS.date,
        WAITS,
        MONTHS,
        BANDS,
        pd.Categorical(DAYS),
        pd.Categorical(np.float32([0.1, 0.2, 0.3])),
        np.array(["a", "b", "c"]),
    ],
)
def test_partial_dependence_on_any_kind(method, values):
    X = frame(values[CODES]).assign(noise=MEASURED[:, 0])
    assert_allclose(partial_dependence(forest().fit(X, CODES), X, ["x"], method=method)["average"], [[0, 1, 2]])


# Arrow and Polars

NULL_CHUNKS = [pa.array(words).dictionary_encode(null_encoding="encode") for words in (["a", None], [None, "b"])]
LONG = [2**60, None, None, 5]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "X",
    [
        pa.table({"x": pa.chunked_array(NULL_CHUNKS)}),
        pa.table({"x": pa.chunked_array(NULL_CHUNKS)}).to_pandas(types_mapper=pd.ArrowDtype),
        pa.table({"x": LONG}),
        pa.table({"x": LONG}).to_pandas(types_mapper=pd.ArrowDtype),
        pl.DataFrame({"x": LONG}, {"x": pl.UInt128}),
        pl.DataFrame({"x": [2**100, 7, 7, 5]}, {"x": pl.Int128}),
    ],
)
def test_rare_types(model, X):
    assert model().fit(X, [0, 1, 1, 2]).predict(X).tolist() == [0, 1, 1, 2]


def test_the_widest_integers_stay_apart_as_levels(reloaded):
    X = pl.DataFrame({"x": [2**100, 2**100 + 1, -5]}, {"x": pl.Int128})
    assert reloaded(forest(categorical_features=["x"]).fit(X, [0, 1, 2])).predict(X).tolist() == [0, 1, 2]


# Labels

FLAGS = pd.DataFrame(MEASURED > 0, columns=["a", "b"]).astype(int)


@pytest.mark.parametrize(
    "y",
    [
        *(FLAGS.astype(dtype) for dtype in ("Int64", "int64[pyarrow]", "boolean", "Float64", "category", object)),
        FLAGS.astype({"b": bool}),
        pl.from_pandas(FLAGS).cast(pl.Int128),
        pa.table(FLAGS.astype({"b": bool})),
    ],
)
def test_label_columns_of_any_type(y):
    model = DecisionTreeClassifier().fit(MEASURED, y)
    assert model.predict(MEASURED).dtype != object and model.score(MEASURED, y) == 1
    assert_array_equal(model.predict(MEASURED), FLAGS)


def test_each_output_keeps_its_own_kind_of_labels():
    y = FLAGS.assign(b=np.where(FLAGS["b"], "yes", "no"))
    assert DecisionTreeClassifier().fit(MEASURED, y).predict(MEASURED).tolist() == y.to_numpy().tolist()


def test_the_widest_integers_as_targets_and_weights():
    y = pl.Series(CODES, dtype=pl.Int128)
    for model in MODELS:
        assert_array_equal(model().fit(MEASURED, y, pl.Series(CODES + 1, dtype=pl.Int128)).predict(MEASURED), CODES)


@pytest.mark.parametrize(
    "y",
    [
        pa.chunked_array([pa.array(["a", None]).dictionary_encode()]),
        pa.chunked_array(NULL_CHUNKS[:1]),
        pd.DataFrame({"a": [1, None], "b": [0, 1]}, dtype="Int64"),
    ],
)
def test_a_missing_label_is_refused(y):
    with pytest.raises(ValueError, match="missing"):
        DecisionTreeClassifier().fit([[0], [1]], y)


@pytest.mark.parametrize(
    ("labels", "key"),
    [(["0", "1"], "1"), (["0", "1"], 1), (["01", "1"], "1"), ([False, True], True), ([0.0, 1.0], 1), ([0, 1], True)],
)
def test_class_weight_finds_its_labels(labels, key):
    model = DecisionTreeClassifier(class_weight={key: 3}).fit([[0], [0]], labels)
    assert model.predict_proba([[0]]).tolist() == [[0.25, 0.75]]


def test_class_weight_for_labels_that_are_not_there():
    with pytest.raises(ValueError, match=r"classes, \['b'\], are not in class_weight, and its keys \['B'\]"):
        DecisionTreeClassifier(class_weight={"a": 1, "B": 3}).fit([[0], [0]], ["a", "b"])


@pytest.mark.parametrize(("model", "name"), [(forest, "max_bins"), (forest, "device"), (ID3Classifier, "max_depth")])
def test_a_pickle_from_before_a_parameter_gets_its_default(model, name):
    old = model().fit(MEASURED, CODES)
    delattr(old, name)
    loaded = pickle.loads(pickle.dumps(old))
    assert loaded.get_params() == model().get_params()
    assert_array_equal(loaded.predict(MEASURED), CODES)
