"""Small fitted models of every kind, for the tests of the model file and of exports."""

from functools import cache

import numpy as np

import gpuforest
from gpuforest.model.forest import Forest
from gpuforest_kernels.layout import NODE, SQUARES, Trees

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 4))
Y = X[:, 0] + X[:, 1] + RANDOM.normal(size=300)
X[::7, 1] = np.nan
X[:, 3] = 1 + 1e-12 * Y  # float32 cannot tell these apart
CLASSES, WEIGHTS = np.digitize(Y, [-1, 0, 1]), RANDOM.random(300)

CLASSIFIER, REGRESSOR = gpuforest.RandomForestClassifier, gpuforest.RandomForestRegressor
CASES = {
    "regression": (REGRESSOR(30, oob_score=True), Y, None),
    "weights": (REGRESSOR(3, min_samples_leaf=4), Y, WEIGHTS * (WEIGHTS > 0.2)),
    "monotonic": (REGRESSOR(3, monotonic_cst=np.array([1, 0, 0, 0])), Y, None),
    "only roots": (REGRESSOR(3, min_samples_split=1000), Y, None),
    "outputs": (gpuforest.ExtraTreesRegressor(3), np.c_[Y, -Y, WEIGHTS], None),
    "one class": (CLASSIFIER(2), np.zeros(300, int), None),
    "two classes": (CLASSIFIER(30, max_depth=3, oob_score=True), Y > 0, None),
    "four classes": (gpuforest.ExtraTreesClassifier(4, max_depth=6), CLASSES, WEIGHTS),
    "a class without weight": (CLASSIFIER(4, max_depth=4), CLASSES, CLASSES != 1),
    "two of four classes": (CLASSIFIER(4, max_depth=2), CLASSES, CLASSES % 2),
    "class outputs": (CLASSIFIER(3, max_depth=4), np.c_[Y > 0, CLASSES], None),
    "hard": (CLASSIFIER(5, max_depth=2, voting="hard"), CLASSES, None),
    "weighted": (CLASSIFIER(5, max_depth=2, voting="weighted"), CLASSES, None),
    "weighted, two classes": (CLASSIFIER(5, max_depth=2, voting="weighted"), WEIGHTS > 0.5, None),
    "pruned": (gpuforest.DecisionTreeClassifier(max_leaf_nodes=9), CLASSES, None),
    "tree": (gpuforest.DecisionTreeRegressor(), Y, None),
}


@cache
def fitted(name):
    model, y, weights = CASES[name]
    return model.set_params(random_state=0, device="cpu").fit(X, y, weights)


SIGNALLING_NAN = 0xFFF0_0000_0000_0005  # levels 0, 2 and 52 to 63


def with_sets():
    """One tree on a column of 64 levels: 10 for the set above, 20 for level 1, and 30 for all else."""
    nodes = np.array([(0, 0, 1), (0, 0, 4), (10, 0, -1), (20, 0, -1), (30, 0, -1)], NODE)
    nodes["value"][:2] = np.array([SIGNALLING_NAN, 0b10], np.uint64).view(np.float64)
    trees = Trees(np.array([0, 5]), np.zeros(2, int), nodes, np.ones(3), np.zeros(3), np.empty(0, "i4"), np.empty(0))
    model = gpuforest.DecisionTreeRegressor(random_state=0).fit([[0.0], [1.0]], [0, 1])
    model.forest_ = Forest(trees, 1, SQUARES, (), columns=(("category", np.arange(64).astype(str).astype(object)),))
    return model
