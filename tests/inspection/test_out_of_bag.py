"""Permutation importance and the curve follow their definitions, and take only the training data."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble, inspection
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError

import gpuforest
from gpuforest.inspection import permutation
from gpuforest.training.sampling import draw_seeds
from gpuforest_kernels.cpu.backend import CpuBackend
from tests.inspected_forests import CASES, CLASSIFIER, LABELS, REGRESSOR, WEIGHTS, X, Y, fitted, left_out, members

every_case = pytest.mark.parametrize("name", CASES)
equal_weights = pytest.mark.parametrize("name", [name for name in CASES if CASES[name][2] is None])
both_methods = pytest.mark.parametrize("method", ["oob_permutation_importance", "oob_curve"])


def error(model, predicted, y, weights=None):
    predicted, y = (np.reshape(values, (len(y), -1)) for values in (predicted, y))
    errors = (predicted != y).any(axis=1) if is_classifier(model) else ((predicted - y) ** 2).mean(axis=1)
    return np.average(errors, weights=weights)


@equal_weights
def test_importance_is_the_rise_in_each_trees_error(name, device, monkeypatch):
    monkeypatch.setattr(permutation, "LISTED_CELLS", 150)
    monkeypatch.setattr(permutation, "THREADED_CELLS", 0)
    monkeypatch.setattr(CpuBackend, "block_cells", 200)
    model, (_, y, weights) = fitted(name, device), CASES[name]
    result = model.oob_permutation_importance(X, y, random_state=3)
    monkeypatch.undo()

    expected = np.empty((4, 6))
    for tree, (member, flags) in enumerate(zip(members(model), left_out(model, weights), strict=True)):
        rows, donors = X[flags], permutation.draw_donors(np.arange(flags.sum()), draw_seeds(3, 6)[tree])
        for feature, column in enumerate(X):
            shuffled = rows.assign(**{column: rows[column].to_numpy()[donors]})
            before, after = (error(model, member.predict(own), y[flags]) for own in (rows, shuffled))
            expected[feature, tree] = after - before
    assert_allclose(result.importances, expected, atol=1e-12)
    assert_allclose(result.importances_mean, expected.mean(axis=1), atol=1e-12)
    assert_allclose(result.standard_errors, expected.std(axis=1, ddof=1) / 6**0.5, atol=1e-12)
    assert result.feature_names.tolist() == list(X)


@pytest.mark.parametrize("estimator", [CLASSIFIER, REGRESSOR])
def test_a_weak_flag_outranks_random_ids_which_impurity_prefers(estimator):
    random = np.random.default_rng(0)
    rows = np.c_[random.permutation(60_000), random.integers(2, size=60_000)].astype(float)
    y = (random.random(60_000) < 0.4 + 0.2 * rows[:, 1]).astype(int)
    model = estimator(10, random_state=0).fit(rows, y)
    (ids, flag), _, names, _ = model.oob_permutation_importance(rows, y)
    assert model.feature_importances_[0] > model.feature_importances_[1]
    assert flag > 0.012 and abs(ids) < 0.007
    assert names.tolist() == ["x0", "x1"]


def test_importance_is_near_scikit_learns_on_held_out_rows():
    random = np.random.default_rng(0)
    rows = random.normal(size=(4000, 3))
    y = rows @ [2, 1, 0] + random.normal(size=4000) / 2
    ours = REGRESSOR(30, random_state=0).fit(rows[:2000], y[:2000]).oob_permutation_importance(rows[:2000], y[:2000])
    stock = ensemble.RandomForestRegressor(10, random_state=0).fit(rows[:2000], y[:2000])
    theirs = inspection.permutation_importance(
        stock, rows[2000:], y[2000:], scoring="neg_mean_squared_error", random_state=0
    )
    assert_allclose(ours.importances_mean, theirs.importances_mean, rtol=0.15, atol=0.05)


@every_case
def test_the_curve_is_the_out_of_bag_error_of_each_smaller_forest(name, device):
    model, (_, y, weights) = fitted(name, device), CASES[name]
    curve = model.oob_curve(X, y)
    assert curve.n_trees.tolist() == [1, 2, 3, 4, 5, 6]
    assert curve.metric == ("misclassification rate" if is_classifier(model) else "mean squared error")
    for n_trees in 1, 3, 6:
        score = lambda actual, predicted, sample_weight=None: error(model, predicted, actual, sample_weight)  # noqa: E731
        with warnings.catch_warnings(action="ignore"):  # some rows are in every bag
            smaller = clone(model).set_params(n_estimators=n_trees, oob_score=score, device="cpu").fit(X, y, weights)
        assert curve.errors[n_trees - 1] == pytest.approx(smaller.oob_score_, abs=1e-12, nan_ok=n_trees < 6)


def margin_statistics(named, flags, y):
    """Breiman's estimates, a row at a time. `named` is trees x rows."""
    classes, margins, rivals = np.unique(y), [], y.copy()
    for row in np.flatnonzero(flags.any(axis=0)):
        shares = {label: np.mean(named[flags[:, row], row] == label) for label in classes}
        own = shares.pop(y[row])
        rivals[row] = max(shares, key=shares.get)
        margins.append(own - shares[rivals[row]])
    right, rival = (np.sum((named == labels) & flags, axis=1) / flags.sum(axis=1) for labels in (y, rivals))
    return np.mean(margins), np.var(margins) / np.sqrt(right + rival - (right - rival) ** 2).mean() ** 2


def residual_statistics(predicted, flags, y):
    residuals = np.ma.array(predicted - y, mask=~flags)
    errors = (residuals**2).mean(axis=1)
    return 1 - errors.mean() / y.var(), (residuals.mean(axis=0) ** 2).mean() / np.sqrt(errors).mean() ** 2


@pytest.mark.parametrize("name", ["regression", "outputs", "two classes", "pruned", "class outputs", "weighted"])
def test_strength_and_correlation_are_breimans(name):
    model, y = fitted(name), CASES[name][1].reshape(len(X), -1)
    predicted = np.array([member.predict(X).reshape(y.shape) for member in members(model)])
    statistics = margin_statistics if is_classifier(model) else residual_statistics
    expected = [statistics(predicted[:, :, index], left_out(model, None), own) for index, own in enumerate(y.T)]
    curve = model.oob_curve(X, y)
    assert_allclose([curve.strength, curve.correlation], np.mean(expected, axis=0))


def test_fewer_features_make_weaker_and_less_correlated_trees():
    rows = np.random.default_rng(0).normal(size=(1000, 10))
    y = rows[:, :2].sum(axis=1) + np.random.default_rng(1).normal(size=1000) > 0
    few, many = (CLASSIFIER(60, max_features=n, random_state=0).fit(rows, y).oob_curve(rows, y) for n in (1, 10))
    assert few.strength < many.strength and few.correlation < many.correlation


@both_methods
@pytest.mark.parametrize("name", ["weights", "weighted"])
def test_a_loaded_model_answers_alike_on_any_device_and_threads(method, name, device, tmp_path):
    fitted(name).save(tmp_path / "model.gpf")
    loaded = gpuforest.load(tmp_path / "model.gpf").set_params(device=device, n_jobs=3)
    for pair in zip(*(getattr(model, method)(X, CASES[name][1]) for model in (loaded, fitted(name))), strict=True):
        assert_array_equal(*pair)


@both_methods
def test_other_data_is_refused(method, device):
    call, order = getattr(fitted("pruned", device), method), np.random.default_rng(0).permutation(len(X))
    others = {
        "X .* order": [
            (X.iloc[order], LABELS[order]),
            (X.assign(size=(X["size"] * (1 + 2e-7)).where(X.index == 77, X["size"])), LABELS),
            (X.assign(colour=X["colour"].where(X.index != X["colour"].eq("red").idxmax(), "blue")), LABELS),
        ],
        "X .* 199 rows, and the fit had 200": [(X[1:], LABELS[1:])],
        "y .* order": [(X, LABELS[order]), (X, np.where(X.index == np.argmax(LABELS == "b"), "a", LABELS))],
        "y .* classes differ": [(X, np.char.upper(LABELS))],
        "y .* 2 output": [(X, np.c_[LABELS, LABELS])],
    }
    for message, cases in others.items():
        for data in cases:
            with pytest.raises(ValueError, match=f"^{message}"):
                call(*data)


def test_any_one_change_to_a_large_table_is_refused():
    """Every row has the same sum, every column keeps its levels, and a sample of the rows would miss most changes."""
    random = np.random.default_rng(0)
    rows, y = np.eye(8, dtype=np.float32)[np.arange(40_000) % 8], np.arange(40_000) % 2.0
    model = REGRESSOR(1, max_depth=1).fit(rows, y)
    for same in rows.astype(np.float64), np.asfortranarray(rows), sparse.csr_array(rows):
        model.oob_curve(same, y.astype(int))
    for row in random.integers(39_990, size=10):
        flipped, swapped, crossed = rows.copy(), rows.copy(), y.copy()
        flipped[row, 3] = 1 - rows[row, 3]
        swapped[[row, row + 2]] = rows[[row + 2, row]]
        crossed[[row, row + 1, row + 3, row + 4]] = y[[row + 1, row, row + 4, row + 3]]
        for data in (flipped, y), (swapped, y), (rows, crossed):
            with pytest.raises(ValueError, match="not the training data"):
                model.oob_curve(*data)


def test_rows_without_weight_must_be_there_but_are_not_read():
    model = fitted("weights")
    assert_array_equal(model.oob_curve(X, np.where(WEIGHTS > 0, Y, 99)).errors, model.oob_curve(X, Y).errors)
    for rows in np.flatnonzero(WEIGHTS), np.arange(len(X) - 1), np.arange(len(X) + 9) % len(X):
        with pytest.raises(ValueError, match=f"{len(rows)} rows, and the fit had {len(X)}"):
            model.oob_curve(X.iloc[rows], Y[rows])


def test_thinned_bins_and_a_warm_start_keep_the_training_data_known():
    model = REGRESSOR(2, max_bins=16, warm_start=True, random_state=0).fit(X, Y)
    assert len(model.set_params(n_estimators=5).fit(X, Y).oob_curve(X, Y).errors) == 5


@both_methods
def test_a_forest_with_no_rows_out_of_bag_is_refused(method):
    with pytest.raises(NotFittedError):
        getattr(REGRESSOR(), method)(X, Y)
    with pytest.raises(ValueError, match="bootstrap=False"):
        getattr(gpuforest.ExtraTreesRegressor(1).fit(X, Y), method)(X, Y)
    with pytest.raises(ValueError, match="Every tree drew every row"):
        getattr(REGRESSOR(2).fit([[1.0]], [1]), method)([[1.0]], [1])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("estimator", [CLASSIFIER, REGRESSOR])
def test_trees_that_drew_every_row_are_left_out(estimator):
    rows, y = [[0.0], [1.0]], [0, 1]
    model = estimator(20, random_state=0).fit(rows, y)
    result = model.oob_permutation_importance(rows, y)
    assert np.isnan(result.importances[0]).tolist() == [len(set(own)) == 2 for own in model.estimators_samples_]
    assert result.importances_mean == 0 and model.oob_curve(rows, y).errors[-1] == 1


def test_verbose_shows_progress(capsys):
    model = fitted("pruned").set_params(verbose=1)
    model.oob_permutation_importance(X, LABELS), model.oob_curve(X, LABELS), model.shap_values(X), model.neighbors(X, X)
    shown = capsys.readouterr().err
    for news in "features in 6 of 6 trees", "scored 3 of 6 trees", "explained 100 of 200", "leaves of 200 of 200 rows":
        assert news in shown
