"""`gpuforest predict`: a row of output for each row of a table, in its order."""

import itertools
import tempfile
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.base import is_classifier

from ..io.model_file import load
from .features import FeatureReader, feature_names
from .memory import missing_words, spelled_classes
from .names import find_columns
from .options import QUANTILE_FOREST
from .reading import Piece, Source, list_files, open_data
from .writing import PREDICTED, check_table_output, write_table


def open_model(options: Namespace) -> Any:
    """To run on this machine's devices, whichever it was trained on."""
    model = load(options.model)
    refuse_id3(model)
    return model.set_params(device=options.device, n_jobs=options.n_jobs)


def refuse_id3(model: Any) -> None:
    if not hasattr(model, "forest_"):
        raise ValueError("The command line reads no table for an ID3 model. Use Python, or `report` without a table.")


def open_for(model: Any, options: Namespace, also: Sequence[str] = ()) -> Source:
    """The data, with the model's columns and perhaps `also` others."""
    source = open_data(options, [*feature_names(model), *also], missing_words(model))
    for what in source.left_out:
        warnings.warn(f"Left out {what}.", stacklevel=1)
    return source


def run(options: Namespace) -> None:
    model = open_model(options)
    if options.output:
        unkept = [name for name in feature_names(model) if name not in options.keep]
        check_table_output(options.output, unkept, *list_files(options), options.model)
    if options.proba and not is_classifier(model):
        raise ValueError(f"--proba needs a classifier, and {options.model} holds a {type(model).__name__}.")
    quantiles = _choose_quantiles(model, options)
    source = open_for(model, options, options.keep)
    kept = list(dict.fromkeys(find_columns(source.head, options.keep)))
    reader = FeatureReader(source, model)

    def answer(piece: Piece) -> pa.Table:
        predicted = _predict(model, reader.read(piece), options.proba, quantiles)
        if clash := [name for name in kept if name in predicted]:
            raise ValueError(f"--keep {clash[0]!r} has the name of a column that is written. Rename it in the file.")
        copied = dict(zip(kept, piece.read(kept).columns, strict=True)) if kept else {}
        return pa.table(copied | predicted)

    tables = map(answer, source.pieces)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        table = next(tables) if len(source.pieces) == 1 else _spool(tables, Path(folder, "predictions.arrow"))
        reader.warn()
        write_table(table, options.output, n_copied=len(kept))


def _choose_quantiles(model: Any, options: Namespace) -> list[float]:
    """Those that get a column each. None do for a single default, which is the `prediction`."""
    if options.quantiles and not hasattr(model, "default_quantiles"):
        raise ValueError(
            f"--quantiles needs a quantile forest, and {options.model} holds a {type(model).__name__}. "
            f"Train one with --estimator {QUANTILE_FOREST}."
        )
    defaults = np.ravel(getattr(model, "default_quantiles", ())).tolist()
    return list(dict.fromkeys(options.quantiles or (defaults if len(defaults) > 1 else [])))


def _predict(model: Any, X: pa.Table, with_shares: bool, quantiles: list[float]) -> dict[str, Any]:
    if quantiles:
        values = model.predict(X, quantiles).reshape(X.num_rows, -1)
        return {f"quantile_{level:g}": column for level, column in zip(quantiles, values.T, strict=True)}
    if not is_classifier(model):
        return {PREDICTED: model.predict(X)}
    labels = spelled_classes(model)
    if not with_shares:
        places = pc.index_in(pa.array(model.predict(X)), pa.array(model.classes_))
        return {PREDICTED: pa.array(labels).take(places)}
    shares = model.predict_proba(X)
    columns = {f"probability_{label}": column for label, column in zip(labels, shares.T, strict=True)}
    return {PREDICTED: pa.array(labels).take(shares.argmax(axis=1))} | columns


def _spool(tables: Iterator[pa.Table], path: Path) -> pa.Table:
    """The tables as one that lies in a file. So they take no memory, and a late error leaves no partial output."""
    first = next(tables)
    with pa.ipc.new_file(str(path), first.schema) as file:
        for table in itertools.chain([first], tables):
            file.write_table(table)
    return pa.ipc.open_file(pa.memory_map(str(path))).read_all()
