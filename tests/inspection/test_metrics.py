"""`oob_score` and `scoring` take scikit-learn's scorers, and a metric gets the user's labels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.base import is_classifier

import gpuforest
from gpuforest.inspection import permutation
from gpuforest.training.sampling import draw_seeds
from tests.inspected_forests import CASES, CLASSIFIER, LABELS, REGRESSOR, X, Y, fitted, left_out, members

ANSWERS = np.where(Y > 1, "yes", "no")


@pytest.mark.parametrize(
    ("name", "y", "expected"),
    [
        ("roc_auc", ANSWERS, lambda y, shares: metrics.roc_auc_score(y, shares[:, 1])),
        ("neg_log_loss", LABELS, lambda y, shares: -metrics.log_loss(y, shares)),
        ("f1", np.where(Y > 1, 1, 2), lambda y, shares: metrics.f1_score(y, 1 + shares.argmax(axis=1))),
        ("neg_mean_absolute_error", Y, lambda y, means: -np.abs(y - means).mean()),
    ],
)
def test_a_scorer_is_taken_by_name_or_as_an_object(name, y, expected, tmp_path):
    model = (REGRESSOR if y is Y else CLASSIFIER)(40, oob_score=name, random_state=0).fit(X, y)
    score = expected(y, model.oob_decision_function_ if is_classifier(model) else model.oob_prediction_)
    model.save(tmp_path / "model.gpf")
    assert gpuforest.load(tmp_path / "model.gpf").describe().facts["Out of bag"] == f"{name} {score:.4f}"
    assert model.set_params(oob_score=metrics.get_scorer(name)).fit(X, y).oob_score_ == pytest.approx(score)


def test_a_metric_gets_the_labels():
    def recall(actual, predicted):
        return np.mean(predicted[actual == "yes"] == "yes")

    model = CLASSIFIER(40, oob_score=recall, random_state=0).fit(X, ANSWERS)
    assert model.oob_score_ == np.mean(model.oob_decision_function_[Y > 1].argmax(axis=1))


def test_a_class_without_weight_does_not_reach_the_scorer():
    is_real = np.arange(len(X)) % 4 > 0
    model = CLASSIFIER(40, oob_score="roc_auc", random_state=0)
    expected = model.fit(X[is_real], ANSWERS[is_real]).oob_score_
    assert model.fit(X, np.where(is_real, ANSWERS, "junk"), is_real).oob_score_ == expected


@pytest.mark.filterwarnings("ignore:.*never out of bag")
def test_a_scorer_without_weights_works_under_uneven_ones():
    model = REGRESSOR(6, oob_score="neg_max_error", random_state=0).fit(X, Y, 1 + np.arange(len(X)) % 2 / 2)
    assert model.oob_score_ == -np.nanmax(np.abs(model.oob_prediction_ - Y))


@pytest.mark.parametrize(("estimator", "y"), [(REGRESSOR, Y), (CLASSIFIER, LABELS)])
def test_a_scorer_for_another_task_is_refused(estimator, y):
    with pytest.raises(ValueError, match=r"roc_auc.* does not suit this y"):
        estimator(40, oob_score="roc_auc", random_state=0).fit(X, y)


@pytest.mark.parametrize(
    ("name", "scoring"),
    [("two classes", "roc_auc"), ("pruned", "f1_macro"), ("hard", "roc_auc_ovr"), ("outputs", "r2")],
)
def test_importance_is_the_fall_in_each_trees_score(name, scoring, device, monkeypatch):
    monkeypatch.setattr(permutation, "LISTED_CELLS", 150)
    model, y, scorer = fitted(name, device), CASES[name][1], metrics.get_scorer(scoring)
    result = model.oob_permutation_importance(X, y, scoring=scoring)
    for tree, (member, flags) in enumerate(zip(members(model), left_out(model, None), strict=True)):
        rows, donors = X[flags], permutation.draw_donors(np.arange(flags.sum()), draw_seeds(0, 6)[tree])
        shuffled = [scorer(member, rows.assign(**{name: rows[name].to_numpy()[donors]}), y[flags]) for name in X]
        assert_allclose(result.importances[:, tree], scorer(member, rows, y[flags]) - np.array(shuffled), atol=1e-12)


def test_a_tree_that_left_out_no_row_of_a_class_gives_no_auc():
    y = np.arange(len(X)) == 7
    model = CLASSIFIER(12, random_state=0).fit(X, y)
    result = model.oob_permutation_importance(X, y, scoring="roc_auc")
    assert np.isnan(result.importances[0]).tolist() == [7 in drawn for drawn in model.estimators_samples_]
    assert np.isfinite(result.importances_mean).all()


@pytest.mark.parametrize(("scoring", "words"), [("auc", "get_scorer_names"), (metrics.f1_score, "make_scorer")])
def test_what_is_no_scorer_is_refused(scoring, words):
    with pytest.raises(ValueError, match=words):
        fitted("pruned").oob_permutation_importance(X, LABELS, scoring=scoring)
