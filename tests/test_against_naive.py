"""Walk fitted trees beside the naive forest, and confirm every split, every leaf and all that follows from them."""

import itertools
import warnings

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gpuforest import RandomForestClassifier, RandomForestRegressor

from . import naive_forest

GAIN_TOLERANCE = 1e-5  # of the node's impurity: gains are float32
TASKS = [("squared_error", 0), *itertools.product(["gini", "entropy"], [2, 3, 40])]

every_task = pytest.mark.parametrize(("criterion", "n_classes"), TASKS)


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
    sums_are_exact = node.forest.classes is not None and (node.weights % 1 == 0).all()
    measure = node.weights[:, None] * node.targets if sums_are_exact else np.eye(len(node.rows), dtype=bool)
    return any(np.array_equal(first.left @ measure, side @ measure) for side in (second.left, ~second.left))


def check_split(node, stored):
    feature, missing_left = stored["feature"], stored["child"] % 2 == 1
    values = node.forest.X[node.rows, feature]
    left = np.where(np.isnan(values), missing_left, values <= stored["value"])
    candidates = node.candidates()
    places = [place for place, one in enumerate(candidates) if one.feature == feature and (one.left == left).all()]
    assert places, "the split is not a candidate"

    chosen, limit = candidates[places[0]], min(one.impurity for one in candidates) + GAIN_TOLERANCE * node.impurity
    assert chosen.impurity <= limit, "another candidate is better"
    rivals = [one for one in candidates[: places[0]] if one.impurity <= limit]
    assert not any(is_twin(node, chosen, rival) for rival in rivals), "an earlier candidate is as good"

    node.split(chosen)
    assert stored["value"] == node.threshold
    assert missing_left == node.missing_left


def check_leaves(leaves, stored, forest, tree):
    """`leaves` and `stored` run from left to right."""
    trees, naive = forest.trees, leaves[0].forest
    first = sum(np.count_nonzero(forest.tree_nodes(earlier)["child"] < 0) for earlier in range(tree))
    own, values = slice(first, first + len(leaves)), np.array([leaf.value for leaf in leaves])
    assert_array_equal(-stored["child"], [len(leaf.rows) for leaf in leaves])
    assert_allclose(trees.leaf_weights[own], [leaf.weights.sum() for leaf in leaves], rtol=1e-12)

    if naive.classes is None:
        assert_allclose(stored["value"], values[:, 0], rtol=1e-12, atol=1e-13)
        errors = [leaf.impurity / leaf.weights.sum() for leaf in leaves]
        assert_allclose(trees.leaf_errors[own], errors, rtol=1e-9, atol=1e-24)
        return
    present = np.flatnonzero(naive.targets[naive.kept].any(axis=0))
    assert_array_equal(forest.classes, [present])
    if len(present) > 2:
        check_shares(values[:, present], stored, trees, tree)
    else:
        assert_allclose(stored["value"], values[:, present[1:]].sum(axis=1), rtol=1e-12)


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
            assert not node.candidates(), "a leaf could have been split"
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
    if naive.classes is None:
        assert_allclose(model.predict(queries), expected[:, 0], atol=1e-12, rtol=0)
    else:
        assert_allclose(model.predict_proba(queries), expected, atol=1e-12, rtol=0)
        shares_of_winners = expected[model.predict(queries)[:, None] == naive.classes]
        assert_allclose(shares_of_winners, expected.max(axis=1), atol=1e-12, rtol=0)


def check_out_of_bag(model, naive):
    expected = naive.predict_out_of_bag()
    actual = model.oob_prediction_[:, None] if naive.classes is None else model.oob_decision_function_
    assert_allclose(actual, expected, atol=1e-12, rtol=0)

    scored = (naive.weights > 0) & ~np.isnan(expected[:, 0])
    y, score = naive.y[scored], np.nan
    if naive.classes is None and len(y) > 1:
        score = 1 - ((y - expected[scored, 0]) ** 2).sum() / ((y - y.mean()) ** 2).sum()
    if naive.classes is not None and set(y) == set(naive.y[naive.kept]):
        score = np.mean(naive.classes[actual[scored].argmax(axis=1)] == y)
    assert_allclose(model.oob_score_, score, atol=1e-9)


def check_importances(model, naive):
    decreases = naive.decreases()
    decreases[decreases < 1e-12] = 0  # a split of no gain, but for rounding
    shares = sum((tree / tree.sum() for tree in decreases if tree.any()), np.zeros(naive.X.shape[1]))
    assert_allclose(model.feature_importances_, shares / (shares.sum() or 1), atol=1e-9)


def check_forest(data, device, **parameters):
    naive = naive_forest.Forest(*data, **parameters)
    estimator = RandomForestRegressor if naive.classes is None else RandomForestClassifier
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*out of bag")
        model = estimator(oob_score=naive.bootstrap, device=device, **parameters).fit(*data)

    assert model.forest_.n_trees == naive.n_estimators
    for tree, root in enumerate(naive.roots):
        check_tree(root, model.forest_, tree)
    check_predictions(model, naive)
    check_importances(model, naive)
    if naive.bootstrap:
        check_out_of_bag(model, naive)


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
