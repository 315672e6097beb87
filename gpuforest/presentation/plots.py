"""The plots other than a tree. Each draws into the given axes, or into a new figure."""

from typing import Any

import numpy as np

from gpuforest_kernels.layout import Array

from .canvas import FAINT_INK, INK, Axes, keep_literal, new_axes, style
from .cards import COLOURS
from .conditions import write_value
from .dependence import Dependence
from .ranking import Ranking, write_importances
from .wording import LABEL_WIDTH, NAME_WIDTH, counted, number, shortened

MOST_POINTS = 2000  # in a scatter plot. More would hide one another
BAR_INCHES = 0.26
WEEK = 7 * 24 * 3600


def draw_importances(ranking: Ranking, ax: Axes | None) -> Axes:
    n_shown = len(ranking.names)
    errors = ranking.standard_errors
    places = np.arange(n_shown)
    ax = ax or new_axes(6.4, 0.8 + BAR_INCHES * max(n_shown, 3))
    ax.barh(places, ranking.importances, 0.7, xerr=errors, color=COLOURS[0], error_kw={"ecolor": INK, "lw": 1})
    ends = (ranking.importances + (0 if errors is None else np.nan_to_num(errors))).clip(0)
    for place, end, value in zip(places, ends, write_importances(ranking), strict=True):
        ax.annotate(value, (end, place), (4, 0), textcoords="offset points", va="center", size=8, color=FAINT_INK)
    style(ax, "x")
    ax.set_yticks(places, [shortened(name, NAME_WIDTH) for name in ranking.names])
    keep_literal(ax.get_yticklabels())
    ax.tick_params(axis="y", length=0)
    ax.margins(x=0.12)
    ax.set_ylim(n_shown - 0.4, -0.6)
    ax.set_xlabel(ranking.measure + ("" if errors is None else ", ± 1 standard error"))
    if n_shown < ranking.n_features:
        ax.set_ylabel(f"Top {n_shown} of {ranking.n_features:,}", color=FAINT_INK)
    return ax


def draw_curve(curve: Any, ax: Axes | None) -> Axes:
    """`curve` is a result of `oob_curve`."""
    ax = ax or new_axes(6.4, 3.6)
    n_trees, last = curve.n_trees[-1], curve.errors[-1]
    ax.axhline(last, color=FAINT_INK, linewidth=0.8, linestyle="--")
    ax.plot(curve.n_trees, curve.errors, color=COLOURS[0], marker="o", markersize=4, markevery=[-1])
    notes = [f"{number(last)} with {counted(n_trees, 'tree')}"]
    if np.isfinite([curve.strength, curve.correlation]).all():
        notes.append(f"strength {curve.strength:.2f}, correlation {curve.correlation:.2f}")
    ax.set_title("; ".join(notes), loc="right", size=9, color=FAINT_INK)
    style(ax, "y")
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="Trees, scored out of bag", ylabel=curve.metric.capitalize(), xlim=(0, None))
    return ax


def draw_residuals(actual: Array, predicted: Array, ax: Axes) -> None:
    rows = np.random.default_rng(0).permutation(len(actual))[:MOST_POINTS]
    ax.axhline(0, color=INK, linewidth=0.8)
    opacity = np.clip(300 / len(rows), 0.3, 0.8)
    ax.scatter(predicted[rows], (actual - predicted)[rows], 9, COLOURS[0], alpha=opacity, linewidths=0)
    style(ax, "both")
    ax.locator_params(nbins=5)
    ax.set(xlabel="Predicted", ylabel="Actual minus predicted")


def draw_residual_counts(actual: Array, predicted: Array, ax: Axes) -> None:
    ax.hist(actual - predicted, min(int(len(actual) ** 0.5) + 1, 50), color=COLOURS[0])
    ax.axvline(0, color=INK, linewidth=0.8)
    style(ax, "y")
    ax.locator_params(nbins=5)
    ax.set(xlabel="Actual minus predicted", ylabel="Rows")


def draw_dependence(dependence: Dependence, colours: dict[int, str], limits: tuple[float, float], ax: Axes) -> None:
    """`colours` has those of the chosen columns of the means. Levels go down the side, where their names have room."""
    if dependence.labels is None:
        for column, colour in colours.items():
            ax.plot(dependence.grid, dependence.means[:, column], color=colour, marker="o", markersize=2.5)
        style(ax, "y")
        ax.set_ylim(limits)
        ax.locator_params(nbins=4)
        if dependence.kind != "number":
            _mark_times(dependence.grid[0], dependence.grid[-1], dependence.kind, ax)
        return
    places = np.arange(len(dependence.grid))
    for column, colour in colours.items():
        ax.plot(dependence.means[:, column], places, "o", color=colour, markersize=6)
    style(ax, "both")
    ax.set_yticks(places, [shortened(label, LABEL_WIDTH) for label in dependence.labels])
    keep_literal(ax.get_yticklabels())
    ax.set(xlim=limits, ylim=(len(places) - 0.5, -0.5))
    ax.locator_params(axis="x", nbins=3)


def _mark_times(first: float, last: float, kind: str, ax: Axes) -> None:
    ticks = np.unique(np.linspace(first, last, 3).round())
    kind = "date" if kind == "datetime" and last - first > WEEK else kind
    ax.set_xticks(ticks, [write_value(tick, kind, 0).replace(" ", "\n", kind == "datetime") for tick in ticks])
