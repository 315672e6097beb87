"""Small forests of every kind on one table with missing values and categories, for the tests of inspection."""

import copy
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

import gpuforest
from gpuforest.model.statistics import one_tree

RANDOM, N_ROWS = np.random.default_rng(0), 200
X = pd.DataFrame(RANDOM.normal(size=(N_ROWS, 3)), columns=["size", "age", "noise"])
X["colour"] = RANDOM.choice(np.array(["red", "green", "blue", "grey", None]), N_ROWS)
Y = (X["size"] + X["age"] + 2 * X["colour"].isin(["red", "grey"]) + RANDOM.normal(size=N_ROWS)).to_numpy()
X.loc[::7, "age"] = np.nan
LABELS = np.array(["a", "b", "c", "d"])[np.digitize(Y, [-0.5, 0.7, 2])]
WEIGHTS = RANDOM.uniform(0.5, 2, N_ROWS) * (np.arange(N_ROWS) % 5 != 4)

CLASSIFIER, REGRESSOR = gpuforest.RandomForestClassifier, gpuforest.RandomForestRegressor
CASES = {
    "regression": (REGRESSOR(), Y, None),
    "weights": (REGRESSOR(min_samples_leaf=3), Y, WEIGHTS),
    "monotonic": (REGRESSOR(monotonic_cst=[1, 0, -1, 0]), Y, None),
    "outputs": (gpuforest.ExtraTreesRegressor(bootstrap=True, max_depth=5), np.c_[Y, WEIGHTS], None),
    "only roots": (REGRESSOR(min_samples_split=1000), Y, None),
    "one class": (CLASSIFIER(), np.ones(N_ROWS, int), None),
    "two classes": (CLASSIFIER(max_depth=4, class_weight="balanced_subsample"), Y > 1, None),
    "pruned": (CLASSIFIER(ccp_alpha=0.01), LABELS, None),
    "a class without weight": (CLASSIFIER(), LABELS, WEIGHTS * (LABELS != "b")),
    "class outputs": (CLASSIFIER(max_depth=5), np.c_[Y > 1, np.digitize(Y, [0, 2])], None),
    "hard": (CLASSIFIER(max_depth=3, voting="hard"), LABELS, None),
    "weighted": (CLASSIFIER(max_depth=3, voting="weighted"), LABELS, None),
    "weighted, two classes": (CLASSIFIER(max_depth=3, voting="weighted"), Y > 1, None),
}


@cache
def _fitted(name):
    model, y, weights = CASES[name]
    return model.set_params(n_estimators=6, random_state=0, device="cpu").fit(X, y, weights)


def fitted(name, device="cpu"):
    return copy.copy(_fitted(name)).set_params(device=device)


def members(model):
    """Each tree as a forest of its own, on the CPU."""
    for tree in range(model.forest_.n_trees):
        member, weights = copy.copy(model).set_params(device="cpu"), model.forest_.tree_weights
        own_weight = None if weights is None else np.ones(1)
        member.forest_ = replace(model.forest_, trees=one_tree(model.forest_, tree), tree_weights=own_weight)
        yield member


def votes(model, rows):
    """Rows x every output's classes, or rows x outputs."""
    result = model.predict_proba(rows) if is_classifier(model) else model.predict(rows)
    return np.column_stack(result if isinstance(result, list) else [result])


def left_out(model, weights):
    """Trees x rows: whether the row has weight, and the tree never drew it."""
    flags = np.array([~np.isin(np.arange(N_ROWS), drawn) for drawn in model.estimators_samples_])
    return flags if weights is None else flags & (weights > 0)
