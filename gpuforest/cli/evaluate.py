"""`gpuforest evaluate`: score a model on the rows of a table that have a label."""

import warnings
from argparse import Namespace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier

from ..prediction.dispatch import read_rows
from ..presentation.provenance import OUT_OF_BAG, Scored, Standing, score_honestly
from ..presentation.scores import compare_scores, name_baseline
from ..presentation.summary import predicts_quantiles
from .features import EXAMPLES, FeatureReader, decide_known, feature_names, match
from .labels import as_amounts, describe_rows, labelled_rows
from .names import find_columns, listed
from .predict import open_for, open_model
from .reading import Source
from .survey import read_column
from .values.cells import as_mask, tidy
from .values.kinds import Clues
from .writing import show

_AS_GIVEN = Standing("As given", "", "assumed")


class LabelledRows(NamedTuple):
    target: str
    has_label: np.ndarray  # for each row of the file
    X: pa.Table
    actual: np.ndarray  # amounts, or places among the classes with -1 for any other label


def run(options: Namespace) -> None:
    model = open_model(options)
    rows = read_labelled(model, options)
    show("Data", describe_rows(rows.has_label))
    show("Target", rows.target)
    scored = _score_out_of_bag(model, rows) or Scored(_AS_GIVEN, rows.actual, _predict(model, rows.X))
    if scored.standing == OUT_OF_BAG:
        show("Scores", "Out of bag: this is the training file, so each row is left to the trees that never drew it")
    for name, score in compare_scores(scored).items():
        show(name, f"{score.model}, against {score.baseline} for {name_baseline(scored.predicted)}")


def _predict(model: Any, X: pa.Table, **how: Any) -> np.ndarray:
    """Shares of classes, or amounts. A forest of several quantiles is judged by its median."""
    if is_classifier(model):
        return model.predict_proba(X)
    has_many_quantiles = np.size(getattr(model, "default_quantiles", 0.5)) > 1
    return model.predict(X, 0.5, **how) if has_many_quantiles else model.predict(X, **how)


def _score_out_of_bag(model: Any, rows: LabelledRows) -> Scored | None:
    """None unless these are the training rows of a forest that left some out."""
    if len(rows.actual) != model._history_["n_given"]:
        return None
    scored = score_honestly(model, read_rows(model, rows.X), rows.actual, True)
    if not len(scored.actual):
        raise ValueError(scored.standing.reason)
    if scored.standing != OUT_OF_BAG:
        warnings.warn(
            "This may be the training file, since it has exactly as many rows. If so, these scores are too good. "
            "Scores out of bag need a forest with the bootstrap, and its rows unchanged and in order.",
            stacklevel=1,
        )
        return None
    if not predicts_quantiles(model):
        return scored
    kept = model._history_["kept"]
    quantiles = _predict(model, rows.X, oob_score=True)[slice(None) if kept is None else kept]
    return scored._replace(predicted=quantiles[~np.isnan(quantiles)])


def read_labelled(model: Any, options: Namespace) -> LabelledRows:
    trained = getattr(model, "target_name_", None)
    name = options.target or trained
    source = open_for(model, options, [str(name)] if name else [])
    table = pa.concat_tables(piece.read() for piece in source.pieces)
    source = source._replace(pieces=[source.pieces[0]._replace(rows=range(table.num_rows), head=table)])
    target = find_columns(table, [str(name)])[0] if name else _find_target(source, model)
    reader = FeatureReader(source, model)
    if is_classifier(model):
        has_label, actual = _class_places(target, table[target], model.classes_, reader.clues)
    else:
        column = decide_known(source, model, {target: (trained or target, "number")}, reader.clues)[target]
        amounts = read_column(target, tidy(table[target], source.conventions), column, source.conventions)
        has_label = labelled_rows(target, as_mask(amounts.is_valid()))
        actual = as_amounts(target, amounts)
    X = reader.read(source.pieces[0]).filter(has_label)
    reader.warn()
    return LabelledRows(target, has_label, X, actual)


def _find_target(source: Source, model: Any) -> str:
    table = source.head
    taken = {*find_columns(table, feature_names(model)), *source.index_names}
    others = [name for name in table.column_names if name not in taken]
    others = [name for name in others if tidy(table[name], source.conventions).null_count < len(table)]
    if not others:
        raise ValueError("The file has only the model's features, and no labels to compare with.")
    if len(others) > 1:
        raise ValueError(f"Pass --target with the column that has the labels: one of {listed(others)}.")
    return others[0]


def _class_places(
    name: str, labels: pa.ChunkedArray, classes: np.ndarray, clues: Clues
) -> tuple[np.ndarray, np.ndarray]:
    """Which rows have a label, and for those its place among the classes, or -1."""
    matches = match(name, labels, classes, clues)
    has_label = labelled_rows(name, as_mask(matches.places.is_valid()) | matches.is_unseen)
    places = matches.places.fill_null(-1).to_numpy().astype(np.int64)[has_label]
    if matches.unseen:
        news = f"Column {name!r} has labels that the model does not know, such as {listed(matches.unseen[:EXAMPLES])}"
        if (places < 0).all():
            raise ValueError(f"{news}, and none of its own: {listed(classes.tolist())}. Check --target.")
        warnings.warn(f"{news}, in {(places < 0).sum():,} of {len(places):,} rows. They count as wrong.", stacklevel=1)
    return has_label, places
