"""Read a text file into a grid. Python decodes it, and DuckDB splits it into fields.

The separator is chosen here. DuckDB's sniffer takes the one that gives most columns, which splits `1,5;2,5` at its
commas, and where one line is longer than the rest it skips all those before it.
"""

import glob
import io
import itertools
import re
import shutil
import tempfile
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TextIO

import duckdb
import pyarrow as pa

from ..database import query
from ..names import loose
from .aligned import split_at_blanks
from .grid import MOST_COLUMNS, MOST_ROW_BYTES, ROW_LIMIT, from_rows

COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".bz2": "bz2"}
SAMPLE_LINES = 400
HEADER_LINES = 100  # among which names are looked for
SAMPLE_CHARACTERS = 2**22
_SEPARATORS = "\t;|,"  # of two that fit equally well, the first is less likely to be part of a value
_BLANKS = "blanks"
_ONE_COLUMN = "\x1f"  # a separator that no file has
_NEVER = "\x1e"  # a cell that no file has


def read_grid(path: Path, wanted: Sequence[str], options: Namespace) -> tuple[pa.Table, str]:
    """The grid and its separator. `wanted` are names that the header should have."""
    try:
        with open_text(path, options.encoding) as file, tempfile.TemporaryDirectory() as folder:
            sample = _read_sample(file, options.skip_rows)
            separator = (options.separator or "").replace(r"\t", "\t") or _choose(sample, wanted, options.quote)
            width = max(map(len, _split(sample, separator, options.quote)), default=1)
            if width > MOST_COLUMNS:
                raise ValueError(f"it has {width:,} columns, and may have at most {MOST_COLUMNS:,}.")
            if separator == _BLANKS:
                return from_rows(split_at_blanks((sample + file.read()).split("\n"), options.quote)), " "
            with open(Path(folder, "table.csv"), "w", encoding="utf-8", newline="\n") as copy:
                copy.write(sample)
                shutil.copyfileobj(file, copy)
            return _parse(copy.name, sample, separator, width, options.quote), separator
    except UnicodeError as error:
        raise ValueError(
            f"Cannot read {path}: it is not {options.encoding} text. Pass its --encoding, such as cp1252 for Excel's "
            "CSV or utf-16 for its Unicode text, or save it as UTF-8."
        ) from error
    except duckdb.Error as error:
        raise ValueError(f"Cannot read {path}: {_explain(str(error), options.skip_rows)}") from error
    except ValueError as error:
        raise ValueError(f"Cannot read {path}: {error}") from error
    except OSError as error:
        if error.errno:
            raise
        raise ValueError(f"Cannot read {path}: it is cut short or damaged ({error}). Copy it again.") from error


def open_text(path: Path, encoding: str) -> TextIO:
    """With every kind of line end as a line feed."""
    return io.TextIOWrapper(pa.input_stream(pa.OSFile(str(path)), COMPRESSIONS.get(path.suffix.lower())), encoding)


def _read_sample(file: TextIO, n_skipped: int) -> str:
    lines = iter(lambda: file.readline(MOST_ROW_BYTES + 1), "")
    sample = io.StringIO()
    for line in itertools.islice(lines, n_skipped, n_skipped + SAMPLE_LINES):
        if len(line) > MOST_ROW_BYTES:
            raise ValueError(f"{ROW_LIMIT}.")
        if sample.write(line) and sample.tell() > SAMPLE_CHARACTERS and line != sample.getvalue():
            break
    text = sample.getvalue().removeprefix("\ufeff")
    if "\0" in text.partition("\n")[0].rstrip("\0"):  # UTF-16 of plain letters is valid UTF-8 too
        raise UnicodeError
    return text


def _split(sample: str, separator: str, quote: str) -> list[list[str]]:
    """Roughly, to count fields and to look for names."""
    mark = r"\s+" if separator == _BLANKS else re.escape(separator)
    if quote:
        quote = re.escape(quote)
        field = rf"(?<![^\s,;|{re.escape(separator[-1])}]){quote}((?:[^{quote}]++|{quote}{quote})*+){quote}"
        sample = re.sub(field, lambda found: re.sub(rf"{mark}|\n", "_", found[1]) or "_", sample)
    return [re.split(mark, line.strip(" ")) for line in sample.split("\n") if line.strip()]


def _choose(sample: str, wanted: Sequence[str], quote: str) -> str:
    """The separator that yields most wanted names, and then the longest run of lines with equally many fields."""
    if stated := re.match(r'"?sep=(.)', sample):
        return stated[1]
    names = set(map(loose, wanted))
    lines = [line for line in sample.split("\n") if line.strip()]
    if len(names) == 1 and _is_one_column(lines, wanted[0]):
        return _ONE_COLUMN

    def fit(separator: str) -> tuple[int, int]:
        rows = _split(sample, separator, quote)
        wide = [row for row in rows[:HEADER_LINES] if len(row) > 1]
        runs = (len(list(run)) for width, run in itertools.groupby(map(len, rows)) if width > 1)
        return len(names.intersection(map(loose, set().union(*wide)))), max(runs, default=0)

    fits = {separator: fit(separator) for separator in _SEPARATORS if separator in sample}
    if not fits:
        return _BLANKS
    best = max(fits, key=fits.__getitem__)
    if fits[best][0]:
        return best
    if best == "\t" and fit(_BLANKS)[1] == len(lines) and ("  " in sample or fits[best][1] < len(lines)):
        return _BLANKS  # tabs that only line the columns up
    unsplit = [line for line in lines if best not in line]
    name = re.compile(rf'(?<![^\s"]){re.escape(wanted[0])}(?![^\s"])', re.IGNORECASE)
    return _BLANKS if 2 * len(unsplit) >= len(lines) or any(map(name.search, unsplit[:HEADER_LINES])) else best


def _is_one_column(lines: list[str], name: str) -> bool:
    """Its cells may have commas and blanks. But the name may also be a title, or stand above R's row names."""
    naming = [line for line in lines[:HEADER_LINES] if loose(name) in loose(line)]
    if not naming or loose(naming[0].strip('" ')) != loose(name):
        return False
    cells = (cell for line in naming[1:] for cell in [*re.split('[\t;|,"]|  ', line), *line.split()])
    is_title = loose(name) in map(loose, cells)
    return not is_title and not re.search(r'[\t;]|"[, ]|  ', lines[-1])


def _parse(path: str, sample: str, separator: str, width: int, quote: str) -> pa.Table:
    dialect: dict[str, Any] = {"delim": separator, "quote": quote, "comment": "", "skip": 0, "header": False}
    dialect |= {"null_padding": True, "max_line_size": MOST_ROW_BYTES, "buffer_size": 4 * MOST_ROW_BYTES}

    def call(function: str, **more: Any) -> pa.Table:
        arguments = dialect | more
        sql = f"FROM {function}($path{''.join(f', {name}=${name}' for name in arguments)})"
        return query(sql, arguments | {"path": glob.escape(path)})

    is_backslashed = quote and f"\\{quote}" in sample and call("sniff_csv")["Escape"][0].as_py() == "\\"
    dialect |= {"escape": "\\" if is_backslashed else quote, "auto_detect": False, "hive_partitioning": False}
    dialect |= {"columns": {f"field{place}": "VARCHAR" for place in range(width)}, "nullstr": _NEVER}
    try:
        return call("read_csv")
    except duckdb.Error as error:
        if "quoted new lines" not in str(error):
            raise
        return call("read_csv", parallel=False)


def _explain(message: str, n_skipped: int) -> str:
    """DuckDB's messages fill a page, and name its own options."""
    line = re.search(r"Line: (\d+)", message)
    place = f"line {int(line[1]) + n_skipped:,}" if line else "a line"
    if "Maximum line size" in message:
        return f"{place} is too long, or has a quote that is not closed: {ROW_LIMIT}."
    if fields := re.search(r"Expected Number of Columns: (\d+)", message):
        return f"{place} has more than {fields[1]} fields. Mend it, or pass --separator or --quote."
    if re.search("unterminated quote|state machine|sniffing", message):
        return f"{place} has a quote that is not closed. Mend it, or pass --quote ''."
    return message.partition("\n")[0]
