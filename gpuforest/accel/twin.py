"""The gpuforest model behind a scikit-learn estimator, and the handing over of its trees.

The estimator has no `estimators_` or `tree_` until someone asks. They are then exported and *handed over*: they are
the model from then on, and the twin serves only as long as a checksum shows that nobody has changed them.
"""

import pickle
import threading
from dataclasses import dataclass
from typing import Any
from weakref import WeakSet

import joblib
import numpy as np

from ..io.tree_checksum import tree_checksum
from .bags import attach_bags

TWIN, PACKED = "_gpuforest", "_gpuforest_packed"  # keys in an estimator's dict, and in its pickle
SHARED = "classes_", "n_classes_", "n_outputs_", "device_", "device_reason_"
OUT_OF_BAG = "oob_score_", "oob_decision_function_", "oob_prediction_"

_served: WeakSet[Any] = WeakSet()
_handing_over = threading.RLock()


@dataclass(frozen=True)
class Twin:
    model: Any
    checksum: int | None = None  # of the trees as they were handed over


def is_forest(estimator: Any) -> bool:
    return hasattr(estimator, "n_estimators")


def trees_name(estimator: Any) -> str:
    return "estimators_" if is_forest(estimator) else "tree_"


def twin_of(estimator: Any) -> Twin | None:
    return vars(estimator).get(TWIN)


def current_twin(estimator: Any) -> Twin | None:
    """None also if the estimator's trees or classes have been changed."""
    twin, attributes = twin_of(estimator), vars(estimator)
    if twin is None or attributes.get("classes_") is not vars(twin.model).get("classes_"):
        return None
    if twin.checksum is None:
        return None if trees_name(estimator) in attributes else twin
    return twin if twin.checksum == _checksum(attributes) else None


def _checksum(attributes: dict[str, Any]) -> int | None:
    """None if there are no trees, or other things in their place."""
    try:
        if "tree_" in attributes:
            return tree_checksum([attributes["tree_"]])
        return tree_checksum(member.tree_ for member in attributes["estimators_"])
    except (KeyError, AttributeError, TypeError):
        return None


def adopt(estimator: Any, model: Any) -> None:
    """Make the estimator fitted, with the trees of a gpuforest model."""
    attributes = vars(estimator)
    for name in trees_name(estimator), PACKED, *OUT_OF_BAG:
        attributes.pop(name, None)
    attributes.update({name: vars(model)[name] for name in SHARED if name in vars(model)})
    for name in vars(model).keys() & OUT_OF_BAG:  # scikit-learn gives 0 to a row that was never out of bag
        attributes[name] = model.oob_score_ if name == "oob_score_" else np.nan_to_num(getattr(model, name))
    if is_forest(estimator):
        history = model._history_
        attributes.update(estimator_=estimator.estimator, _n_samples=history["n_given"], _sample_weight=None)
        attributes.update(_n_samples_bootstrap=history["n_draws"] or None)
    else:
        attributes.update(max_features_=model.max_features_)
        if "classes_" in attributes:  # scikit-learn's trees count in NumPy's types
            attributes.update(n_classes_=np.array(model.n_classes_, np.intp)[()])
    _serve(estimator, Twin(model))


def _serve(estimator: Any, twin: Twin) -> None:
    vars(estimator)[TWIN] = twin
    _served.add(estimator)


def _exported(estimator: Any, twin: Twin) -> dict[str, Any]:
    """What the estimator lacks of a fitted scikit-learn one."""
    exported = vars(twin.model.to_sklearn())
    return {name: value for name, value in exported.items() if name not in vars(estimator)}


def hand_over(estimator: Any) -> None:
    with _handing_over:
        twin = twin_of(estimator)
        if twin is None or twin.checksum is not None or trees_name(estimator) in vars(estimator):
            return
        exported = _exported(estimator, twin)
        attach_bags(exported.get("estimators_", ()), twin.model._history_)
        vars(estimator).update(exported | {TWIN: Twin(twin.model, _checksum(exported))})


def release(estimator: Any) -> None:
    """Leave the estimator, with its trees, to scikit-learn."""
    if not vars(estimator).keys() & {TWIN, PACKED}:
        return
    hand_over(estimator)
    for name in TWIN, PACKED, "device_", "device_reason_":
        vars(estimator).pop(name, None)


def release_all() -> None:
    for estimator in list(_served):
        release(estimator)
    _served.clear()


class LazyTrees:
    """Stands on a class for `estimators_` or `tree_`. An instance's own attribute comes first."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, estimator: Any, owner: type) -> Any:
        if estimator is not None:
            hand_over(estimator)
            if self.name in vars(estimator):
                return vars(estimator)[self.name]
        raise AttributeError(f"{owner.__name__!r} object has no attribute {self.name!r}")


def pack(estimator: Any, state: dict[str, Any]) -> dict[str, Any]:
    """The state of a plain scikit-learn estimator, which needs no gpuforest to load. The twin rides along as bytes."""
    twin = twin_of(estimator)
    if twin is None:
        return state
    state = {name: value for name, value in state.items() if name != TWIN}
    is_lazy = twin.checksum is None and trees_name(estimator) not in state
    if is_lazy:
        state |= _exported(estimator, twin)
    if current_twin(estimator):
        state[PACKED] = pickle.dumps(twin.model), _checksum(state), is_lazy
    return state


def unpack(estimator: Any) -> None:
    """After `__setstate__`. The estimator may have been changed by a process that did not know the twin."""
    attributes = vars(estimator)
    if PACKED not in attributes:
        return
    content, checksum, is_lazy = attributes.pop(PACKED)
    if checksum != _checksum(attributes):
        return
    try:
        model = pickle.loads(content)
    except (ValueError, ImportError, AttributeError):  # from a newer gpuforest
        return
    if joblib.hash(attributes.get("classes_")) != joblib.hash(vars(model).get("classes_")):
        return
    if "classes_" in attributes:
        model.classes_ = attributes["classes_"]
    if is_lazy:
        del attributes[trees_name(estimator)]
    else:
        attach_bags(attributes.get("estimators_", ()), model._history_)
    _serve(estimator, Twin(model, None if is_lazy else checksum))
