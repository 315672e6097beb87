"""Recognise the training data by its checksums, and read it as the fit did."""

from typing import Any

import numpy as np

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import Array

from ...data.tables import EVERY, Table
from ...data.targets import read_labels, read_targets
from ...model.fitted import Fitted, output_classes
from ...model.training_record import checksum, is_mixed, is_same_table
from ...runtime.devices import HOST
from ..binning import bin_table


def _refusal(name: str, difference: str) -> ValueError:
    return ValueError(
        f"{name} is not the training data: {difference}. Out-of-bag results need the rows that were given to fit, "
        "unchanged and in the same order."
    )


def training_table(model: Fitted, table: Table, backend: Backend) -> Table:
    """The rows of X that had weight, as the fit saw them. Raises ValueError unless they bin as they did then."""
    history, n_rows = model._history_, table.shape[0]
    if is_mixed(history):
        raise ValueError(
            "This forest's trees come from fits on different data or weights, so no one table is out of their bags. "
            "Score it on held-out rows."
        )
    if history["n_draws"] == 0:
        raise ValueError("This forest was fitted with bootstrap=False, so no row is out of bag. Set bootstrap=True.")
    if (n_given := history["n_given"]) != n_rows:
        raise _refusal("X", f"it has {n_rows:,} rows, and the fit had {n_given:,}")
    if history["kept"] is not None:
        table = table.only(backend.upload(history["kept"]))
    table, forest = table.with_means(table.means, first_row=0), model.forest_
    binned = bin_table(
        table, backend.xp.empty(0), int(model.max_bins), backend, forest.takes_sets, rounds=forest.is_rounded
    )
    if not is_same_table(history, binned, backend):
        raise _refusal("X", "its values or the order of its rows differ, or max_bins has changed since the fit")
    return table


def training_targets(model: Fitted, y: Any, n_rows: int) -> Array:
    """Rows that had weight x outputs, on the host: targets, or each label's place among its `Forest.classes`."""
    forest, kept = model.forest_, model._history_["kept"]
    targets = read_labels(y, n_rows, HOST) if forest.classes else read_targets(y, n_rows, False, HOST)
    values = targets.values[EVERY if kept is None else kept]
    if values.shape[1] != forest.n_outputs:
        raise _refusal("y", f"it has {values.shape[1]} output(s), and the fit had {forest.n_outputs}")
    for output, (labels, trained) in enumerate(zip(targets.classes, forest.classes, strict=True)):
        if labels.tolist() != output_classes(model)[output].tolist():
            raise _refusal("y", "its classes differ")
        places = np.full(len(labels), -1)
        places[trained] = np.arange(len(trained))
        values[:, output] = places[values[:, output]]
    if checksum(values, HOST) != model._history_["targets"]:
        raise _refusal("y", "its values or their order differ")
    return values
