"""One seed gives one forest, bit for bit, whichever device grows it and however the work is divided."""

import numpy as np
import pytest

from tests.forests import assert_same_on_both, assert_same_trees, make_data, make_forest
from tests.gpus import EmulatedGpu


@pytest.fixture(params=["small", "medium", "large"])
def n_rows(request, cuda, monkeypatch):
    """Rows for a tree whose nodes take the named path, as far as they are not small."""
    from gpuforest_kernels.cuda.backend import CudaBackend
    from gpuforest_kernels.cuda.growing.frontier import Sizes

    sizes = Sizes(chunk=8, stripe=50, large=0) if request.param == "large" else Sizes(chunk=100, large=10**6)
    monkeypatch.setattr(CudaBackend, "sizes", sizes)
    if request.param == "large":
        monkeypatch.setattr("gpuforest_kernels.cuda.growing.grower.SORTED_TABLE_BYTES", 0)
        monkeypatch.setattr("gpuforest_kernels.cuda.growing.grower.SORTED_STRIPES", 0)
    return 32 if request.param == "small" else 700


@pytest.fixture(params=["forward", "backward"])
def thread_order(request, monkeypatch):
    monkeypatch.setattr(EmulatedGpu, "reverse", request.param == "backward")


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize("n_classes", [0, 2, 10, 300])
@pytest.mark.parametrize("two_bytes", [False, True], ids=["one-byte", "two-byte"])
@pytest.mark.parametrize("variant", ["plain", "missing", "odds", "weights"])
def test_each_path_grows_the_cpus_trees(n_rows, thread_order, n_classes, two_bytes, variant):
    X, y = make_data(n_classes, 700, two_bytes=two_bytes, missing=variant in ("missing", "weights"))
    weights = 10 ** np.random.default_rng(1).uniform(-6, 2, len(y)) if variant in ("odds", "weights") else None
    forest = make_forest(n_classes, n_estimators=2, bootstrap=variant != "weights", max_features=3)
    if n_rows == 32 and variant != "weights":
        forest.set_params(max_samples=32)  # the table keeps enough rows for two-byte bins
    elif n_rows == 32:
        weights[32:] = 0
    assert_same_on_both(forest, X, y, weights)


ANY_TASK = [
    {"min_samples_leaf": 40},
    {"min_samples_split": 10, "max_features": None},
    {"min_samples_split": 1.0, "max_samples": 0.5},
    {"max_depth": 2},
    {"max_features": 1, "bootstrap": False},
    {"max_bins": 16},
    {"extra": True},
    {"min_weight_fraction_leaf": 0.07},
    {"max_features_per_tree": 3},
    {"min_impurity_decrease": 0.005, "max_leaf_nodes": 30, "ccp_alpha": 0.006},
]
MONOTONIC = {"monotonic_cst": [1, -1, 0, 1, 0, 1, 0]}
CATEGORIES = {"categorical_features": [0, 2, 3, 6]}
OPTIONS = [
    *[(n_classes, parameters) for n_classes in (0, 2, 10) for parameters in ANY_TASK],
    *[(n_classes, {"criterion": criterion}) for n_classes in (2, 10) for criterion in ("entropy", "chi2")],
    *[(n_classes, {"class_weight": weight}) for n_classes in (2, 10) for weight in ("balanced", "balanced_subsample")],
    *[(n_classes, {"voting": voting}) for n_classes in (2, 10) for voting in ("hard", "weighted")],
    (10, {"criterion": "entropy", "min_samples_leaf": 3, "extra": True}),
    (0, {"criterion": "poisson"}),
    (0, MONOTONIC),
    (2, MONOTONIC),
    (0, {"criterion": "poisson", "extra": True, **MONOTONIC}),
    *[(n_classes, {**CATEGORIES, **more}) for n_classes in (0, 2, 10) for more in ({}, {"extra": True})],
    *[(n_classes, {"min_samples_leaf": 5, **CATEGORIES}) for n_classes in (2, 10)],
    *[(n_classes, {"outputs": 2, **CATEGORIES}) for n_classes in (0, 3)],
    (0, {"outputs": 3}),
    (0, {"outputs": 2, "criterion": "poisson", "min_samples_leaf": 2}),
    (3, {"outputs": 3}),
    (2, {"outputs": 2, "criterion": "entropy", "extra": True, "bootstrap": True, "class_weight": "balanced_subsample"}),
]


def assert_option_is_the_same_on_both(n_classes, parameters, n_rows):
    parameters, (X, y) = dict(parameters), make_data(n_classes, n_rows, missing=True)
    if parameters.get("criterion") == "poisson":
        y = np.maximum(y, 0).round()
    if "categorical_features" in parameters:  # few levels, nearly 64, two, and more than a set holds
        X[:, 0], X[:, 2], X[:, 6] = X[:, 0].round(), (X[:, 2] * 20).round().clip(-31, 32), (X[:, 6] * 50).round()
    if n_outputs := parameters.pop("outputs", None):
        y = np.stack([np.roll(y, output) for output in range(n_outputs)], axis=1)
    on_cpu, on_gpu = assert_same_on_both(make_forest(n_classes, **parameters), X, y)
    np.testing.assert_array_equal(on_cpu.apply(X[:1000]), on_gpu.apply(X[:1000]))


@pytest.mark.parametrize(("n_classes", "parameters"), OPTIONS, ids=str)
def test_each_option_gives_the_cpus_trees(n_rows, n_classes, parameters):
    assert_option_is_the_same_on_both(n_classes, parameters, n_rows)


@pytest.mark.heavy
@pytest.mark.parametrize(("n_classes", "parameters"), OPTIONS, ids=str)
def test_each_option_at_a_million_rows(cuda, n_classes, parameters):
    assert_option_is_the_same_on_both(n_classes, parameters, 1_000_000)


@pytest.mark.parametrize("n_classes", [0, 2, 10])
@pytest.mark.parametrize("parameters", [{}, CATEGORIES], ids=["numbers", "categories"])
def test_coarse_nodes(n_rows, n_classes, parameters):
    assert_option_is_the_same_on_both(n_classes, {"max_samples": 2 * n_rows, "n_estimators": 1, **parameters}, 20_000)


@pytest.mark.parametrize("n_classes", [0, 3])
def test_many_mostly_constant_columns(n_rows, n_classes):
    X, y = make_data(n_classes, n_rows, n_columns=150)
    X[:, 6:] = X[:, 6:] > 2
    assert_same_on_both(make_forest(n_classes, max_features=40, n_estimators=2), X, y)


@pytest.mark.filterwarnings("ignore:.*never out of bag")
@pytest.mark.parametrize("n_classes", [0, 2, 10])
def test_out_of_bag_predictions(cuda, n_classes):
    X, y = make_data(n_classes, 300, missing=True)
    on_cpu, on_gpu = assert_same_on_both(
        make_forest(n_classes, n_estimators=6, oob_score=True), X, y, np.arange(300) % 4
    )
    name = "oob_decision_function_" if n_classes else "oob_prediction_"
    np.testing.assert_array_equal(getattr(on_cpu, name), getattr(on_gpu, name))
    assert on_cpu.oob_score_ == on_gpu.oob_score_


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_columns_with_more_values_than_levels(cuda, dtype):
    X, y = make_data(2, 140_000, n_columns=6, missing=True)
    assert_same_on_both(make_forest(2, max_samples=2000), X[:, :2].astype(dtype), y)


@pytest.mark.parametrize("batch_samples", [1, 1000])
def test_any_batch_size(cuda, monkeypatch, batch_samples):
    monkeypatch.setattr("gpuforest_kernels.cuda.backend.BATCH_SAMPLES", batch_samples)
    assert_same_on_both(make_forest(10, n_estimators=5, min_samples_leaf=2), *make_data(10))


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("n_classes", "parameters"),
    [
        (2, {}),
        (2, {"criterion": "entropy", "max_depth": 16}),
        (10, {"criterion": "entropy", "min_samples_leaf": 5}),
        (300, {"max_depth": 8}),
        (0, {}),
        (0, {"bootstrap": False, "max_depth": 12}),
    ],
    ids=str,
)
@pytest.mark.parametrize("weighted", [False, True])
def test_a_million_rows(cuda, n_classes, parameters, weighted):
    X, y = make_data(n_classes, 1_000_000, n_columns=12, missing=weighted)
    weights = np.random.default_rng(1).exponential(size=len(y)) if weighted else None
    assert_same_on_both(make_forest(n_classes, n_estimators=4, **parameters), X, y, weights)


@pytest.mark.heavy
@pytest.mark.parametrize("n_classes", [0, 2, 10])
def test_twenty_repeats(cuda, n_classes):
    X, y = make_data(n_classes, 200_000, missing=True)
    on_cpu, on_gpu = assert_same_on_both(make_forest(n_classes, n_estimators=8), X, y)
    for _ in range(20):
        assert_same_trees(on_cpu, on_gpu.fit(X, y))
