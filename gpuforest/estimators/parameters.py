"""Check an estimator's parameters, and read them into `Settings`."""

import math
import re
from collections.abc import Callable, Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from gpuforest_kernels.layout import MAX_LEVELS

from ..model.criteria import CRITERIA
from ..training.out_of_bag.metrics import is_scorer_name
from ..training.settings import Settings, is_flag, is_whole


def _is_fraction(value: Any, greatest: float = 1) -> bool:
    return isinstance(value, Real) and not isinstance(value, Integral) and 0 < float(value) <= greatest


def _is_amount(value: Any, greatest: float = math.inf) -> bool:
    return (
        isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) <= greatest and value != math.inf
    )


def _is_feature_count(value: Any) -> bool:
    return value is None or _matches(value, "sqrt|log2") or is_whole(value, 1) or _is_fraction(value)


def _is_selection(value: Any) -> bool:
    if isinstance(value, str | bytes) or not isinstance(value, Collection) or getattr(value, "ndim", 1) != 1:
        return False
    return any(all(map(test, value)) for test in (is_flag, is_whole, lambda item: isinstance(item, str)))


def _matches(value: Any, pattern: str) -> bool:
    return isinstance(value, str) and re.fullmatch(pattern, value) is not None


_FEATURE_COUNT = "'sqrt', 'log2', None, an int of at least 1, or a float in (0, 1]"


_ALLOWED: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "n_estimators": ("an int of at least 1", lambda value: is_whole(value, 1)),
    "max_depth": ("None or an int of at least 1", lambda value: value is None or is_whole(value, 1)),
    "min_samples_split": (
        "an int of at least 2, or a float in (0, 1]",
        lambda value: is_whole(value, 2) or _is_fraction(value),
    ),
    "min_samples_leaf": (
        "an int of at least 1, or a float in (0, 1)",
        lambda value: is_whole(value, 1) or (_is_fraction(value) and value < 1),
    ),
    "min_weight_fraction_leaf": ("a float from 0 to 0.5", lambda value: _is_amount(value, 0.5)),
    "max_features": (_FEATURE_COUNT, _is_feature_count),
    "max_features_per_tree": (_FEATURE_COUNT, _is_feature_count),
    "max_leaf_nodes": ("None or an int of at least 2", lambda value: value is None or is_whole(value, 2)),
    "min_impurity_decrease": ("a float of at least 0", _is_amount),
    "ccp_alpha": ("a float of at least 0", _is_amount),
    "splitter": ("'best' or 'random'", lambda value: _matches(value, "best|random")),
    "voting": ("'soft', 'hard' or 'weighted'", lambda value: _matches(value, "soft|hard|weighted")),
    "class_weight": (
        "None, a dict, a list of dicts, 'balanced' or, for a forest, 'balanced_subsample'",
        lambda value: value is None or isinstance(value, dict | list) or _matches(value, "balanced(_subsample)?"),
    ),
    "warm_start": ("True or False", is_flag),
    "bootstrap": ("True or False", is_flag),
    "max_samples": (
        "None, an int of at least 1, or a positive float",
        lambda value: value is None or is_whole(value, 1) or _is_fraction(value, float(np.finfo(float).max)),
    ),
    "oob_score": (
        "True, False, a function metric(y, predicted), or one of sklearn.metrics.get_scorer_names()",
        lambda value: is_flag(value) or callable(value) or is_scorer_name(value),
    ),
    "n_jobs": ("None or an int other than 0", lambda value: value is None or (is_whole(value) and value != 0)),
    "random_state": (
        "None, an int from 0 to 2**32 - 1, or a numpy.random.RandomState",
        lambda value: value is None or is_whole(value, 0, 2**32 - 1) or isinstance(value, np.random.RandomState),
    ),
    "verbose": ("a bool or an int of at least 0", lambda value: is_flag(value) or is_whole(value, 0)),
    "categorical_features": (
        "None, or a list of column names, of positions, or of a boolean for each column, or 'from_dtype'",
        lambda value: value is None or _matches(value, "from_dtype") or _is_selection(value),
    ),
    "max_bins": (f"an int from 2 to {MAX_LEVELS}", lambda value: is_whole(value, 2, MAX_LEVELS)),
    "device": ("'auto', 'cpu', 'cuda' or 'cuda:N'", lambda value: _matches(value, "auto|cpu|cuda(:[0-9]+)?")),
}


def check_values(estimator: Any, *names: str) -> None:
    for name in names:
        (allowed, accepts), value = _ALLOWED[name], getattr(estimator, name)
        if name in getattr(estimator, "_automatic", ()):
            allowed = f"'auto', {allowed}"
            if _matches(value, "auto"):
                continue
        if not accepts(value):
            raise _refusal(estimator, name, allowed)


def read_settings(estimator: Any, splitter: str) -> Settings:
    given = {name: getattr(estimator, name) for name in Settings.__annotations__ if name in vars(estimator)}
    check_values(estimator, *(name for name in given if name in _ALLOWED))
    criteria = {name: entry for name, entry in CRITERIA.items() if entry.classifies == is_classifier(estimator)}
    if _matches(estimator.criterion, "absolute_error"):
        raise ValueError(
            "criterion='absolute_error' is not supported: it needs medians, which sums over a histogram cannot give. "
            "Use 'squared_error', or scikit-learn's estimator."
        )
    if not _matches(estimator.criterion, "|".join(criteria)):
        raise _refusal(estimator, "criterion", " or ".join(map(repr, criteria)))

    given = {name: value.item() if isinstance(value, np.generic) else value for name, value in given.items()}
    settings = Settings(**{"splitter": splitter, **given, "criterion": criteria[estimator.criterion]})
    if settings.class_weight == "balanced_subsample" and "bootstrap" not in given:
        raise _refusal(estimator, "class_weight", _ALLOWED["class_weight"][0])
    if not settings.bootstrap and settings.max_samples is not None:
        raise ValueError(
            "`max_sample` cannot be set if `bootstrap=False`. Either switch to `bootstrap=True` or set "
            "`max_sample=None`. Here that is spelt max_samples=None."
        )
    if not settings.bootstrap and settings.oob_score:
        raise ValueError("Out of bag estimation only available if bootstrap=True. Set that, or `oob_score=False`.")
    if not settings.bootstrap and settings.voting == "weighted":
        raise ValueError("voting='weighted' weighs each tree by its out-of-bag accuracy, so it needs bootstrap=True.")
    return settings


def _refusal(estimator: Any, name: str, allowed: str) -> ValueError:
    owner, value = type(estimator).__name__, getattr(estimator, name)
    return ValueError(f"The {name!r} parameter of {owner} must be {allowed}. Got {value!r} instead.")
