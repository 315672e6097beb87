"""Read stretches of rows from Parquet files, in a few plain types.

pyarrow reads them: for a stretch, DuckDB takes several times its time and memory.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

SUFFIXES = ".parquet", ".pq", ".parq"
BUFFER_BYTES = 2**18  # for each column. Without a buffer, a whole row group is read at once
_PLAIN = {pa.large_string(): pa.string(), pa.string_view(): pa.string(), pa.float16(): pa.float32()}
_PLAIN |= {pa.large_binary(): pa.binary(), pa.binary_view(): pa.binary()}


def is_parquet(path: Path) -> bool:
    """By its name or else by its first bytes, since parts have names such as a.parquet.gzip and 000000_0."""
    if path.suffix.lower() in SUFFIXES or not path.is_file():
        return path.suffix.lower() in SUFFIXES
    with open(path, "rb") as file:
        return file.read(5) == b"PAR1\x15"  # the magic number, and the first field of a page's header


@contextmanager
def opened(path: Path) -> Iterator[pyarrow.parquet.ParquetFile]:
    """As a local file, so that its name is never taken for an address."""
    try:
        with pa.OSFile(str(path)) as source:
            yield pyarrow.parquet.ParquetFile(source, buffer_size=BUFFER_BYTES, pre_buffer=False)
    except FileNotFoundError:  # it was there when it was listed
        raise ValueError(f"There is no file {path}. On a cluster, every worker must find it under this path.") from None
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
        raise ValueError(f"Cannot read {path}: {str(error).splitlines()[0]}") from error


def plain_type(dtype: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(dtype):
        return plain_type(dtype.value_type)
    if isinstance(dtype, pa.BaseExtensionType):
        return plain_type(dtype.storage_type)
    return pa.binary() if pa.types.is_fixed_size_binary(dtype) else _PLAIN.get(dtype, dtype)


def _group_starts(file: pyarrow.parquet.ParquetFile) -> np.ndarray:
    return np.cumsum([0, *(file.metadata.row_group(group).num_rows for group in range(file.num_row_groups))])


def cut(file: pyarrow.parquet.ParquetFile, most: int) -> Iterator[range]:
    """Stretches of at most so many rows. They end where a row group does, if they can."""
    starts, start = _group_starts(file), 0
    while start < starts[-1]:
        whole = starts[starts.searchsorted(start + most, "right") - 1]
        stop = int(whole) if whole > start else start + most
        yield range(start, stop)
        start = stop


def read_rows(file: pyarrow.parquet.ParquetFile, rows: range, places: list[int], batch_rows: int) -> pa.Table:
    """The columns at these places. A row group can be read only from its start."""
    starts, names = _group_starts(file), file.schema_arrow.names
    groups = range(starts.searchsorted(rows.start, "right") - 1, starts.searchsorted(rows.stop))
    chosen = [names[place] for place in places] if len(set(names)) == len(names) else None
    batches, start = [], starts[groups.start]
    for batch in file.iter_batches(batch_rows, list(groups), chosen, use_threads=False):
        if start + len(batch) > rows.start:
            batches.append(batch[max(rows.start - start, 0) : rows.stop - start])
        start += len(batch)
        if start >= rows.stop:
            break
    table = pa.Table.from_batches(batches)
    return table if chosen else table.select(places)
