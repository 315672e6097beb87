"""The report: one HTML page that runs no script and loads nothing. Plots are SVG images inside it."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jinja2
import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from .._version import __version__
from ..data.schema import match_fitted
from ..data.tables import read_table
from . import PICTURE_DEPTH, class_curves, plots
from .cards import COLOURS, MOST_BRANCHES, legend, write_cards
from .confusion import count_confusions
from .dependence import SAMPLED_ROWS, Dependence, measure_dependences
from .markup import bars_table, facts_table
from .outline import outline_tree
from .provenance import OUT_OF_BAG, Scored, labels_of, score_honestly
from .ranking import rank_features
from .scores import compare_scores, name_baseline
from .summary import summarise
from .wording import class_names, counted, printable, shortened

TOP_FEATURES = 15
DEPENDENT_FEATURES = 6
DEPENDENT_CLASSES = 5
PLOT_INCHES = 4.6, 3.2
PANEL_INCHES = 3.5, 2.4
CURVE_INCHES = 3.5, 3.1
# The browser draws the text, in whatever fonts it has. The salt makes equal plots equal bytes.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "gpuforest", "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"]}


class Labelled(NamedTuple):
    name: str  # of the file
    X: Any
    actual: Any  # as in `Scored`
    is_vouched: bool  # to be held out


def write_page(model: Any, title: str, data: Labelled | None) -> tuple[str, Scored | None]:
    """The page, and what it scored. `data` needs a forest or a tree with one output."""
    summary = summarise(model, TOP_FEATURES)
    outline = outline_tree(model, 0, PICTURE_DEPTH, MOST_BRANCHES)
    parts: dict[str, Any] = {
        "title": title,
        "version": __version__,
        "summary": summary,
        "data": data,
        "rankings": [summary.ranking],
    }
    parts |= {"outline": outline, "cards": write_cards(outline), "legend": legend(outline)}
    parts["is_forest"] = hasattr(model, "n_estimators")
    scored = None
    if data is not None:
        table = match_fitted(read_table(data.X), model, model.forest_.columns).with_means(model.forest_.means)
        scored = score_honestly(model, table, data.actual, data.is_vouched)
        parts |= {"n_rows": table.shape[0], "scored": scored} | _score_parts(model, scored)
        if scored.standing == OUT_OF_BAG:
            y = labels_of(model, data.actual)
            parts["rankings"] = [rank_features(model, TOP_FEATURES, data.X, y), summary.ranking]
            parts["curve"] = _image(partial(plots.draw_curve, model.oob_curve(data.X, y)), PLOT_INCHES)
        top = parts["rankings"][0].features[:DEPENDENT_FEATURES]
        parts |= _dependence_parts(model, measure_dependences(model, table, top))
    return _template().render(parts), scored


def _template() -> jinja2.Template:
    loader = jinja2.PackageLoader(__package__, "templates")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    for function in bars_table, counted, facts_table, printable, shortened:
        environment.filters[function.__name__] = function
    return environment.get_template("report.html.jinja")


def _score_parts(model: Any, scored: Scored) -> dict[str, Any]:
    if not len(scored.actual):
        return {}
    actual, predicted = scored.actual, scored.predicted
    parts = {"scores": compare_scores(scored), "baseline": name_baseline(predicted)}
    if classes := class_names(model):
        confusion = count_confusions(actual, predicted.argmax(axis=1), classes[0], scored.weights)
        return parts | {"confusion": confusion} | _curve_parts(scored, classes[0])
    drawings = plots.draw_residuals, plots.draw_residual_counts
    residuals = [_image(partial(draw, actual, predicted), PLOT_INCHES) for draw in drawings]
    return parts | {"residuals": residuals, "n_points": min(len(actual), plots.MOST_POINTS)}


def _colours(shown: list[int], n_classes: int) -> dict[int, str]:
    """A class has the colour that it has in the tree, if there are enough for all."""
    return {place: COLOURS[place if n_classes <= len(COLOURS) else index] for index, place in enumerate(shown)}


def _curve_parts(scored: Scored, names: list[str]) -> dict[str, Any]:
    measured = scored.has_fine_shares and class_curves.measure_curves(scored.actual, scored.predicted, scored.weights)
    if not measured:
        return {}
    colours = _colours([curves.place for curves in measured], len(names))
    by_colour = {colours[curves.place]: curves for curves in measured}
    key = [
        (colour, f"{names[curves.place]}: AUC {curves.auc:.3f}, average precision {curves.average_precision:.3f}")
        for colour, curves in by_colour.items()
    ]
    images = [(plot, _image(partial(plot.draw, by_colour), CURVE_INCHES)) for plot in class_curves.PLOTS]
    return {"class_plots": images, "class_legend": key, "n_classes": len(names)}


def _dependence_parts(model: Any, dependences: list[Dependence]) -> dict[str, Any]:
    """All panels have one scale. They show the second of two classes, or of more those whose shares move most."""
    if not dependences:
        return {}
    names = (class_names(model) or [[""]])[0]
    movement = sum(np.ptp(dependence.means, axis=0) for dependence in dependences)
    shown = [1] if len(names) == 2 else sorted(np.argsort(-movement, kind="stable")[:DEPENDENT_CLASSES])
    colours = _colours(shown, len(names))
    means = np.concatenate([dependence.means[:, shown] for dependence in dependences])
    margin = 0.07 * (np.ptp(means) or abs(means.max()) or 1)
    limits = means.min() - margin, means.max() + margin
    panels = [
        (dependence.name, _image(partial(plots.draw_dependence, dependence, colours, limits), PANEL_INCHES))
        for dependence in dependences
    ]
    key = [(colour, names[place]) for place, colour in colours.items() if model.forest_.classes]
    return {"panels": panels, "panel_legend": key, "n_classes": len(names), "sampled_rows": SAMPLED_ROWS}


def _image(draw: Callable[[Any], Any], inches: tuple[float, float]) -> str:
    """The address of an image that holds itself."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure(inches, layout="constrained")
        content = io.BytesIO()
        draw(figure.subplots())
        figure.savefig(content, format="svg", metadata={"Date": None, "Creator": None, "Type": None, "Format": None})
    return "data:image/svg+xml;base64," + base64.b64encode(content.getvalue()).decode()
