"""`gpuforest predict`: a row of output for each row of a table, in its order."""

import itertools
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier

from ..io.model_file import load
from .features import FeatureReader
from .reading import Piece, list_files, open_data
from .writing import check_output, write_table


def open_model(options: Namespace) -> Any:
    """To run on this machine's devices, whichever it was trained on."""
    model = load(options.model)
    if np.size(quantiles := getattr(model, "default_quantiles", 0.5)) > 1:
        raise ValueError(
            f"This model predicts the quantiles {quantiles}, and the command line takes one. "
            "Use Python, or save it with one as default_quantiles."
        )
    refuse_id3(model)
    return model.set_params(device=options.device, n_jobs=options.n_jobs)


def refuse_id3(model: Any) -> None:
    if not hasattr(model, "forest_"):
        raise ValueError("The command line reads no table for an ID3 model. Use Python, or `report` without a table.")


def run(options: Namespace) -> None:
    if options.output:
        check_output(options.output, *list_files(options), options.model)
    model = open_model(options)
    if options.proba and not is_classifier(model):
        raise ValueError(f"--proba needs a classifier, and {options.model} holds a {type(model).__name__}.")
    pieces = open_data(options)
    reader = FeatureReader(pieces[0].head, model, options)
    tables = (_predict(model, _read(piece, reader), options.proba) for piece in pieces)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        table = next(tables) if len(pieces) == 1 else _spool(tables, Path(folder, "predictions.arrow"))
        reader.warn()
        write_table(table, options.output)


def _read(piece: Piece, reader: FeatureReader) -> pa.Table:
    with piece.naming_rows():
        return reader.read(piece.read(reader.spellings))


def _predict(model: Any, X: pa.Table, with_shares: bool) -> pa.Table:
    if not with_shares:
        return pa.table({"prediction": model.predict(X)})
    shares = model.predict_proba(X)
    columns = {f"probability_{label}": own for label, own in zip(model.classes_, shares.T, strict=True)}
    return pa.table({"prediction": model.classes_[shares.argmax(axis=1)]} | columns)


def _spool(tables: Iterator[pa.Table], path: Path) -> pa.Table:
    """The tables as one that lies in a file. So they take no memory, and a late error leaves no partial output."""
    first = next(tables)
    with pa.ipc.new_file(str(path), first.schema) as file:
        for table in itertools.chain([first], tables):
            file.write_table(table)
    return pa.ipc.open_file(pa.memory_map(str(path))).read_all()
