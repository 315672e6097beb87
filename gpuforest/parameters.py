"""Check an estimator's parameters, and resolve those that depend on the size of the data."""

import math
import re
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from gpuforest_kernels.layout import ENTROPY, MAX_LEVELS, MAX_ROWS, SQUARES, Rules

CLASS_CRITERIA = {"gini": SQUARES, "entropy": ENTROPY, "log_loss": ENTROPY}
REGRESSION_CRITERIA = {"squared_error": SQUARES}


def _is_whole(value: Any, least: float = -math.inf, greatest: float = math.inf) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= greatest


def _is_fraction(value: Any, greatest: float = 1) -> bool:
    return isinstance(value, Real) and not isinstance(value, Integral) and 0 < float(value) <= greatest


def _is_flag(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def _matches(value: Any, pattern: str) -> bool:
    return isinstance(value, str) and re.fullmatch(pattern, value) is not None


_ALLOWED: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "n_estimators": ("an int of at least 1", lambda value: _is_whole(value, 1)),
    "max_depth": ("None or an int of at least 1", lambda value: value is None or _is_whole(value, 1)),
    "min_samples_split": (
        "an int of at least 2, or a float in (0, 1]",
        lambda value: _is_whole(value, 2) or _is_fraction(value),
    ),
    "min_samples_leaf": (
        "an int of at least 1, or a float in (0, 1)",
        lambda value: _is_whole(value, 1) or (_is_fraction(value) and value < 1),
    ),
    "max_features": (
        "'sqrt', 'log2', None, an int of at least 1, or a float in (0, 1]",
        lambda value: value is None or _matches(value, "sqrt|log2") or _is_whole(value, 1) or _is_fraction(value),
    ),
    "bootstrap": ("True or False", _is_flag),
    "max_samples": (
        "None, an int of at least 1, or a positive float",
        lambda value: value is None or _is_whole(value, 1) or _is_fraction(value, float(np.finfo(float).max)),
    ),
    "oob_score": ("True, False or a function metric(y, predicted)", lambda value: _is_flag(value) or callable(value)),
    "n_jobs": ("None or an int other than 0", lambda value: value is None or (_is_whole(value) and value != 0)),
    "random_state": (
        "None, an int from 0 to 2**32 - 1, or a numpy.random.RandomState",
        lambda value: value is None or _is_whole(value, 0, 2**32 - 1) or isinstance(value, np.random.RandomState),
    ),
    "verbose": ("a bool or an int of at least 0", lambda value: _is_flag(value) or _is_whole(value, 0)),
    "max_bins": (f"an int from 2 to {MAX_LEVELS}", lambda value: _is_whole(value, 2, MAX_LEVELS)),
    "device": ("'auto', 'cpu', 'cuda' or 'cuda:N'", lambda value: _matches(value, "auto|cpu|cuda(:[0-9]+)?")),
}


def check_values(estimator: Any, *names: str) -> None:
    for name in names:
        allowed, accepts = _ALLOWED[name]
        if not accepts(getattr(estimator, name)):
            raise _refusal(estimator, name, allowed)


def check_parameters(estimator: Any, criteria: Mapping[str, int]) -> None:
    check_values(estimator, *_ALLOWED)
    if not _matches(estimator.criterion, "|".join(criteria)):
        raise _refusal(estimator, "criterion", " or ".join(map(repr, criteria)))
    if not estimator.bootstrap and estimator.max_samples is not None:
        raise ValueError("`max_sample` cannot be set if `bootstrap=False`. Set `bootstrap=True` or `max_samples=None`.")
    if not estimator.bootstrap and estimator.oob_score:
        raise ValueError("Out of bag estimation only available if bootstrap=True. Set that, or `oob_score=False`.")


def _refusal(estimator: Any, name: str, allowed: str) -> ValueError:
    owner, value = type(estimator).__name__, getattr(estimator, name)
    return ValueError(f"The {name!r} parameter of {owner} must be {allowed}. Got {value!r} instead.")


def resolve_max_features(max_features: Any, n_features: int) -> int:
    if max_features is None:
        wanted: float = n_features
    elif isinstance(max_features, str):
        wanted = math.sqrt(n_features) if max_features == "sqrt" else math.log2(n_features)
    else:
        wanted = max_features if _is_whole(max_features) else max_features * n_features
    return min(max(int(wanted), 1), n_features)


def resolve_rules(estimator: Any, criterion: int, n_classes: int, n_rows: int, n_features: int) -> Rules:
    def rows(value: Any) -> int:
        return min(int(value) if _is_whole(value) else math.ceil(value * n_rows), MAX_ROWS + 1)

    return Rules(
        criterion=criterion,
        n_classes=n_classes,
        max_features=resolve_max_features(estimator.max_features, n_features),
        max_depth=min(int(estimator.max_depth or MAX_ROWS), MAX_ROWS),
        min_samples_split=max(rows(estimator.min_samples_split), 2),
        min_samples_leaf=rows(estimator.min_samples_leaf),
    )
