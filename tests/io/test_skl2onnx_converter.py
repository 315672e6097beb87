"""skl2onnx converts our estimators as it does scikit-learn's."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import skl2onnx
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType, Int64TensorType, StringTensorType
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingClassifier, VotingRegressor
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import gpuforest
from gpuforest import ExportError, RandomForestClassifier, RandomForestRegressor
from tests.fitted_models import CASES, CLASSES, X, Y, fitted

from .onnx_runtime import assert_same, run

COMMON = {"max_depth": 5, "random_state": 0, "device": "cpu"}
ROWS = X[:, :3].astype(np.float32)
WORDS = np.array(["low", "middle", "high", "top"])[CLASSES]
FRAME = pd.DataFrame({"size": ROWS[:, 1], "colour": np.array(["red", "green", "blue"])[np.arange(300) % 3]})
PLAIN = {"zipmap": False}


def pipeline(y=WORDS):
    return make_pipeline(SimpleImputer(), StandardScaler(), RandomForestClassifier(3, **COMMON)).fit(ROWS, y)


@pytest.mark.parametrize("name", CASES)
def test_an_estimator_alone(name):
    model = fitted(name)
    assert_same(model, X, skl2onnx.to_onnx(model, X[:1], options=PLAIN if hasattr(model, "classes_") else None))


@pytest.mark.parametrize("y", [WORDS, CLASSES, Y > 0, CLASSES * 2.0], ids=["text", "integers", "booleans", "floats"])
def test_a_pipeline_has_zipmap_by_default(y):
    model = pipeline(y)
    labels, shares = run(skl2onnx.to_onnx(model, ROWS[:1]), ROWS)
    assert labels.tolist() == model.predict(ROWS).tolist()
    by_class = [[row[label] for label in model.classes_.tolist()] for row in shares]
    np.testing.assert_allclose(by_class, model.predict_proba(ROWS), atol=1e-7)


def test_zipmap_after_float64():
    model = fitted("four classes")
    shares = run(skl2onnx.to_onnx(model, X[:1]), X)[1]
    np.testing.assert_allclose(pd.DataFrame(shares), model.predict_proba(X), atol=1e-7)


def test_each_way_to_give_an_option():
    model = pipeline()
    for options in PLAIN, {id(model): PLAIN}, {id(model[-1]): PLAIN}, {RandomForestClassifier: PLAIN}:
        assert_same(model, ROWS, skl2onnx.to_onnx(model, ROWS[:1], options=options))


def test_the_other_options():
    model = pipeline()

    def results(**options):
        return run(skl2onnx.to_onnx(model, ROWS[:1], options={id(model[-1]): options}), ROWS)

    np.testing.assert_allclose(np.transpose(results(zipmap="columns")[1:]), model.predict_proba(ROWS), atol=1e-7)
    assert results(zipmap=False, output_class_labels=True)[2].tolist() == model.classes_.tolist()
    assert model.classes_[results(zipmap=False, nocl=True)[0]].tolist() == model.predict(ROWS).tolist()
    with pytest.raises(NameError, match="decision_path"):
        results(decision_path=True)


def test_a_pipeline_that_encodes_a_frame():
    encoder = make_column_transformer((OneHotEncoder(), ["colour"]), ("passthrough", ["size"]))
    model = make_pipeline(encoder, RandomForestRegressor(3, **COMMON)).fit(FRAME, Y)
    assert_same(model, FRAME, skl2onnx.to_onnx(model, FRAME[:1]))


@pytest.mark.parametrize("opset", [11, 15, None])
def test_our_own_categories_and_inputs_in_another_order(opset):
    frame = FRAME.assign(**{"shop number": np.arange(300) % 70})
    model = make_pipeline(RandomForestRegressor(3, categorical_features=["shop number"], **COMMON)).fit(frame, Y)
    kinds = {"colour": StringTensorType, "shop number": Int64TensorType, "size": FloatTensorType}
    types = [(name, kind([None, 1])) for name, kind in kinds.items()]
    exported = skl2onnx.convert_sklearn(model, initial_types=types, target_opset=opset)
    renamed = frame.rename(columns={"shop number": "shop_number"})  # as skl2onnx does
    np.testing.assert_allclose(run(exported, renamed)[0].ravel(), model.predict(frame), rtol=2e-7)


def test_inside_other_estimators():
    search = GridSearchCV(RandomForestClassifier(3, **COMMON), {"max_depth": [2, 3]}, cv=2).fit(ROWS, WORDS)
    assert_same(search, ROWS, skl2onnx.to_onnx(search, ROWS[:1], options=PLAIN))
    members = [("forest", RandomForestClassifier(3, **COMMON)), ("tree", gpuforest.DecisionTreeClassifier(**COMMON))]
    voting = VotingClassifier(members, voting="soft", flatten_transform=False).fit(ROWS, CLASSES)
    shares = run(skl2onnx.to_onnx(voting, ROWS[:1], options=PLAIN), ROWS)[1]
    np.testing.assert_allclose(shares, voting.predict_proba(ROWS), atol=1e-6)
    voting = VotingRegressor([("forest", RandomForestRegressor(3, **COMMON))]).fit(ROWS, Y)
    assert_same(voting, ROWS, skl2onnx.to_onnx(voting, ROWS[:1]))


def test_inputs_that_would_change_a_prediction_are_refused():
    with pytest.raises(ExportError, match=r"Column 3 .* as float32.*DoubleTensorType"):
        skl2onnx.to_onnx(fitted("tree"), X[:1].astype(np.float32))
    with pytest.raises(ExportError, match="fitted on 4 columns, but is given 3"):
        skl2onnx.to_onnx(fitted("tree"), X[:1, :3])
    with pytest.raises(ExportError, match=r"Column 'colour' .*StringTensorType"):
        skl2onnx.to_onnx(RandomForestRegressor(2, **COMMON).fit(FRAME, Y), ROWS[:1, :2])
    for first, given, needed in (2**30, FloatTensorType, "Double"), (2**60, DoubleTensorType, "Int64"):
        model = RandomForestRegressor(2, categorical_features=[0], **COMMON).fit(first + CLASSES[:, None], Y)
        with pytest.raises(ExportError, match=f"Declare it as {needed}"):
            skl2onnx.to_onnx(model, initial_types=[("X", given([None, 1]))])


def test_levels_that_are_fractions_in_float32():
    doses = np.array([[0.1], [0.2], [0.7]])
    model = gpuforest.DecisionTreeRegressor(categorical_features=[0]).fit(doses, [4, 9, 5])
    assert run(skl2onnx.to_onnx(model, doses.astype(np.float32)), doses)[0].ravel().tolist() == [4, 9, 5]
    del model._schema_  # as in format 1
    with pytest.raises(ExportError, match="DoubleTensorType"):
        skl2onnx.to_onnx(model, doses.astype(np.float32))


def test_a_scaler_in_float64():
    model = make_pipeline(StandardScaler(), RandomForestRegressor(3, **COMMON)).fit(X[:, :3] + 1e6, Y)
    assert_same(model, X[:, :3] + 1e6, skl2onnx.to_onnx(model, X[:1, :3]))


def test_other_refusals_name_the_mend():
    with pytest.raises(ExportError, match="'zipmap': False"):
        skl2onnx.to_onnx(fitted("class outputs"), X[:1])
    with pytest.raises(ExportError, match="Leave target_opset out"):
        skl2onnx.to_onnx(fitted("tree"), X[:1], target_opset={"": 15, "ai.onnx.ml": 2})
    model = make_pipeline(gpuforest.RandomForestQuantileRegressor(3, min_samples_leaf=5, **COMMON)).fit(ROWS, Y)
    with pytest.raises(ExportError, match="default_quantiles='mean'"):
        skl2onnx.to_onnx(model, ROWS[:1])
    model[-1].set_params(default_quantiles="mean")
    assert_same(model, ROWS, skl2onnx.to_onnx(model, ROWS[:1]))


@pytest.mark.parametrize(
    "imports",
    [
        "import skl2onnx, gpuforest",
        "import gpuforest; assert not {'onnx', 'skl2onnx'} & set(sys.modules); find_spec('skl2onnx'); import skl2onnx",
    ],
    ids=["skl2onnx first", "gpuforest first"],
)
def test_either_order_of_imports(imports):
    check = "assert skl2onnx.get_model_alias(gpuforest.ExtraTreesRegressor) == 'GpuforestExtraTreesRegressor'"
    subprocess.run(
        [sys.executable, "-c", f"import sys; from importlib.util import find_spec; {imports}; {check}"], check=True
    )
