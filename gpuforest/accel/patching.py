"""Replace the methods of scikit-learn's forests and trees, and put them back.

The classes themselves stay. So it does not matter when or from where they were imported, and every library that
recognises them by type still does. A subclass inherits the new methods, which leave it to scikit-learn.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

from sklearn.ensemble import _forest

from . import serving, twin
from .bags import knowing_bags
from .options import say, state
from .serving import COUNTERPARTS, Unserved

Method = Callable[..., Any]

PREDICTING = "predict", "predict_proba", "apply", "decision_path"
_ABSENT = object()

_replaced: list[tuple[Any, str, Any]] = []  # each owner, name, and what the owner itself had under that name


def is_patched() -> bool:
    return bool(_replaced)


def patch() -> None:
    if is_patched():
        return
    # All are made before any is set, since some of the classes inherit from others.
    changes = [(cls, name, value) for cls in COUNTERPARTS for name, value in _replacements(cls).items()]
    if draw := getattr(_forest, "_generate_sample_indices", None):
        changes.append((_forest, "_generate_sample_indices", knowing_bags(draw)))
    for owner, name, value in changes:
        _replaced.append((owner, name, vars(owner).get(name, _ABSENT)))
        setattr(owner, name, value)


def restore() -> None:
    twin.release_all()
    while _replaced:
        owner, name, original = _replaced.pop()
        if original is _ABSENT:
            delattr(owner, name)
        else:
            setattr(owner, name, original)


def _replacements(cls: Any) -> dict[str, Any]:
    trees_name = twin.trees_name(cls())
    return {
        **{name: _predicting(getattr(cls, name), name) for name in PREDICTING if hasattr(cls, name)},
        "fit": _fitting(cls.fit),
        "feature_importances_": _importances(cls.feature_importances_),
        "__getstate__": _pickling(cls.__getstate__),
        "__setstate__": _unpickling(cls.__setstate__),
        trees_name: twin.LazyTrees(trees_name),
    }


def _reason(error: Exception) -> str:
    """Any failure is a reason. If the call itself is at fault, scikit-learn then says so in its own words."""
    first_line = str(error).partition("\n")[0]
    return first_line if isinstance(error, Unserved) else f"gpuforest met {type(error).__name__}: {first_line}"


def _require_stock(estimator: Any) -> None:
    if type(estimator) not in COUNTERPARTS:
        raise Unserved("it is a subclass, which may depend on how scikit-learn grows its trees")


def _fitting(original: Method) -> Method:
    @wraps(original)
    def fit(self: Any, *arguments: Any, **named: Any) -> Any:
        if options := state.options:
            try:
                _require_stock(self)
                serving.fit(self, options, *arguments, **named)
                return self
            except Exception as error:
                say(self, "fit", "scikit-learn", _reason(error))
        twin.release(self)
        return original(self, *arguments, **named)

    return fit


def _predicting(original: Method, name: str) -> Method:
    @wraps(original)
    def predict(self: Any, *arguments: Any, **named: Any) -> Any:
        is_member = named.get("check_input") is False and twin.twin_of(self) is None  # its ensemble has been reported
        if (options := state.options) and not is_member:
            try:
                _require_stock(self)
                return serving.predict(self, options, name, *arguments, **named)
            except Exception as error:
                say(self, name, "scikit-learn", _reason(error))
        return original(self, *arguments, **named)

    return predict


def _importances(original: Any) -> property:
    def feature_importances(self: Any) -> Any:
        current = twin.current_twin(self)
        return original.fget(self) if current is None else current.model.feature_importances_

    return property(feature_importances, doc=original.__doc__)


def _pickling(original: Method) -> Method:
    @wraps(original)
    def get_state(self: Any) -> dict[str, Any]:
        return twin.pack(self, original(self))

    return get_state


def _unpickling(original: Method) -> Method:
    @wraps(original)
    def set_state(self: Any, attributes: dict[str, Any]) -> None:
        original(self, attributes)
        twin.unpack(self)

    return set_state
