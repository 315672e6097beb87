"""SHAP values are Shapley's, by enumeration, by exact polynomials on deep trees, and by the shap package."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import gpuforest
from gpuforest.inspection import shapley
from tests.inspected_forests import CASES, CLASSIFIER, REGRESSOR, X, fitted, members, votes


def paths(member, training):
    """For each leaf: its vote, and for each split on the way (node, the child taken, that child's share of weight)."""
    nodes, weights = member.forest_.trees.nodes, iter(member.forest_.trees.leaf_weights)
    vote_at = dict(zip(member.apply(training)[:, 0], votes(member, training), strict=True))

    def below(number):
        if nodes["child"][number] < 0:
            return next(weights), [(vote_at[number], [])]
        left = (nodes["child"][number] - 1) | 1
        sides = {child: below(child) for child in (left, left + 1)}
        total = sum(weight for weight, _ in sides.values())
        return total, [
            (vote, [(nodes[number], child, weight / total), *steps])
            for child, (weight, leaves) in sides.items()
            for vote, steps in leaves
        ]

    return below(0)[1]


def goes_to(node, value, levels):
    child, left = node["child"], (node["child"] - 1) | 1
    if pd.isna(value):
        return child
    if levels is None:
        return left + (value > node["value"])
    is_member = value in levels and int(node["value"].view(np.uint64)) >> levels.tolist().index(value) & 1
    return 2 * left + 1 - child if is_member else child


def factors(steps, row, columns):
    """Per feature: the share of weight that follows its splits, and whether the row does."""
    shares, follows = np.ones((2, len(row)))
    for node, child, share in steps:
        feature = node["feature"]
        shares[feature] *= share
        follows[feature] *= goes_to(node, row[feature], columns[feature][1] if columns else None) == child
    return shares, follows


def by_enumeration(leaves, row, columns):
    """The mean gain of each feature over every order in which they could become known; and the start."""
    terms = [(vote, *factors(steps, row, columns)) for vote, steps in leaves]
    worth = {
        known: sum(vote * np.where(known, follows, shares).prod() for vote, shares, follows in terms)
        for known in itertools.product([False, True], repeat=len(row))
    }
    places = np.array(list(itertools.permutations(range(len(row)))))
    gains = [[worth[tuple(own <= place)] - worth[tuple(own < place)] for place in own] for own in places]
    return np.mean(gains, axis=0), worth[(False,) * len(row)]


@pytest.mark.parametrize("name", CASES)
def test_values_are_shapleys_and_add_up(name, device):
    model, rows = fitted(name, device), X.assign(colour=X["colour"].where(X.index != 1, "unseen"))
    values, start = model.shap_values(rows), model.expected_value_
    if not isinstance(values, list):
        values, start = [values], [start]
    values, start = np.dstack(values), np.hstack(start)
    assert_allclose(start + values.sum(axis=1), votes(model, rows), atol=1e-12)

    trees, forest = [paths(member, X) for member in members(model)], model.forest_
    for row in 0, 1, 199:
        each = [by_enumeration(leaves, rows.iloc[row].tolist(), forest.columns) for leaves in trees]
        for actual, expected in zip((values[row], start), zip(*each, strict=True), strict=True):
            assert_allclose(actual, np.average(expected, axis=0, weights=forest.tree_weights), atol=1e-12)


def test_a_path_of_sixty_different_features_loses_no_precision():
    training, y = np.eye(62), np.arange(62) % 2 + 0.0
    model = REGRESSOR(1, bootstrap=False, random_state=0).fit(training, y + np.linspace(0, 1, 62) ** 2)
    leaves, rows = paths(model, training), np.array([np.zeros(62), training[30], np.arange(62) % 9 == 0])
    assert max(len(steps) for _, steps in leaves) >= 60

    # The coefficient of s**k in the product of (share + follows s) sums over the coalitions of k other features.
    expected, per_coalition = np.zeros((3, 62)), [1 / (62 * math.comb(61, k)) for k in range(62)]
    for (vote, steps), (index, row) in itertools.product(leaves, enumerate(rows)):
        pairs = np.transpose(factors(steps, row, ()))
        before, after = (list(itertools.accumulate(own, np.convolve, initial=[1])) for own in (pairs, pairs[::-1]))
        for feature, (share, follows) in enumerate(pairs):
            others = np.convolve(before[feature], after[61 - feature])
            expected[index, feature] += vote[0] * (follows - share) * (others @ per_coalition)
    assert_allclose(model.shap_values(rows), expected, atol=1e-13)
    assert_allclose(model.expected_value_ + model.shap_values(rows).sum(axis=1), model.predict(rows), atol=1e-12)


@pytest.mark.parametrize("task", ["regression", "outputs", "two classes", "three classes", "deep"])
def test_values_and_shapes_are_those_of_the_shap_package(task):
    shap = pytest.importorskip("shap")
    rows = np.random.default_rng(0).normal(size=(400, 6)).astype(np.float32)
    y = rows[:, 0] * rows[:, 1] + rows[:, 2]
    y = {"outputs": np.c_[y, y**2], "two classes": y > 0, "three classes": np.digitize(y, [-1, 1])}.get(task, y)
    rows[::9, 1] = np.nan
    model = (CLASSIFIER if "classes" in task else REGRESSOR)(5, random_state=0)
    if task == "deep":  # each split peels off one row
        rows, y = np.sort(rows[:80, 2:], axis=0), np.arange(80) % 2
        model.set_params(bootstrap=False)
    explainer = shap.TreeExplainer(model.fit(rows, y))
    assert task != "deep" or model.estimators_[0].get_depth() >= 50
    assert_allclose(model.shap_values(rows[:40]), explainer.shap_values(rows[:40]), atol=1e-9, strict=True)
    assert_allclose(model.expected_value_, np.squeeze(explainer.expected_value), atol=1e-9, strict=True)


def test_a_loaded_model_gives_the_same_values_however_the_work_is_cut(tmp_path, monkeypatch):
    expected = fitted("weighted").set_params(n_jobs=1).shap_values(X)
    fitted("weighted").save(tmp_path / "model.gpf")
    monkeypatch.setattr(shapley, "ROWS_IN_STEP", 7)
    monkeypatch.setattr(shapley, "TASK_ROWS", 45)
    loaded = gpuforest.load(tmp_path / "model.gpf").set_params(n_jobs=3)
    assert_array_equal(loaded.shap_values(X), expected)
    assert_array_equal(loaded.shap_values(X[5:6]), expected[5:6])


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="infinity in column 'age'"):
        fitted("regression").shap_values(X.assign(age=np.inf))
    with pytest.raises(ValueError, match="now missing:\n- noise"):
        fitted("regression").shap_values(X.drop(columns="noise"))
    with pytest.raises(NotFittedError):
        REGRESSOR().shap_values(X)
    assert not hasattr(REGRESSOR(), "expected_value_")
