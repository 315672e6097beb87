"""Bring the facts of a saved forest up to the current format. Files and pickles both come through here."""

from typing import Any

import numpy as np

from gpuforest_kernels.layout import Array


def migrate(facts: dict[str, Any], version: int, nodes: Array) -> dict[str, Any]:
    if version == 1:
        fine_columns = _separating_columns(facts["merged"], nodes)
        facts = facts | {"ordered": (), "means": {}, "fine_columns": fine_columns, "is_rounded": False}
    return facts


def _separating_columns(merged: Array, nodes: Array) -> tuple[int, ...]:
    """Format 1 has (column, level, next level) for each two training values that are the same float32."""
    splits = nodes[nodes["child"] > 0] if len(merged) else nodes[:0]
    columns = []
    for column in np.unique(merged[:, 0]):
        _, lows, highs = merged[merged[:, 0] == column].T
        thresholds = splits["value"][splits["feature"] == column]
        if (lows.searchsorted(thresholds, "right") > highs.searchsorted(thresholds, "right")).any():
            columns.append(int(column))
    return tuple(columns)
