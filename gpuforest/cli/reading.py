"""Open the data that a command is given: a text file, a workbook, or Parquet files in pieces."""

import re
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from . import parquet
from .grids.delimited import read_grid
from .grids.layout import UNNAMED, Layout, find_table
from .names import clean_names, listed, loose
from .options import MISSING_WORDS
from .values.cells import BadCell, Conventions, is_text, tidy, whole

WORKBOOKS = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"
_UNREADABLE = ".zip", ".xz", ".7z", ".tar", ".tgz", ".json", ".jsonl", ".feather", ".arrow", ".pkl", ".rds"
_NO_TABLES = ".md", ".json", ".yaml", ".yml", ".crc", ".log", ".html", ".gpf"  # what else a folder of parts may hold
_GAPS = "none", "nat", ".", "#nv"  # as Python, pandas, SAS and a German Excel write a missing number or date
# How pandas and Dask store an index that has no name. In a table that was once sorted, it gives the labels away.
_ROW_NUMBERS = re.compile(r"__index_level_\d+__|__null_dask_index__")
# A Parquet file of up to this many cells is read once, and kept. Larger ones are read in pieces, once for each pass.
WHOLE_CELLS = 2**25
PIECE_CELLS = 2**24


class Piece(NamedTuple):
    """Some rows of one file."""

    path: Path
    rows: range
    head: pa.Table  # the columns of all files, with the piece's rows if it holds them, and otherwise none
    has_label: pa.Array | None = None  # for each row, in training
    is_tidy: bool = False

    def read(self, names: list[str] | None = None) -> pa.Table:
        wanted = self.head if names is None else self.head.select(names)
        if self.is_held:
            return wanted
        with parquet.opened(self.path) as file:
            place_of = {name: place for place, name in enumerate(clean_names(file.schema_arrow.names))}
            places = [place_of[name] for name in wanted.column_names]
            table = parquet.read_rows(file, self.rows, places, _piece_rows(self.head))
            return table.rename_columns(wanted.column_names).cast(wanted.schema, safe=False)

    def read_tidy(self, names: list[str], conventions: Conventions) -> Iterator[pa.Array]:
        return (whole(column) if self.is_tidy else tidy(column, conventions) for column in self.read(names).columns)

    @property
    def is_held(self) -> bool:
        return self.head.num_rows > 0

    def first(self, n_rows: int) -> "Piece":
        return Piece(self.path, self.rows[:n_rows], self.head[:n_rows])

    @contextmanager
    def naming_rows(self) -> Iterator[None]:
        """A bad cell is then named by its file, and its row there."""
        try:
            yield
        except BadCell as error:
            raise ValueError(
                error.within(self.path, self.rows.start) if parquet.is_parquet(self.path) else str(error)
            ) from None


class Source(NamedTuple):
    pieces: list[Piece]  # at least one, and none that is empty. A text file or a sheet is one, which holds its rows
    conventions: Conventions
    index_names: list[str]  # the columns that only name the rows
    left_out: list[str]  # rows, files and sheets, in words

    @property
    def head(self) -> pa.Table:
        return self.pieces[0].head

    def tidied(self, names: list[str]) -> "Source":
        """Only these columns, if they are in memory. They are then tidied once, and not in each pass."""
        piece = self.pieces[0]
        if not piece.is_held or not names:
            return self
        head = pa.table(list(piece.read_tidy(names, self.conventions)), names)
        return self._replace(pieces=[piece._replace(head=head, is_tidy=True)])


def list_files(options: Namespace, left_out: list[str] | None = None) -> list[Path]:
    """What a folder holds beside them is added to `left_out`."""
    left_out = [] if left_out is None else left_out
    given = options.data, *getattr(options, "more_data", ())
    files = [file for path in given for file in (_list_folder(path, left_out) if path.is_dir() else [path])]
    for path in files:
        if not path.is_file():
            raise ValueError(f"{path} is not a file." if path.exists() else f"There is no file {path}.")
        if path.suffix.lower() in _UNREADABLE or path.name.lower().endswith(".tar.gz"):
            raise ValueError(f"{path} is a {path.suffix} file. Save the table as CSV, .xlsx or Parquet.")
        if len(files) > 1 and not parquet.is_parquet(path):
            raise ValueError(f"Several files must all be Parquet, and {path} is not.")
    return files


def _list_folder(folder: Path, left_out: list[str]) -> list[Path]:
    """By name, with part.2 before part.10. Spark and others hide their bookkeeping behind _ and a period."""
    everything = sorted(folder.iterdir(), key=lambda path: re.sub(r"\d+", lambda run: run[0].zfill(30), path.name))
    paths = [path for path in everything if not path.name.startswith(("_", "."))]
    if inner := [path.name for path in paths if path.is_dir()]:
        raise ValueError(
            f"{folder} has folders in it, such as {inner[0]!r}. Name the files instead, as in {folder}/*/*.parquet. "
            "Values in the names of folders are not read."
        )
    parts = list(filter(parquet.is_parquet, paths))
    if not parts:
        raise ValueError(f"{folder} is a folder without Parquet files.")
    others = sorted(set(paths) - set(parts))
    for path in others:
        if path.suffix.lower() not in _NO_TABLES and path.stem.upper() not in ("README", "LICENSE"):
            raise ValueError(f"{path} is not Parquet, but may be a part of the table. Move it, or name the files.")
    others += [path for path in sorted(set(everything) - set(paths)) if path.suffix.lower() in parquet.SUFFIXES]
    if others:
        left_out.append(f"in {folder}, {listed([path.name for path in others])}")
    return parts


def open_data(options: Namespace, wanted: Sequence[str], missing: Sequence[str] = (), may_hold: bool = True) -> Source:
    """`wanted` are names that the header should have, and `missing` more words for a missing value."""
    left_out: list[str] = []
    files = list_files(options, left_out)
    has_types = parquet.is_parquet(files[0])
    conventions = _read_conventions(options, missing, has_types)
    if options.sheet and files[0].suffix.lower() not in WORKBOOKS:
        raise ValueError(f"--sheet is for a workbook, and {files[0]} is none.")
    if has_types:
        pieces = _cut_parquet(files, may_hold)
        index = list(filter(UNNAMED.fullmatch, pieces[0].head.column_names[:1])) if pieces else []
    else:
        (table, index, left_out), conventions = _read_table(files[0], wanted, conventions, options)
        pieces = [Piece(files[0], range(table.num_rows), table)] if table.num_rows else []
    if not pieces:
        raise ValueError(f"{options.data} has no rows of data.")
    if pieces[0].is_held:
        _warn_of_totals(pieces[0].head)
    return Source(pieces, conventions, index, left_out)


def _read_conventions(options: Namespace, missing: Sequence[str], has_types: bool) -> Conventions:
    if options.thousands and options.thousands == options.decimal:
        raise ValueError(f"--thousands and --decimal are both {options.decimal!r}. Pass the other --decimal.")
    usual = [] if options.no_default_missing else MISSING_WORDS
    return Conventions(
        decimal=options.decimal or "",
        thousands=options.thousands or "",
        date_format=options.date_format or "",
        missing=("", *options.missing, *missing, *([] if has_types else usual)),
        gaps=(*map(str.lower, usual), *_GAPS) if usual else (),
        has_types=has_types,
    )


def _read_table(
    path: Path, wanted: Sequence[str], conventions: Conventions, options: Namespace
) -> tuple[Layout, Conventions]:
    if path.suffix.lower() not in WORKBOOKS:
        grid, separator = read_grid(path, wanted, options)
        conventions = conventions._replace(separator=separator)
        return find_table(grid, wanted, options.header, conventions), conventions

    from .grids import workbook

    sheet = workbook.read_sheet(path, options.sheet, wanted, options.skip_rows)
    layout = find_table(sheet.grid, wanted, options.header, conventions)
    if sheet.others and not options.sheet:
        layout.left_out.append(f"the sheets other than {sheet.name!r}: {listed(sheet.others)} (see --sheet)")
    return layout._replace(table=workbook.restore_numbers(layout.table, sheet, conventions)), conventions


def _warn_of_totals(table: pa.Table) -> None:
    """For a row whose numbers do not give it away, so that it may be data."""
    for column in filter(is_text, table.columns):
        last = column[-1].as_py()
        if last and loose(last) in ("total", "totals", "grandtotal", "sum") and column.to_pylist().count(last) == 1:
            warnings.warn(f"The last row says {last!r}, and is read as data. Delete it if it is a total.", stacklevel=1)


def _piece_rows(head: pa.Table) -> int:
    return max(PIECE_CELLS // max(head.num_columns, 1), 1)


def _cut_parquet(files: list[Path], may_hold: bool) -> list[Piece]:
    head = _common_head(files)
    pieces: list[Piece] = []
    for path in files:
        with parquet.opened(path) as file:
            pieces += [Piece(path.absolute(), rows, head) for rows in parquet.cut(file, _piece_rows(head))]
    if may_hold and len(files) == 1 and pieces and pieces[-1].rows.stop * head.num_columns <= WHOLE_CELLS:
        piece = Piece(files[0], range(pieces[-1].rows.stop), head)
        return [piece._replace(head=piece.read())]
    return pieces


def _common_head(files: list[Path]) -> pa.Table:
    """No rows, and each column in a type that holds its values in all files."""
    common = None
    for path in files:
        with parquet.opened(path) as file:
            given = file.schema_arrow
        columns = zip(clean_names(given.names), map(parquet.plain_type, given.types), strict=True)
        schema = pa.schema((name, dtype) for name, dtype in columns if not _ROW_NUMBERS.fullmatch(name))
        if odd := sorted(set(schema.names) ^ set((common or schema).names)):
            raise ValueError(
                f"The files must have the same columns. Only one of {files[0]} and {path} has {listed(odd)}."
            )
        try:
            common = pa.unify_schemas([common or schema, schema], promote_options="permissive")
        except pa.ArrowException as error:
            raise ValueError(f"The columns of {path} do not go with those of the files before it. {error}") from None
    fields = (field.with_type(pa.string()) if pa.types.is_null(field.type) else field for field in common or ())
    return pa.schema(fields).empty_table()
