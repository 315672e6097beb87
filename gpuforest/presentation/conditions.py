"""What a split asks of a row, in the column's own terms: level names, dates and flags in place of their codes."""

import datetime
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuforest_kernels.layout import Array

from ..model.forest import Forest
from .wording import printable, shortened, some_of

_SYMBOLS = {"<=": "≤"}


class Condition(NamedTuple):
    name: str
    relation: str = ""  # "<=", ">", "=", "in" or "is"
    values: Sequence[Any] = ()  # one, unless the relation is "in"
    takes_missing: bool = False

    def in_full(self, most_levels: int) -> str:
        return self._join(self.name, self.relation, list(map(printable, self.values[:most_levels])))

    def in_brief(self, width: int) -> str:
        """With a name of at most `width` characters, and half as many again for the values."""
        values = [shortened(printable(value), width) for value in self.values[:width]]
        n_fitting = int(np.cumsum([len(value) + 2 for value in values]).searchsorted(1.5 * width, "right"))
        relation = _SYMBOLS.get(self.relation, self.relation)
        return self._join(shortened(self.name, width), relation, values[: max(n_fitting, 1)])

    def _join(self, name: str, relation: str, values: list[str]) -> str:
        listed = some_of(values, len(values), len(self.values))
        words = name, relation, f"{{{listed}}}" if relation == "in" else listed, "or missing" * self.takes_missing
        return " ".join(filter(None, words))


def column_of(forest: Forest, feature: int) -> tuple[str, Array | None]:
    """Its kind and its levels."""
    return forest.columns[feature] if forest.columns else ("number", None)


def is_missing(name: str) -> Condition:
    return Condition(name, "is", ["missing"])


def among(name: str, levels: Sequence[Any], takes_missing: bool) -> Condition:
    if takes_missing and not len(levels):
        return is_missing(name)
    return Condition(name, "=" if len(levels) == 1 else "in", levels, takes_missing)


def beside(name: str, kind: str, threshold: float, is_above: bool, takes_missing: bool, digits: int) -> Condition:
    """One side of a threshold. An infinite one parts the missing values from the rest."""
    if threshold == math.inf:
        return is_missing(name) if is_above else Condition(name, "is", ["present"])
    if kind == "boolean":
        return among(name, [is_above], takes_missing)
    return Condition(name, ">" if is_above else "<=", [write_value(threshold, kind, digits)], takes_missing)


def write_value(threshold: float, kind: str, digits: int) -> str:
    """Times are seconds, from 1970 if they have a date. A date is rounded down, which moves no date across."""
    if kind == "number":
        n_whole_digits = len(f"{abs(threshold):.0f}")
        digits = max(digits, n_whole_digits + 1) if n_whole_digits < 16 else digits
        return str(float(f"{threshold:.{digits}g}")).removesuffix(".0")
    if kind == "duration":
        return "-" * (threshold < 0) + str(datetime.timedelta(seconds=abs(threshold)))
    seconds, microseconds = divmod(round(threshold * 1e6), 10**6)
    day, time = str(np.datetime64(seconds, "s")).split("T")
    time += f".{microseconds:06}".rstrip("0.")
    return {"date": day, "time": time}.get(kind, f"{day} {time}")
