"""Single trees, with scikit-learn's parameters, and `n_jobs`, `categorical_features`, `max_bins` and `device`."""

from typing import Any, ClassVar, Self

from sklearn.base import clone
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from gpuforest_kernels.layout import MAX_LEVELS, Array

from ..io.model_file import storable
from ..io.sklearn_export import TreeExport, register
from ..model.statistics import ancestry
from ..prediction.paths import decision_path
from ..runtime.devices import HOST
from ..training.pruning import pruning_path
from .base import BaseTrees
from .documentation import documented
from .tasks import Classifier, Regressor


class BaseTree(TreeExport, BaseTrees):
    """scikit-learn's trees skip their checks given `check_input=False`. These accept it, but check all the same."""

    __metadata_request__fit: ClassVar = {"check_input": UNUSED}
    __metadata_request__predict: ClassVar = {"check_input": UNUSED}

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        return super().fit(X, y, sample_weight)

    def predict(self, X: Any, check_input: bool = True) -> Array:
        return super().predict(X)  # type: ignore[misc]  # from the task's mixin

    def apply(self, X: Any, check_input: bool = True) -> Array:
        """The leaf that each row ends at, as its node's number in `tree_`."""
        return self._leaves(X)[:, 0]

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """A sparse matrix of the nodes that each row passes."""
        leaves = HOST.upload(self._leaves(X))
        return decision_path(self.forest_, leaves)[0]

    def get_depth(self) -> int:
        check_is_fitted(self, "forest_")
        return int(ancestry(self.forest_, 0)[1].max())

    def get_n_leaves(self) -> int:
        check_is_fitted(self, "forest_")
        return (self.forest_.n_nodes + 1) // 2

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Each `ccp_alphas` at which the unpruned tree loses a split, and the `impurities` of its leaves then."""
        alphas, impurities = pruning_path(
            clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight).forest_.unclipped()
        )
        return Bunch(ccp_alphas=alphas, impurities=impurities)


@documented
@storable
@register
class DecisionTreeClassifier(BaseTree, Classifier):
    """One classification tree, for a GPU or the CPU."""

    __metadata_request__predict_proba: ClassVar = {"check_input": UNUSED}

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        n_jobs: int | None = None,
        random_state: Any = None,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        max_bins: int = MAX_LEVELS,
        device: str = "auto",
    ) -> None:
        self._keep_parameters(locals())

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        return super().predict_proba(X)


@documented
@storable
@register
class DecisionTreeRegressor(BaseTree, Regressor):
    """One regression tree, for a GPU or the CPU."""

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        n_jobs: int | None = None,
        random_state: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        max_bins: int = MAX_LEVELS,
        device: str = "auto",
    ) -> None:
        self._keep_parameters(locals())

    def predict(self, X: Any, check_input: bool = True, *, return_std: bool = False) -> Any:
        """The mean target in the row's leaf and, with `return_std`, the standard deviation of the targets there."""
        return Regressor.predict(self, X, return_std=return_std)


@documented
@storable
@register
class ExtraTreeClassifier(DecisionTreeClassifier):
    """One extremely randomised classification tree, which tries one random cut per feature."""

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "random",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        n_jobs: int | None = None,
        random_state: Any = None,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        max_bins: int = MAX_LEVELS,
        device: str = "auto",
    ) -> None:
        self._keep_parameters(locals())


@documented
@storable
@register
class ExtraTreeRegressor(DecisionTreeRegressor):
    """One extremely randomised regression tree, which tries one random cut per feature."""

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "random",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        n_jobs: int | None = None,
        random_state: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        max_bins: int = MAX_LEVELS,
        device: str = "auto",
    ) -> None:
        self._keep_parameters(locals())
