"""A random forest that predicts quantiles of the target."""

import copy
from dataclasses import replace
from functools import partial, update_wrapper
from typing import Any, Self

import numpy as np
from sklearn.metrics import d2_pinball_score
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import MAX_LEVELS, Array

from ..data.partitions import PartedTable
from ..data.tables import EVERY, Table
from ..data.targets import as_given, read_weights
from ..inspection import quantiles as pooled
from ..inspection.curve import OutOfBagCurve
from ..inspection.leaf_index import leaves_on_host, means_at
from ..inspection.leaf_size import LEAF_SIZES, interval_loss, unjudged_leaf_size
from ..inspection.monotonic_quantiles import monotonic_quantiles_at
from ..inspection.permutation import PermutationImportance
from ..io.model_file import storable
from ..io.sklearn_export import ExportError, Members
from ..prediction.dispatch import predict_whole
from ..runtime.devices import HOST, cpu_backend
from ..runtime.progress import Progress
from ..runtime.warning import warn
from ..training.executor import Runner, run_here
from ..training.fit import Fit
from ..training.located_rows import LocatedRows, training_leaves
from ..training.out_of_bag.chances import MEND
from ..training.out_of_bag.recognition import training_table
from ..training.out_of_bag.scores import score_amounts
from ..training.settings import Settings, is_flag, is_whole
from .documentation import documented
from .forests import BaseForest, RandomForestRegressor
from .tasks import Regressor, score_attributes


# It is no RandomForestRegressor, since libraries that recognise one read its mean off the trees.
@documented
@storable
class RandomForestQuantileRegressor(Regressor, BaseForest):
    """Meinshausen's quantile regression forest. It keeps the training targets, and the leaves that their rows end at.

    The trees are those of `RandomForestRegressor`. min_samples_leaf="auto" grows the forest with two to five leaf
    sizes, and keeps the one whose intervals do best out of bag. Pass the resulting `min_samples_leaf_` to grow such a
    forest only once. The exports and `shap_values` can only describe the mean, and refuse unless `default_quantiles`
    is "mean".
    """

    _automatic = ("min_samples_leaf",)
    _training_rows_: dict[str, Any]
    _located: LocatedRows  # only during a fit
    default_quantiles: Any
    min_samples_leaf_: float

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        default_quantiles: Any = 0.5,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float | str = "auto",
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        max_features_per_tree: float | str | None = None,
        categorical_features: Any = None,
        max_bins: int = MAX_LEVELS,
        device: str = "auto",
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees, and note which rows end at each leaf."""
        return super().fit(X, y, sample_weight)

    def _fit(self, settings: Settings, table: Table, y: Any, sample_weight: Any, run: Runner = run_here) -> Self:
        if isinstance(table, PartedTable):
            raise ValueError(
                "A quantile forest keeps every row's leaves in memory, and cannot be fitted on a table in parts. "
                "Fit it on a sample that fits in memory, or use RandomForestRegressor."
            )
        levels = _read_levels(self.default_quantiles, "default_quantiles")
        if levels is not None and len(levels) > 1 and isinstance(settings.oob_score, str):
            raise ValueError(
                f"The scorer {settings.oob_score!r} takes one prediction for each row, and default_quantiles has "
                f"{len(levels)}. Give one quantile, or set oob_score to True or to a function."
            )

        def grow(chosen: Settings) -> RandomForestQuantileRegressor:
            """A copy, so that a fit that fails or is interrupted changes nothing."""
            chosen = replace(chosen, locates_rows=True)
            return Regressor._fit(copy.copy(self), chosen, table, y, sample_weight, run)

        candidates = self._candidates(settings, _count_weighted(sample_weight, table.shape[0]))
        best = grow(candidates[0])
        least_loss = best._interval_loss() if len(candidates) > 1 else np.inf
        for candidate in candidates[1:]:
            grown = grow(candidate)
            if not (loss := grown._interval_loss()) < least_loss:
                break
            best, least_loss = grown, loss
        located = best.__dict__.pop("_located")
        if settings.oob_score:
            best.__dict__.update(best._score_out_of_bag(located, levels, settings.oob_score))
        best._index()
        self.__dict__ = best.__dict__
        return self

    def _candidates(self, settings: Settings, n_rows: int) -> list[Settings]:
        """One for each leaf size to try. They draw the same rows, so that chance does not decide between them."""
        if not isinstance(settings.min_samples_leaf, str):
            return [settings]
        if settings.warm_start and hasattr(self, "min_samples_leaf_"):
            return [replace(settings, min_samples_leaf=self.min_samples_leaf_)]
        if not settings.bootstrap:
            return [replace(settings, min_samples_leaf=unjudged_leaf_size(n_rows))]
        seed = settings.random_state
        if not is_whole(seed):
            seed = int(check_random_state(seed).randint(2**32, dtype=np.int64))
        return [replace(settings, min_samples_leaf=size, random_state=seed) for size in LEAF_SIZES]

    def _task_attributes(self, fit: Fit, settings: Settings) -> dict[str, Any]:
        assert fit.located is not None
        return {
            "_located": fit.located,
            "_training_rows_": pooled.remember(fit.forest, fit.history, fit.located),
            "min_samples_leaf_": settings.min_samples_leaf,
        }

    def _index(self) -> pooled.Index:
        return pooled.index_of(self.forest_, self._history_, self._training_rows_, cpu_backend(self.n_jobs))

    def _interval_loss(self) -> float:
        return interval_loss(self._quantiles_at, self._history_, self._training_rows_, cpu_backend(self.n_jobs))

    def _score_out_of_bag(self, located: LocatedRows, levels: Array | None, metric: Any) -> dict[str, Any]:
        leaves = self._only_out_of_bag(located.leaves)
        predictions = means_at(self.forest_, leaves) if levels is None else self._quantiles_at(leaves, levels)
        if levels is not None and len(levels) > 1 and is_flag(metric):
            metric = update_wrapper(partial(d2_pinball, levels=levels), d2_pinball)
        score = score_amounts(predictions, located.targets, self._history_, metric)
        return {"oob_prediction_": as_given(predictions)} | score_attributes(score, metric)

    def _only_out_of_bag(self, leaves: Array) -> Array:
        """The training rows' leaves, changed in place. Those of rows with weight are as the fit found them."""
        kept = self._history_["kept"]
        out_of_bag = pooled.out_of_bag_leaves(self._history_, self._training_rows_, cpu_backend(self.n_jobs))
        leaves[EVERY if kept is None else kept] = out_of_bag
        return leaves

    def _quantiles_at(self, leaves: Array, levels: Array, progress: Progress | None = None) -> Array:
        """Rows x outputs, and x levels if there are several."""
        cpu, training = cpu_backend(self.n_jobs), self._training_rows_
        if "trends" in training:
            values = monotonic_quantiles_at(self.forest_, self._history_, training, leaves, levels, cpu)
        else:
            values = pooled.quantiles_at(self._index(), leaves, levels, cpu, progress or Progress(False, "cpu"))
        return values if len(levels) > 1 else values[:, :, 0]

    def predict(self, X: Any, quantiles: Any = None, *, oob_score: bool = False, return_std: bool = False) -> Any:
        """Rows x outputs x quantiles, without the axes that have only one.

        `quantiles` is a number from 0 to 1, a list of them, or "mean". Each quantile is one of the training targets,
        unless `monotonic_cst` constrains it. With `oob_score`, X must be the training data, and each row is predicted
        by the trees that never drew it. With `return_std`, the deviation of `RandomForestRegressor.predict` comes too.
        """
        if return_std:
            if oob_score:
                raise ValueError("return_std is not available out of bag. Ask for two quantiles instead.")
            return self.predict(X, quantiles), super().predict(X, return_std=True)[1]
        levels = _read_levels(self.default_quantiles if quantiles is None else quantiles, "quantiles")
        if levels is None and not oob_score:
            return super().predict(X)

        def job(table: Table, backend: Backend) -> list[Array]:
            trained_on = training_table(self, table, backend) if oob_score else None
            if trained_on is None:
                leaves = leaves_on_host(self.forest_, table, backend)
            else:
                leaves = self._only_out_of_bag(training_leaves(self.forest_, table, trained_on, backend))
                if n_unknown := (leaves < 0).all(axis=1).sum():
                    warn(f"{n_unknown:,} rows were never out of bag, and get NaN. {MEND}")
            if levels is None:
                values = means_at(self.forest_, leaves)
            else:
                values = self._quantiles_at(leaves, levels, Progress(bool(self.verbose), backend.name))
            return [backend.upload(np.ascontiguousarray(as_given(values)))]

        return predict_whole(self, self._read_rows(X), job)[0]

    def _predicts_mean(self) -> bool:
        return _read_levels(self.default_quantiles, "default_quantiles") is None

    def _as_mean(self, result: str) -> RandomForestRegressor:
        """The same trees as a plain forest, for a result that can only describe their mean."""
        check_is_fitted(self, "forest_")
        if not self._predicts_mean():
            raise ExportError(
                f"{result} would describe the trees' mean, and this model predicts the quantiles "
                f"{self.default_quantiles}. If you want the mean, first call set_params(default_quantiles='mean')."
            )
        plain = RandomForestRegressor()
        plain.__dict__.update(vars(self))
        plain.set_params(min_samples_leaf=getattr(self, "min_samples_leaf_", vars(self)["min_samples_leaf"]))
        for name in "oob_score_", "oob_prediction_":  # the fit may have made them of a quantile
            plain.__dict__.pop(name, None)
        return plain

    def to_sklearn(self) -> Any:
        """As for `RandomForestRegressor`. Raises `ExportError` unless `default_quantiles` is "mean"."""
        return self._as_mean("to_sklearn()").to_sklearn()

    def to_treelite(self) -> Any:
        """As for `RandomForestRegressor`. Raises `ExportError` unless `default_quantiles` is "mean"."""
        return self._as_mean("to_treelite()").to_treelite()

    @property
    def estimators_(self) -> Any:
        """As for `RandomForestRegressor`. Raises `ExportError` unless `default_quantiles` is "mean"."""
        return Members(self._as_mean("estimators_"))

    @estimators_.setter
    def estimators_(self, trees: Any) -> None:
        raise ValueError("A quantile forest's trees cannot be replaced. Fit it again with the n_estimators you want.")

    def shap_values(self, X: Any) -> Any:
        """As for `RandomForestRegressor`. Raises `ExportError` unless `default_quantiles` is "mean"."""
        return self._as_mean("shap_values").shap_values(X)

    @property
    def expected_value_(self) -> Any:
        """As for `RandomForestRegressor`. Raises `ExportError` unless `default_quantiles` is "mean"."""
        return self._as_mean("expected_value_").expected_value_

    def _warn_of_mean(self, method: str) -> None:
        if not self._predicts_mean():
            warn(
                f"{method} judges the trees by their mean, and not by the quantiles {self.default_quantiles}. "
                "If that is what you want, first call set_params(default_quantiles='mean')."
            )

    def oob_permutation_importance(
        self, X: Any, y: Any, *, scoring: Any = None, random_state: Any = 0
    ) -> PermutationImportance:
        """As for `RandomForestRegressor`, with a warning that it is of the mean.

        For a quantile, use `sklearn.inspection.permutation_importance` on held-out rows.
        """
        result = super().oob_permutation_importance(X, y, scoring=scoring, random_state=random_state)
        self._warn_of_mean("oob_permutation_importance")
        return result

    def oob_curve(self, X: Any, y: Any) -> OutOfBagCurve:
        """As for `RandomForestRegressor`, with a warning that it is of the mean."""
        curve = super().oob_curve(X, y)
        self._warn_of_mean("oob_curve")
        return curve


def _count_weighted(sample_weight: Any, n_rows: int) -> int:
    weights = read_weights(sample_weight, n_rows, HOST)
    return n_rows if weights is None else int(np.count_nonzero(weights))


def d2_pinball(y: Array, quantiles: Array, levels: Array, sample_weight: Array | None = None) -> float:
    """The share of the pinball loss that is explained, as a mean over the levels."""
    per_level = zip(np.moveaxis(quantiles, -1, 0), levels, strict=True)
    return float(np.mean([d2_pinball_score(y, some, sample_weight=sample_weight, alpha=q) for some, q in per_level]))


def _read_levels(quantiles: Any, name: str) -> Array | None:
    """None for the mean."""
    if isinstance(quantiles, str) and quantiles == "mean":
        return None
    try:
        levels = np.array(quantiles, ndmin=1)
    except (TypeError, ValueError):
        levels = np.empty(0)
    if (
        levels.dtype.kind not in "iuf"
        or levels.ndim != 1
        or not len(levels)
        or not ((levels >= 0) & (levels <= 1)).all()
    ):
        raise ValueError(f"{name} must be a number from 0 to 1, a list of those, or 'mean'. Got {quantiles!r}.")
    return levels.astype(np.float64)
