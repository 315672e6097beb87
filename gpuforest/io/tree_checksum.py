"""Tell whether exported trees have been edited."""

import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np

_DECIDING = "children_left", "children_right", "feature", "threshold", "missing_go_to_left", "value"


def tree_checksum(trees: Iterable[Any]) -> int:
    """Of all that decides the predictions of some of scikit-learn's `Tree` objects, and of their order."""
    checksum = 0
    for tree in trees:
        for name in _DECIDING:
            checksum = zlib.crc32(np.ascontiguousarray(getattr(tree, name)).data, checksum)
    return checksum
