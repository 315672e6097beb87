"""Run an ONNX model as a server would, and compare what it gives with our predictions."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd

DTYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(int64)": np.int64}


def start(exported):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(exported.SerializeToString(), options, providers=["CPUExecutionProvider"])


def input_types(exported):
    return {given.name: given.type.removeprefix("tensor(")[:-1] for given in start(exported).get_inputs()}


def feed(session, X):
    if not isinstance(X, pd.DataFrame):
        (given,) = session.get_inputs()
        return {given.name: X.astype(DTYPES[given.type]) if given.type in DTYPES else X.astype(str).astype(object)}
    missing, X = session.get_modelmeta().custom_metadata_map.get("missing_text", ""), X.rename(columns=str)
    return {given.name: _column(X[given.name], given.type, missing)[:, None] for given in session.get_inputs()}


def _column(column, kind, missing):
    if kind == "tensor(string)":
        return np.array([missing if pd.isna(value) else str(value) for value in column], object)
    if column.dtype.kind == "M":
        column = column - pd.Timestamp(0, tz=column.dt.tz)
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    return (column if kind == "tensor(int64)" else column.astype("float64")).to_numpy(DTYPES[kind])


def run(exported, X):
    session = start(exported)
    return session.run(None, feed(session, X))


def assert_same(model, X, exported=None):
    if exported is None:
        exported = model.to_onnx()
        onnx.checker.check_model(exported, full_check=True)
    results, predicted = run(exported, X), model.predict(X)
    if not hasattr(model, "classes_"):
        np.testing.assert_allclose(results[0], predicted.reshape(len(X), -1), rtol=2e-7, atol=1e-12)
        return
    labels, probabilities = results
    shares = model.predict_proba(X)
    if isinstance(shares, list):
        shares = np.stack([np.pad(own, [(0, 0), (0, probabilities.shape[2] - own.shape[1])]) for own in shares])
    np.testing.assert_allclose(probabilities, shares, rtol=2e-7, atol=1e-12)
    assert labels.tolist() == predicted.tolist()
