"""scikit-learn's ensembles score as well with our trees and forests as members as with its own."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import datasets, ensemble, tree
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ShuffleSplit

import gpuforest

THEIRS = {
    "tree": tree.DecisionTreeClassifier,
    "regression_tree": tree.DecisionTreeRegressor,
    "forest": ensemble.RandomForestClassifier,
    "extra": ensemble.ExtraTreesClassifier,
}


def family(seed, ours):
    classes = {
        name: partial(getattr(gpuforest, cls.__name__), device="cpu") if ours else cls for name, cls in THEIRS.items()
    }
    return SimpleNamespace(**{name: partial(cls, random_state=seed) for name, cls in classes.items()})


def members(make):
    return [("tree", make.tree(max_depth=4)), ("forest", make.forest(12)), ("extra", make.extra(12))]


ENSEMBLES = {
    "boosted stumps": lambda make, seed: ensemble.AdaBoostClassifier(
        make.tree(max_depth=1), n_estimators=25, random_state=seed
    ),
    "boosted trees": lambda make, seed: ensemble.AdaBoostClassifier(
        make.tree(max_depth=5), n_estimators=15, random_state=seed
    ),
    "boosted regression": lambda make, seed: ensemble.AdaBoostRegressor(
        make.regression_tree(max_depth=3), n_estimators=30, random_state=seed
    ),
    "bagging": lambda make, seed: ensemble.BaggingClassifier(make.tree(), 15, random_state=seed),
    "stacking": lambda make, seed: ensemble.StackingClassifier(members(make), LogisticRegression(), cv=2),
    "soft voting": lambda make, seed: ensemble.VotingClassifier(members(make), voting="soft", weights=[1, 3, 2]),
    "hard voting": lambda make, seed: ensemble.VotingClassifier(members(make), weights=[2, 3, 4]),
}


@pytest.mark.parametrize(
    ("name", "data", "train_size", "n_splits"),
    [
        ("boosted stumps", "breast_cancer", 0.3, 4),
        ("boosted trees", "digits", 0.3, 12),
        ("boosted regression", "diabetes", 0.5, 50),
        ("bagging", "breast_cancer", 0.3, 8),
        ("stacking", "breast_cancer", 0.3, 10),
        ("soft voting", "digits", 0.3, 8),
        ("hard voting", "breast_cancer", 0.3, 10),
    ],
)
def test_an_ensemble_scores_as_it_does_with_the_members_of_scikit_learn(name, data, train_size, n_splits):
    """Each has enough splits for 0.01 to be at least three standard errors of the mean difference."""
    X, y = getattr(datasets, f"load_{data}")(return_X_y=True)
    scores = []
    for seed, (train, test) in enumerate(ShuffleSplit(n_splits, train_size=train_size, random_state=0).split(X)):
        pair = [ENSEMBLES[name](family(seed, ours), seed) for ours in (True, False)]
        scores.append([model.fit(X[train], y[train]).score(X[test], y[test]) for model in pair])
    ours, reference = np.mean(scores, axis=0)
    assert reference > (0.35 if data == "diabetes" else 0.85)
    assert ours == pytest.approx(reference, abs=0.01)


def test_trees_stay_as_good_while_boosting_spreads_the_weights(device):
    """Both trees get the same weights in each round, so that one tie cannot part the rounds that follow."""
    X, y = datasets.load_wine(return_X_y=True)
    weights = np.full(len(y), 1 / len(y))
    ours = gpuforest.DecisionTreeClassifier(max_depth=2, random_state=0, device=device)
    reference = tree.DecisionTreeClassifier(max_depth=2, random_state=0)
    for _ in range(50):
        pair = [model.fit(X, y, weights).tree_ for model in (ours, reference)]
        assert_allclose(*((one.impurity * one.weighted_n_node_samples)[one.feature < 0].sum() for one in pair), 1e-5)
        is_wrong = ours.predict(X) != y
        error = weights[is_wrong].sum()
        weights[is_wrong] *= 2 * (1 - error) / error
        weights /= weights.sum()
    assert weights.max() / weights.min() > 1e18
