"""Serve a call on a scikit-learn estimator with gpuforest, or say why scikit-learn must.

X is read by scikit-learn's own rules, as float32. So it means what it would mean there, and the trees can be exported.
"""

import copy
import inspect
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn import ensemble, tree
from sklearn.base import is_classifier
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from gpuforest_kernels.layout import Array

from ..estimators import forests, trees
from .options import Options, say
from .twin import adopt, current_twin, is_forest, trees_name, twin_of

# Ours, by scikit-learn's class of the same name.
COUNTERPARTS: dict[type, Any] = {
    getattr(theirs, family + task): getattr(ours, family + task)
    for theirs, ours, families in [
        (ensemble, forests, ("RandomForest", "ExtraTrees")),
        (tree, trees, ("DecisionTree", "ExtraTree")),
    ]
    for family in families
    for task in ("Classifier", "Regressor")
}
# Checking a node of the trees that were handed over takes about this part of scikit-learn's walk through one tree.
CHECK_COST = 0.25


class Unserved(Exception):
    """The message is the reason."""


def fit(estimator: Any, options: Options, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> None:
    """Whatever it raises, the estimator's trees are as they were."""
    if not check_input:
        raise Unserved("check_input=False comes from an ensemble that works on the tree's nodes, such as boosting")
    estimator._validate_params()
    model = _model_for(estimator, X).set_params(device=options.device)
    X, y = _read_features(estimator, X, reset=True), _read_targets(estimator, y)
    adopt(estimator, model.fit(X, y, sample_weight))
    if is_forest(model):
        model.oob_score = bool(model.oob_score)  # a function may not pickle
    say(estimator, "fit", f"gpuforest ({model.device_}), {X.shape[0]:,} x {X.shape[1]:,}", model.device_reason_)


def _model_for(estimator: Any, X: Any) -> Any:
    """With the estimator's parameters and, for a warm start, its trees."""
    ours, stock = COUNTERPARTS[type(estimator)], type(estimator)()
    given = estimator.get_params(deep=False)
    defaults = stock.get_params()
    known = inspect.signature(ours).parameters
    if "categorical_features" in given and not _has_no_categories(given.pop("categorical_features"), X):
        raise Unserved("scikit-learn is to split on categories")
    if unknown := [name for name in given if name not in known and given[name] != defaults[name]]:
        raise Unserved(f"gpuforest has no parameter {unknown[0]}")
    if is_forest(estimator) and repr(estimator.estimator) != repr(stock.estimator):
        raise Unserved("its `estimator` has been replaced")
    model = ours()
    if given.get("warm_start") and (twin_of(estimator) or trees_name(estimator) in vars(estimator)):
        if (twin := current_twin(estimator)) is None:
            raise Unserved("warm_start adds to trees that scikit-learn grew, or that have been changed")
        model = copy.copy(twin.model)
    return model.set_params(**{name: value for name, value in given.items() if name in known})


def _has_no_categories(wanted: Any, X: Any) -> bool:
    if not isinstance(wanted, str):
        return wanted is None
    return not any(str(dtype).lower().startswith(("categor", "enum")) for dtype in getattr(X, "dtypes", ()))


def _read_features(estimator: Any, X: Any, reset: bool) -> Any:
    """Our own checks find infinities, without another pass over the values."""
    X = validate_data(
        estimator, X, reset=reset, dtype=np.float32, accept_sparse=("csr", "csc"), ensure_all_finite=False
    )
    if issparse(X) and np.isnan(X.data).any():
        raise Unserved("a sparse X has NaN")
    return X


def _read_targets(estimator: Any, y: Any) -> Array:
    if y is None:
        raise Unserved("y is None")
    y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
    if y.dtype.kind in "mM":
        raise Unserved("y holds times, which scikit-learn reads in their own unit")
    if is_classifier(estimator) and callable(getattr(estimator, "oob_score", None)):
        classes = np.unique(y).tolist()
        if classes != list(range(len(classes))):
            raise Unserved("the oob_score function expects the classes' numbers, and gpuforest gives it their labels")
    return y


def predict(estimator: Any, options: Options, method: str, X: Any, check_input: bool = True, **others: Any) -> Any:
    """`method` is any that takes rows to a fitted model."""
    twin = twin_of(estimator)
    if twin is None:
        raise Unserved("gpuforest did not grow its trees")
    forest = twin.model.forest_
    is_handed_over = twin.checksum is not None
    if is_handed_over and not others and _count_rows(X) * forest.n_trees < CHECK_COST * forest.n_nodes:
        raise Unserved("its trees have been read, and checking them for changes would take longer than these few rows")
    if current_twin(estimator) is None:
        raise Unserved("its trees or classes have been changed")
    twin.model.n_jobs, twin.model.device = getattr(estimator, "n_jobs", None), options.device
    result = getattr(twin.model, method)(_read_features(estimator, X, reset=False) if check_input else X, **others)
    say(estimator, method, "gpuforest")
    return result


def _count_rows(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)
