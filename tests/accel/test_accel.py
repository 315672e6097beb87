"""scikit-learn's own classes, with the accelerator installed."""

import copy
import os
import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble, metrics, tree
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_validate

import gpuforest
from gpuforest import accel
from gpuforest.accel.serving import COUNTERPARTS

RNG = np.random.default_rng(0)
X = RNG.random((150, 4)).astype(np.float32)
Y = (3 * X[:, 0] + RNG.random(150)).astype(int)


@pytest.fixture(autouse=True)
def installed():
    accel.install(verbose=True, device="cpu")
    yield
    accel.uninstall()


def small(estimator=RandomForestClassifier, **parameters):
    size = {"n_estimators": 4} if "n_estimators" in estimator().get_params() else {}
    return estimator(**{"random_state": 0, "max_depth": 4, **size, **parameters})


def without_accel(job):
    accel.uninstall()
    try:
        return job()
    finally:
        accel.install(verbose=True, device="cpu")


@pytest.mark.parametrize("estimator", COUNTERPARTS)
def test_each_class_gets_our_trees(estimator, capsys):
    model, ours = small(estimator).fit(X, Y), small(COUNTERPARTS[estimator], device="cpu").fit(X, Y)
    for method in "predict", "apply", *["predict_proba"] * hasattr(ours, "classes_"):
        assert_array_equal(getattr(model, method)(X), getattr(ours, method)(X))
    assert_array_equal(model.feature_importances_, ours.feature_importances_)
    said = capsys.readouterr().err
    assert f"{estimator.__name__}.fit ran on gpuforest (cpu), 150 x 4" in said and "scikit-learn" not in said
    assert type(model) is estimator and not {"estimators_", "tree_"} & vars(model).keys()

    accel.uninstall()
    assert_allclose(model.predict(X), ours.predict(X))
    assert vars(model).keys() == vars(small(estimator).fit(X, Y)).keys()


def test_uninstall_restores_every_class():
    accel.uninstall()
    before = [dict(vars(cls)) for cls in COUNTERPARTS]
    accel.install()
    accel.install(verbose=True)
    assert accel.is_installed()
    accel.uninstall()
    assert [dict(vars(cls)) for cls in COUNTERPARTS] == before and not accel.is_installed()


def test_it_is_silent_unless_verbose(capsys):
    accel.install()
    small().fit(X, Y).predict(X)
    assert capsys.readouterr() == ("", "")


def test_it_runs_on_either_device(device):
    accel.install(device=device)
    model = small().fit(X, Y)
    assert model.device_.startswith(device)
    assert_array_equal(model.predict_proba(X), small(gpuforest.RandomForestClassifier).fit(X, Y).predict_proba(X))


class Subclass(RandomForestRegressor):
    pass


@pytest.mark.parametrize(
    ("model", "y", "reason"),
    [
        (small(RandomForestRegressor, criterion="absolute_error"), Y, "absolute_error"),
        (small(Subclass), Y, "it is a subclass"),
        (small(n_estimators=30, oob_score=metrics.accuracy_score), Y + 1, "classes' numbers"),
        (small(ensemble.GradientBoostingRegressor), Y, "check_input=False"),
        (ensemble.IsolationForest(n_estimators=4, random_state=0), None, "check_input=False"),
    ],
)
def test_what_we_cannot_serve_runs_on_scikit_learn_unchanged(model, y, reason, capsys):
    expected = without_accel(lambda: clone(model).fit(X, y).predict(X))
    assert_array_equal(clone(model).fit(X, y).predict(X), expected)
    said = capsys.readouterr().err
    assert "fit ran on scikit-learn" in said and said.count(reason) >= 1 and "on gpuforest" not in said


@pytest.mark.parametrize(
    "call",
    [
        lambda: small(max_depth=-1).fit(X, Y),
        lambda: small(criterion="chi2").fit(X, Y),
        lambda: small().fit(np.full((150, 1), "a"), Y),
        lambda: small().fit(np.full((150, 1), np.inf), Y),
        lambda: small().fit(X, Y[1:]),
        lambda: small().fit(X, Y).predict(X[:, 1:]),
        lambda: small().fit(X),
        lambda: small().predict(X),
        lambda: small().estimators_,
        lambda: small().feature_importances_,
    ],
)
def test_errors_are_scikit_learns(call):
    def failure():
        with pytest.raises((ValueError, TypeError, AttributeError, NotFittedError)) as caught:
            call()
        return caught.type, str(caught.value)

    assert failure() == without_accel(failure)


def test_input_means_what_it_does_to_scikit_learn():
    frame = pd.DataFrame({"code": pd.Categorical(Y * 2), "fine": 1e9 + X[:, 1].astype(float)})
    model = small(RandomForestRegressor).fit(frame, Y)
    ours = small(gpuforest.RandomForestRegressor).fit(np.asarray(frame, np.float32), Y)
    assert_array_equal(model.predict(frame), ours.predict(np.asarray(frame, np.float32)))
    assert model.feature_names_in_.tolist() == accel.to_gpuforest(model).feature_names_in_.tolist() == ["code", "fine"]
    assert len(model.estimators_) == 4
    assert_array_equal(small().fit(sparse.coo_array(X), Y).predict_proba(X), small().fit(X, Y).predict_proba(X))


def test_changes_to_the_trees_or_classes_count():
    model = small(RandomForestRegressor).fit(X, Y)
    before = model.predict(X)
    for member in model.estimators_:
        member.tree_.value[:] += 1
    assert_allclose(model.predict(X), before + 1)
    model.estimators_ = model.estimators_[:1]
    assert_allclose(model.predict(X), model[0].predict(X))
    with pytest.raises(ValueError, match="have been changed"):
        accel.to_gpuforest(model)

    model = small().fit(X, Y)
    before = model.predict(X)
    model.classes_ = model.classes_ + 10
    assert_array_equal(model.predict(X), before + 10)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), before + 10)


def test_trees_that_were_only_read_are_still_served(capsys):
    model = small(RandomForestRegressor).fit(X, Y)
    assert type(model.estimators_) is list and type(model[0]) is tree.DecisionTreeRegressor
    assert len(model.predict(X[:1], return_std=True)) == 2
    assert "predict ran on gpuforest" in capsys.readouterr().err
    assert clone(model[0]).fit(X, Y).get_depth() == 4


def test_a_refit_leaves_nothing_of_the_last():
    model = small(RandomForestRegressor).fit(X, Y)
    model.set_params(criterion="absolute_error").fit(X, -Y)
    assert model.predict(X).max() <= 0 and not hasattr(model, "device_")
    model.set_params(criterion="squared_error").fit(X, Y + 10)
    assert model.predict(X).min() >= 10 and model[0].predict(X).min() >= 10


def test_scikit_learn_finds_our_bags_and_can_add_to_our_trees():
    model = small(RandomForestRegressor, n_estimators=30, warm_start=True, oob_score=True).fit(X, Y)
    assert_array_equal(model.estimators_samples_, accel.to_gpuforest(model).estimators_samples_)
    model.set_params(n_estimators=32).fit(X, Y)
    assert model.device_ == "cpu" and len(model) == 32
    model.set_params(n_estimators=34, criterion="absolute_error").fit(X, Y)
    is_out = [~np.isin(np.arange(150), rows) for rows in model.estimators_samples_]
    assert_allclose(model.oob_prediction_, np.average([member.predict(X) for member in model], 0, is_out))
    assert len(model.set_params(n_estimators=36, criterion="squared_error").fit(X[:140], Y[:140])) == 36


@pytest.mark.parametrize("estimator", [RandomForestClassifier, tree.ExtraTreeClassifier])
def test_copies_are_served_too(estimator):
    model = small(estimator).fit(X, Y)
    for again in copy.copy(model), copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        assert_array_equal(accel.to_gpuforest(again).predict_proba(X), model.predict_proba(X))


def test_a_pickle_that_was_changed_elsewhere_is_not_served():
    content = pickle.dumps(small().fit(X, Y))
    content = without_accel(lambda: pickle.dumps(pickle.loads(content).fit(X, Y[::-1])))
    assert_array_equal(pickle.loads(content).predict(X), without_accel(lambda: small().fit(X, Y[::-1]).predict(X)))


def test_a_pickle_needs_no_gpuforest(tmp_path):
    model = small().fit(X, Y)
    joblib.dump((model, X, model.predict_proba(X)), tmp_path / "model")
    program = (
        "import sys, joblib, numpy; sys.modules['gpuforest'] = None; model, X, shares = joblib.load(sys.argv[1]);"
        "assert numpy.allclose(model.predict_proba(X), shares)"
    )
    subprocess.run([sys.executable, "-W", "error::UserWarning", "-c", program, tmp_path / "model"], check=True)


def test_our_exports_stay_scikit_learns():
    ours = small(gpuforest.RandomForestClassifier).fit(X, Y)
    exported = ours.to_sklearn()
    assert type(exported) is RandomForestClassifier and type(vars(exported)["estimators_"]) is list
    assert_allclose(exported.predict_proba(X), ours.predict_proba(X))


def test_workers_follow_the_switch():
    def devices():
        fitted = cross_validate(small(), X, Y, cv=2, n_jobs=2, return_estimator=True)["estimator"]
        return [getattr(model, "device_", None) for model in fitted]

    assert without_accel(devices) == [None, None]
    assert devices() == ["cpu", "cpu"]
    assert without_accel(devices) == [None, None]


def test_the_notebook_extension():
    accel.unload_ipython_extension(None)
    assert not hasattr(small().fit(X, Y), "device_")
    accel.load_ipython_extension(None)
    assert hasattr(small().fit(X, Y), "device_")


PROGRAM = """
import sys
import neighbour
from sklearn.tree import DecisionTreeRegressor
if __name__ == "__main__":
    print(sys.argv[1:], DecisionTreeRegressor().fit([[0], [1]], [3, 4]).predict([[1]]))
    sys.exit(7)
"""


@pytest.mark.parametrize("is_module", [False, True])
def test_the_command_runs_a_program_as_python_would(is_module, tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "neighbour.py").touch()
    target = ["-m", "program"] if is_module else [tmp_path / "program.py"]
    result = subprocess.run(
        [sys.executable, "-m", "gpuforest.accel", "-v", "--device", "cpu", *target, "-v", "--", "-m", "x"],
        cwd=tmp_path if is_module else None,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stdout) == (7, "['-v', '--', '-m', 'x'] [4.]\n")
    assert "DecisionTreeRegressor.fit ran on gpuforest (cpu)" in result.stderr
