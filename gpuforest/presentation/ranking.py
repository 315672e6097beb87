"""The most important features, by either measure."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted, check_scalar

from gpuforest_kernels.layout import Array

from .wording import feature_name


class Ranking(NamedTuple):
    """Most important first."""

    measure: str
    features: Array  # their positions
    names: list[str]
    importances: Array
    standard_errors: Array | None
    n_features: int  # with those that are left out


def rank_features(model: Any, top: int, X: Any = None, y: Any = None) -> Ranking:
    """By impurity or, given the training data, by permutation."""
    check_scalar(top, "top", Integral, min_val=1)
    if (X is None) != (y is None):
        raise ValueError("Pass both X and y for permutation importances, or neither for impurity importances.")
    if X is None:
        measure = "Share of the impurity removed"
        importances = model.feature_importances_
        errors = None
    else:
        result = forest_method(model, "oob_permutation_importance")(X, y)
        measure = "Rise in out-of-bag error when shuffled"
        importances, errors = result.importances_mean, result.standard_errors
    order = np.argsort(-importances, kind="stable")[:top]
    names = [feature_name(model, index) for index in order]
    return Ranking(
        measure, order, names, importances[order], None if errors is None else errors[order], len(importances)
    )


def write_importances(ranking: Ranking, values: Array | None = None) -> list[str]:
    """Or other values of their scale, all with as many decimals as give the greatest importance three digits."""
    values, greatest = ranking.importances if values is None else values, float(np.abs(ranking.importances).max())
    if greatest and not 1e-4 <= greatest < 1e7:
        return [f"{value:.2e}" for value in values]
    decimals = max(2 - int(np.floor(np.log10(greatest or 1))), 0)
    return [f"{value:z,.{decimals}f}" for value in values]


def bar_lengths(ranking: Ranking) -> Array:
    """From 0 to 1."""
    lengths = ranking.importances.clip(0)
    return lengths / (lengths.max() or 1)


def forest_method(model: Any, name: str) -> Any:
    check_is_fitted(model)
    if not hasattr(model, name):
        raise ValueError(f"A {type(model).__name__} is one tree, with no rows out of bag. Fit a forest for that.")
    return getattr(model, name)
