"""What makes an estimator a classifier or a regressor: how it reads y, and how it presents the trees' votes."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import Array

from ..data.tables import Table
from ..data.targets import (
    Targets,
    as_given,
    for_metrics,
    narrowed,
    read_labels,
    read_targets,
    read_weights,
    weigh_classes,
)
from ..model.fitted import output_classes
from ..prediction.few_rows import few_votes
from ..prediction.spread import mean_and_deviation
from ..prediction.voting import average_votes, class_shares, deciding_votes, winners
from ..runtime import devices
from ..runtime.devices import HOST
from ..training.fit import Fit
from ..training.out_of_bag import scores
from ..training.out_of_bag.metrics import metric_name
from ..training.settings import Settings, is_flag
from .base import BaseTrees


class Classifier(ClassifierMixin, BaseTrees):
    classes_: Any  # an array, or a list of them with several outputs

    def _read_y(self, y: Any, weights: Any, n_rows: int, settings: Settings, backend: Backend) -> tuple[Targets, Array]:
        targets, weights = narrowed(read_labels(y, n_rows, backend)), read_weights(weights, n_rows, backend)
        if settings.class_weight is None or (settings.class_weight == "balanced_subsample" and settings.bootstrap):
            return targets, weights
        is_forest = hasattr(self, "bootstrap")  # scikit-learn's forests balance weights, and its trees balance rows
        return targets, weigh_classes(settings.class_weight, targets, weights, is_forest, backend)

    def _task_attributes(self, fit: Fit, settings: Settings) -> dict[str, Any]:
        classes, attributes = fit.labels, class_attributes(fit.labels)
        if fit.out_of_bag:
            votes, codes = fit.out_of_bag
            shares = class_shares(votes, fit.forest, classes, HOST)
            score = scores.score_classes(shares, codes, classes, fit.history, settings.oob_score)
            attributes |= score_attributes(score, settings.oob_score)
            padded = (np.pad(output, [(0, 0), (0, max(map(len, classes)) - output.shape[1])]) for output in shares)
            attributes["oob_decision_function_"] = np.stack(list(padded), axis=2) if len(shares) > 1 else shares[0]
        return attributes

    def _shares(self, table: Table, backend: Backend) -> list[Array]:
        return class_shares(average_votes(self.forest_, table, backend), self.forest_, output_classes(self), backend)

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the votes, in the order of `classes_`. A list of arrays with several outputs."""
        if (votes := few_votes(self, X)) is not None:
            return _one_or_all(class_shares(votes, self.forest_, output_classes(self), HOST))
        return _one_or_all(self._predict(X, self._shares))

    def predict_log_proba(self, X: Any) -> Any:
        def logarithms(table: Table, backend: Backend) -> list[Array]:
            return [backend.xp.log(shares) for shares in self._shares(table, backend)]

        return _one_or_all(self._predict(X, logarithms))

    def predict(self, X: Any) -> Array:
        """The most probable class. Labels that a GPU cannot hold, such as strings, always come as a host array."""
        if (votes := few_votes(self, X)) is not None and (forest := self.forest_).n_outputs == 1:
            return self.classes_[forest.classes[0][next(winners(votes, forest))]]

        def places(table: Table, backend: Backend) -> list[Array]:
            """Among the trained classes of all outputs, end to end."""
            firsts = np.cumsum([0, *map(len, self.forest_.classes)]).tolist()
            found = zip(winners(deciding_votes(self.forest_, table, backend), self.forest_), firsts, strict=False)
            return [as_given(backend.xp.stack([winner + first for winner, first in found], axis=1))]

        found = self._predict(X, places)[0]
        trained = [labels[indices] for labels, indices in zip(output_classes(self), self.forest_.classes, strict=True)]
        return devices.take(np.concatenate(trained), found)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows whose every label is predicted."""
        return _score(accuracy_score, self.predict(X), for_metrics(y, are_labels=True), sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class Regressor(RegressorMixin, BaseTrees):
    class_weight = None  # as scikit-learn's regressors have it

    def _read_y(self, y: Any, weights: Any, n_rows: int, settings: Settings, backend: Backend) -> tuple[Targets, Array]:
        return read_targets(y, n_rows, settings.criterion.needs_counts, backend), read_weights(weights, n_rows, backend)

    def _task_attributes(self, fit: Fit, settings: Settings) -> dict[str, Any]:
        if not fit.out_of_bag:
            return {}
        score = scores.score_amounts(*fit.out_of_bag, fit.history, settings.oob_score)
        return {"oob_prediction_": as_given(fit.out_of_bag.votes)} | score_attributes(score, settings.oob_score)

    def predict(self, X: Any, *, return_std: bool = False) -> Any:
        """The mean over the trees of the mean target in the row's leaf.

        With `return_std`, also the standard deviation of the training targets in those leaves, each tree counting
        alike. It has the trees' disagreement and the spread within each leaf.
        """
        if return_std:
            results = self._predict(X, lambda table, backend: mean_and_deviation(self.forest_, table, backend))
            return tuple(map(as_given, results))
        if (votes := few_votes(self, X)) is not None:
            return as_given(votes)
        return self._predict(X, lambda table, backend: [as_given(average_votes(self.forest_, table, backend))])[0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², with durations and dates in the seconds that `predict` gives."""
        return _score(r2_score, self.predict(X), for_metrics(y, are_labels=False), sample_weight)


def _score(metric: Any, predicted: Array, y: Any, weights: Any) -> float:
    """scikit-learn's metrics take only what is on the host."""
    return metric(y, HOST.upload(predicted), sample_weight=for_metrics(weights, are_labels=True))


def class_attributes(labels: list[Array]) -> dict[str, Any]:
    """None for regression."""
    return {"classes_": _one_or_all(labels), "n_classes_": _one_or_all(list(map(len, labels)))} if labels else {}


def score_attributes(score: float, metric: Any) -> dict[str, Any]:
    """With the name of any metric but the default. A model file keeps that, and not a function."""
    return {"oob_score_": score} | ({} if is_flag(metric) else {"_oob_metric_": metric_name(metric)})


def _one_or_all(per_output: list[Any]) -> Any:
    return per_output if len(per_output) > 1 else per_output[0]
