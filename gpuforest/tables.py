"""X, in whatever form it came, as a table that hands out blocks of floats. The whole is never converted or copied."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import narwhals as nw
import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_array

from gpuforest_kernels.backend import Backend
from gpuforest_kernels.cpu.backend import CpuBackend
from gpuforest_kernels.layout import Array

from .devices import adopt, gpu_holding

EVERY = slice(None)
HOST = CpuBackend(1)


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
    values: Any  # a 2-D array, a Sparse, or a list of columns
    shape: tuple[int, int]
    dtype: type  # of its blocks: float32 if that loses nothing, and otherwise float64
    names: Array | None = None  # of its columns, if they are strings
    gpu: int | None = None  # where X lives, if not on the host
    kept: Array | None = None  # the rows of `values` that belong to the table, if not all do
    backend: Backend = HOST  # whose arrays the blocks are

    def block(self, rows: slice, columns: slice = EVERY) -> Array:
        """Part of the table, with NaN for missing values. It may share the input's memory."""
        if not isinstance(self.values, list):
            return self._read(self.values[:, columns], rows)
        pieces = self.values[columns]
        block = self.backend.xp.empty((len(pieces), len(range(self.shape[0])[rows])), self.dtype)
        for index, column in enumerate(pieces):
            block[index] = self._read(column, rows)
        return block.T

    def _read(self, piece: Any, rows: slice) -> Array:
        chosen = rows if self.kept is None else self.kept[rows]
        if self.kept is not None and gpu_holding(piece) is None:
            chosen = self.backend.download(chosen)
        return self.backend.upload(_plain(piece[chosen]).astype(self.dtype, copy=False))

    def on(self, backend: Backend) -> Self:
        """The table on a device, each column in its own dtype. What it cannot hold is sent a block at a time."""

        def move(piece: Any) -> Any:
            is_array = not isinstance(piece, nw.Series | Sparse | np.ma.MaskedArray)
            return backend.upload(piece) if is_array and piece.dtype.isnative and piece.itemsize <= 8 else piece

        values = [move(column) for column in self.values] if isinstance(self.values, list) else move(self.values)
        return replace(self, values=values, backend=backend)

    def only(self, rows: Array) -> Self:
        return replace(self, kept=rows, shape=(len(rows), self.shape[1]))

    def refuse_infinities(self, infinite: Array, first_column: int = 0) -> None:
        """`infinite` flags the columns, from `first_column` on, in which there is one."""
        if infinite.any():
            column = first_column + int(infinite.argmax())
            name = column if self.names is None else repr(self.names[column])
            raise ValueError(f"X contains infinity in column {name}. Replace it with a finite number, or with NaN.")


def _plain(piece: Any) -> Array:
    """Values that have a mask of their own become floats with NaN, a piece at a time."""
    if isinstance(piece, nw.Series):
        try:
            return piece.cast(nw.Float64).to_numpy()
        except (TypeError, ValueError) as error:
            raise _not_numbers(piece) from error
    if isinstance(piece, np.ma.MaskedArray):
        return np.ma.filled(piece.astype(np.float64), np.nan)
    return piece.toarray() if issparse(piece) else piece


def _block_dtype(dtypes: list[Any]) -> type:
    return np.float32 if all(dtype is not None and np.can_cast(dtype, np.float32) for dtype in dtypes) else np.float64


def read_table(X: Any) -> Table:
    if not isinstance(X, np.ndarray) and nw.dependencies.is_into_dataframe(X):
        table = _read_frame(nw.from_native(X, eager_only=True))
    elif issparse(X):
        if X.ndim != 2 or X.dtype.kind not in "biuf":
            raise ValueError(f"X must be a 2-D matrix of real numbers. Got a {X.ndim}-D one of {X.dtype}.")
        table = Table(Sparse(X), X.shape, _block_dtype([X.dtype]))
    else:
        gpu, X = gpu_holding(X), adopt(X)
        is_ready = (gpu is not None or isinstance(X, np.ndarray)) and X.ndim == 2 and X.dtype.kind in "biuf"
        if gpu is not None and not is_ready:
            raise ValueError(f"X must be a 2-D array of real numbers. Got a {X.ndim}-D array of {X.dtype}.")
        if not is_ready or isinstance(X, np.matrix):
            X = check_array(X, ensure_all_finite=False, input_name="X")
            X = X if X.dtype.kind in "biuf" else check_array(X, dtype=np.float64, ensure_all_finite=False)
        table = Table(X, X.shape, _block_dtype([X.dtype]), gpu=gpu)

    for size, what in zip(table.shape, ("sample(s)", "feature(s)"), strict=True):
        if size == 0:
            raise ValueError(f"X is empty: 0 {what} (shape={table.shape}) while a minimum of 1 is required.")
    return table


def _read_frame(frame: nw.DataFrame[Any]) -> Table:
    columns = [_read_column(column) for column in frame.iter_columns()]
    dtype = _block_dtype([column.dtype if isinstance(column, np.ndarray) else None for column in columns])
    is_text = [isinstance(name, str) for name in frame.columns]
    if any(is_text) and not all(is_text):
        raise TypeError("X's column names must be all strings or none. Use X.columns = X.columns.astype(str).")
    return Table(columns, frame.shape, dtype, np.array(frame.columns, object) if all(is_text) else None)


def _read_column(column: nw.Series[Any]) -> Any:
    """The column as an array, or as itself if it would take a conversion to become one."""
    kind, storage = column.dtype, getattr(column.to_native(), "dtype", None)
    if isinstance(storage, np.dtype) and storage.kind in "biuf":
        return column.to_numpy()
    if (kind.is_float() or kind.is_integer() or kind == nw.Boolean) and column.null_count() == 0:
        return column.to_numpy()
    if kind.is_numeric() or kind in (nw.Boolean, nw.Object, nw.Unknown):
        return column
    raise _not_numbers(column)


def _not_numbers(column: nw.Series[Any]) -> ValueError:
    return ValueError(
        f"Column {column.name!r} of X holds {column.dtype}, not numbers. Encode it as numbers, or drop it."
    )


def check_columns(table: Table, estimator: Any) -> None:
    """Refuse a table whose columns are not those that the estimator was fitted on."""
    owner, fitted = type(estimator).__name__, getattr(estimator, "feature_names_in_", None)
    if fitted is not None and table.names is not None and not np.array_equal(fitted, table.names):
        raise ValueError(_describe_mismatch(list(fitted), list(table.names)))
    if table.shape[1] != estimator.n_features_in_:
        expected = estimator.n_features_in_
        raise ValueError(f"X has {table.shape[1]} features, but {owner} is expecting {expected} features as input.")
    if fitted is not None and table.names is None:
        warnings.warn(f"X does not have valid feature names, but {owner} was fitted with feature names", stacklevel=4)
    if fitted is None and table.names is not None:
        warnings.warn(f"X has feature names, but {owner} was fitted without feature names", stacklevel=4)


def _describe_mismatch(fitted: list[str], given: list[str]) -> str:
    """In scikit-learn's words, which its users search for, and with the names of columns that are out of order."""
    unseen, absent = sorted(set(given) - set(fitted)), sorted(set(fitted) - set(given))
    faults = {"Feature names unseen at fit time:": unseen, "Feature names seen at fit time, yet now missing:": absent}
    if not unseen and not absent:
        moved = [f"{name} is where {other} was" for name, other in zip(given, fitted, strict=True) if name != other]
        faults = {"Feature names must be in the same order as they were in fit.": moved}
    lines = ["The feature names should match those that were passed during fit."]
    for heading, names in faults.items():
        if names:
            lines += [heading, *(f"- {name}" for name in names[:5]), *["- ..."] * (len(names) > 5)]
    return "\n".join(lines) + "\n"
