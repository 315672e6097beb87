"""Read a file with one call to DuckDB, and find its columns by name. Cells of text files stay text."""

import glob
import re
import unicodedata
import warnings
from argparse import Namespace
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pyarrow as pa

_OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}
_UNREADABLE = ".xlsx", ".xls", ".ods", ".zip", ".bz2", ".xz", ".7z", ".json", ".jsonl"
_LAYOUT = (
    "Every line needs the same number of fields and the same kind of line end. "
    "Pass --separator to name the separator, or --skip-rows N if lines stand above the table."
)
_SHOWN_NAMES = 12


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq", ".parq")


def compression(path: Path) -> str | None:
    return _COMPRESSIONS.get(path.suffix.lower())


def read_file(options: Namespace) -> pa.Table:
    path = options.data
    if not path.is_file():
        raise ValueError(f"{path} is not a file." if path.exists() else f"There is no file {path}.")
    if path.suffix.lower() in _UNREADABLE:
        raise ValueError(f"{path} is a {path.suffix} file. Save the table as CSV (plain, .gz or .zst) or Parquet.")

    function, arguments = ("read_parquet", {}) if is_parquet(path) else ("read_csv", _csv_arguments(options))
    query = f"FROM {function}($path, hive_partitioning=false{''.join(f', {name}=${name}' for name in arguments)})"
    # An absolute path is never taken for an address, nor an escaped one for a pattern.
    arguments["path"] = glob.escape(str(path.absolute()))
    try:
        table = _run(query, arguments)
    except duckdb.Error as error:
        raise ValueError(f"Cannot read {path}: {_explain(str(error), options)}") from error

    if not table.num_rows:
        raise ValueError(f"{path} has no rows of data.")
    _warn_of_totals(table)
    return table.rename_columns([unicodedata.normalize("NFC", name.strip()) for name in table.column_names])


def _run(query: str, arguments: dict[str, object]) -> pa.Table:
    """On a thread, so that Ctrl-C arrives at once and as itself. DuckDB makes it a late RuntimeError."""
    with duckdb.connect(config={**_OFFLINE}) as connection, ThreadPoolExecutor(1) as thread:
        connection.execute("SET enable_progress_bar=false")
        try:
            return thread.submit(lambda: connection.sql(query, params=arguments).to_arrow_table()).result()
        finally:
            connection.interrupt()


def _csv_arguments(options: Namespace) -> dict[str, object]:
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
        "compression": compression(options.data),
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
