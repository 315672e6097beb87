"""The same numbers give the same forest in any container, dtype and layout, and are never widened whole."""

import tracemalloc

import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from gpuforest import RandomForestClassifier, RandomForestRegressor
from gpuforest.data.tables import read_table
from gpuforest_kernels.cpu.backend import CpuBackend

NAMES = ["a", "b", "c", "d", "e"]
WHOLE = np.random.default_rng(0).integers(100, size=(120, len(NAMES))).astype(np.float64)
GAPPED = np.where(WHOLE % 7 == 0, np.nan, WHOLE)
Y = WHOLE[:, 0] + WHOLE[:, 1] - WHOLE[:, 4] + 100
WEIGHTS = WHOLE[:, 2] % 4


def outcome(device, X, y=Y, weights=None, estimator=RandomForestRegressor):
    model = estimator(3, max_features=3, random_state=0, device=device).fit(X, y, weights)
    return joblib.hash(model.forest_.trees), model.predict(X).tolist()


def assert_same_outcome(device, X, plain):
    """Rows of no weight are skipped by index rather than by slice, so both are tried."""
    for weights in None, WEIGHTS:
        assert outcome(device, X, weights=weights) == outcome("cpu", plain, weights=weights)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def frame(array):
    return pd.DataFrame(array, columns=NAMES)


def arrow(array, kind=None):
    columns = [pa.array(column, from_pandas=True) for column in array.T]
    return pa.table([column.cast(kind or column.type) for column in columns], NAMES)


def polars(table):
    return pytest.importorskip("polars").from_arrow(table, rechunk=False)


def chunked(table):
    return pa.concat_tables([table[:50], table[50:]])


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(
    "dtype", ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "g", ">i4", ">f4", ">f8", "O", "?"]
)
def test_every_dtype_and_order(dtype, order, device):
    plain = WHOLE % 2 if dtype == "?" else WHOLE
    assert_same_outcome(device, plain.astype(dtype, order=order), plain)


LAYOUTS = {
    "strided": lambda X: X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": read_only,
    "unaligned": unaligned,
    "masked floats": lambda X: np.ma.array(np.nan_to_num(X, nan=np.inf), mask=np.isnan(X)),
    "masked integers": lambda X: np.ma.array(np.nan_to_num(X).astype(np.int8), mask=np.isnan(X)),
    "lists": np.ndarray.tolist,
    "lists with None": lambda X: np.where(np.isnan(X), None, X).tolist(),
    "pandas": frame,
    "pandas without names": pd.DataFrame,
    "pandas with an index": lambda X: frame(X).set_axis(range(len(X), 0, -1)),
    "pandas mixed": lambda X: frame(X).astype(dict(zip(NAMES, ["f4", "f2", "Int8", "UInt64", "Float32"], strict=True))),
    "pandas nullable integers": lambda X: frame(X).astype("Int64").set_axis(range(len(X), 0, -1)),
    "pandas nullable floats": lambda X: frame(X).astype("Float64"),
    "pandas on Arrow": lambda X: arrow(X, pa.int16()).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas objects": lambda X: frame(X).astype(object),
    "pandas sparse": lambda X: frame(X).astype(pd.SparseDtype(float)),
    "Arrow": arrow,
    "Arrow integers in chunks": lambda X: chunked(arrow(X, pa.uint8())),
    "Arrow decimals": lambda X: arrow(X, pa.decimal128(5, 1)),
    "Polars": lambda X: polars(arrow(X, pa.float32())),
    "Polars integers in chunks": lambda X: polars(chunked(arrow(X, pa.int32()))),
    "Polars decimals": lambda X: polars(arrow(X, pa.decimal128(5, 1))),
}


@pytest.mark.parametrize("plain", [WHOLE, GAPPED], ids=["whole", "gapped"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_and_library(layout, plain, device):
    assert_same_outcome(device, LAYOUTS[layout](plain), plain)


@pytest.mark.parametrize("plain", [WHOLE % 2, GAPPED % 2], ids=["whole", "gapped"])
@pytest.mark.parametrize(
    "convert",
    [lambda X: frame(X).astype("boolean"), lambda X: arrow(X, pa.bool_()), lambda X: polars(arrow(X, "bool"))],
)
def test_columns_of_flags(convert, plain, device):
    assert_same_outcome(device, convert(plain), plain)


def test_a_memory_map(tmp_path, device):
    np.save(tmp_path / "X.npy", GAPPED)
    assert_same_outcome(device, np.load(tmp_path / "X.npy", mmap_mode="r"), GAPPED)


def test_a_narrow_column_does_not_round_its_wide_neighbour(device):
    plain = WHOLE + np.array([2**30, 0, 0, 0, 0])
    assert_same_outcome(device, frame(plain).astype(np.float32).assign(a=plain[:, 0].astype(np.int32)), plain)


@pytest.mark.parametrize("convert", [frame, arrow, lambda X: polars(arrow(X))])
def test_column_names_are_kept(convert):
    model = RandomForestRegressor(1, device="cpu").fit(convert(WHOLE), Y)
    assert model.feature_names_in_.tolist() == NAMES and model.feature_names_in_.dtype == object
    assert_array_equal(model.predict(frame(WHOLE)), model.predict(convert(WHOLE)))


VECTORS = {
    **{dtype: lambda v, dtype=dtype: v.astype(dtype) for dtype in ("u1", "i8", "f2", "f4", "g", ">i2", ">f8")},
    "list": np.ndarray.tolist,
    "strided": lambda v: v.repeat(2)[::2],
    "read-only": read_only,
    "unaligned": unaligned,
    "masked": np.ma.array,
    "pandas": lambda v: pd.Series(v, range(len(v), 0, -1)),
    "pandas nullable": lambda v: pd.Series(v).astype("Int32"),
    "pandas categories": lambda v: pd.Series(v).astype("category"),
    "Arrow": pa.array,
    "Arrow in chunks": lambda v: pa.chunked_array([v[:50], v[50:]]),
    "Arrow nullable": lambda v: pa.array(np.append(v, np.nan), from_pandas=True)[:-1],
    "Polars": lambda v: polars(pa.array(v)),
}


@pytest.mark.parametrize("estimator", [RandomForestClassifier, RandomForestRegressor])
@pytest.mark.parametrize("kind", VECTORS)
def test_every_kind_of_y_and_weights(estimator, kind, device):
    y, convert = Y // 60, VECTORS[kind]
    assert outcome(device, WHOLE, convert(y), convert(WEIGHTS), estimator) == outcome(
        "cpu", WHOLE, y, WEIGHTS, estimator
    )


@pytest.mark.parametrize(
    "convert",
    [
        np.array,
        lambda words: np.array(words, np.dtypes.StringDType()),
        pd.Series,
        pd.Categorical,
        pa.array,
        lambda words: polars(pa.array(words)),
    ],
)
def test_every_kind_of_words_as_labels(convert):
    words = np.array(["low", "middle", "high"])[np.digitize(Y, [130, 170])].tolist()
    expected = outcome("cpu", WHOLE, words, estimator=RandomForestClassifier)
    assert outcome("cpu", WHOLE, convert(words), estimator=RandomForestClassifier) == expected


@pytest.mark.parametrize("names", [list("abcdefgh"), [7, 0, 3, 1, 2, 9, 4, 5]], ids=["text", "numbers"])
def test_a_short_frame_is_read_as_a_long_one_is(names, monkeypatch):
    dtypes = "f8", "i8", "f2", "?", "f8", "u1", ">f4", "Int64"
    values = np.random.default_rng(0).integers(100, size=(len(dtypes), 50))
    frame = pd.DataFrame(
        {name: pd.Series(own).astype(dtype) for name, own, dtype in zip(names, values, dtypes, strict=True)}
    )
    short = read_table(frame)
    monkeypatch.setattr("gpuforest.data.columns.SHORT_ROWS", 0)
    assert (short.kinds, short.dtype) == (read_table(frame).kinds, read_table(frame).dtype)
    values[3] = values[3] > 0
    np.testing.assert_array_equal(short.block(slice(None)), values.T)


def test_a_frame_is_read_as_one_matrix_only_where_that_takes_no_copy():
    frame = pd.DataFrame(GAPPED).add_prefix("x")
    pieces = pd.concat([frame.iloc[:, :2].copy(), frame.iloc[:, 2:].copy()], axis=1)
    assert np.shares_memory(read_table(frame).values, frame["x1"].to_numpy())
    assert isinstance(read_table(pieces).values, list)
    assert outcome("cpu", frame, Y) == outcome("cpu", pieces, Y)


def test_fit_and_predict_do_not_write_to_their_input(device):
    arrays = np.asfortranarray(GAPPED), Y.copy(), WEIGHTS + 1
    before = joblib.hash(arrays)
    outcome(device, *arrays)
    assert joblib.hash(arrays) == before


@pytest.mark.parametrize(
    "convert",
    [
        pytest.param(lambda X: X, id="bytes"),
        pytest.param(np.asfortranarray, id="bytes by column"),
        pytest.param(lambda X: X.astype(np.float32)[::-1], id="reversed floats"),
        pytest.param(lambda X: X.astype(">i8"), id="big-endian"),
        pytest.param(lambda X: np.ma.masked_equal(X, 0), id="masked"),
        pytest.param(pd.DataFrame, id="pandas"),
        pytest.param(lambda X: pd.DataFrame(X, dtype="UInt8").mask(X == 0), id="pandas nullable"),
        pytest.param(lambda X: pd.DataFrame(X, dtype="Float32").mask(X == 0), id="pandas nullable floats"),
    ],
)
def test_x_is_never_held_whole_as_floats(convert, monkeypatch):
    assert peak_bytes_per_value(convert, False, monkeypatch) < 4


def test_rows_of_no_weight_are_dropped_without_widening_the_rest(monkeypatch):
    assert peak_bytes_per_value(lambda X: X, True, monkeypatch) < 4


def peak_bytes_per_value(convert, has_weights, monkeypatch):
    """The bins take one, and a copy as floats would take four or more. Blocks are scaled down with X."""
    monkeypatch.setattr(CpuBackend, "block_cells", 2**17)
    values = np.random.default_rng(0).integers(100, size=(40_000, 60), dtype=np.uint8)
    X, y, weights = convert(values), values[:, 0] > 50, values[:, 1] if has_weights else None
    model = RandomForestClassifier(1, max_depth=2, random_state=0, n_jobs=1, device="cpu")
    model.fit(X, y, weights).predict(X)  # compiling takes memory too

    tracemalloc.start()
    try:
        model.fit(X, y, weights).predict(X)
        return tracemalloc.get_traced_memory()[1] / values.size
    finally:
        tracemalloc.stop()
