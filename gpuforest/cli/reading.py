"""Read a text file with DuckDB, or Parquet files in pieces, and find columns by name. Cells of text files stay text."""

import glob
import itertools
import re
import unicodedata
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import duckdb
import pyarrow as pa

from . import parquet
from .cells import BadCell

_OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}
_UNREADABLE = ".xlsx", ".xls", ".ods", ".zip", ".bz2", ".xz", ".7z", ".json", ".jsonl"
_LAYOUT = (
    "Every line needs the same number of fields and the same kind of line end. "
    "Pass --separator to name the separator, or --skip-rows N if lines stand above the table."
)
_SHOWN_NAMES = 12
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

    def read(self, names: list[str] | None = None) -> pa.Table:
        wanted = self.head if names is None else self.head.select(names)
        if wanted.num_rows:
            return wanted
        with parquet.opened(self.path) as file:
            own = {name: place for place, name in enumerate(_clean_names(file.schema_arrow.names))}
            places = [own[name] for name in wanted.column_names]
            table = parquet.read_rows(file, self.rows, places, _piece_rows(self.head))
            return table.rename_columns(wanted.column_names).cast(wanted.schema, safe=False)

    def held(self, names: list[str] | None = None) -> "Piece":
        return self._replace(head=self.read(names))

    def first(self, n_rows: int) -> "Piece":
        return Piece(self.path, self.rows[:n_rows], self.head[:n_rows])

    @contextmanager
    def naming_rows(self) -> Iterator[None]:
        """A bad cell is then named by its file, and its row there."""
        try:
            yield
        except BadCell as error:
            raise ValueError(
                error.within(self.path, self.rows.start) if is_parquet(self.path) else str(error)
            ) from None


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq", ".parq")


def compression(path: Path) -> str | None:
    return _COMPRESSIONS.get(path.suffix.lower())


def list_files(options: Namespace) -> list[Path]:
    given = options.data, *getattr(options, "more_data", ())
    files = [file for path in given for file in (_list_folder(path) if path.is_dir() else [path])]
    for path in files:
        if not path.is_file():
            raise ValueError(f"{path} is not a file." if path.exists() else f"There is no file {path}.")
        if path.suffix.lower() in _UNREADABLE:
            raise ValueError(f"{path} is a {path.suffix} file. Save the table as CSV (plain, .gz or .zst) or Parquet.")
        if len(files) > 1 and not is_parquet(path):
            raise ValueError(f"Several files must all be Parquet, and {path} is not.")
    return files


def _list_folder(folder: Path) -> list[Path]:
    """By name, with part.2 before part.10. Spark and others hide their bookkeeping behind _ and a period."""
    paths = [path for path in folder.iterdir() if not path.name.startswith(("_", "."))]
    if inner := sorted(path.name for path in paths if path.is_dir()):
        raise ValueError(
            f"{folder} has folders in it, such as {inner[0]!r}. Name the files instead, as in {folder}/*/*.parquet. "
            "Values in the names of folders are not read."
        )
    if not any(map(is_parquet, paths)):
        raise ValueError(f"{folder} is a folder without Parquet files.")
    return sorted(filter(is_parquet, paths), key=lambda path: re.sub(r"\d+", lambda run: run[0].zfill(30), path.name))


def open_data(options: Namespace, may_hold: bool = True) -> list[Piece]:
    """At least one piece, and none that is empty. A text file is one piece, which holds its rows."""
    files = list_files(options)
    if is_parquet(files[0]):
        pieces = _cut_parquet(files, may_hold)
    else:
        table = _read_text(files[0], options)
        pieces = [Piece(files[0], range(table.num_rows), table)] if table.num_rows else []
    if not pieces:
        raise ValueError(f"{options.data} has no rows of data.")
    if pieces[-1].head.num_rows:
        _warn_of_totals(pieces[-1].head)
    return pieces


def read_file(options: Namespace) -> pa.Table:
    """All the data at once."""
    return pa.concat_tables(piece.read() for piece in open_data(options))


def _piece_rows(head: pa.Table) -> int:
    return max(PIECE_CELLS // max(head.num_columns, 1), 1)


def _cut_parquet(files: list[Path], may_hold: bool) -> list[Piece]:
    head, pieces = _common_head(files), list[Piece]()
    for path in files:
        with parquet.opened(path) as file:
            pieces += [Piece(path.absolute(), rows, head) for rows in parquet.cut(file, _piece_rows(head))]
    if may_hold and len(files) == 1 and pieces and pieces[-1].rows.stop * head.num_columns <= WHOLE_CELLS:
        return [Piece(files[0], range(pieces[-1].rows.stop), head).held()]
    return pieces


def _common_head(files: list[Path]) -> pa.Table:
    """No rows, and each column in a type that holds its values in all files."""
    common = None
    for path in files:
        with parquet.opened(path) as file:
            given = file.schema_arrow
        columns = zip(_clean_names(given.names), map(parquet.plain_type, given.types), strict=True)
        own = pa.schema((name, dtype) for name, dtype in columns if not _ROW_NUMBERS.fullmatch(name))
        if odd := sorted(set(own.names) ^ set((common or own).names)):
            raise ValueError(
                f"The files must have the same columns. Only one of {files[0]} and {path} has {listed(odd)}."
            )
        try:
            common = pa.unify_schemas([common or own, own], promote_options="permissive")
        except pa.ArrowException as error:
            raise ValueError(f"The columns of {path} do not go with those of the files before it. {error}") from None
    fields = (field.with_type(pa.string()) if pa.types.is_null(field.type) else field for field in common or ())
    return pa.schema(fields).empty_table()


def _clean_names(given: list[str]) -> list[str]:
    """A name that repeats gets a suffix, as DuckDB gives it."""
    names: dict[str, None] = {}
    for name in (unicodedata.normalize("NFC", name.strip()) for name in given):
        spellings = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(1)))
        names[next(own for own in spellings if own not in names)] = None
    return list(names)


def _read_text(path: Path, options: Namespace) -> pa.Table:
    arguments = _csv_arguments(path, options)
    query = f"FROM read_csv($path, hive_partitioning=false{''.join(f', {name}=${name}' for name in arguments)})"
    # An absolute path is never taken for an address, nor an escaped one for a pattern.
    arguments["path"] = glob.escape(str(path.absolute()))
    try:
        table = _run(query, arguments)
    except duckdb.Error as error:
        raise ValueError(f"Cannot read {path}: {_explain(str(error), options)}") from error
    return table.rename_columns(_clean_names(table.column_names))


def _run(query: str, arguments: dict[str, object]) -> pa.Table:
    """On a thread, so that Ctrl-C arrives at once and as itself. DuckDB makes it a late RuntimeError."""
    with duckdb.connect(config={**_OFFLINE}) as connection, ThreadPoolExecutor(1) as thread:
        connection.execute("SET enable_progress_bar=false")
        try:
            return thread.submit(lambda: connection.sql(query, params=arguments).to_arrow_table()).result()
        finally:
            connection.interrupt()


def _csv_arguments(path: Path, options: Namespace) -> dict[str, object]:
    """DuckDB detects only the separator and the header. Left to guess `skip` or `comment`, it drops rows unseen."""
    arguments = {
        "all_varchar": True,
        "delim": options.separator,
        "header": options.header,
        "skip": options.skip_rows,
        "comment": "",
        "quote": options.quote,
        "escape": options.quote,
        "encoding": options.encoding,
        "compression": compression(path),
    }
    return {name: value for name, value in arguments.items() if value is not None}


def _explain(message: str, options: Namespace) -> str:
    """DuckDB's messages fill a page, and name its own options."""
    if re.search(r"Invalid unicode|not \S+ encoded|does not support the encoding", message):
        return f"it is not readable as {options.encoding}. Pass --encoding latin-1 or utf-16, or save it as UTF-8."
    if fields := re.search(r"Line: (\d+).*Expected Number of Columns: (\d+) Found: (\d+)", message, re.DOTALL):
        return "line {} should have {} fields, and has {}. Mend it, or pass --separator or --quote.".format(
            *fields.groups()
        )
    if line := re.search(r"Line: (\d+).*unterminated quote", message, re.DOTALL):
        return f"line {line[1]} has a quote that is not closed. Mend it, or pass --quote ''."
    if "sniffing" in message or "state machine" in message:
        return f"its lines do not form a table. {_LAYOUT}"
    return message.partition("\n")[0]


def _warn_of_totals(table: pa.Table) -> None:
    for column in table.columns:
        last = column[-1].as_py() if pa.types.is_string(column.type) else None
        if last and _loose(last) in ("total", "totals", "grandtotal", "sum") and column.to_pylist().count(last) == 1:
            warnings.warn(f"The last row says {last!r}, and is read as data. Delete it if it is a total.", stacklevel=1)


def _loose(name: str) -> str:
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", name)).casefold()


def find_columns(table: pa.Table, names: Sequence[str]) -> list[str]:
    """The table's spelling of each name, which may differ in case and spacing if that leaves no doubt."""
    present, spare = set(table.column_names), dict[str, list[str]]()
    for name in present.difference(names):
        spare.setdefault(_loose(name), []).append(name)
    matches = [[name] if name in present else spare.pop(_loose(name), []) for name in names]
    if absent := [name for name, own in zip(names, matches, strict=True) if len(own) != 1]:
        if table.num_columns == 1:
            raise ValueError(f"{_describe_one_column(table)} {_LAYOUT}")
        raise ValueError(
            f"The file has no column {listed(absent)}. It has {listed(table.column_names)}.\n"
            "If those are not its names, pass --skip-rows N, --header, --no-header or --separator."
        )
    return [own[0] for own in matches]


def _describe_one_column(table: pa.Table) -> str:
    """DuckDB reads whole lines as one column when no separator gives each the same number of fields."""
    header = table.column_names[0]
    separator = max(",;\t|", key=header.count)
    if separator in header:
        for row, line in enumerate(table[0].cast(pa.string()).to_pylist(), 1):
            if line and re.sub(r'"[^"]*"', "", line).count(separator) != header.count(separator):
                return f"Row {row}, {line[:60]!r}, has not as many fields as the header."
    return f"The file reads as the single column {header[:60]!r}."


def listed(names: Sequence[object]) -> str:
    more = f" and {len(names) - _SHOWN_NAMES:,} more" if len(names) > _SHOWN_NAMES else ""
    return ", ".join(map(repr, names[:_SHOWN_NAMES])) + more
