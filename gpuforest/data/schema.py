"""What a fit remembers of X's columns beside their kinds and levels, and the check of new rows against it."""

from collections.abc import Iterable
from typing import Any, TypedDict

import numpy as np

from gpuforest_kernels.backend import Backend

from ..runtime.devices import HOST
from ..runtime.warning import warn
from .columns import is_empty
from .levels import as_levels
from .matching import match_columns
from .tables import Columns, Sparse, Table
from .times import zone_of

# A column is reported if this share of its values are unseen levels, and they are too many to be a matter of chance.
UNSEEN_SHARE, FEWEST_UNSEEN = 0.9, 10
PROBED_CELLS = 2**14
_UNSEEN = -1


class Schema(TypedDict):
    """An estimator's `_schema_`, which those of format 1 lack. Its keys are part of the model file's format."""

    labels: tuple[Any, ...] | None  # of a frame's columns, if they are not strings
    zones: dict[int, str]  # of each column of times: the name of its zone, or ""
    empty: tuple[int, ...]  # the columns that had no value, and so no kind to speak of
    recurring: tuple[int, ...]  # the categories whose levels new rows should have


def describe(table: Table) -> Schema:
    """All that is known before the levels are counted."""
    zones = {at: zone_of(column) for at, column in table.times.items()}
    return Schema(labels=plain_labels(table.labels), zones=zones, empty=_empty_columns(table), recurring=())


def _empty_columns(table: Table) -> tuple[int, ...]:
    """The first rows of a matrix rule out nearly all, which spares a walk down each column."""
    if isinstance(table.values, Sparse):
        return ()
    suspects: Iterable[int] = range(table.shape[1])
    if not isinstance(table.values, list):
        first_rows = slice(0, max(PROBED_CELLS // table.shape[1], 1))
        values = np.ma.filled(HOST.upload(table.values[first_rows]).astype(np.float64), np.nan)
        suspects = np.flatnonzero(np.isnan(values).all(axis=0)).tolist()
    return tuple(find_empty(table, suspects, HOST))


def find_empty(table: Table, suspects: Iterable[int], _: Backend) -> list[int]:
    """A job for a table or a part of one."""
    return [index for index in suspects if is_empty(table.column(index))]


def plain_labels(labels: Any) -> tuple[Any, ...] | None:
    if labels is None or set(map(type, labels)) == {int}:
        return None if labels is None else tuple(labels)
    return tuple(plain_labels(label) if isinstance(label, tuple) else as_levels([label])[0] for label in labels)


def match_fitted(table: Table, estimator: Any, columns: Columns, unseen: float = np.nan) -> Table:
    """`match_columns` for new rows. A model without a schema matches levels as it did when it was saved."""
    schema = vars(estimator).get("_schema_")
    if schema is None:
        return match_columns(table, columns, unseen, by_meaning=False)
    table = match_columns(table, columns, _UNSEEN, lenient=schema["empty"])
    for index in (at for at, (_, levels) in enumerate(columns) if levels is not None):
        codes = table.values[index] if isinstance(table.values, list) else table.coded[index]
        is_unseen = codes == _UNSEEN
        if n_unseen := int(is_unseen.sum()):
            n_values = int((codes == codes).sum())
            codes[is_unseen] = unseen
            if index in schema["recurring"] and n_unseen >= max(FEWEST_UNSEEN, UNSEEN_SHARE * n_values):
                _report_unseen(table.name(index), n_unseen, n_values, columns[index][1])
    return table


def _report_unseen(name: str | int, n_unseen: int, n_values: int, levels: Any) -> None:
    warn(
        f"In column {name!r} of X, {n_unseen:,} of {n_values:,} values are levels that the fit never saw, so the model "
        f"cannot use them. It knows levels such as {levels[:3].tolist()}. Check their spelling, case and type."
    )


def check_columns(table: Table, estimator: Any) -> None:
    """Refuse a table whose columns are not those that the estimator was fitted on."""
    owner, fitted = type(estimator).__name__, getattr(estimator, "feature_names_in_", None)
    if fitted is not None and table.names is not None and not np.array_equal(fitted, table.names):
        raise ValueError(_describe_mismatch(list(fitted), list(table.names)))
    if table.shape[1] != estimator.n_features_in_:
        expected = estimator.n_features_in_
        raise ValueError(f"X has {table.shape[1]} features, but {owner} is expecting {expected} features as input.")
    if fitted is not None and table.names is None:
        warn(f"X does not have valid feature names, but {owner} was fitted with feature names")
    if fitted is None and table.names is not None:
        warn(f"X has feature names, but {owner} was fitted without feature names")
    if schema := vars(estimator).get("_schema_"):
        _check_labels(schema["labels"], plain_labels(table.labels))
        _check_zones(table, schema)


def _check_labels(fitted: tuple[Any, ...] | None, given: tuple[Any, ...] | None) -> None:
    """Other labels may be meant, as when a window of years moves on. The same ones in another order are not."""
    if fitted is None or given is None or fitted == given:
        return
    if set(fitted) == set(given):
        raise ValueError(_describe_mismatch(list(fitted), list(given)))
    if tuple(range(len(given))) not in (fitted, given):
        label, other = next(pair for pair in zip(given, fitted, strict=True) if pair[0] != pair[1])
        warn(
            f"X has the column {label!r} where the fit had {other!r}, and its columns are taken in their order. "
            "If that is meant, pass X.to_numpy()."
        )


def _check_zones(table: Table, schema: Schema) -> None:
    zones = schema["zones"]
    for index in sorted(table.times.keys() & zones.keys()):
        fitted, given = zones[index], zone_of(table.times[index])
        is_shifted = bool(fitted) != bool(given) and (fitted or given) != "UTC"
        if is_shifted and index not in schema["empty"] and not is_empty(table.column(index)):
            now, then = (f"the time zone {zone}" if zone else "no time zone" for zone in (given, fitted))
            warn(
                f"Column {table.name(index)!r} of X has {now}, but had {then} in fit. Times without one are taken as "
                "UTC. Give them their zone, as with tz_localize, in both or in neither."
            )


def _describe_mismatch(fitted: list[Any], given: list[Any]) -> str:
    """In scikit-learn's words, which its users search for, and with the names of columns that are out of order."""
    unseen, absent = sorted(set(given) - set(fitted)), sorted(set(fitted) - set(given))
    faults = {"Feature names unseen at fit time:": unseen, "Feature names seen at fit time, yet now missing:": absent}
    if not unseen and not absent:
        moved = [f"{name} is where {other} was" for name, other in zip(given, fitted, strict=True) if name != other]
        faults = {"Feature names must be in the same order as they were in fit.": moved}
    lines = ["The feature names should match those that were passed during fit."]
    for heading, names in faults.items():
        if names:
            lines += [heading, *(f"- {name}" for name in names[:5]), *["- ..."] * (len(names) > 5)]
    return "\n".join(lines) + "\n"
