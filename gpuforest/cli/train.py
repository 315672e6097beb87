"""`gpuforest train`: say what was understood of a table, fit a forest to it, and save that."""

import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from ..data.partitions import join_parts, outline
from ..data.tables import Table, read_table
from ..estimators.parameters import read_settings
from ..training.executor import Runner, run_here
from .cells import SAMPLE_CELLS
from .labels import describe_rows, guess_task, labelled_rows, read_amounts, read_classes
from .options import ESTIMATORS, flag, forest_parameters
from .reading import Piece, find_columns, list_files, listed, open_data
from .survey import Column, Mapper, decide_columns, glance, read_columns, read_labelled, tidy_table
from .writing import check_output, show

TOP_FEATURES = 10
_KINDS = {"bool": "boolean", "date": "date", "timestamp": "datetime", "time": "time", "duration": "duration"}


def run(options: Namespace) -> None:
    check_output(options.output, *list_files(options))
    with _connect(options.scheduler) as (mapper, runner):
        model, task, target, table, y = _understand(options, mapper)
        start = time.perf_counter()
        model._fit(read_settings(model, model._splitter), table, y, None, runner)
        seconds = time.perf_counter() - start
    _show_fit(model, task, seconds)
    model.target_name_ = target  # saved as any fitted attribute is, for `evaluate`
    model.save(options.output)
    show("Saved", str(options.output))


@contextmanager
def _connect(scheduler: str | None) -> Iterator[tuple[Mapper, Runner]]:
    """What reads pieces, and what fits."""
    if scheduler is None:
        yield map, run_here
        return
    try:
        from ..dask import cluster
    except ModuleNotFoundError as error:
        raise RuntimeError(str(error)) from error
    with cluster.connect(scheduler) as client:
        yield partial(cluster.map_on, client), partial(cluster.run_on, client)


def _understand(options: Namespace, mapper: Mapper) -> tuple[Any, str, str, Table, Any]:
    """The model to fit, its task, the target's name, X and y."""
    pieces = open_data(options, may_hold=options.scheduler is None)
    wanted = [options.target], options.drop, options.categorical
    (target,), dropped, marked = (find_columns(pieces[0].head, names) for names in wanted)
    names = [name for name in pieces[0].head.column_names if name != target and name not in dropped]
    if pieces[0].head.num_rows:  # it is in memory, so it stays here, and is tidied once
        pieces, mapper = [pieces[0]._replace(head=tidy_table(pieces[0].read([target, *names]), options))], map

    own_labels, tallies = zip(*mapper(partial(glance, target, names, options), pieces), strict=True)
    labels, lengths = pa.concat_arrays(own_labels), [len(own) - own.null_count for own in own_labels]
    del own_labels
    labelled_rows(target, labels)
    task = options.task or ("classification" if target in marked else guess_task(target, labels, options))
    y = _read_classes(labels, options) if task == "classification" else read_amounts(target, labels, options)

    by_name = dict(zip(names, np.sum(tallies, axis=0), strict=True))
    columns = decide_columns(pieces, target, by_name, marked, options, mapper)
    sample = read_columns(pieces[0].first(SAMPLE_CELLS), columns, options)
    table = _as_table(pieces, lengths, sample, partial(read_labelled, target=target, columns=columns, options=options))
    model = _build(task, [name for name, column in columns.items() if column.n_levels is not None], options)

    show("Data", describe_rows(labels))
    _show_columns(sample, columns)
    show("Task", f"{task} of {target!r}, {_describe_labels(y, task)}" + ("" if options.task else " (see --task)"))
    return model, task, target, table, y


def _read_classes(labels: pa.Array, options: Namespace) -> pa.DictionaryArray:
    """Only the distinct labels are spelled out, and a row keeps its place among them, in as few bytes as will do."""
    coded = labels.drop_null().dictionary_encode()
    places = coded.indices.to_numpy().astype(np.min_scalar_type(-len(coded.dictionary)))
    return pa.DictionaryArray.from_arrays(places, read_classes(coded.dictionary, options))


def _as_table(pieces: list[Piece], lengths: list[int], sample: pa.Table, read: partial[pa.Table]) -> Table:
    if pieces[0].head.num_rows:
        return read_table(read(pieces[0]))
    form = outline(sample)
    return join_parts((partial(read, piece) for piece in pieces), [form._replace(n_rows=own) for own in lengths])


def _build(task: str, categorical: list[str], options: Namespace) -> Any:
    model, given = ESTIMATORS[options.estimator][task](), forest_parameters(options)
    if foreign := sorted(given.keys() - model.get_params().keys()):
        raise ValueError(f"{flag(foreign[0])} does not apply to {task}. Leave it out, or pass --task.")
    defaults = {"oob_score": given.get("bootstrap", model.bootstrap), "categorical_features": categorical or None}
    return model.set_params(**defaults | given)


def _show_columns(sample: pa.Table, columns: dict[str, Column]) -> None:
    width = max(map(len, columns))
    for index, (name, column) in enumerate(columns.items()):
        kind = next((kind for start, kind in _KINDS.items() if str(sample[name].type).startswith(start)), "number")
        if column.n_levels is not None:
            kind = f"category of {column.n_levels:,} levels".replace(" 1 levels", " 1 level")
        missing = f", {column.n_missing:,} missing" if column.n_missing else ""
        show("" if index else "Columns", f"{name:{width}}  {kind}{missing}")


def _describe_labels(y: Any, task: str) -> str:
    if task == "regression":
        return f"from {y.min():g} to {y.max():g}"
    classes = sorted(set(y.dictionary.to_pylist()))
    return f"{len(classes):,} classes: {listed(classes)}"


def _show_fit(model: Any, task: str, seconds: float) -> None:
    show("Device", f"{model.device_}, because {model.device_reason_}")
    show("Fit", f"{model.n_estimators:,} trees in {seconds:.2f} s")
    if model.oob_score:
        metric = getattr(model, "_oob_metric_", "accuracy" if task == "classification" else "R2")
        show("Out of bag", f"{metric} {model.oob_score_:.4f}")
    importances = model.feature_importances_
    for place, index in enumerate(np.argsort(-importances, kind="stable")[:TOP_FEATURES]):
        show("" if place else "Importance", f"{importances[index]:.3f}  {model.feature_names_in_[index]}")
