"""Random forests and extra trees, with the parameters of their scikit-learn namesakes and a few of our own."""

from collections.abc import Iterable
from typing import Any

from sklearn.utils.validation import check_is_fitted

from gpuforest_kernels.layout import MAX_LEVELS, Array

from ..io.model_file import storable
from ..io.sklearn_export import ForestExport, register
from ..model.training_record import drawn_rows
from ..prediction.paths import decision_path
from ..runtime.devices import HOST
from .documentation import documented
from .inspection import Inspection
from .members import TreeList, assign_trees
from .tasks import Classifier, Regressor


class BaseForest(ForestExport, Inspection):
    def apply(self, X: Any) -> Array:
        """Rows x trees: the leaf that each row ends at, as its node's number in `estimators_[i].tree_`."""
        return self._leaves(X)

    def decision_path(self, X: Any) -> tuple[Any, Array]:
        """A sparse matrix of the nodes that each row passes, and the column at which each tree's nodes start."""
        leaves = HOST.upload(self._leaves(X))
        return decision_path(self.forest_, leaves)

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows that each tree drew from the table of its own fit, ascending, with repeats."""
        check_is_fitted(self, "forest_")
        return [drawn_rows(self._history_, tree, HOST) for tree in range(self.forest_.n_trees)]

    @property
    def estimators_(self) -> Any:
        """The trees, as fitted scikit-learn estimators. They are copies: to edit one changes no prediction.

        Assign some of them, or those of several forests, to make those the forest.
        """
        return TreeList.of(self)

    @estimators_.setter
    def estimators_(self, trees: Iterable[Any]) -> None:
        assign_trees(self, trees)


@documented
@storable
@register
class RandomForestClassifier(Classifier, BaseForest):
    """A random forest classifier, for a GPU or the CPU."""

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        max_features_per_tree: float | str | None = None,
        voting: str = "soft",
        categorical_features: Any = None,
        max_bins: int = MAX_LEVELS,
        device: str = "auto",
    ) -> None:
        self._keep_parameters(locals())


@documented
@storable
@register
class RandomForestRegressor(Regressor, BaseForest):
    """A random forest regressor, for a GPU or the CPU."""

    def __init__(
        self,
        n_estimators: int = 100,
        *,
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


@documented
@storable
@register
class ExtraTreesClassifier(Classifier, BaseForest):
    """A classifier of extremely randomised trees, which try one random cut per feature."""

    _splitter = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        max_features_per_tree: float | str | None = None,
        voting: str = "soft",
        categorical_features: Any = None,
        max_bins: int = MAX_LEVELS,
        device: str = "auto",
    ) -> None:
        self._keep_parameters(locals())


@documented
@storable
@register
class ExtraTreesRegressor(Regressor, BaseForest):
    """A regressor of extremely randomised trees, which try one random cut per feature."""

    _splitter = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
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
