"""The forests' methods that look inside them."""

from collections.abc import Callable
from inspect import isfunction
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.utils.validation import check_is_fitted

from gpuforest_kernels.backend import Backend, Result

from ..data.tables import Table
from ..inspection.curve import OutOfBagCurve, out_of_bag_curve
from ..inspection.leaf_index import leaves_on_host
from ..inspection.neighbors import Neighbors, nearest
from ..inspection.permutation import PermutationImportance, permutation_importance
from ..inspection.shapley import expected_value, shap_values
from ..model.fitted import output_classes
from ..prediction.dispatch import run_on_rows
from ..runtime.devices import cpu_backend
from ..runtime.progress import Progress
from ..training.out_of_bag.metrics import is_scorer_name
from ..training.out_of_bag.replay import Bags
from ..training.sampling import draw_seeds
from .base import BaseTrees


class Inspection(BaseTrees):
    """All results are on the host."""

    verbose: int

    def _answer(self, X: Any, job: Callable[[Table, Backend, Progress], Result]) -> Result:
        def run(table: Table, backend: Backend) -> Result:
            return job(table, backend, Progress(bool(self.verbose), backend.name))

        return run_on_rows(self, self._read_rows(X), run)

    def oob_permutation_importance(
        self, X: Any, y: Any, *, scoring: Any = None, random_state: Any = 0
    ) -> PermutationImportance:
        """How much a tree's error on the rows that it never drew grows, on average, when a feature is shuffled.

        X and y must be the training data. `scoring` is a scikit-learn scorer or its name, such as "roc_auc", whose
        fall is measured in place of the error. `random_state` seeds the shuffles. Raises ValueError if uneven weights
        left too few rows of some kind out of bag.
        """
        if not (scoring is None or callable(scoring) or is_scorer_name(scoring)):
            raise ValueError(
                f"scoring must be None, a scorer, or one of sklearn.metrics.get_scorer_names(). Got {scoring!r}."
            )
        if isfunction(scoring) and scoring.__module__.startswith("sklearn.metrics"):
            raise ValueError(f"scoring={scoring.__name__} is a metric. Wrap it in sklearn.metrics.make_scorer.")
        scorer = get_scorer(scoring)

        def job(table: Table, backend: Backend, progress: Progress) -> PermutationImportance:
            bags = Bags(self, table, y, backend)
            names = np.array(getattr(self, "feature_names_in_", [f"x{i}" for i in range(table.n_columns)]), object)
            seeds = draw_seeds(random_state, bags.forest.n_trees)
            return permutation_importance(bags, names, seeds, scorer, progress)

        return self._answer(X, job)

    def oob_curve(self, X: Any, y: Any) -> OutOfBagCurve:
        """The out-of-bag error after each tree, with the trees' strength and mean correlation.

        X and y must be the training data. Raises ValueError if uneven weights left too few rows of some kind out
        of bag.
        """
        return self._answer(X, lambda table, backend, shown: out_of_bag_curve(Bags(self, table, y, backend), shown))

    def shap_values(self, X: Any) -> Any:
        """Each feature's part in each prediction, by exact path-dependent TreeSHAP. It runs on the CPU.

        The shape is rows x features, then x classes or outputs if there are several. Summed over the features and
        added to `expected_value_`, they give `predict_proba`, or a regression's mean.
        """

        def job(table: Table, backend: Backend, progress: Progress) -> Any:
            return shap_values(self.forest_, output_classes(self), table, cpu_backend(self.n_jobs), progress)

        return self._answer(X, job)

    @property
    def expected_value_(self) -> Any:
        """The prediction that `shap_values` start from: the mean over the leaves, by their training weight."""
        check_is_fitted(self, "forest_")
        return expected_value(self.forest_, output_classes(self))

    def neighbors(self, X: Any, reference: Any, k: int = 5) -> Neighbors:
        """For each row of X, the k rows of `reference` that end at the same leaf in the most trees."""
        if not isinstance(k, Integral) or isinstance(k, bool) or k < 1:
            raise ValueError(f"k must be an int of at least 1. Got {k!r}.")
        check_is_fitted(self, "forest_")
        try:
            known = self._answer(reference, lambda table, backend, _: leaves_on_host(self.forest_, table, backend))
        except ValueError as error:  # which calls it X
            raise ValueError(f"In reference: {error}") from error
        if k > len(known):
            raise ValueError(f"k={k} is more than the {len(known):,} rows of reference.")

        def job(table: Table, backend: Backend, progress: Progress) -> Neighbors:
            leaves = known if X is reference else leaves_on_host(self.forest_, table, backend)
            return nearest(self.forest_, leaves, known, int(k), cpu_backend(self.n_jobs), progress)

        return self._answer(X, job)
