"""Apply the user's metric, a function or the name of a scikit-learn scorer, to predictions that are already made."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names

from gpuforest_kernels.layout import Array

from ...data.targets import as_given
from .chances import TooFewOutOfBag


class Predictions(NamedTuple):
    """Of the rows to score."""

    actual: Array  # rows x outputs: amounts, or places among the classes
    predicted: Array  # likewise
    weights: Array | None  # how many rows each stands for
    classes: Sequence[Array] = ()  # each output's labels
    shares: Sequence[Array] = ()  # each output's rows x classes. Empty where they are unfit to be scored


def is_scorer_name(value: Any) -> bool:
    return isinstance(value, str) and value in get_scorer_names()


def metric_name(metric: Any) -> str:
    return metric if isinstance(metric, str) else str(getattr(metric, "__name__", "score"))


def apply_metric(metric: str | Callable[..., float], predictions: Predictions) -> float:
    """A metric that takes no weights gets each row about as many times as it stands for."""
    if isinstance(metric, str):
        return apply_scorer(get_scorer(metric), predictions)
    parameters = _parameter_names(metric)
    if parameters[:1] == ["estimator"]:  # as `make_scorer` makes them
        return apply_scorer(metric, predictions)
    if predictions.weights is not None and "sample_weight" not in parameters:
        predictions = _repeated(predictions)
    actual, predicted = (_as_labels(values, predictions.classes) for values in predictions[:2])
    return float(metric(actual, predicted, **_weight_argument(predictions)))


def apply_scorer(scorer: Callable[..., float], predictions: Predictions) -> float:
    """`scorer(estimator, X, y)` gets an estimator that gives these predictions, and the rows' numbers as X."""
    estimator = (_VotedClassifier if predictions.classes else _VotedRegressor)(predictions)
    actual = _as_labels(predictions.actual, predictions.classes)
    try:
        return float(scorer(estimator, np.arange(len(actual))[:, None], actual, **_weight_argument(predictions)))
    except TypeError as error:
        if predictions.weights is None or "sample_weight" not in str(error):
            raise
    except TooFewOutOfBag:
        raise
    except (ValueError, AttributeError) as error:
        raise ValueError(f"The scorer {scorer!r} does not suit this y. Choose another. It said: {error}") from error
    return apply_scorer(scorer, _repeated(predictions))


def _parameter_names(metric: Callable[..., float]) -> list[str]:
    try:
        return list(inspect.signature(metric).parameters)
    except ValueError:  # some compiled functions have no signature
        return []


def _weight_argument(predictions: Predictions) -> dict[str, Array]:
    return {} if predictions.weights is None else {"sample_weight": predictions.weights}


def _repeated(predictions: Predictions) -> Predictions:
    """With whole repeats in place of weights. What one row loses by rounding, the next of a like weight gains."""
    weights: Array = predictions.weights
    order = np.argsort(weights, kind="stable")
    repeats = np.diff(np.rint(weights[order].cumsum()), prepend=0).astype(np.intp)
    rows = np.sort(order.repeat(repeats))
    return predictions._replace(
        actual=predictions.actual[rows],
        predicted=predictions.predicted[rows],
        weights=None,
        shares=[shares[rows] for shares in predictions.shares],
    )


def _as_labels(values: Array, classes: Sequence[Array]) -> Array:
    """In the form of the user's y."""
    if not classes:
        return as_given(values.astype(np.float64, copy=False))
    return as_given(np.stack([labels[codes] for labels, codes in zip(classes, values.T, strict=True)], axis=1))


class _Voted(BaseEstimator):
    def __init__(self, predictions: Predictions) -> None:
        self.predictions = predictions

    def predict(self, X: Array) -> Array:
        return _as_labels(self.predictions.predicted[X[:, 0]], self.predictions.classes)


class _VotedRegressor(RegressorMixin, _Voted):
    pass


class _VotedClassifier(ClassifierMixin, _Voted):
    @property
    def classes_(self) -> Any:
        classes = self.predictions.classes
        return list(classes) if len(classes) > 1 else classes[0]

    def predict_proba(self, X: Array) -> Any:
        if not self.predictions.shares:
            raise TooFewOutOfBag("Some rows were out of bag in too few trees to score their probabilities")
        shares = [output[X[:, 0]] for output in self.predictions.shares]
        return shares if len(shares) > 1 else shares[0]
