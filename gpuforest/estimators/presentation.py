"""Every estimator's methods that show it. Each module of `presentation` is imported when it is first needed."""

from typing import TYPE_CHECKING, Any

from ..presentation import PICTURE_DEPTH

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..presentation.summary import Summary


class Presentation:
    def describe(self) -> "Summary":
        """The task, the data, the device, the trees' sizes, the out-of-bag score and the top features.

        The result shows as text in a terminal, and as HTML in a notebook.
        """
        from ..presentation.summary import summarise

        return summarise(self)

    def to_text(self, tree: int = 0, max_depth: int | None = None) -> str:
        """One tree, a node to a line: the way there, its prediction, its counts and its impurity."""
        from ..presentation.outline import outline_tree
        from ..presentation.tree_text import write_tree

        return write_tree(outline_tree(self, tree, max_depth))

    def plot_tree(self, tree: int = 0, max_depth: int | None = PICTURE_DEPTH) -> "Axes":
        """The top of one tree, from left to right, in a new Matplotlib figure of the size that it needs."""
        from ..presentation.cards import MOST_BRANCHES
        from ..presentation.outline import outline_tree
        from ..presentation.tree_picture import draw_tree

        return draw_tree(outline_tree(self, tree, max_depth, MOST_BRANCHES))

    def plot_importances(self, X: Any = None, y: Any = None, *, top: int = 15, ax: "Axes | None" = None) -> "Axes":
        """Bars of the `top` impurity importances or, given the training data, out-of-bag permutation importances."""
        from ..presentation.plots import draw_importances
        from ..presentation.ranking import rank_features

        return draw_importances(rank_features(self, top, X, y), ax)

    def plot_oob_curve(self, X: Any, y: Any, *, ax: "Axes | None" = None) -> "Axes":
        """The out-of-bag error after each tree. X and y are the training data."""
        from ..presentation.plots import draw_curve
        from ..presentation.ranking import forest_method

        return draw_curve(forest_method(self, "oob_curve")(X, y), ax)
