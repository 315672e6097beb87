"""What the commands print and write. A file appears whole or not at all, and replaces only one of its own kind."""

import csv
import io
import os
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.parquet

from ..io.atomic import replacing
from ..presentation.wording import headed, printable
from . import parquet
from .grids.delimited import COMPRESSIONS, open_text
from .names import loose
from .reading import WORKBOOKS
from .values.cells import is_text

PREDICTED = "prediction"
_PREDICTIONS = re.compile(rf"{PREDICTED}|(?:probability|quantile)_.*", re.DOTALL)
# A sign alone, or a signed number, is no formula.
_FORMULA = re.compile(r"(?![-+][\d.,]*(?:[eE][-+]?\d+)?\Z)(?:[\t\r]|\s*[-+=@])")
_BLOCK_ROWS = 65_536
_HEADER_CHARACTERS = 2**24
SIGNIFICANT_DIGITS = 13  # the rest of a mean over many trees is rounding


def show(heading: str, text: str) -> None:
    """A line of a report. Names come from files, so anything that a terminal would act on is escaped."""
    encoding = sys.stdout.encoding or "utf-8"
    print(headed(heading, printable(text)).encode(encoding, "backslashreplace").decode(encoding), flush=True)


def show_all(heading: str, lines: Iterable[str]) -> None:
    for place, line in enumerate(lines):
        show("" if place else heading, line)


def check_output(output: Path, *inputs: Path) -> None:
    """Before the work, and not after it."""
    if output.is_dir() or not output.parent.is_dir() or not os.access(output.parent, os.W_OK):
        raise ValueError(f"Cannot write {output}: --output needs a file's name, in a folder that can be written to.")
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise ValueError(f"--output would overwrite the input {output}. Choose another name.")


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def check_model_output(output: Path, *inputs: Path) -> None:
    check_output(output, *inputs)
    if _has_content(output):
        with open(output, "rb") as file:
            if b'{"gpuforest":' not in file.read(64):
                raise ValueError(f"--output would overwrite {output}, which is no model. Choose another name.")


def check_table_output(output: Path, features: Sequence[str], *inputs: Path) -> None:
    """Predictions end in the columns that `predict` writes. A table that also has all these `features` is data."""
    check_output(output, *inputs)
    if output.suffix.lower() in WORKBOOKS:
        raise ValueError(f"Cannot write {output}: predictions are written as .csv, .tsv or .parquet.")
    if _has_content(output):
        names = _read_names(output)
        is_data = features and set(map(loose, features)) <= set(map(loose, names))
        if is_data or not names or not _PREDICTIONS.fullmatch(names[-1]):
            raise ValueError(
                f"--output would overwrite {output}, which is no file of predictions. Choose another name."
            )


def _read_names(path: Path) -> list[str]:
    """None if the file cannot be read as `write_table` would have written it."""
    try:
        if parquet.is_parquet(path):
            return pyarrow.parquet.read_schema(pa.OSFile(str(path))).names
        with open_text(path, "utf-8") as file:
            lines = iter(lambda: file.readline(_HEADER_CHARACTERS), "")
            return next(csv.reader(lines, delimiter=_separator(path)), [])
    except (ValueError, OSError, csv.Error):
        return []


def _separator(path: Path) -> str:
    return "\t" if ".tsv" in map(str.lower, path.suffixes) else ","


def write_table(table: pa.Table, path: Path | None, n_copied: int = 0) -> None:
    """The numbers of its first `n_copied` columns keep all their digits."""
    if path is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")  # as a file would be, whatever the locale
        _write_text(table, sys.stdout, ",", n_copied)
        return
    with replacing(path) as draft:
        if path.suffix.lower() in parquet.SUFFIXES:
            pyarrow.parquet.write_table(table, draft)
            return
        stream = pa.output_stream(draft, COMPRESSIONS.get(path.suffix.lower()))
        with io.TextIOWrapper(stream, "utf-8", newline="") as file:
            _write_text(table, file, _separator(path), n_copied)


def _write_text(table: pa.Table, file: TextIO, separator: str, n_copied: int) -> None:
    writer = csv.writer(file, delimiter=separator, lineterminator="\n")
    writer.writerow(_cells(pa.array(table.column_names)))
    for block in table.to_batches(_BLOCK_ROWS):
        columns = [*map(_cells, block.columns[:n_copied]), *map(_rounded_cells, block.columns[n_copied:])]
        writer.writerows(zip(*columns, strict=True))


def _cells(column: pa.Array) -> list[Any]:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    cells = column.to_pylist()
    if not is_text(column):
        return cells
    safe = {cell: "'" + cell if cell and _FORMULA.match(cell) else cell for cell in set(cells)}
    return [safe[cell] for cell in cells]


def _rounded_cells(column: pa.Array) -> list[Any]:
    if not pa.types.is_floating(column.type):
        return _cells(column)
    coded = column.dictionary_encode()
    values = coded.dictionary.to_pylist()
    rounded = [repr(float(f"{value:.{max(SIGNIFICANT_DIGITS, len(f'{value:.0f}'))}g}")) for value in values]
    return [rounded[place] for place in coded.indices.to_pylist()]
