"""X, in whatever form it came, as a table that hands out blocks of floats. Numbers are never converted whole."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import narwhals as nw
import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_array

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.layout import Array

from ..model.level_means import Means, count_means, features_of_means, folds_of, look_up
from ..runtime.devices import HOST, adopt, gpu_holding, reach_gpu, send
from .columns import Column, as_floats, as_matrix, read_all_series, read_array
from .times import TIME_KINDS

EVERY = slice(None)
# A table goes to a GPU whole, which spares a second upload, if it takes at most this share of the free memory.
WHOLE_SHARE = 0.25

Columns = tuple[tuple[str, Array | None], ...]  # see `Forest.columns`


class Sparse:
    """A sparse matrix, in whichever format suits the block that is asked for. Only that block is made dense."""

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix

    @cached_property
    def by_row(self) -> Any:
        return self.matrix.tocsr()

    @cached_property
    def by_column(self) -> Any:
        return self.matrix.tocsc()

    def __getitem__(self, key: tuple[slice, slice]) -> Any:
        return self.by_row if key[1] == EVERY else self.by_column[key]


@dataclass(frozen=True)
class Table:
    """If it has categories, it has no blocks until they have been coded."""

    values: Any  # a 2-D array, a Sparse, or a list of columns
    shape: tuple[int, int]  # rows, and features: its columns, then their `means`
    dtype: type  # of its blocks: float32 if that loses nothing, and otherwise float64
    names: Array | None = None  # of its columns, if they are strings
    gpu: int | None = None  # where X lives, if not on the host
    kept: Array | range | None = None  # the rows of `values` that belong to the table, if not all do
    backend: Backend = HOST  # whose arrays the blocks are
    kinds: tuple[str, ...] = ()  # of its columns as they came, or () if all are plain numbers
    columns: Columns = ()  # as the trees know them
    coded: dict[int, Array] = field(default_factory=dict)  # columns that stand in for those of 2-D `values`
    means: Means = field(default_factory=dict)
    first_row: int | None = None  # if these are training rows with weight: the first one's number among those
    labels: list[Any] | None = None  # of a frame's columns, if they are not strings
    times: dict[int, Any] = field(default_factory=dict)  # the columns that are seconds in `values`, as they came

    @property
    def n_columns(self) -> int:
        return self.shape[1] - count_means(self.means)

    @property
    def all_kinds(self) -> tuple[str, ...]:
        return self.kinds or ("number",) * self.n_columns

    def with_means(self, means: Means, first_row: int | None = None) -> Self:
        shape = self.shape[0], self.n_columns + count_means(means)
        return replace(self, shape=shape, means=means, first_row=first_row)

    def name(self, index: int) -> str | int:
        return (self.labels[index] if self.labels else index) if self.names is None else self.names[index]

    def column(self, index: int) -> Any:
        """One whole column as it came. That of a matrix comes on the host."""
        if isinstance(self.values, list):
            return self.values[index]
        if isinstance(self.values, Sparse):
            return self.values[:, index : index + 1].toarray()[:, 0]
        return HOST.upload(self.values[:, index])

    def with_coded(self, coded: dict[int, Array]) -> Self:
        """The table with other numbers in some of its columns."""
        if not isinstance(self.values, list):
            return replace(self, coded=coded, dtype=_block_dtype(list(coded.values()), self.dtype))
        values = [coded.get(index, column) for index, column in enumerate(self.values)]
        return replace(self, values=values, dtype=_block_dtype(values))

    def block(self, rows: slice, features: slice = EVERY) -> Array:
        """Part of the table, with NaN for missing values. It may share the input's memory."""
        if not self.means:
            return self._read_columns(rows, features)
        chosen, numbers = range(self.shape[1])[features], range(self.shape[0])[rows]
        block = self.backend.xp.empty((len(chosen), len(numbers)), self.dtype)
        if columns := range(chosen.start, min(chosen.stop, self.n_columns)):
            block[: len(columns)] = self._read_columns(rows, slice(columns.start, columns.stop)).T
        folds = folds_of(numbers, self.first_row, self.backend.xp)
        for column, derived in features_of_means(self.means, self.n_columns).items():
            if column in chosen or any(feature in chosen for feature in derived):
                codes = self._read_columns(rows, slice(column, column + 1))[:, 0]
                values = look_up(self.backend.upload(self.means[column]), codes, folds, self.backend.xp)
                for feature, feature_values in zip([column, *derived], values, strict=True):
                    if feature in chosen:
                        block[feature - chosen.start] = feature_values
        return block.T

    def _read_columns(self, rows: slice, columns: slice) -> Array:
        if not isinstance(self.values, list):
            block, chosen = self._read(self.values[:, columns], rows), range(self.shape[1])[columns]
            coded = [index for index in self.coded if index in chosen]
            block = block.copy() if coded else block
            for index in coded:
                block[:, chosen.index(index)] = self._read(self.coded[index], rows)
            return block
        pieces = self.values[columns]
        block = self.backend.xp.empty((len(pieces), len(range(self.shape[0])[rows])), self.dtype)
        for index, column in enumerate(pieces):
            block[index] = self._read(column, rows)
        return block.T

    def _read(self, piece: Any, rows: slice) -> Array:
        chosen = rows if self.kept is None else self.kept[rows]
        if isinstance(chosen, range):
            chosen = slice(chosen.start, chosen.stop)
        elif self.kept is not None and gpu_holding(piece) is None:
            chosen = HOST.upload(chosen)
        elif self.kept is not None:
            chosen = send(chosen, gpu_holding(piece))
        return self.backend.upload(_plain(piece[chosen]).astype(self.dtype, copy=False))

    def on(self, backend: Backend) -> Self:
        """The table on a device, each column in its own dtype. What it cannot hold is sent a block at a time."""
        if backend.name != "cpu" and self.gpu is None and self._n_bytes() > WHOLE_SHARE * backend.free_bytes():
            return replace(self, backend=backend)

        def move(piece: Any) -> Any:
            is_array = not isinstance(piece, nw.Series | Sparse | np.ma.MaskedArray) and piece.dtype != object
            return backend.upload(piece) if is_array and piece.dtype.isnative and piece.itemsize <= 8 else piece

        values = [move(column) for column in self.values] if isinstance(self.values, list) else move(self.values)
        coded = {index: move(column) for index, column in self.coded.items()}
        return replace(self, values=values, coded=coded, backend=backend)

    def _n_bytes(self) -> int:
        pieces = self.values if isinstance(self.values, list) else [self.values, *self.coded.values()]
        return sum(piece.nbytes for piece in pieces if isinstance(piece, np.ndarray))

    def only(self, rows: Array | range) -> Self:
        """Some rows of a table that has all of its own."""
        return replace(self, kept=rows, shape=(len(rows), self.shape[1]))

    def finite_block(self, rows: slice) -> Array:
        block = self.block(rows)
        if self.backend.has_infinity(block):
            self.refuse_infinities(self.backend.xp.isinf(block).any(axis=0))
        return block

    def refuse_infinities(self, infinite: Array, first_column: int = 0) -> None:
        """`infinite` flags the columns, from `first_column` on, in which there is one."""
        if infinite.any():
            name = self.name(first_column + int(infinite.argmax()))
            raise ValueError(f"X contains infinity in column {name!r}. Replace it with a finite number, or with NaN.")


def _plain(piece: Any) -> Array:
    """Values that have a mask of their own become floats with NaN, a piece at a time."""
    if isinstance(piece, nw.Series):
        return as_floats(piece)
    if isinstance(piece, np.ma.MaskedArray):
        return np.ma.filled(piece.astype(np.float64), np.nan)
    return piece.toarray() if issparse(piece) else piece


def _block_dtype(pieces: list[Any], least: type = np.float32) -> type:
    is_narrow = all(not isinstance(piece, nw.Series) and np.can_cast(piece.dtype, np.float32) for piece in pieces)
    return least if is_narrow else np.float64


def read_table(X: Any) -> Table:
    if (arrow := nw.dependencies.get_pyarrow()) and isinstance(X, arrow.RecordBatch):
        X = arrow.Table.from_batches([X])
    if not isinstance(X, np.ndarray) and nw.dependencies.is_into_dataframe(X):
        table = _read_frame(nw.from_native(X, eager_only=True))
    elif nw.dependencies.is_polars_lazyframe(X):
        raise TypeError("X is a lazy frame. Pass X.collect().")
    elif issparse(X):
        if X.ndim != 2 or X.dtype.kind not in "biuf":
            raise ValueError(f"X must be a 2-D matrix of real numbers. Got a {X.ndim}-D one of {X.dtype}.")
        table = Table(Sparse(X), X.shape, _block_dtype([X]))
    else:
        gpu, X = gpu_holding(X), adopt(X)
        is_ready = (gpu is not None or isinstance(X, np.ndarray)) and X.ndim == 2 and X.dtype.kind in "biuf"
        if gpu is not None and not is_ready:
            raise ValueError(f"X must be a 2-D array of real numbers. Got a {X.ndim}-D array of {X.dtype}.")
        if not is_ready or isinstance(X, np.matrix):
            X = _as_array(X)
        if X.dtype.kind in "biuf":
            table = Table(X, X.shape, _block_dtype([X]), gpu=gpu)
        else:
            columns = [Column(*read_array(index, column), column) for index, column in enumerate(X.T)]
            table = _from_columns(columns, X.shape)
    refuse_empty(table.shape)
    return table


def refuse_empty(shape: tuple[int, int]) -> None:
    for size, what in zip(shape, ("sample(s)", "feature(s)"), strict=True):
        if size == 0:
            raise ValueError(f"X is empty: 0 {what} (shape={shape}) while a minimum of 1 is required.")


def _as_array(X: Any) -> Array:
    if isinstance(X, np.ma.MaskedArray):
        missing = np.array("NaT", X.dtype) if X.dtype.kind in "mM" else np.array(None)
        X = np.where(np.ma.getmaskarray(X), missing, X.data)
    elif isinstance(X, np.ndarray) and X.dtype.kind == "T":
        X = X.astype(object)
    array = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
    # NumPy turns the numbers in a list into strings if there are strings among them.
    return np.array(X, object) if array.dtype.kind in "SU" and not isinstance(X, np.ndarray) else array


def _read_frame(frame: nw.DataFrame[Any]) -> Table:
    labels = frame.columns
    is_text = [isinstance(label, str) for label in labels]
    if any(is_text) and not all(is_text):
        raise TypeError("X's column names must be all strings or none. Use X.columns = X.columns.astype(str).")
    naming: dict[str, Any] = {"names": np.array(labels, object)} if all(is_text) else {"labels": labels}
    if (matrix := as_matrix(frame)) is not None:
        return Table(matrix, frame.shape, _block_dtype([matrix]), **naming)
    table = _from_columns(read_all_series(frame), frame.shape, **naming)
    return replace(table, gpu=reach_gpu(None).number) if frame.implementation.is_cudf() else table


def _from_columns(columns: list[Column], shape: tuple[int, int], **naming: Any) -> Table:
    kinds, values = tuple(column.kind for column in columns), [column.values for column in columns]
    times = {index: column.given for index, column in enumerate(columns) if column.kind in TIME_KINDS}
    kinds = () if set(kinds) == {"number"} else kinds
    return Table(values, shape, _block_dtype(values), kinds=kinds, times=times, **naming)
