"""A random forest that predicts quantiles of the target."""

import copy
from typing import Any, Self

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import MAX_LEVELS, Array

from ..data.tables import Table
from ..data.targets import as_given, read_targets, read_weights
from ..inspection import quantiles as pooled
from ..inspection.leaf_index import leaves_on_host
from ..io.model_file import storable
from ..prediction.dispatch import predict_whole
from ..runtime.devices import HOST, cpu_backend
from ..runtime.progress import Progress
from ..runtime.warning import warn
from ..training.out_of_bag.recognition import training_table
from ..training.out_of_bag.scores import MEND
from .forests import RandomForestRegressor


@storable
class RandomForestQuantileRegressor(RandomForestRegressor):
    """Meinshausen's quantile regression forest. It keeps the training targets, and the leaves that their rows end at.

    The parameters and trees are those of `RandomForestRegressor`. Only `predict` and `score` use quantiles: all else,
    such as `oob_score_`, `shap_values` and the exports, describes the mean.

    default_quantiles : float, list of floats or "mean"
        What `predict` gives unless it is told otherwise.
    """

    _training_rows_: dict[str, Any]
    default_quantiles: Any

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        default_quantiles: Any = 0.5,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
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
        _read_levels(self.default_quantiles, "default_quantiles")
        grown = copy.copy(self)  # so that a fit that fails or is interrupted changes nothing
        RandomForestRegressor.fit(grown, X, y, sample_weight)
        leaves = grown._answer(X, lambda table, backend, _: leaves_on_host(grown.forest_, table, backend))
        targets, weights = read_targets(y, len(leaves), False, HOST), read_weights(sample_weight, len(leaves), HOST)
        grown._training_rows_ = pooled.remember(grown.forest_, grown._history_, leaves, targets.values, weights)
        grown._index()
        self.__dict__ = grown.__dict__
        return self

    def _index(self) -> pooled.Index:
        return pooled.index_of(self.forest_, self._history_, self._training_rows_, cpu_backend(self.n_jobs))

    def predict(self, X: Any, quantiles: Any = None, *, oob_score: bool = False) -> Array:
        """Rows x outputs x quantiles, without the axes that have only one. Each value is one of the training targets.

        `quantiles` is a number from 0 to 1, a list of them, or "mean". With `oob_score`, X must be the training data,
        and each row is predicted by the trees that never drew it.
        """
        levels = _read_levels(self.default_quantiles if quantiles is None else quantiles, "quantiles")
        if levels is None and oob_score:
            raise ValueError("The out-of-bag means are in oob_prediction_. Fit with oob_score=True.")
        if levels is None:
            return super().predict(X)

        def job(table: Table, backend: Backend) -> list[Array]:
            cpu, progress = cpu_backend(self.n_jobs), Progress(bool(self.verbose), backend.name)
            leaves = leaves_on_host(self.forest_, table, backend)
            if oob_score:
                training_table(self, table, backend)
                pooled.drop_in_bag(leaves, self._history_, cpu)
            values = pooled.quantiles_at(self._index(), leaves, levels, cpu, progress)
            if n_unknown := np.isnan(values[:, 0, 0]).sum():
                warn(f"{n_unknown:,} rows were never out of bag, and get NaN. {MEND}")
            return [backend.upload(np.ascontiguousarray(as_given(values if len(levels) > 1 else values[:, :, 0])))]

        return predict_whole(self, self._read_rows(X), job)[0]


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
