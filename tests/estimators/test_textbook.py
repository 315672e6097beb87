"""The methods of a course on trees and forests do what the course says."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chi2_contingency
from sklearn import datasets, tree

from gpuforest import DecisionTreeClassifier, RandomForestClassifier, RandomForestRegressor

every_voting = pytest.mark.parametrize("voting", ["soft", "hard", "weighted"])


def problem(n_classes, n_rows=150, n_features=6):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features))
    y = X.sum(axis=1) + rng.normal(size=n_rows)
    return X, np.searchsorted(np.quantile(y, np.arange(1, n_classes) / n_classes), y) if n_classes else y


def leaf_shares(model, X, y, queries):
    """Trees x queries x classes: each class's share of the drawn rows that end at the same leaf as the query."""
    shares = []
    for rows, trained, asked in zip(model.estimators_samples_, model.apply(X).T, model.apply(queries).T, strict=True):
        counts = (asked[:, None] == trained[rows]).astype(float) @ (y[rows, None] == model.classes_)
        shares.append(counts / counts.sum(axis=1, keepdims=True))
    return np.array(shares)


def ballots(shares, voting):
    return shares if voting == "soft" else np.eye(shares.shape[-1])[shares.argmax(axis=-1)]


@every_voting
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("max_depth", [3, None])
def test_votes_follow_from_the_leaves(voting, n_classes, max_depth, device):
    X, y = problem(n_classes)
    queries = np.random.default_rng(1).normal(size=X.shape)
    model = RandomForestClassifier(25, voting=voting, max_depth=max_depth, oob_score=True, random_state=0)
    model.set_params(device=device).fit(X, y)
    own_shares = leaf_shares(model, X, y, X)
    is_out = np.array([~np.isin(range(len(y)), rows) for rows in model.estimators_samples_])
    is_right = is_out & (own_shares.argmax(axis=-1) == y)

    weights = is_right.sum(axis=1) / is_out.sum(axis=1) if voting == "weighted" else None
    expected = np.average(ballots(leaf_shares(model, X, y, queries), voting), axis=0, weights=weights)
    assert_allclose(model.predict_proba(queries), expected, atol=1e-12)
    assert_allclose(expected[range(len(queries)), model.predict(queries)], expected.max(axis=1), atol=1e-12)

    weights = is_out.astype(float)
    if voting == "weighted":  # a tree's weight for a row is its accuracy on the other rows that it left out
        weights *= (is_right.sum(axis=1, keepdims=True) - is_right) / (is_out.sum(axis=1, keepdims=True) - 1)
    expected = (weights[..., None] * ballots(own_shares, voting)).sum(axis=0) / weights.sum(axis=0)[:, None]
    assert_allclose(model.oob_decision_function_, expected, atol=1e-12)
    assert model.oob_score_ == np.mean(model.oob_decision_function_.argmax(axis=1) == y)


def test_voting_does_not_change_the_trees():
    X, y = problem(3)
    soft, hard, weighted = (
        RandomForestClassifier(5, voting=voting, random_state=0, device="cpu").fit(X, y).forest_.trees.nodes
        for voting in ("soft", "hard", "weighted")
    )
    assert_array_equal(soft, hard)
    assert_array_equal(soft, weighted)


@every_voting
@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_out_of_bag_score_is_at_chance_on_random_labels(voting, n_classes):
    scores = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(160, 20)), rng.integers(n_classes, size=160)
        model = RandomForestClassifier(200, max_features=1, voting=voting, oob_score=True, random_state=seed)
        scores.append(model.set_params(device="cpu").fit(X, y).oob_score_)
    assert np.mean(scores) == pytest.approx(1 / n_classes, abs=0.025)


def features_used(model):
    every_tree = map(model.forest_.tree_nodes, range(len(model)))
    return [frozenset(nodes["feature"][nodes["child"] > 0].tolist()) for nodes in every_tree]


@pytest.mark.parametrize(("wanted", "size"), [(1, 1), (3, 3), (0.1, 4), ("sqrt", 6), ("log2", 5)])
@pytest.mark.parametrize("max_features", [None, 1])
def test_each_tree_of_a_random_subspace_keeps_to_its_own_columns(wanted, size, max_features, device):
    model = RandomForestRegressor(6, max_features=max_features, max_features_per_tree=wanted, bootstrap=False)
    used = features_used(model.set_params(random_state=0, device=device).fit(*problem(0, n_features=40)))
    assert {len(features) for features in used} == {size}
    assert len(set(used)) > 3


def test_every_column_is_as_likely_to_be_in_a_subspace():
    model = RandomForestRegressor(1500, max_features_per_tree=2, random_state=0, device="cpu")
    used = features_used(model.fit(*problem(0, n_rows=60)))
    assert len(set(used)) == 15
    assert_allclose(np.bincount([feature for features in used for feature in features]), 500, atol=60)


def test_a_tree_in_a_subspace_is_the_best_tree_on_those_columns(device):
    X, y = problem(0)
    options = {"min_samples_split": 20, "random_state": 0}
    model = RandomForestRegressor(1, max_features_per_tree=3, bootstrap=False, device=device, **options).fit(X, y)
    own = X[:, sorted(features_used(model)[0])]
    assert_allclose(model.predict(X), tree.DecisionTreeRegressor(**options).fit(own, y).predict(own))


def test_plain_bagging_is_the_mean_of_the_best_trees_on_bootstrap_samples(device):
    X, y = problem(0)
    model = RandomForestRegressor(5, max_features=None, max_depth=2, random_state=0, device=device).fit(X, y)
    members = [tree.DecisionTreeRegressor(max_depth=2).fit(X[rows], y[rows]) for rows in model.estimators_samples_]
    assert_allclose(model.predict(X), np.mean([member.predict(X) for member in members], axis=0))


def test_chi2_takes_the_split_with_the_greatest_statistic(device):
    rng, n_unlike_gini = np.random.default_rng(0), 0
    for _ in range(10):
        X, y = rng.integers(2, size=(200, 8)), rng.choice(4, 200, p=[0.6, 0.25, 0.1, 0.05])
        tables = [[np.bincount(y[column == side], minlength=4) for side in (0, 1)] for column in X.T]
        chi2, gini = (
            DecisionTreeClassifier(criterion=criterion, max_depth=1, device=device).fit(X, y).tree_.feature[0]
            for criterion in ("chi2", "gini")
        )
        assert chi2 == np.argmax([chi2_contingency(table).statistic for table in tables])
        n_unlike_gini += chi2 != gini
    assert n_unlike_gini


@pytest.mark.parametrize("seed", range(3))
def test_an_entropy_tree_on_iris_first_splits_off_setosa(seed, device):
    iris = datasets.load_iris()
    model = DecisionTreeClassifier(criterion="entropy", max_depth=2, random_state=seed, device=device)
    leaves = model.fit(iris.data, iris.target).apply(iris.data)
    assert_array_equal(leaves == model.tree_.children_left[0], iris.target_names[iris.target] == "setosa")
    assert model.tree_.impurity[0] == pytest.approx(np.log2(3))
    assert model.score(iris.data, iris.target) == 0.96
