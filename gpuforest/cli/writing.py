"""What the commands print and write. A file appears whole or not at all."""

import csv
import io
import os
import re
import sys
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.parquet

from ..io.atomic import replacing
from ..presentation.wording import headed, printable
from .reading import compression, is_parquet

_FORMULA = re.compile(r"(?![-+][\d.,]*(?:[eE][-+]?\d+)?\Z)[-+=@\t\r]")  # a sign alone, or a signed number, is none
_BLOCK_ROWS = 65_536


def show(heading: str, text: str) -> None:
    """A line of a report. Names come from files, so anything that a terminal would act on is escaped."""
    encoding = sys.stdout.encoding or "utf-8"
    print(headed(heading, printable(text)).encode(encoding, "backslashreplace").decode(encoding), flush=True)


def check_output(output: Path, *inputs: Path) -> None:
    """Before the work, and not after it."""
    if output.is_dir() or not output.parent.is_dir() or not os.access(output.parent, os.W_OK):
        raise ValueError(f"Cannot write {output}: --output needs a file's name, in a folder that can be written to.")
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise ValueError(f"--output would overwrite the input {output}. Choose another name.")


def write_table(table: pa.Table, path: Path | None) -> None:
    if path is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")  # as a file would be, whatever the locale
        _write_text(table, sys.stdout, ",")
        return
    with replacing(path) as draft:
        if is_parquet(path):
            pyarrow.parquet.write_table(table, draft)
            return
        with io.TextIOWrapper(pa.output_stream(draft, compression(path)), "utf-8", newline="") as file:
            _write_text(table, file, "\t" if ".tsv" in map(str.lower, path.suffixes) else ",")


def _write_text(table: pa.Table, file: TextIO, separator: str) -> None:
    writer = csv.writer(file, delimiter=separator, lineterminator="\n")
    writer.writerow(table.column_names)
    for block in table.to_batches(_BLOCK_ROWS):
        writer.writerows(zip(*map(_cells, block.columns), strict=True))


def _cells(column: pa.Array) -> list[Any]:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    cells = column.to_pylist()
    if not pa.types.is_string(column.type):
        return cells
    safe = {cell: "'" + cell if _FORMULA.match(cell) else cell for cell in set(cells)}
    return [safe[cell] for cell in cells]
