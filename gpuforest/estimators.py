"""The scikit-learn estimators."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.cpu.backend import CpuBackend
from gpuforest_kernels.layout import MAX_LEVELS, MAX_ROWS, Array

from . import devices, out_of_bag
from .forest import Forest
from .importances import impurity_importances
from .parameters import CLASS_CRITERIA, REGRESSION_CRITERIA, check_parameters, check_values, resolve_max_features
from .sampling import draw_seeds
from .tables import check_columns, read_table
from .targets import read_labels, read_targets, read_weights
from .training import Fit, train
from .voting import average_votes, class_shares

_PARAMETERS = """
    Parameters
    ----------
    n_estimators, criterion, max_depth, min_samples_split, min_samples_leaf, max_features, bootstrap, max_samples,
    oob_score, random_state, verbose
        As in scikit-learn. A feature that is constant in a node does not count toward `max_features`.
    n_jobs : int or None
        CPU threads. None uses every core that the process may use, or its share inside a joblib worker.
    max_bins : int
        The most levels that a column keeps. A column with no more distinct values than this keeps them all.
    device : "auto", "cpu", "cuda" or "cuda:N"
        "auto" takes a usable GPU unless the job is too small to gain from it. The forest is the same on each.

    Attributes
    ----------
    device_, device_reason_ : str
        Where the forest was fitted, and why there.
    forest_ : Forest
        The trees, as flat host arrays.
    n_features_in_, feature_names_in_, feature_importances_, oob_score_
        As in scikit-learn.
"""


class BaseForest(BaseEstimator):
    """What the classifier and the regressor share. They differ in how they read y and present the votes."""

    _criteria: ClassVar[dict[str, int]]
    n_estimators: int
    criterion: str
    max_features: Any
    oob_score: Any
    n_jobs: int | None
    random_state: Any
    device: str
    forest_: Forest
    device_: str
    device_reason_: str

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _read_y(self, y: Any, n_rows: int, backend: Backend) -> tuple[Array, dict[str, Any]]:
        """The targets to train on, and the attributes that y gives the estimator."""
        raise NotImplementedError

    def _out_of_bag_attributes(self, fit: Fit, attributes: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the forest. X is any numeric array or data frame, on the host or a GPU; NaN is a missing value."""
        check_parameters(self, self._criteria)
        table = read_table(X)
        n_rows, n_features = table.shape
        if n_rows > MAX_ROWS:
            raise ValueError(f"X has {n_rows:,} rows, and a forest takes at most {MAX_ROWS:,}. Fit on a sample.")
        n_drawn = resolve_max_features(self.max_features, n_features)
        seconds = devices.fit_seconds(n_rows, n_features, int(self.n_estimators), n_drawn)
        choice = devices.choose(self.device, self.n_jobs, seconds, table.gpu, insist=True)
        seeds = draw_seeds(self.random_state, self.n_estimators)

        def job(backend: Backend) -> tuple[Fit, dict[str, Any]]:
            targets, attributes = self._read_y(y, n_rows, backend)
            weights = read_weights(sample_weight, n_rows, backend)
            return train(self, self._criteria[self.criterion], table, targets, weights, seeds, backend), attributes

        (fit, attributes), choice = devices.run(job, choice, self.device, self.n_jobs)
        attributes.update(forest_=fit.forest, n_features_in_=n_features, n_outputs_=1)
        attributes.update(device_=choice.backend.name, device_reason_=choice.reason)
        if table.names is not None:
            attributes["feature_names_in_"] = table.names
        if fit.out_of_bag is not None:
            attributes.update(self._out_of_bag_attributes(fit, attributes))
        # One assignment, so that a fit that fails or is interrupted changes nothing.
        self.__dict__ = {name: value for name, value in vars(self).items() if not name.endswith("_")} | attributes
        return self

    def _predict(self, X: Any, present: Callable[[Array, Backend], Array]) -> Array:
        """Average the votes on X and `present` them. The result goes to the device that X is on."""
        check_is_fitted(self, "forest_")
        check_values(self, "device", "n_jobs")
        table = read_table(X)
        check_columns(table, self)
        seconds = devices.predict_seconds(table.shape[0], self.forest_.n_trees)
        choice = devices.choose(self.device, self.n_jobs, seconds, table.gpu, insist=False)

        def job(backend: Backend) -> Array:
            result = present(average_votes(self.forest_, table.on(backend), backend), backend)
            return backend.download(result) if table.gpu is None else result

        return devices.send(devices.run(job, choice, self.device, self.n_jobs)[0], table.gpu)

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the impurity that the trees remove."""
        check_is_fitted(self, "forest_")
        return impurity_importances(self.forest_, CpuBackend(devices.count_threads(self.n_jobs)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class RandomForestClassifier(ClassifierMixin, BaseForest):
    __doc__ = "A random forest classifier, for a GPU or the CPU.\n" + _PARAMETERS
    _criteria = CLASS_CRITERIA
    classes_: Array

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        max_features: float | str | None = "sqrt",
        bootstrap: bool = True,
        oob_score: bool = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        max_samples: float | None = None,
        max_bins: int = MAX_LEVELS,
        device: str = "auto",
    ) -> None:
        self._keep_parameters(locals())

    def _read_y(self, y: Any, n_rows: int, backend: Backend) -> tuple[Array, dict[str, Any]]:
        classes, codes = read_labels(y, n_rows, backend)
        return codes, {"classes_": classes, "n_classes_": len(classes)}

    def _out_of_bag_attributes(self, fit: Fit, attributes: dict[str, Any]) -> dict[str, Any]:
        shares = class_shares(fit.out_of_bag, fit.forest, attributes["n_classes_"], CpuBackend(1))
        score = out_of_bag.accuracy(shares, fit.targets, fit.has_weight, attributes["classes_"], self.oob_score)
        return {"oob_decision_function_": shares, "oob_score_": score}

    def _shares(self, votes: Array, backend: Backend) -> Array:
        return class_shares(votes, self.forest_, len(self.classes_), backend)

    def predict_proba(self, X: Any) -> Array:
        """The mean over the trees of each class's share of the row's leaf. Columns follow `classes_`."""
        return self._predict(X, self._shares)

    def predict(self, X: Any) -> Array:
        """The most probable class. Labels that a GPU cannot hold, such as strings, always come as a host array."""
        codes = self._predict(X, lambda votes, backend: self._shares(votes, backend).argmax(axis=1))
        return devices.take(self.classes_, codes)


class RandomForestRegressor(RegressorMixin, BaseForest):
    __doc__ = "A random forest regressor, for a GPU or the CPU.\n" + _PARAMETERS
    _criteria = REGRESSION_CRITERIA

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        max_features: float | str | None = 1.0,
        bootstrap: bool = True,
        oob_score: bool = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        max_samples: float | None = None,
        max_bins: int = MAX_LEVELS,
        device: str = "auto",
    ) -> None:
        self._keep_parameters(locals())

    def _read_y(self, y: Any, n_rows: int, backend: Backend) -> tuple[Array, dict[str, Any]]:
        return read_targets(y, n_rows, backend), {}

    def _out_of_bag_attributes(self, fit: Fit, attributes: dict[str, Any]) -> dict[str, Any]:
        predictions = np.ravel(fit.out_of_bag)
        return {
            "oob_prediction_": predictions,
            "oob_score_": out_of_bag.r2(predictions, fit.targets, fit.has_weight, self.oob_score),
        }

    def predict(self, X: Any) -> Array:
        """The mean over the trees of the mean target in the row's leaf."""
        return self._predict(X, lambda votes, _: votes.ravel())
