"""What the driver knows of each criterion. A new one is an entry here, and a term in `rules.criteria`."""

import math
from collections.abc import Callable
from typing import NamedTuple

from gpuforest_kernels.layout import CHI2, ENTROPY, POISSON, SQUARES


class Criterion(NamedTuple):
    code: int  # for the kernels and the model file
    classifies: bool
    impurity: str  # its name in pictures
    # The most that a node can have, given the number of classes, or the least and the greatest target.
    greatest_impurity: Callable[..., float]
    needs_counts: bool = False  # targets of at least 0, and some above 0 on both sides of a split
    exported_as: str | None = None  # if scikit-learn lacks it


_GINI = Criterion(SQUARES, True, "gini", lambda n_classes: 1 - 1 / n_classes)
_ENTROPY = Criterion(ENTROPY, True, "entropy", math.log2)
_SQUARED_ERROR = Criterion(SQUARES, False, "squared error", lambda least, greatest: (greatest - least) ** 2 / 4)

CRITERIA = {
    "gini": _GINI,
    "entropy": _ENTROPY,
    "log_loss": _ENTROPY,
    "chi2": _GINI._replace(code=CHI2, exported_as="gini"),
    "squared_error": _SQUARED_ERROR,
    "friedman_mse": _SQUARED_ERROR,
    "poisson": Criterion(POISSON, False, "half deviance", lambda _, greatest: greatest / math.e, needs_counts=True),
}


def find_criterion(code: int, classifies: bool) -> Criterion:
    """That of a fitted forest."""
    for criterion in CRITERIA.values():
        if (criterion.code, criterion.classifies) == (code, classifies):
            return criterion
    raise ValueError("the criterion is unknown")
