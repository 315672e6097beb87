"""Statistics, pruning and monotonic clipping, against scikit-learn's trees."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.base import clone, is_classifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import gpuforest
from gpuforest import RandomForestClassifier, RandomForestRegressor
from gpuforest.inspection.impurity import impurity_importances
from gpuforest.model.forest import Forest, join
from gpuforest.model.statistics import node_statistics
from gpuforest.prediction.paths import decision_path
from gpuforest.training.pruning import enforce_monotonic, prune, pruning_path
from gpuforest_kernels.cpu.backend import CpuBackend
from gpuforest_kernels.layout import CHI2, ENTROPY, NODE, POISSON, SQUARES, Trees

CPU = CpuBackend(2)
CRITERIA = {"gini": SQUARES, "entropy": ENTROPY, "squared_error": SQUARES, "poisson": POISSON}
# A criterion, and each output's number of classes.
KINDS = [
    ("squared_error", [0]),
    ("squared_error", [0, 0, 0]),
    ("poisson", [0]),
    ("poisson", [0, 0]),
    ("gini", [2]),
    ("gini", [5]),
    ("gini", [2, 3]),
    ("entropy", [2]),
    ("entropy", [5]),
    ("entropy", [4, 2]),
]


def problem(outputs, n_rows=600):
    """Few distinct values, so that binning loses nothing, and uneven weights, so that no two splits tie."""
    rng = np.random.default_rng(0)
    X = rng.integers(6, size=(n_rows, 4)).astype(np.float32)
    signals = [X @ rng.normal(size=4) + 2 * rng.normal(size=n_rows) for _ in outputs]
    y = [
        signal.argsort().argsort() * n // n_rows if n else np.exp(signal / 4)
        for signal, n in zip(signals, outputs, strict=True)
    ]
    return X, np.squeeze(np.transpose(y)), rng.uniform(0.5, 2, n_rows)


def stock_tree(kind, **parameters):
    model = DecisionTreeClassifier if kind[1][0] else DecisionTreeRegressor
    return model(criterion=kind[0], min_samples_leaf=8, random_state=0, **parameters).fit(*problem(kind[1]))


def stock_means(model):
    tree = model.tree_
    return np.hstack([tree.value[:, output, :count] for output, count in enumerate(tree.n_classes)])


def convert_tree(model):
    """A scikit-learn tree in our layout, and its number for each of our nodes."""
    tree, means = model.tree_, stock_means(model)
    nodes, order = np.zeros(tree.node_count, NODE), [0]
    leaves, channels, shares = [], [], []

    def visit(number):
        old = order[number]
        if tree.children_left[old] >= 0:
            left = len(order)
            order.extend([tree.children_left[old], tree.children_right[old]])
            nodes[number] = tree.threshold[old], tree.feature[old], left + (not tree.missing_go_to_left[old])
            visit(left)
            visit(left + 1)
            return
        leaves.append(old)
        present = np.flatnonzero((means[old] > 0) | (tree.n_outputs > 1))
        if tree.n_outputs == 1 and means.shape[1] <= 2:
            fields = means[old, -1], 0
        elif len(present) == 1:
            fields = 1, present[0]
        else:
            fields = len(present), ~len(shares)
            channels.extend(present)
            shares.extend(means[old, present])
        nodes[number] = *fields, -tree.n_node_samples[old]

    visit(0)
    errors = np.empty(0) if is_classifier(model) else tree.impurity[leaves]
    starts = np.array([0, len(nodes)]), np.array([0, len(shares)])
    weights = tree.weighted_n_node_samples[leaves]
    return Trees(*starts, nodes, weights, errors, np.array(channels, np.int32), np.array(shares, float)), order


def convert(*models):
    first = models[0]
    classes = tuple(map(np.arange, first.tree_.n_classes)) if is_classifier(first) else ()
    trees = join((convert_tree(model)[0] for model in models), len(models), CPU)
    return Forest(trees, first.n_features_in_, CRITERIA[first.criterion], classes, first.n_outputs_)


def assert_same_trees(actual, expected):
    for name, ours, theirs in zip(Trees._fields, actual.trees, expected.trees, strict=True):
        for field in ours.dtype.names or [...]:
            assert_allclose(ours[field], theirs[field], rtol=1e-9, atol=1e-10, err_msg=f"{name} {field}")


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_statistics_and_importances_match(kind):
    model = stock_tree(kind)
    forest, order, tree = convert(stock_tree(kind, max_depth=2), model), convert_tree(model)[1], model.tree_
    for means in (False, True):
        statistics = node_statistics(forest, 1, means)
        assert_array_equal(statistics.depths, tree.compute_node_depths()[order] - 1)
        assert_array_equal(statistics.rows, tree.n_node_samples[order])
        assert_allclose(statistics.weights, tree.weighted_n_node_samples[order])
        assert_allclose(statistics.impurities, tree.impurity[order], atol=1e-10)
    assert_allclose(statistics.means, stock_means(model)[order], atol=1e-12)
    assert_allclose(impurity_importances(convert(model), CPU), model.feature_importances_)


def test_chi2_has_the_impurities_of_gini():
    forest = convert(stock_tree(("gini", [5])))
    expected, forest.criterion = node_statistics(forest, 0).impurities, CHI2
    assert_array_equal(node_statistics(forest, 0).impurities, expected)


@pytest.mark.parametrize("kind", KINDS, ids=str)
@pytest.mark.parametrize("used", ["d", "l", "a", "dl", "dla"])
def test_pruning_matches(kind, used):
    forest = convert(stock_tree(kind), stock_tree(kind, max_depth=3))
    decreases = node_statistics(forest, 0).decreases
    typical = np.median(decreases[decreases > 0]) * 1.001
    limits = {"d": ("min_impurity_decrease", typical), "l": ("max_leaf_nodes", 14), "a": ("ccp_alpha", 2 * typical)}
    limits = dict(map(limits.get, used))
    pruned = prune(forest, CPU, **limits)
    assert 2 < pruned.n_nodes < forest.n_nodes
    assert_same_trees(pruned, convert(stock_tree(kind, **limits), stock_tree(kind, max_depth=3, **limits)))


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_the_path_matches_and_each_of_its_alphas_cuts_a_branch(kind):
    model = stock_tree(kind)
    forest, expected = convert(model), model.cost_complexity_pruning_path(*problem(kind[1]))
    alphas, impurities = pruning_path(forest)
    assert_allclose(alphas, expected.ccp_alphas, atol=1e-10)
    assert_allclose(impurities, expected.impurities, atol=1e-10)
    sizes = [prune(forest, CPU, ccp_alpha=alpha).n_nodes for alpha in np.unique(alphas)]
    assert (np.diff(sizes) < 0).all() and sizes[-1] == 1


@pytest.mark.parametrize("n_classes", [0, 1, 2, 7])
def test_limits_that_do_not_bind_change_nothing(n_classes):
    X, y, weights = problem([n_classes])
    forest = (RandomForestClassifier if n_classes else RandomForestRegressor)(5).fit(X, y, weights).forest_
    assert prune(forest, CPU, 0.0, None, 0.0) is forest
    for ours, original in zip(prune(forest, CPU, max_leaf_nodes=10**30).trees, forest.trees, strict=True):
        assert_array_equal(ours, original)
    stumps = prune(forest, CPU, ccp_alpha=np.inf)
    assert stumps.n_nodes == 5
    assert_array_equal(pruning_path(stumps, 4)[0], [0])


def test_a_grown_tree_prunes_as_scikit_learns_does():
    X, y, weights = problem([0])
    model = RandomForestRegressor(1, bootstrap=False, min_samples_leaf=8).fit(X, y, weights)
    model.forest_ = prune(model.forest_, CPU, max_leaf_nodes=12)
    assert_allclose(model.predict(X), stock_tree(KINDS[0], max_leaf_nodes=12).predict(X))


def test_decision_path_matches():
    X, y, _ = problem([0])
    stock = ensemble.RandomForestRegressor(3, random_state=0).fit(X, y)
    orders = [np.array(convert_tree(member)[1]) for member in stock]
    leaves = np.column_stack([order.argsort()[member.apply(X)] for order, member in zip(orders, stock, strict=True)])
    (paths, starts), (expected, expected_starts) = decision_path(convert(*stock), leaves), stock.decision_path(X)
    assert type(paths) is type(expected) and paths.has_sorted_indices
    assert_array_equal(starts, expected_starts)
    columns = np.concatenate([order + start for order, start in zip(orders, starts, strict=False)])
    assert_array_equal(paths.toarray(), expected.toarray()[:, columns])


@pytest.mark.parametrize("n_classes", [0, 2])
def test_clipping_makes_any_forest_monotonic(n_classes):
    X, y, _ = problem([n_classes])
    model = (RandomForestClassifier if n_classes else RandomForestRegressor)(5, random_state=0).fit(X, y)
    grid = np.indices([6] * 4).reshape(4, -1).T

    def steps(axis):
        values = model.predict_proba(grid)[:, 1] if n_classes else model.predict(grid)
        return np.diff(values.reshape([6] * 4), axis=axis)

    original, model.forest_ = model.forest_, enforce_monotonic(model.forest_, [1, 0, -1, 0])
    assert steps(0).min() >= 0 and steps(2).max() <= 0 and steps(1).any()
    model.forest_ = original
    assert steps(0).min() < 0 < steps(2).max()


def test_clipping_matches_scikit_learns():
    X, y, weights = problem([0])
    stock = DecisionTreeRegressor(monotonic_cst=[1, -1, 0, 0], min_samples_leaf=3, random_state=0).fit(X, y, weights)
    expected, leaves = convert(stock), stock.apply(X)
    for leaf in np.unique(leaves):
        stock.tree_.value[leaf] = np.average(y[leaves == leaf], weights=weights[leaves == leaf])
    assert not np.allclose(convert(stock).trees.nodes["value"], expected.trees.nodes["value"])
    assert_same_trees(enforce_monotonic(convert(stock), clone(stock).monotonic_cst), expected)


def test_constraints_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="two classes"):
        enforce_monotonic(convert(stock_tree(("gini", [5]))), [1, 0, 0, 0])
    with pytest.raises(ValueError, match="each of 4 features"):
        enforce_monotonic(convert(stock_tree(KINDS[0])), [1])


def test_the_best_splits_are_kept_where_the_squares_of_targets_vanish(device):
    X, scale = np.random.default_rng(0).random((300, 3)), 2.0**-600
    y, tree = X[:, 0] + X[:, 1] ** 2, gpuforest.DecisionTreeRegressor(max_leaf_nodes=8, random_state=0, device=device)
    expected = tree.fit(X, y).predict(X)
    assert_array_equal(tree.fit(X, y * scale).predict(X) / scale, expected)
