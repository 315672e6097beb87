"""Under uneven weights an out-of-bag figure is that of new rows, or else it is NaN or refused."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import accuracy_score

from gpuforest import RandomForestClassifier, RandomForestRegressor
from gpuforest.data.tables import read_table
from gpuforest.presentation.confusion import count_confusions
from gpuforest.presentation.provenance import score_honestly
from gpuforest.presentation.scores import write_scores
from gpuforest.training.out_of_bag.chances import Chances

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")


def events(n_rows, seed):
    """About one row in nine is an event."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 3))
    return X, (random.random(n_rows) < 1 / (1 + np.exp(3.3 - 2 * X[:, 0]))).astype(int)


def amounts(n_rows, seed):
    """The tenth of the rows that `is_noisy` marks has most of the noise."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 3))
    return X, 2 * X[:, 0] + random.normal(size=n_rows) * np.where(is_noisy(X), 4, 1)


def is_noisy(X):
    return X[:, 2] > 1.28


def classifier(n_trees=100, **parameters):
    return RandomForestClassifier(n_trees, **{"oob_score": True, "random_state": 0, "device": "cpu"} | parameters)


def regressor(n_trees=100, **parameters):
    return RandomForestRegressor(n_trees, **{"oob_score": True, "random_state": 0, "device": "cpu"} | parameters)


def tree_predictions(model, X):
    return np.array([tree.predict(X) for tree in model.estimators_[:20]])


def test_a_scored_row_stands_for_one_over_its_chance():
    """In one draw from odds of 1, 1, 2 and 4, the rows are left out with chances of 7, 7, 6 and 4 in 8."""
    chances = Chances({"odds": np.cumsum([1, 1, 2, 4]), "n_draws": 1}, np.zeros((4, 1)), ())
    weights = chances.weights(np.array([True, False, True, True]), n_trees=1)
    expected = np.array([8 / 7, 0, 8 / 6, 8 / 4])
    assert_allclose(weights, expected * 4 / expected.sum())


@pytest.mark.parametrize(
    ("parameters", "event_weight"),
    [
        ({"class_weight": "balanced"}, 1),
        ({}, 9),
        ({"n_trees": 15, "class_weight": {1: 4}}, 1),
        ({"n_trees": 30, "max_samples": 4000}, 20),
        ({"voting": "weighted"}, 9),
    ],
    ids=str,
)
def test_every_figure_of_a_classifier_is_that_of_new_rows(parameters, event_weight):
    (X, y), (new, new_y) = events(6000, 0), events(15_000, 1)
    model = classifier(**parameters).fit(X, y, np.where(y, event_weight, 1))
    assert model.oob_score_ == pytest.approx(model.score(new, new_y), abs=0.025)

    curve = model.oob_curve(X, y)
    assert curve.errors[-1] == pytest.approx(1 - model.oob_score_)
    scored = score_honestly(model, read_table(X), y, False)
    assert write_scores(*scored[1:]) == {"Accuracy": f"{model.oob_score_:.4f}"}
    confusion = count_confusions(scored.actual, scored.predicted.argmax(axis=1), ["no", "yes"], scored.weights)
    assert_allclose(confusion.counts.sum(axis=1), np.bincount(y), atol=1)
    if "voting" in parameters:
        return
    is_right = tree_predictions(model, new) == new_y
    assert curve.strength == pytest.approx(2 * is_right.mean() - 1, abs=0.025)
    is_right_shuffled = tree_predictions(model, np.c_[np.roll(new[:, 0], 1), new[:, 1:]]) == new_y
    for scoring in None, "accuracy":
        importance = model.oob_permutation_importance(X, y, scoring=scoring).importances_mean[0]
        assert importance == pytest.approx(is_right.mean() - is_right_shuffled.mean(), rel=0.25)


@pytest.mark.parametrize("n_outputs", [1, 2])
def test_every_figure_of_a_regressor_is_that_of_new_rows(n_outputs):
    (X, y), (new, new_y) = amounts(6000, 0), amounts(15_000, 1)
    y, new_y = (np.squeeze(np.c_[values, -values][:, :n_outputs]) for values in (y, new_y))
    model = regressor(oob_score=False).fit(X, y, np.where(is_noisy(X), 3, 1))
    curve, residuals = model.oob_curve(X, y), (tree_predictions(model, new) - new_y).reshape(20, -1)
    assert curve.errors[-1] == pytest.approx(np.mean((model.predict(new) - new_y) ** 2), rel=0.2)
    assert curve.strength == pytest.approx(1 - np.mean(residuals**2) / new_y.var(), abs=0.08)
    assert curve.correlation == pytest.approx(np.corrcoef(residuals)[np.triu_indices(20, 1)].mean(), abs=0.04)


def test_the_few_votes_on_heavy_rows_do_not_pass_for_correlation():
    (X, y), (new, new_y) = events(6000, 0), events(15_000, 1)
    model = classifier().fit(X, y, np.where(y, 7, 1))
    expected = np.corrcoef(tree_predictions(model, new) == new_y)[np.triu_indices(20, 1)].mean()
    assert model.oob_curve(X, y).correlation == pytest.approx(expected, abs=0.05)


def test_several_labels_and_a_metric_without_weights_count_the_heavy_rows():
    (X, y), (new, new_y) = events(6000, 0), events(15_000, 1)
    y, new_y = np.c_[y, X[:, 1] > 0], np.c_[new_y, new[:, 1] > 0]
    default, unweighted = (
        classifier(oob_score=metric).fit(X, y, np.where(y[:, 0], 9, 1))
        for metric in (True, lambda actual, predicted: accuracy_score(actual, predicted))
    )
    assert default.oob_score_ == pytest.approx(default.score(new, new_y), abs=0.025)
    assert unweighted.oob_score_ == pytest.approx(default.oob_score_, abs=0.005)


@pytest.mark.parametrize(
    ("model", "problem", "weight", "cause"),
    [
        (classifier(30), events, 40, "rows of class 1"),
        (classifier(2), events, 10, "rows of class 1"),
        (regressor(30), amounts, 40, "rows with the greatest weights"),
    ],
)
def test_too_few_rows_of_a_kind_give_no_figure(model, problem, weight, cause):
    X, y = problem(3000, 0)
    weights = np.where(y if problem is events else is_noisy(X), weight, 1)
    with pytest.warns(UserWarning, match="oob_score_ is NaN.*more trees.*balanced_subsample") as caught:
        assert np.isnan(model.fit(X, y, weights).oob_score_)
    assert len(caught) == 1
    for method in model.oob_curve, model.oob_permutation_importance:
        with pytest.raises(ValueError, match=f"{cause}.*more trees.*balanced_subsample"):
            method(X, y)
    scored = score_honestly(model, read_table(X), y, False)
    assert scored.standing.label == "Not scored: too few rows out of bag" and not len(scored.actual)
    assert "too few rows" in model.describe().facts["Out of bag"]


def test_too_few_trees_on_the_rows_that_matter_give_no_score():
    with pytest.warns(UserWarning, match="too few trees, so oob_score_ is NaN"):
        X, y = amounts(3000, 0)
        assert np.isnan(regressor().fit(X, y, np.where(is_noisy(X), 8, 1)).oob_score_)
    with pytest.warns(UserWarning, match="too few trees to score their probabilities"):
        assert np.isnan(classifier(oob_score="roc_auc", class_weight={1: 6}).fit(*events(3000, 0)).oob_score_)


def test_one_very_heavy_row_does_not_cost_the_score():
    X, y = events(1000, 0)
    heavy = classifier().fit(X, y, np.r_[100, np.ones(999)])
    assert heavy.oob_score_ == pytest.approx(classifier().fit(X, y).oob_score_, abs=0.015)


def test_weights_that_are_all_alike_change_no_figure():
    X, y = events(300, 0)
    plain, weighted = classifier(4).fit(X, y), classifier(4).fit(X, y, np.full(300, 4))
    assert plain.oob_score_ == weighted.oob_score_
    for method in "oob_curve", "oob_permutation_importance":
        for pair in zip(getattr(plain, method)(X, y), getattr(weighted, method)(X, y), strict=True):
            assert_array_equal(*pair)
