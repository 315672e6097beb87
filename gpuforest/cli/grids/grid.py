"""A grid is an Arrow table of text, with a row for each of the file's. A field that a row lacks is null."""

import itertools
from collections.abc import Sequence

import pyarrow as pa

MOST_COLUMNS = 100_000
MOST_ROW_BYTES = 8_000_000
ROW_LIMIT = f"a row, and so a cell, may be at most {MOST_ROW_BYTES // 10**6} MB long"

Row = list[str]


def from_rows(rows: Sequence[Sequence[str]]) -> pa.Table:
    columns = itertools.zip_longest(*rows)
    return pa.table({str(place): pa.array(cells, pa.large_string()) for place, cells in enumerate(columns)})


def to_rows(grid: pa.Table) -> list[Row]:
    """With trimmed cells, and as long as they are in the file."""
    rows = zip(*(column.to_pylist() for column in grid.columns), strict=True)
    return [[cell.strip() for cell in row if cell is not None] for row in rows]


def quoted(row: Row, separator: str = ", ") -> str:
    """For a message."""
    text = separator.join(filter(None, row))
    return repr(text if len(text) <= 60 else text[:57] + "...")
