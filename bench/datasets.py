"""Data for the benchmarks, as float32 features in C order with class codes or float targets."""

import gzip
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import joblib
import numpy as np
import scipy.sparse

if TYPE_CHECKING:
    import pandas as pd

Task = Literal["classification", "regression"]

HIGGS_COLUMNS = 28
# Each block has its own random stream, so the data depend on this number and not on the thread count.
BLOCK_ROWS = 32_768
# Whole numbers with more distinct values than this are more often counts than labels.
MOST_CLASSES = 100
TEST_SHARE = 0.2


class Dataset(NamedTuple):
    X: Any  # an array, or a pandas frame
    y: np.ndarray
    task: Task


class Split(NamedTuple):
    X_train: Any  # an array, or a sparse one
    y_train: np.ndarray
    X_test: Any
    y_test: np.ndarray
    task: Task


def higgs_like(
    rows: int, columns: int = HIGGS_COLUMNS, task: Task = "classification", n_classes: int = 2, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Generate a stand-in for the HIGGS data, on which trees grow to a like size and score about as well.

    Columns past the 28th are noise. The regression target is a noisy signal; two classes are its sign, and more
    are its quantiles.
    """
    if columns < HIGGS_COLUMNS:
        raise ValueError(f"higgs_like makes at least {HIGGS_COLUMNS} columns, but columns={columns}.")
    X = np.empty((rows, columns), dtype=np.float32)
    signal = np.empty(rows, dtype=np.float32)

    def fill(start: int) -> None:
        block = slice(start, start + BLOCK_ROWS)
        _fill_higgs_block(X[block], signal[block], np.random.default_rng([seed, start]))

    with ThreadPoolExecutor(joblib.cpu_count()) as pool:
        list(pool.map(fill, range(0, rows, BLOCK_ROWS)))
    if task == "regression":
        return X, signal
    edges = np.zeros(1) if n_classes == 2 else np.quantile(signal, np.arange(1, n_classes) / n_classes)
    return X, np.searchsorted(edges, signal).astype(np.int32)


def _fill_higgs_block(X: np.ndarray, signal: np.ndarray, rng: np.random.Generator) -> None:
    rng.standard_normal(dtype=np.float32, out=X)
    linear = X[:, :4].sum(axis=1) / 2
    products = (X[:, 4:8] * X[:, 8:12]).sum(axis=1) / 4
    waves = np.cos(2 * X[:, 12:16]).sum(axis=1) / 2
    signal[:] = linear + products + waves + 1.2 * rng.standard_normal(len(X), dtype=np.float32)
    # Like the real columns, half are skewed and four take only three values.
    X[:, :HIGGS_COLUMNS:2] = np.exp(X[:, :HIGGS_COLUMNS:2] / 2)
    X[:, 24:HIGGS_COLUMNS] = np.digitize(X[:, 24:HIGGS_COLUMNS], [0.5, 1.2])


def one_hot(X: np.ndarray, levels: int = 16) -> np.ndarray:
    """Replace each column with one indicator column for each of its quantile ranges."""
    indicators = []
    for column in X.T:
        codes = np.digitize(column, np.quantile(column, np.arange(1, levels) / levels), right=True)
        indicators.append(np.equal.outer(codes, np.unique(codes)))
    return np.hstack(indicators).astype(np.float32)


def sparse_one_hot(X: np.ndarray) -> scipy.sparse.csr_array:
    return scipy.sparse.csr_array(one_hot(X))


def several_outputs(X: np.ndarray, signal: np.ndarray, outputs: int) -> np.ndarray:
    """Targets that share the signal, and each follow a column of their own too."""
    return signal[:, None] + X[:, 16 : 16 + outputs]


def sample_weights(rows: int) -> np.ndarray:
    """Unequal weights, nearly all within a factor of 10 of the median."""
    return np.random.default_rng(0).lognormal(size=rows)


def blank_cells(X: np.ndarray, share: float) -> np.ndarray:
    """Make a random share of the cells missing."""
    return np.where(np.random.default_rng(0).random(X.shape, dtype=np.float32) < share, np.float32("nan"), X)


def bundled(name: str, task: Task) -> Dataset:
    """Load one of the small sets that ship with scikit-learn."""
    import sklearn.datasets

    X, y = getattr(sklearn.datasets, f"load_{name}")(return_X_y=True)
    return Dataset(np.ascontiguousarray(X, dtype=np.float32), y, task)


def read_fashion_mnist(folder: Path) -> Dataset:
    """Read all 70,000 images from the four gzipped IDX files."""
    X = np.concatenate([_read_idx(folder / f"{part}-images-idx3-ubyte.gz") for part in ("train", "t10k")])
    y = np.concatenate([_read_idx(folder / f"{part}-labels-idx1-ubyte.gz") for part in ("train", "t10k")])
    return Dataset(X.reshape(len(X), -1).astype(np.float32), y.astype(np.int32), "classification")


def _read_idx(path: Path) -> np.ndarray:
    """An IDX file has its number of axes in the fourth byte, then their big-endian lengths, then the cells."""
    content = gzip.decompress(path.read_bytes())
    axes = content[3]
    shape = np.frombuffer(content, dtype=">u4", count=axes, offset=4)
    return np.frombuffer(content, dtype=np.uint8, offset=4 + 4 * axes).reshape(shape.tolist())


def find_parquet(paths: Iterable[Path]) -> dict[str, Path]:
    """Name the given files, and the Parquet files directly inside the given folders, by their stems."""
    found: dict[str, Path] = {}
    for path in paths:
        files = sorted(path.glob("*.parquet")) if path.is_dir() else [path]
        if not files or not path.exists():
            raise ValueError(f"{path} is neither a file nor a folder that holds .parquet files.")
        for file in files:
            if not found.setdefault(file.stem, file).samefile(file):
                raise ValueError(f"{found[file.stem]} and {file} would both be called {file.stem!r}. Rename one.")
    return found


def read_frame(path: Path, target: str = "target", task: Task | None = None) -> Dataset:
    """Read a table as the pandas frame that it is."""
    import pandas as pd

    frame = pd.read_parquet(path)
    if target not in frame:
        raise ValueError(f"{path} has no column {target!r}. Pass --target with one of {list(frame.columns)}.")
    labels = frame.pop(target)
    if labels.isna().any():
        raise ValueError(f"The column {target!r} of {path} has missing values. Drop those rows.")
    task = task or guess_task(labels)
    if task == "regression":
        return Dataset(frame, labels.to_numpy(dtype=np.float64), task)
    return Dataset(frame, labels.factorize(sort=True)[0].astype(np.int32), task)


def as_codes(data: Dataset) -> Dataset:
    """A frame as float32. Strings become codes in sorted order, and missing values become NaN."""
    X = np.empty(data.X.shape, dtype=np.float32)
    for index, (_, column) in enumerate(data.X.items()):
        X[:, index] = _as_numbers(column)
    return data._replace(X=X)


def read_parquet(path: Path, target: str = "target", task: Task | None = None) -> Dataset:
    return as_codes(read_frame(path, target, task))


def is_numeric(column: "pd.Series") -> bool:
    return column.dtype.kind in "iuf"


def _as_numbers(column: "pd.Series") -> np.ndarray:
    if is_numeric(column):
        return column.to_numpy(dtype=np.float32, na_value=np.nan)
    codes, _ = column.factorize(sort=True)
    return np.where(codes < 0, np.nan, codes)


def guess_task(labels: "pd.Series") -> Task:
    """Labels are classes if they are not numbers, or are whole numbers with few distinct values."""
    if not is_numeric(labels) or ((labels % 1 == 0).all() and labels.nunique() <= MOST_CLASSES):
        return "classification"
    return "regression"


def fill_missing(data: Dataset) -> Dataset:
    """Put each column's median in place of its missing values, in place."""
    for index in np.flatnonzero(np.isnan(data.X).any(axis=0)):
        column = data.X[:, index]
        missing = np.isnan(column)
        column[missing] = 0 if missing.all() else np.median(column[~missing])
    return data


def shuffled_split(data: Dataset, seed: int = 0) -> Split:
    """Hold out a random fifth of the rows."""
    order = np.random.default_rng(seed).permutation(len(data.y))
    test, train = np.split(order, [round(TEST_SHARE * len(order))])
    return Split(data.X.take(train, axis=0), data.y[train], data.X.take(test, axis=0), data.y[test], data.task)
