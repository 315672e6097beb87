"""Walk fitted trees beside the naive forest, and confirm every split, every leaf and all that follows from them."""

import itertools
import warnings

import numba
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gpuforest import ExtraTreesClassifier, ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from gpuforest_kernels.rules import criteria
from tests import naive_forest

GAIN_TOLERANCE = 1e-5  # of the node's impurity, or of its weight for chi2: gains are float32
TASKS = [("squared_error", 0), *itertools.product(["gini", "entropy"], [2, 3, 40])]

every_task = pytest.mark.parametrize(("criterion", "n_classes"), TASKS)

pytestmark = pytest.mark.filterwarnings("ignore:Using the fractional value")


def seeded(n_examples):
    return settings(
        max_examples=n_examples, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )


COLUMNS = {
    "continuous": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: rng.lognormal(sigma=4, size=n),
    "few": lambda rng, n: rng.integers(-2, 3, n),
    "hundred": lambda rng, n: rng.integers(100, size=n),
    "rare": lambda rng, n: rng.random(n) < 0.1,
    "constant": lambda rng, n: np.full(n, 7),
}
WEIGHTS = {
    "none": lambda rng, n: None,
    "whole": lambda rng, n: rng.integers(1, 5, n).astype(float),
    "real": lambda rng, n: rng.lognormal(size=n),
    "some zero": lambda rng, n: np.append(1, rng.choice([0, 0.5, 2], n - 1)),
}


def make_data(seed, n_rows, columns, n_classes, missing=0.0, weights="none", dtype=np.float64):
    """Targets follow the columns, and whether they are missing, with noise. Classes are uneven and have gaps."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([COLUMNS[kind](rng, n_rows) for kind in columns]).astype(dtype)
    X[rng.random(X.shape) < missing * rng.choice([1, 1, 0], len(columns))] = np.nan
    y = np.nan_to_num(np.tanh(X), nan=0.3) @ rng.normal(size=len(columns)) + rng.normal(scale=0.3, size=n_rows)
    if n_classes:
        y = 3 * np.searchsorted(np.quantile(y, np.linspace(0, 1, n_classes + 1)[1:-1] ** 1.5), y)
    return X, y, WEIGHTS[weights](rng, n_rows)


@st.composite
def problems(draw, n_classes, n_rows):
    columns = draw(st.lists(st.sampled_from(list(COLUMNS)), min_size=2, max_size=7))
    data = make_data(
        draw(st.integers(0, 2**32 - 1)),
        draw(n_rows),
        columns,
        n_classes,
        missing=draw(st.sampled_from([0, 0.15, 0.8])),
        weights=draw(st.sampled_from(list(WEIGHTS))),
        dtype=draw(st.sampled_from([np.float64, np.float32])),
    )
    bootstrap = draw(st.booleans())
    return data, {
        "max_features": draw(st.integers(1, len(columns))),
        "random_state": draw(st.integers(0, 2**32 - 1)),
        "max_depth": draw(st.sampled_from([None, None, 1, 3, 6])),
        "min_samples_split": draw(st.sampled_from([2, 2, 5, 40, 0.2])),
        "min_samples_leaf": draw(st.sampled_from([1, 1, 2, 7, 0.05])),
        "bootstrap": bootstrap,
        "max_samples": draw(st.sampled_from([None, 25, 0.5, 1.5])) if bootstrap else None,
    }


def is_twin(node, first, second):
    """Whether two candidates have the same sums on their sides, so that no rounding can tell them apart."""
    forest = node.forest
    sums_are_exact = forest.classes is not None and not forest.class_weight and (node.weights % 1 == 0).all()
    measure = node.weights[:, None] * node.targets if sums_are_exact else np.eye(len(node.rows), dtype=bool)
    return any(np.array_equal(first.left @ measure, side @ measure) for side in (second.left, ~second.left))


def check_split(node, stored):
    feature, missing_left = stored["feature"], stored["child"] % 2 == 1
    values = node.forest.X[node.rows, feature]
    left = np.where(np.isnan(values), missing_left, values <= stored["value"])
    candidates = node.candidates()
    scale = node.weights.sum() if node.forest.criterion == "chi2" else node.impurity

    def nearly_best(some):
        limit = min((one.cost for one in some if one.is_certain), default=np.inf) + GAIN_TOLERANCE * scale
        return [one for one in some if one.cost <= limit]

    winners = nearly_best(candidates)
    matches = [
        (index, final)
        for index, winner in enumerate(winners)
        if winner.feature == feature
        for final in nearly_best([winner, *node.refinements(winner)])
        if (final.left == left).all()
    ]
    assert matches, "the split is not the best candidate, nor the best refinement of that"
    index, chosen = matches[0]
    rivals = [one for one in winners[:index] if one.is_certain]
    assert not any(is_twin(node, winners[index], rival) for rival in rivals), "an earlier candidate is as good"

    node.split(chosen)
    assert stored["value"] == node.threshold
    assert missing_left == node.missing_left


def check_leaves(leaves, stored, forest, tree):
    """`leaves` and `stored` run from left to right."""
    trees, naive = forest.trees, leaves[0].forest
    first = sum(np.count_nonzero(forest.tree_nodes(earlier)["child"] < 0) for earlier in range(tree))
    own, values = slice(first, first + len(leaves)), np.array([leaf.value for leaf in leaves])
    assert_array_equal(-stored["child"], [len(leaf.rows) for leaf in leaves])
    precision = 1e-8 if naive.balances_each_tree else 1e-12  # such weights are scaled by a total of 32-bit terms
    assert_allclose(trees.leaf_weights[own], [leaf.weights.sum() for leaf in leaves], rtol=precision)

    if naive.classes is None:
        errors = [leaf.impurity / leaf.weights.sum() / len(naive.outputs) for leaf in leaves]
        slack = 1e-6 * naive.targets.max() if naive.criterion == "poisson" else 1e-24  # its logarithms are float32
        assert_allclose(trees.leaf_errors[own], errors, rtol=1e-9, atol=slack)
    else:
        for places, classes, labels in zip(forest.classes, naive.classes, naive.outputs, strict=True):
            assert_array_equal(classes[places], np.unique(labels[naive.kept]))
        values = values[:, naive.targets[naive.kept].any(axis=0)]

    if len(naive.outputs) > 1:
        check_channels(values, stored, trees, tree)
    elif naive.classes is None:
        assert_allclose(stored["value"], values[:, 0], rtol=1e-12, atol=1e-13)
    elif values.shape[1] > 2:
        check_shares(values, stored, trees, tree)
    else:
        assert_allclose(stored["value"], values[:, 1:].sum(axis=1), rtol=1e-12)


def check_channels(values, stored, trees, tree):
    own, (n_leaves, n_channels) = slice(*trees.share_starts[tree : tree + 2]), values.shape
    assert_array_equal(stored["value"], n_channels)
    assert_array_equal(~stored["feature"], np.arange(n_leaves) * n_channels)
    assert_array_equal(trees.share_classes[own], np.tile(range(n_channels), n_leaves))
    assert_allclose(trees.shares[own], values.ravel(), rtol=1e-12, atol=1e-13)


def check_shares(values, stored, trees, tree):
    own = slice(*trees.share_starts[tree : tree + 2])
    classes, shares = [], []
    for value, leaf in zip(values, stored, strict=True):
        inside = np.flatnonzero(value)
        assert (leaf["value"], leaf["feature"]) == (len(inside), inside[0] if len(inside) == 1 else ~len(shares))
        if len(inside) > 1:
            classes.extend(inside)
            shares.extend(value[inside])
    assert_array_equal(trees.share_classes[own], classes)
    assert_allclose(trees.shares[own], shares, rtol=1e-12)


def check_tree(root, forest, tree):
    """Grow the naive tree from `root`, following the fitted one wherever that made a right choice."""
    nodes = forest.tree_nodes(tree)
    pending, leaves, leaf_numbers, n_nodes = [(root, 0)], [], [], 1
    while pending:
        node, number = pending.pop()
        if nodes[number]["child"] < 0:
            assert not any(one.is_certain for one in node.candidates()), "a leaf could have been split"
            leaves.append(node)
            leaf_numbers.append(number)
        else:
            assert nodes[number]["child"] in (n_nodes, n_nodes + 1), "the nodes are out of order"
            check_split(node, nodes[number])
            pending += (node.children[1], n_nodes + 1), (node.children[0], n_nodes)
            n_nodes += 2
    assert n_nodes == len(nodes)
    check_leaves(leaves, nodes[leaf_numbers], forest, tree)


def check_predictions(model, naive):
    rng = np.random.default_rng(0)
    queries = rng.permuted(naive.X[rng.integers(len(naive.X), size=60)], axis=0)
    queries[20:] += rng.normal(scale=0.3, size=queries[20:].shape)
    queries[rng.random(queries.shape) < 0.1] = np.nan
    expected = naive.predict(queries)
    predicted = model.predict(queries)
    assert predicted.shape == (len(queries), *naive.y.shape[1:])
    if naive.classes is None:
        assert_allclose(predicted.reshape(expected.shape), expected, atol=1e-12, rtol=0)
        return
    actual = model.predict_proba(queries) if naive.y.ndim > 1 else [model.predict_proba(queries)]
    outputs = zip(
        actual, per_output(expected, naive), predicted.reshape(len(queries), -1).T, naive.classes, strict=True
    )
    for shares, expected_shares, winners, classes in outputs:
        assert_allclose(shares, expected_shares, atol=1e-12, rtol=0)
        assert_allclose(expected_shares[winners[:, None] == classes], shares.max(axis=1), atol=1e-12, rtol=0)


def per_output(shares, naive):
    return np.split(shares, np.cumsum([len(classes) for classes in naive.classes])[:-1], axis=1)


def check_out_of_bag(model, naive):
    expected = naive.predict_out_of_bag()
    scored = (naive.weights > 0) & ~np.isnan(expected[:, 0])
    y, score = naive.outputs.T[scored], np.nan
    if naive.classes is None:
        assert_allclose(model.oob_prediction_, expected.reshape(naive.y.shape), atol=1e-12, rtol=0)
        if len(y) > 1:
            score = np.mean(1 - ((y - expected[scored]) ** 2).sum(axis=0) / ((y - y.mean(axis=0)) ** 2).sum(axis=0))
    else:
        actual = np.atleast_3d(model.oob_decision_function_)
        for output, shares in enumerate(per_output(expected, naive)):
            assert_allclose(actual[:, : shares.shape[1], output], shares, atol=1e-12, rtol=0)
        if all(set(labels[scored]) == set(labels[naive.kept]) for labels in naive.outputs):
            winners = [classes[actual[scored, :, n].argmax(axis=1)] for n, classes in enumerate(naive.classes)]
            score = np.mean((np.transpose(winners) == y).all(axis=1))
    if len(set(np.diff(model._history_["odds"], prepend=0))) <= 1:  # uneven weights have tests of their own
        assert_allclose(model.oob_score_, score, atol=1e-9)


def check_importances(model, naive):
    decreases = naive.decreases()
    decreases[decreases < 1e-12] = 0  # a split of no gain, but for rounding
    shares = sum((tree / tree.sum() for tree in decreases if tree.any()), np.zeros(naive.X.shape[1]))
    assert_allclose(model.feature_importances_, shares / (shares.sum() or 1), atol=1e-9)


def check_forest(data, device, extra=False, **parameters):
    naive = naive_forest.Forest(*data, extra=extra, **parameters)
    if naive.classes is None:
        estimator = ExtraTreesRegressor if extra else RandomForestRegressor
    else:
        estimator = ExtraTreesClassifier if extra else RandomForestClassifier
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*out of bag")
        model = estimator(oob_score=naive.bootstrap, device=device, **parameters).fit(*data)

    assert model.forest_.n_trees == naive.n_estimators
    for tree, root in enumerate(naive.roots):
        check_tree(root, model.forest_, tree)
    check_predictions(model, naive)
    if naive.bootstrap:
        check_out_of_bag(model, naive)
    if naive.monotonic_cst is None:  # those have a test of their own
        check_importances(model, naive)
    return model, naive


@every_task
@seeded(30)
@given(source=st.data())
def test_small_forests(source, criterion, n_classes, device):
    data, parameters = source.draw(problems(n_classes, st.integers(1, 90)))
    check_forest(data, device, n_estimators=3, criterion=criterion, **parameters)


@every_task
@seeded(8)
@given(source=st.data())
def test_forests_with_more_levels_than_cells(source, criterion, n_classes, device):
    data, parameters = source.draw(problems(n_classes, st.integers(300, 700)))
    check_forest(data, device, n_estimators=2, criterion=criterion, **parameters)


@every_task
@pytest.mark.parametrize("bootstrap", [True, False])
def test_nodes_zoom_in_through_several_shifts(criterion, n_classes, bootstrap, device):
    data = make_data(1, 2500, ["continuous", "skewed", "hundred", "continuous"], n_classes, 0.1, "real")
    parameters = {"max_features": 2, "min_samples_split": 25, "random_state": 2, "bootstrap": bootstrap}
    check_forest(data, device, n_estimators=1, criterion=criterion, **parameters)


@pytest.mark.parametrize("criterion", ["squared_error", "gini", "entropy"])
@pytest.mark.parametrize("n_rows", [32, 33])
def test_only_nodes_above_32_rows_merge_ranks_into_cells(criterion, n_rows, device):
    """A flag sets a few rows apart. One of them lies far off in the other column, so the rest would share cells."""
    x = np.arange(1000)
    apart = (x < n_rows - 1) | (x == 999)
    y = apart * (10 + (x > 13))
    parameters = {"max_features": 2, "random_state": 4, "bootstrap": False}
    check_forest((np.column_stack([apart, x]), y, None), device, n_estimators=1, criterion=criterion, **parameters)


@pytest.mark.parametrize("n_levels", [255, 256, 257, 512, 513])
@pytest.mark.parametrize("n_missing", [0, 9])
def test_columns_that_just_fill_the_cells(n_levels, n_missing, device):
    x = np.append(np.arange(n_levels), np.full(n_missing, np.nan))
    y = (x > 100) + 9.0 * (x == n_levels - 1) + np.isnan(x) / 3
    parameters = {"criterion": "squared_error", "max_features": 1, "random_state": 0, "bootstrap": False}
    check_forest((x[:, None], y, None), device, n_estimators=1, **parameters)


@pytest.mark.parametrize(("criterion", "n_classes"), TASKS[:3])
@pytest.mark.parametrize("min_samples_leaf", [1, 2])
def test_small_parts_of_a_large_table_have_fewer_cells_unless_limited(criterion, n_classes, min_samples_leaf, device):
    data = make_data(9, 9000, ["continuous", "hundred", "skewed"], n_classes, missing=0.05)
    parameters = {"n_estimators": 1, "criterion": criterion, "max_features": 2, "random_state": 0}
    parameters |= {"max_samples": 1200, "max_depth": 7, "min_samples_leaf": min_samples_leaf}
    estimator = RandomForestClassifier if n_classes else RandomForestRegressor
    [root] = naive_forest.Forest(*data, **parameters).roots
    check_tree(root, estimator(device=device, **parameters).fit(*data).forest_, 0)
    counts = {root.forest.count_cells(len(node.rows)) for node in root.depth_first() if node.children}
    assert counts >= ({16, 32, 64, 256} if min_samples_leaf == 1 else {256})


@every_task
@pytest.mark.parametrize("max_features", [4, 70])
def test_wide_tables_with_many_constant_columns(criterion, n_classes, max_features, device):
    data = make_data(5, 70, ["rare", "constant", "few", "constant", "rare"] * 14, n_classes, missing=0.01)
    check_forest(data, device, n_estimators=2, criterion=criterion, max_features=max_features, random_state=6)


@every_task
def test_ties_between_copies_and_mirrors_go_to_the_feature_drawn_first(criterion, n_classes, device):
    X, y, weights = make_data(7, 120, ["hundred", "few"], n_classes, missing=0.1, weights="real")
    parameters = {"max_features": 5, "random_state": 8, "bootstrap": False}
    check_forest((np.hstack([X, -X, X]), y, weights), device, n_estimators=2, criterion=criterion, **parameters)


def with_targets(data, criterion, n_classes, n_outputs):
    """Further outputs are the first, with some rows shuffled, and with a scale or a number of classes of their own."""
    X, y, weights = data
    rng = np.random.default_rng(0)
    outputs = [y]
    for output in range(1, n_outputs):
        other = np.where(rng.random(len(y)) < 0.5, y, rng.permutation(y))
        outputs.append(np.minimum(other, 3 * output) + 1 if n_classes else other * output - 1)
    if criterion == "poisson":
        outputs = [rng.poisson(np.exp(np.tanh(own))) + (np.arange(len(y)) == 0) for own in outputs]
    return X, np.column_stack(outputs) if n_outputs > 1 else outputs[0], weights


def draw_option(source, name, X, y):
    n_features = X.shape[1]
    if name == "class_weight":
        tables = [{own[0]: 2.5} | dict.fromkeys({own.max()} - {own[0]}, 0.3) for own in y.reshape(len(y), -1).T]
        return source.draw(st.sampled_from(["balanced", "balanced_subsample", tables if y.ndim > 1 else tables[0]]))
    strategies = {
        "extra": st.just(True),
        "min_weight_fraction_leaf": st.sampled_from([0.02, 0.1, 0.25, 0.5]),
        "max_features_per_tree": st.integers(1, n_features),
        "monotonic_cst": st.lists(st.sampled_from([1, -1, 0]), min_size=n_features, max_size=n_features).filter(any),
    }
    return source.draw(strategies[name])


# Criterion, classes, outputs, and the parameters to draw. A GPU compiles kernels for each, so it takes only the first.
ON_EACH_DEVICE = [
    ("gini", 3, 1, "extra"),
    ("squared_error", 0, 1, "monotonic_cst"),
    ("poisson", 0, 1, ""),
    ("chi2", 5, 1, ""),
    ("squared_error", 0, 3, ""),
    ("entropy", 3, 2, "class_weight"),
    ("gini", 3, 1, "class_weight min_weight_fraction_leaf max_features_per_tree"),
]
ON_THE_CPU = [
    ("squared_error", 0, 1, "extra"),
    ("entropy", 2, 1, "extra min_weight_fraction_leaf"),
    ("poisson", 0, 1, "extra monotonic_cst"),
    ("gini", 2, 1, "monotonic_cst"),
    ("entropy", 2, 1, "monotonic_cst class_weight"),
    ("chi2", 2, 1, ""),
    ("chi2", 4, 2, ""),
    ("poisson", 0, 2, ""),
    ("gini", 4, 3, ""),
    ("gini", 2, 2, "extra class_weight"),
    ("gini", 2, 1, "class_weight"),
    ("squared_error", 0, 1, "min_weight_fraction_leaf"),
    ("squared_error", 0, 1, "max_features_per_tree"),
]


@pytest.mark.parametrize(
    ("criterion", "n_classes", "n_outputs", "options", "device"),
    [(*case, "cpu") for case in ON_EACH_DEVICE + ON_THE_CPU] + [(*case, "cuda") for case in ON_EACH_DEVICE],
    indirect=["device"],
)
@seeded(16)
@given(source=st.data())
def test_options(source, criterion, n_classes, n_outputs, options, device):
    data, parameters = source.draw(problems(n_classes, st.sampled_from([30, 45, 70, 90, 400])))
    data = with_targets(data, criterion, n_classes, n_outputs)
    parameters |= {name: draw_option(source, name, *data[:2]) for name in options.split()}
    check_forest(data, device, n_estimators=2, criterion=criterion, **parameters)


@pytest.mark.parametrize(("criterion", "n_classes"), [("squared_error", 0), ("gini", 3)])
def test_random_cuts_fall_inside_cells_of_many_levels(criterion, n_classes, device):
    data = make_data(1, 2500, ["continuous", "skewed", "hundred", "continuous"], n_classes, 0.1, "real")
    parameters = {"max_features": 3, "min_samples_split": 25, "random_state": 2, "bootstrap": False}
    check_forest(data, device, extra=True, n_estimators=1, criterion=criterion, **parameters)


@pytest.mark.parametrize(("criterion", "n_classes"), [("squared_error", 0), ("gini", 2)])
def test_monotonic_importances_are_what_the_splits_remove(criterion, n_classes):
    """As in scikit-learn, clipping changes what a leaf predicts, and not the impurity of its rows."""
    data = make_data(3, 300, ["continuous", "hundred", "continuous"], n_classes)
    parameters = {"max_features": 2, "random_state": 0, "monotonic_cst": [1, 0, 0]}
    check_importances(*check_forest(data, "cpu", n_estimators=3, criterion=criterion, **parameters))


@numba.njit
def logarithms(numbers):
    return np.array([criteria.log(number) for number in numbers])


def test_the_logarithm_is_as_precise_as_float32_allows():
    """Near 1 the error must be small beside the result, since weak splits have ratios there."""
    everywhere, near_one = np.geomspace(2.0**-126, 2.0**127, 200_001), 1 + np.arange(-5000, 5000) * 2.0**-24
    numbers = np.concatenate([everywhere, np.linspace(0.5, 2, 200_001), near_one]).astype(np.float32)
    assert logarithms(numbers).dtype == np.float32
    assert_allclose(logarithms(numbers), np.log(numbers.astype(np.float64)), rtol=3 * np.finfo(np.float32).eps)
