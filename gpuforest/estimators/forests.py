"""Random forests and extra trees, with the parameters of their scikit-learn namesakes and a few of our own."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from gpuforest_kernels.layout import MAX_LEVELS, Array

from ..io.model_file import storable
from ..io.sklearn_export import ForestExport, register
from ..model.training_record import list_draws
from ..prediction.paths import decision_path
from ..runtime.devices import HOST
from .inspection import Inspection
from .tasks import Classifier, Regressor

_OWN_PARAMETERS = """

    Parameters are those of scikit-learn's estimator of the same name, and:

    n_jobs : int or None
        CPU threads. None uses every core that the process may use, or its share inside a joblib worker.
    max_features_per_tree : int, float, "sqrt", "log2" or None
        How many of the columns each tree sees. `max_features` then draws from those.
    voting : "soft", "hard" or "weighted" (classifiers)
        Average the leaves' shares, or give each tree one vote, or a vote as large as its out-of-bag accuracy.
    categorical_features : list of names, positions or booleans, or None
        Columns of numbers to treat as categories. Columns of text or of a categorical type always are.
    max_bins : int
        The most levels that a column keeps. A column with no more distinct values than this keeps them all.
    device : "auto", "cpu", "cuda" or "cuda:N"
        "auto" takes a usable GPU unless the job is too small to gain from it. The forest is the same on each.

    After a fit, `device_` and `device_reason_` say where it ran and why, and `forest_` holds the trees.
    """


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
        """The rows that each tree drew, ascending, with repeats."""
        check_is_fitted(self, "forest_")
        return list_draws(self._history_, HOST)


@storable
@register
class RandomForestClassifier(Classifier, BaseForest):
    __doc__ = "A random forest classifier, for a GPU or the CPU." + _OWN_PARAMETERS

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


@storable
@register
class RandomForestRegressor(Regressor, BaseForest):
    __doc__ = "A random forest regressor, for a GPU or the CPU." + _OWN_PARAMETERS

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


@storable
@register
class ExtraTreesClassifier(Classifier, BaseForest):
    __doc__ = "A classifier of extremely randomised trees, which try one random cut per feature." + _OWN_PARAMETERS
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


@storable
@register
class ExtraTreesRegressor(Regressor, BaseForest):
    __doc__ = "A regressor of extremely randomised trees, which try one random cut per feature." + _OWN_PARAMETERS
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
