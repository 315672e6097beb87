"""The quantile regressor gives the quantiles under Meinshausen's weights, and is an estimator like the others."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_friedman1
from sklearn.inspection import partial_dependence
from sklearn.metrics import d2_pinball_score, mean_pinball_loss, r2_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpuforest
from gpuforest import RandomForestQuantileRegressor, RandomForestRegressor
from gpuforest.data.partitions import join_parts, outline
from gpuforest.estimators.parameters import read_settings
from gpuforest.inspection import leaf_index as members
from tests.inspected_forests import N_ROWS, WEIGHTS, X, Y

LEVELS = [0.5, 0, 0.05, 0.25, 1, 0.95]
CASES = {
    "plain": ({}, Y, None),
    "ties": ({"min_samples_leaf": 5}, Y.round(), None),
    "odds": ({"max_depth": 3, "max_samples": 0.5}, Y, WEIGHTS),
    "weights": ({"max_depth": 4, "max_features": 2, "bootstrap": False}, Y, WEIGHTS),
    "pruned": ({"max_leaf_nodes": 6}, Y, None),
    "outputs": ({"min_samples_leaf": 3}, np.c_[Y, WEIGHTS], None),
}


def fit(name, **parameters):
    own, y, weights = CASES[name]
    model = RandomForestQuantileRegressor(20, random_state=0, device="cpu", **own).set_params(**parameters)
    return model.fit(X, y, weights)


def dense_weights(model, rows, weights, out_of_bag=False):
    """Rows x training rows."""
    counts = np.array([np.bincount(drawn, minlength=N_ROWS) for drawn in model.estimators_samples_]).T
    amounts = counts if model.bootstrap or weights is None else counts * weights[:, None]
    shared = (model.apply(rows)[:, None] == model.apply(X)) * amounts
    parts = shared / shared.sum(axis=1, keepdims=True)
    parts = (parts * (counts == 0)[:, None] if out_of_bag else parts).sum(axis=2)
    return parts / parts.sum(axis=1, keepdims=True)


def by_definition(weights, y):
    """The least target with weight at which the running weight reaches each level."""
    if y.ndim == 2:
        return np.stack([by_definition(weights, own) for own in y.T], axis=1)
    running = weights[:, y.argsort()].cumsum(axis=1)
    ranks = np.transpose([((running > 0) & (running >= q - 1e-11)).argmax(axis=1) for q in LEVELS])
    return np.where(np.isnan(running[:, -1:]), np.nan, np.sort(y)[ranks])


@pytest.mark.parametrize("name", CASES)
def test_quantiles_are_meinshausens(name, device, monkeypatch):
    monkeypatch.setattr(members, "TASK_LEAVES", 700)
    model, (_, y, weights), rows = fit(name).set_params(device=device), CASES[name], X.assign(size=X["noise"])[:90]
    expected = dense_weights(model, rows, weights)
    assert_array_equal(model.predict(rows, LEVELS), by_definition(expected, y), strict=True)
    assert_allclose(model.predict(rows, "mean"), expected @ y, atol=1e-9)
    if model.bootstrap:
        expected = dense_weights(model, X, weights, out_of_bag=True)
        assert_array_equal(model.predict(X, LEVELS, oob_score=True), by_definition(expected, y))
        assert_allclose(model.predict(X, "mean", oob_score=True), expected @ y, atol=1e-9)


@pytest.mark.filterwarnings("ignore:.*never out of bag", "ignore:.*by their mean")
def test_a_gpu_fits_the_same_model_and_answers_where_the_input_is(cuda):
    backend, rows = gpuforest.runtime.devices.open_gpu(None), X[["size", "noise"]].to_numpy(np.float32)
    on_cpu = RandomForestQuantileRegressor(20, max_depth=3, random_state=0, device="cpu").fit(rows, Y, WEIGHTS)
    model = RandomForestQuantileRegressor(20, max_depth=3, random_state=0).fit(*map(backend.upload, (rows, Y, WEIGHTS)))
    predicted = model.predict(backend.upload(rows), LEVELS, oob_score=True)
    assert_array_equal(predicted.get(), on_cpu.predict(rows, LEVELS, oob_score=True))
    curve = model.oob_curve(backend.upload(rows), backend.upload(Y))
    assert_array_equal(curve.errors, on_cpu.oob_curve(rows, Y).errors)


def test_intervals_cover_and_score_as_those_of_the_quantile_forest_package():
    peer, random = pytest.importorskip("quantile_forest"), np.random.default_rng(0)
    rows, levels = random.uniform(size=(6000, 2)), [0.05, 0.5, 0.95]
    y = 3 * rows[:, 0] + random.normal(size=6000) * (0.1 + rows[:, 1])
    settings = {"n_estimators": 40, "min_samples_leaf": 20, "random_state": 0}
    model = RandomForestQuantileRegressor(**settings).fit(rows[:2000], y[:2000])
    other = peer.RandomForestQuantileRegressor(**settings).fit(rows[:2000], y[:2000])
    losses = [
        sum(mean_pinball_loss(y[2000:], own, alpha=q) for q, own in zip(levels, predicted.T, strict=True))
        for predicted in (model.predict(rows[2000:], levels), other.predict(rows[2000:], levels))
    ]
    assert losses[0] < 1.02 * losses[1]
    for part, out_of_bag in (slice(2000, None), False), (slice(2000), True):
        low, high = model.predict(rows[part], [0.05, 0.95], oob_score=out_of_bag).T
        assert np.mean((low <= y[part]) & (y[part] <= high)) == pytest.approx(0.9, abs=0.03)


def test_shapes_and_defaults():
    model, outputs = fit("plain", default_quantiles=[0.1, 0.9]), fit("outputs")
    assert_array_equal(model.predict(X), model.predict(X, quantiles=np.array([0.1, 0.9])))
    assert_array_equal(outputs.predict(X), outputs.predict(X, [0.5, 0.6])[:, :, 0], strict=True)
    assert model.predict(X, 0.3).shape == model.predict(X, [0.3]).shape == (N_ROWS,)
    plain = RandomForestRegressor(20, min_samples_leaf=model.min_samples_leaf_, random_state=0).fit(X, Y)
    assert_array_equal(model.predict(X, "mean"), plain.predict(X))
    assert RandomForestQuantileRegressor().get_params() == RandomForestRegressor().get_params() | {
        "default_quantiles": 0.5,
        "min_samples_leaf": "auto",
    }


@pytest.mark.parametrize("name", ["odds", "weights", "outputs"])
def test_a_file_and_a_pickle_predict_alike(name, tmp_path):
    model = fit(name)
    model.save(tmp_path / "model.gpf")
    for copy in gpuforest.load(tmp_path / "model.gpf"), pickle.loads(pickle.dumps(model)):
        for out_of_bag in {False, model.bootstrap}:
            assert_array_equal(*(own.predict(X, LEVELS, oob_score=out_of_bag) for own in (copy, model)))


def test_a_warm_start_gives_the_forest_of_one_fit():
    model = fit("ties", n_estimators=7, warm_start=True).set_params(n_estimators=20).fit(X, Y.round())
    assert_array_equal(model.predict(X, LEVELS), fit("ties").predict(X, LEVELS))


def test_a_failed_fit_changes_nothing(monkeypatch):
    model = fit("plain")
    expected = model.predict(X, LEVELS)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("gpuforest.inspection.quantiles.remember", lambda *_: 1 / 0)
        model.fit(X[:50], -Y[:50])
    assert_array_equal(model.predict(X, LEVELS), expected)


def test_memory_does_not_grow_with_the_rows_of_a_leaf():
    rows = np.random.default_rng(0).normal(size=(6000, 2))
    model = RandomForestQuantileRegressor(2, max_depth=2)
    model.fit(rows, rows[:, 0]).predict(rows[:9])
    tracemalloc.start()
    model.fit(rows, rows[:, 0]).predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(rows) ** 2 / 5


def test_rows_that_were_never_out_of_bag_get_nan_and_a_warning():
    model = fit("plain", n_estimators=1)
    drawn = np.unique(model.estimators_samples_[0])
    with pytest.warns(UserWarning, match=f"{len(drawn)} rows were never out of bag") as caught:
        assert_array_equal(np.flatnonzero(np.isnan(model.predict(X, oob_score=True))), drawn)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    "quantiles", [-0.1, 95, np.nan, [], [[0.5]], [0.5, [0.1]], "median", True, [0.5, None]], ids=str
)
def test_bad_quantiles_are_refused(quantiles):
    with pytest.raises(ValueError, match=r"^quantiles must be a number from 0 to 1"):
        fit("pruned").predict(X, quantiles)
    with pytest.raises(ValueError, match=r"^default_quantiles must be"):
        fit("pruned", default_quantiles=quantiles)


def test_out_of_bag_takes_only_the_training_rows_of_a_bootstrap():
    with pytest.raises(ValueError, match="X is not the training data"):
        fit("plain").predict(X[::-1], oob_score=True)
    with pytest.raises(ValueError, match="bootstrap=False"):
        fit("weights").predict(X, oob_score=True)


def coverage_and_loss(model, rows, y):
    levels = [0.05, 0.5, 0.95]
    predicted = model.predict(rows, levels)
    loss = sum(mean_pinball_loss(y, some, alpha=level) for level, some in zip(levels, predicted.T, strict=True))
    return np.mean((predicted[:, 0] <= y) & (y <= predicted[:, 2])), loss


@pytest.mark.parametrize("n_rows", [200, 3000])
@pytest.mark.parametrize("n_features", [1, 2, 10])
def test_a_default_interval_holds_about_its_share(n_rows, n_features):
    random = np.random.default_rng(0)
    rows = random.random((n_rows + 3000, n_features))
    y = 3 * rows[:, 0] + random.normal(size=len(rows))
    model = RandomForestQuantileRegressor(random_state=0, device="cpu").fit(rows[:n_rows], y[:n_rows])
    assert coverage_and_loss(model, rows[n_rows:], y[n_rows:])[0] == pytest.approx(0.9, abs=0.05)


def test_leaves_stay_small_where_large_ones_would_cost_pinball_loss():
    rows, y = make_friedman1(3000, noise=0.3, random_state=0)
    default, small, large = (
        RandomForestQuantileRegressor(50, min_samples_leaf=size, random_state=0, device="cpu").fit(
            rows[:1000], y[:1000]
        )
        for size in ("auto", 1, 20)
    )
    losses = [coverage_and_loss(model, rows[1000:], y[1000:])[1] for model in (default, small, large)]
    assert losses[0] < 1.03 * losses[1] and losses[0] < 0.9 * losses[2]


@pytest.mark.parametrize("bootstrap", [True, False])
def test_the_chosen_leaf_size_ignores_rows_without_weight_and_the_device(bootstrap, device):
    padded, kept = np.where(WEIGHTS > 0, Y, 1e9), WEIGHTS > 0
    model = RandomForestQuantileRegressor(8, bootstrap=bootstrap, max_depth=3, random_state=0, device=device)
    expected = model.fit(X[:100], padded[:100], kept[:100]).predict(X, LEVELS)
    model.set_params(device="cpu").fit(X[:100][kept[:100]], Y[:100][kept[:100]])
    assert_array_equal(model.predict(X, LEVELS), expected)


def test_a_warm_start_keeps_the_chosen_leaf_size():
    model = fit("plain", n_estimators=7, warm_start=True)
    size = model.min_samples_leaf_
    model.set_params(n_estimators=20).fit(X, Y)
    assert_array_equal(model.predict(X, LEVELS), fit("plain", min_samples_leaf=size).predict(X, LEVELS))


@pytest.mark.parametrize("parameters", [{}, {"min_samples_leaf": 1}, {"bootstrap": False, "max_features": 1}], ids=str)
def test_quantiles_obey_monotonic_cst_and_never_cross(parameters, tmp_path):
    random = np.random.default_rng(0)
    rows, new = random.random((2, 1500, 3))
    y, new_y = (some[:, 0] - some[:, 1] + (0.1 + some[:, 0]) * random.normal(size=1500) for some in (rows, new))
    model = RandomForestQuantileRegressor(30, monotonic_cst=[1, -1, 0], random_state=0, device="cpu", **parameters)
    model.fit(rows, y).save(tmp_path / "model.gpf")
    levels = sorted(LEVELS)
    before = model.predict(new, levels)
    assert (np.diff(before) >= 0).all()
    assert_array_equal(gpuforest.load(tmp_path / "model.gpf").predict(new, 0.25), before[:, 2])
    for step in [0.01, 0, 0], [0, -0.01, 0], [0.2, -0.1, 0]:
        assert (model.predict(new + step, levels) >= before).all()
    if not parameters:
        assert coverage_and_loss(model, new, new_y)[0] == pytest.approx(0.9, abs=0.04)
        widths = before[:, -2] - before[:, 1]
        assert widths[new[:, 0] > 0.8].mean() > 1.5 * widths[new[:, 0] < 0.2].mean()


def test_a_constrained_model_of_format_1_still_pools_its_targets():
    model = fit("plain", monotonic_cst=[1, 0, 0, 0], min_samples_leaf=3)
    del model._training_rows_["trends"], model.min_samples_leaf_
    assert_array_equal(model.predict(X, LEVELS), by_definition(dense_weights(model, X, None), Y))


@pytest.fixture
def upper_quantile():
    random = np.random.default_rng(0)
    rows = random.random((800, 2)).astype(np.float32)
    y = rows[:, 0] * random.normal(size=800)
    return RandomForestQuantileRegressor(40, default_quantiles=0.9, random_state=0).fit(rows, y), rows, y


def test_partial_dependence_is_of_the_quantile(upper_quantile):
    model, rows, _ = upper_quantile
    result = partial_dependence(model, rows, [0], grid_resolution=3)
    assert_allclose(result["average"][0], 1.28 * result["grid_values"][0], atol=0.25)


def test_what_can_only_be_of_the_mean_must_be_asked_for(upper_quantile):
    model, rows, y = upper_quantile
    calls = model.to_sklearn, model.to_treelite, lambda: model.shap_values(rows), lambda: model[0]
    for call in *calls, lambda: model.expected_value_:
        with pytest.raises(ValueError, match=r"trees' mean.*quantiles 0\.9.*default_quantiles='mean'"):
            call()
    for method in model.oob_curve, model.oob_permutation_importance:
        with pytest.warns(UserWarning, match="by their mean"):
            method(rows, y)
    assert "describe the mean" in str(model.describe())

    means = model.set_params(default_quantiles="mean").predict(rows[:20])
    assert_allclose(model.to_sklearn().predict(rows[:20]), means)
    assert_allclose(np.mean([tree.predict(rows[:20]) for tree in model], axis=0), means)
    assert_allclose(model.expected_value_ + model.shap_values(rows[:20]).sum(axis=1), means)


def test_shap_does_not_take_it_for_a_forest_of_means(upper_quantile):
    with pytest.raises(ValueError, match="not yet supported"):
        pytest.importorskip("shap").TreeExplainer(upper_quantile[0])


@pytest.mark.parametrize("name", ["plain", "outputs"])
@pytest.mark.parametrize("quantiles", [0.9, "mean", [0.1, 0.9]], ids=str)
def test_the_out_of_bag_score_is_of_the_default_quantiles(name, quantiles):
    model, y = fit(name, n_estimators=40, default_quantiles=quantiles, oob_score=True), CASES[name][1]
    predicted = model.predict(X, oob_score=True)
    assert_array_equal(model.oob_prediction_, predicted)
    if isinstance(quantiles, list):
        expected = np.mean([d2_pinball_score(y, predicted[..., k], alpha=q) for k, q in enumerate(quantiles)])
    else:
        expected = r2_score(y, predicted)
    assert model.oob_score_ == pytest.approx(expected)


def test_a_table_in_parts_is_refused():
    model, parts = RandomForestQuantileRegressor(2), [X[:100], X[100:]]
    with pytest.raises(ValueError, match="table in parts"):
        model._fit(read_settings(model, "best"), join_parts(parts, list(map(outline, parts))), Y, None)


def expected_failures(model):
    reason = "With the bootstrap, weights are odds and not repeats. scikit-learn's forests fail this too."
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}


@parametrize_with_checks([RandomForestQuantileRegressor(5)], expected_failed_checks=expected_failures)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
