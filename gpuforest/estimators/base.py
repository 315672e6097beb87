"""What every estimator shares: the way into a fit and into a prediction, and saving."""

import inspect
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import MAX_ROWS, Array

from ..data.schema import check_columns
from ..data.tables import Table, read_table
from ..data.targets import Targets
from ..inspection.impurity import impurity_importances
from ..io.model_checks import MAX_COLUMNS
from ..io.model_file import save
from ..io.onnx_export import to_onnx
from ..io.treelite_export import to_treelite
from ..model.fitted import output_classes
from ..model.forest import Forest
from ..model.merging import Grown
from ..model.training_record import TrainingRecord
from ..prediction.dispatch import ArraysJob, predict_by_stretch, predict_whole, read_rows
from ..prediction.voting import find_leaves
from ..runtime import devices
from ..runtime.warning import warn
from ..training.executor import Executor, Runner, run_here
from ..training.fit import Fit, train
from ..training.settings import Settings, feature_counts
from .parameters import check_values, read_settings
from .presentation import Presentation

# What one fit may give an estimator and the next may not.
OPTIONAL = {"feature_names_in_", "oob_score_", "oob_decision_function_", "oob_prediction_", "_oob_metric_"}
OPTIONAL |= {"target_name_", "reading_"}  # from `gpuforest train`


class Estimator(Presentation, BaseEstimator):
    def _take(self, attributes: dict[str, Any], table: Table) -> Self:
        """Take a fit's results in one assignment, so that a fit that fails or is interrupted changes nothing."""
        names = {} if table.names is None else {"feature_names_in_": table.names}
        kept = {name: value for name, value in vars(self).items() if name not in OPTIONAL}
        self.__dict__ = kept | attributes | names | {"n_features_in_": table.shape[1]}
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle from before a parameter existed gets its default."""
        super().__setstate__(state)
        for name, parameter in inspect.signature(type(self).__init__).parameters.items():
            if parameter.default is not parameter.empty and not hasattr(self, name):
                setattr(self, name, parameter.default)

    def save(self, path: Any) -> None:
        """Write the fitted model to one file, atomically, for `gpuforest.load`. The file holds no pickle or code."""
        save(self, path)


class BaseTrees(MultiOutputMixin, Estimator):
    """One tree or many. A mixin from `tasks` reads y and presents the votes."""

    _splitter: ClassVar[str] = "best"  # unless the estimator has a parameter for it
    n_jobs: int | None
    device: str
    forest_: Forest
    device_: str
    device_reason_: str
    max_bins: int
    n_features_in_: int
    _history_: TrainingRecord

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _read_y(self, y: Any, weights: Any, n_rows: int, settings: Settings, backend: Backend) -> tuple[Targets, Array]:
        """The targets, and the rows' weights or None."""
        raise NotImplementedError

    def _task_attributes(self, fit: Fit, settings: Settings) -> dict[str, Any]:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees. X is any array, sparse matrix or data frame; NaN and null are missing values."""
        return self._fit(read_settings(self, self._splitter), read_table(X), y, sample_weight)

    def _fit(self, settings: Settings, table: Table, y: Any, sample_weight: Any, run: Runner = run_here) -> Self:
        """The table may be in parts, and `run` may take the work to a cluster."""
        n_rows, n_features = table.shape
        if n_rows > MAX_ROWS:
            raise ValueError(f"X has {n_rows:,} rows, and a forest takes at most {MAX_ROWS:,}. Fit on a sample.")
        if n_features > MAX_COLUMNS:
            raise ValueError(f"X has {n_features:,} columns, and a forest takes at most {MAX_COLUMNS:,}. Drop some.")
        earlier, max_features = self._earlier_fit(settings, table), feature_counts(settings, n_features)[1]
        work = devices.fit_work(n_rows, n_features, int(settings.n_estimators), max_features)

        def job(executor: Executor) -> Fit:
            targets, weights = self._read_y(y, sample_weight, n_rows, settings, executor.backend)
            return train(settings, table, targets, weights, earlier, executor)

        fit, device, reason = run(job, settings, work, table.gpu)
        attributes = self._task_attributes(fit, settings)
        attributes.update(forest_=fit.forest, _history_=fit.history, max_features_=max_features)
        if not earlier:
            attributes["_schema_"] = fit.schema
        elif fit.schema and (schema := vars(self).get("_schema_")):
            attributes["_schema_"] = schema | {"empty": tuple(sorted({*schema["empty"]} & {*fit.schema["empty"]}))}
        attributes.update(n_outputs_=fit.forest.n_outputs, device_=device, device_reason_=reason)
        return self._take(attributes, table)

    def _earlier_fit(self, settings: Settings, table: Table) -> Grown | None:
        if not settings.warm_start or not hasattr(self, "forest_"):
            return None
        check_columns(table, self)
        n_grown = self.forest_.n_trees
        if settings.n_estimators < n_grown:
            raise ValueError(
                f"n_estimators={settings.n_estimators} must be larger or equal to len(estimators_)={n_grown} when "
                "warm_start==True. Raise it, or set warm_start=False."
            )
        if settings.n_estimators == n_grown:
            warn("Warm-start fitting without increasing n_estimators does not fit new trees.")
        return Grown(self.forest_, self._history_, output_classes(self))

    def _read_rows(self, X: Any) -> Table:
        check_is_fitted(self, "forest_")
        check_values(self, "device", "n_jobs")
        return read_rows(self, X)

    def _predict(self, X: Any, job: ArraysJob) -> list[Array]:
        return predict_by_stretch(self, self._read_rows(X), job)

    def _leaves(self, X: Any) -> Array:
        def find(table: Table, backend: Backend) -> list[Array]:
            return [find_leaves(self.forest_.on(backend), range(self.forest_.n_trees), table, backend).astype(np.intp)]

        return predict_whole(self, self._read_rows(X), find)[0]

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the impurity that the trees remove."""
        check_is_fitted(self, "forest_")
        return impurity_importances(self.forest_.unclipped(), devices.cpu_backend(self.n_jobs))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _as_mean(self, result: str) -> "BaseTrees":
        """The model, for a result that describes the mean of the trees' votes. One that predicts otherwise refuses."""
        check_is_fitted(self, "forest_")
        return self

    def to_onnx(self, *, float64: bool = False) -> Any:
        """An `onnx.ModelProto` with the same predictions, in float32. See docs/serving.md.

        It has an input for each column of a frame, under its name, or one matrix "X" if the fit had an array. Numbers
        are float32 where that changes no prediction, unless `float64` is set.
        """
        return to_onnx(self._as_mean("to_onnx()"), float64)

    def to_treelite(self) -> Any:
        """A `treelite.Model` that predicts rows x outputs x classes: `predict_proba`, or a regression's `predict`.

        It takes a numeric array. A category is its level's place in `forest_.columns[column][1]`, or NaN if unseen.
        """
        check_is_fitted(self, "forest_")
        return to_treelite(self.forest_, np.ravel(getattr(self, "n_classes_", [])).tolist())
