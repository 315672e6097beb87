"""Questions that a fitted forest can answer about itself. See docs/inspection.md."""

from typing import Any

import numpy as np

from gpuforest_kernels.backend import Backend

from ..progress import Progress
from ..sampling import draw_seeds
from ..tables import Table
from .bags import Bags
from .curve import OutOfBagCurve, out_of_bag_curve
from .jobs import answer
from .permutation import PermutationImportance, permutation_importance


class Inspection:
    """The forests' methods for them. All results are on the host."""

    def oob_permutation_importance(self, X: Any, y: Any, *, random_state: Any = 0) -> PermutationImportance:
        """How much a tree's error on the rows that it never drew grows, on average, when a feature is shuffled.

        X and y must be the training data. `random_state` seeds the shuffles.
        """

        def job(table: Table, backend: Backend, progress: Progress) -> PermutationImportance:
            bags = Bags(self, table, y, backend)
            names = np.array(getattr(self, "feature_names_in_", [f"x{i}" for i in range(table.shape[1])]), object)
            return permutation_importance(bags, names, draw_seeds(random_state, bags.forest.n_trees), progress)

        return answer(self, X, job)

    def oob_curve(self, X: Any, y: Any) -> OutOfBagCurve:
        """The out-of-bag error after each tree, with the trees' strength and mean correlation.

        X and y must be the training data.
        """
        return answer(self, X, lambda table, backend, shown: out_of_bag_curve(Bags(self, table, y, backend), shown))
