"""`gpuforest train`: understand a table, fit a forest to it, and save that."""

import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gpuforest_kernels.layout import Array

from ..data.partitions import join_parts, outline
from ..data.tables import Table, read_table
from ..estimators.parameters import read_settings
from ..training.executor import Runner, run_here
from . import account
from .labels import Labels, read_labels, read_weights, refuse_type
from .memory import remember
from .names import find_columns
from .options import ESTIMATORS, QUANTILE_FOREST, flag, forest_parameters
from .reading import Source, list_files, open_data
from .survey import Column, Mapper, decide_column, find_clues, read_for_training, survey
from .values.cells import SAMPLE_CELLS, is_text
from .values.kinds import Clues
from .writing import check_model_output, show


class Data(NamedTuple):
    """All that is known before the fit."""

    source: Source
    target: str
    labels: Labels
    weights: Array | None
    columns: dict[str, Column]


def run(options: Namespace) -> None:
    check_model_output(options.output, *list_files(options))
    if options.estimator == QUANTILE_FOREST and (options.scheduler or options.task == "classification"):
        raise ValueError("A quantile forest is for regression on one machine. Leave out --task and --scheduler.")
    with _connect(options.scheduler) as (mapper, runner):
        data = _understand(options, mapper)
        model = _build(data, options)
        seconds = _fit(model, data, options, runner)
    model.target_name_ = data.target  # saved as any fitted attribute is, for `evaluate`
    columns = data.columns | {data.target: data.labels.column}
    remember(model, columns, data.labels.spellings, data.source.conventions, options.missing)
    account.show_fit(model, data.labels, data.weights, seconds)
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


def _understand(options: Namespace, mapper: Mapper) -> Data:
    source = open_data(options, [options.target], may_hold=options.scheduler is None)
    if source.pieces[0].is_held:  # it is in memory, so it stays here
        mapper = map
    (target,) = find_columns(source.head, [options.target])
    weight = find_columns(source.head, [options.weight])[0] if options.weight else None
    dropped = find_columns(source.head, options.drop)
    marked = find_columns(source.head, options.categorical)
    if weight == target:
        raise ValueError(f"Column {target!r} cannot be both --target and --weight.")
    index = [name for name in source.index_names if name not in (target, weight, *marked, *dropped)]
    source.left_out.extend(f"the first column, an index without a name ({name!r})" for name in index)

    clues = find_clues(source, but=marked)
    task = "regression" if options.estimator == QUANTILE_FOREST else options.task
    labels = read_labels(source, target, task or ("classification" if target in marked else None), clues, mapper)
    weights = read_weights(source, weight, labels.has_label, clues, mapper) if weight else None
    source = _mark_labelled(source, labels.has_label)
    excluded = {target, weight, *dropped, *index}
    names = [name for name in source.head.column_names if name not in excluded]
    source = source.tidied(names)
    return Data(source, target, labels, weights, _decide_columns(source, names, marked, clues, mapper))


def _mark_labelled(source: Source, has_label: np.ndarray) -> Source:
    if has_label.all():
        return source
    masks = np.split(has_label, np.cumsum([len(piece.rows) for piece in source.pieces[:-1]], dtype=np.int64))
    pieces = [piece._replace(has_label=pa.array(mask)) for piece, mask in zip(source.pieces, masks, strict=True)]
    return source._replace(pieces=pieces)


def _decide_columns(
    source: Source, names: list[str], marked: list[str], clues: Clues, mapper: Mapper
) -> dict[str, Column]:
    """Those that have values."""
    columns = {}
    for name, tally in survey(source, names, marked, mapper).items():
        if not tally.n_values:
            source.left_out.append(f"column {name!r}, which has no values")
            continue
        refuse_type(name, source.head[name].type)
        kind = None if not is_text(source.head[name]) else "category" if name in marked else ""
        columns[name] = decide_column(name, tally, kind, clues)
    if not columns:
        raise ValueError("No column is left to learn from, beside the target.")
    return columns


def _build(data: Data, options: Namespace) -> Any:
    task = data.labels.task
    model = ESTIMATORS[options.estimator][task]()
    given = forest_parameters(options)
    if foreign := sorted(given.keys() - model.get_params().keys()):
        if foreign[0] == "default_quantiles":
            raise ValueError(f"{flag(foreign[0])} needs --estimator {QUANTILE_FOREST}.")
        raise ValueError(f"{flag(foreign[0])} does not apply to {task}. Leave it out, or pass --task.")
    if isinstance(weights := given.get("class_weight"), dict):  # by value, or as the file spells them
        classes = {
            data.labels.spellings.get(label, str(label)): label for label in data.labels.y.dictionary.to_pylist()
        }
        given["class_weight"] = {classes.get(str(label), label): weight for label, weight in weights.items()}
    categorical = [name for name, column in data.columns.items() if column.n_levels is not None]
    defaults = {"oob_score": given.get("bootstrap", model.bootstrap), "categorical_features": categorical or None}
    return model.set_params(**defaults | given)


def _fit(model: Any, data: Data, options: Namespace, runner: Runner) -> float:
    """Say what was understood, fit, and return the seconds that the fit took."""
    pieces = data.source.pieces
    read = partial(read_for_training, columns=data.columns, conventions=data.source.conventions)
    is_whole = pieces[0].is_held or options.estimator == QUANTILE_FOREST
    X = pa.concat_tables(map(read, pieces)) if is_whole else read(pieces[0].first(SAMPLE_CELLS))
    account.show_data(data.source.left_out, data.labels, X.schema, data.columns)
    account.show_task(data.target, data.labels, options)
    table = read_table(X) if is_whole else _in_parts(data.source, X, read)
    start = time.perf_counter()
    model._fit(read_settings(model, model._splitter), table, data.labels.y, data.weights, runner)
    return time.perf_counter() - start


def _in_parts(source: Source, sample: pa.Table, read: partial[pa.Table]) -> Table:
    form = outline(sample)
    lengths = (len(piece.rows) if piece.has_label is None else piece.has_label.true_count for piece in source.pieces)
    parts = (partial(read, piece) for piece in source.pieces)
    return join_parts(parts, [form._replace(n_rows=length) for length in lengths])
