"""`describe()`: a model on one screen."""

import inspect
from collections import Counter
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuforest_kernels.layout import Array

from ..model.statistics import ancestry
from ..model.training_record import is_mixed
from .conditions import column_of
from .markup import bars_table, facts_table
from .ranking import Ranking, bar_lengths, rank_features, write_importances
from .wording import LABEL_WIDTH, NAME_WIDTH, class_names, counted, headed, printable, shortened, some_of

TOP_FEATURES, MOST_CLASSES = 10, 6
BAR_WIDTH = 20  # characters
_TOLD_ELSEWHERE = "categorical_features", "device", "oob_score"


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """It shows as text in a terminal, and as HTML in a notebook."""

    title: str
    facts: dict[str, str]
    ranking: Ranking

    def __repr__(self) -> str:
        lines = [self.title, *(headed(heading, text) for heading, text in self.facts.items())]
        lines.append(headed("Importance", self._caption()))
        ranking = self.ranking
        for name, value, length in zip(ranking.names, write_importances(ranking), bar_lengths(ranking), strict=True):
            lines.append(
                headed("", f"{value} {'#' * round(length * BAR_WIDTH):{BAR_WIDTH}} {shortened(name, NAME_WIDTH)}")
            )
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        facts = f"<p><strong>{escape(self.title)}</strong></p>{facts_table(self.facts)}"
        return f"<div>{facts}<p><strong>Importance</strong>: {self._caption()}</p>{bars_table(self.ranking)}</div>"

    def _caption(self) -> str:
        n_shown, n_features = len(self.ranking.names), self.ranking.n_features
        return self.ranking.measure.lower() + (f", top {n_shown} of {n_features:,}" if n_shown < n_features else "")


def summarise(model: Any, top: int = TOP_FEATURES) -> Summary:
    check_is_fitted(model)
    facts = {"Task": _task(model), "Data": _data(model), "Device": _device(model), "Trees": _trees(model)}
    facts |= {"Settings": _settings(model), "Out of bag": _out_of_bag(model)}
    if predicts_quantiles(model):
        facts["Mean"] = "importances, pictures, and a report's scores and plots describe the mean, not the quantiles"
    return Summary(type(model).__name__, facts, rank_features(model, top))


def _task(model: Any) -> str:
    classes, n_outputs = class_names(model), getattr(model, "n_outputs_", 1)
    task = "classification" if classes else "regression"
    if predicts_quantiles(model):
        task = f"quantile regression at {shortened(printable(model.default_quantiles), NAME_WIDTH)}"
    if hasattr(model, "target_name_"):
        task += f" of '{shortened(printable(model.target_name_), NAME_WIDTH)}'"
    if n_outputs > 1:
        counts = f", of {some_of([f'{len(names):,}' for names in classes], MOST_CLASSES)} classes" if classes else ""
        return f"{task}, {n_outputs:,} outputs{counts}"
    if not classes:
        return task
    labels = some_of([shortened(name, LABEL_WIDTH) for name in classes[0]], MOST_CLASSES)
    return f"{task}, {counted(len(classes[0]), 'class', 'classes')}: {labels}"


def _data(model: Any) -> str:
    if hasattr(model, "forest_"):
        kinds = [column_of(model.forest_, feature)[0] for feature in range(model.n_features_in_)]
        rows = counted(model._history_["n_rows"], "row") + ("" if model._history_["kept"] is None else " with weight")
        if is_mixed(model._history_):
            rows += f" in the last of {counted(len(model._history_['origins']), 'table')}"
    else:
        kinds, rows = model.kinds_, f"rows of total weight {model.counts_[0].sum():,.10g}"
    tally = (counted(n, kind, "categories" * (kind == "category")) for kind, n in Counter(kinds).most_common())
    return f"{rows}, {counted(len(kinds), 'column')}: {', '.join(tally)}"


def _device(model: Any) -> str:
    if not hasattr(model, "device_"):
        return "fitted on cpu"
    return printable(f"fitted on {model.device_}, because {model.device_reason_}")


def _trees(model: Any) -> str:
    if hasattr(model, "forest_"):
        forest = model.forest_
        leaves = (np.diff(forest.trees.node_starts) + 1) // 2
        depths = np.array([ancestry(forest, tree)[1].max() for tree in range(forest.n_trees)])
    else:
        leaves = np.array([np.count_nonzero(model.nodes_["n_children"] == 0)])
        depths = model.nodes_["depth"].max(keepdims=True)
    return (
        f"{len(leaves):,}, with {_span(leaves)} {'leaf' if leaves.max() == 1 else 'leaves'} and depth {_span(depths)}"
    )


def _span(counts: Array) -> str:
    return " to ".join(f"{count:,}" for count in sorted({counts.min(), counts.max()}))


def _settings(model: Any) -> str:
    """Those that differ from the defaults."""
    changed = []
    for name, parameter in inspect.signature(type(model)).parameters.items():
        value = " ".join(repr(getattr(model, name, parameter.default)).split())
        if value != repr(parameter.default) and name not in _TOLD_ELSEWHERE:
            changed.append(f"{name}={shortened(printable(value), NAME_WIDTH)}")
    return ", ".join(changed) or "the defaults"


def _out_of_bag(model: Any) -> str:
    if hasattr(model, "_history_") and is_mixed(model._history_):
        return "no score, since the trees were grown on different data"
    if not has_bags(model):
        return "no score, since no row was left out of a tree"
    if not hasattr(model, "oob_score_"):
        return "not scored in the fit, which needs oob_score=True"
    if np.isnan(model.oob_score_):
        return "no score, since too few rows of some kind were out of bag"
    metric = printable(getattr(model, "_oob_metric_", "accuracy" if hasattr(model, "classes_") else "R2"))
    return f"{metric} {model.oob_score_:.4f}"


def predicts_quantiles(model: Any) -> bool:
    return not isinstance(getattr(model, "default_quantiles", "mean"), str)


def has_bags(model: Any) -> bool:
    """As it was fitted, whatever `bootstrap` has been set to since."""
    return hasattr(model, "_history_") and model._history_["n_draws"] > 0 and not is_mixed(model._history_)
