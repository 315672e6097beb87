"""Read the sheet of a workbook into a grid, with calamine."""

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import python_calamine as calamine

from ..names import listed, loose
from ..values.cells import Conventions, tidy, try_cast
from .grid import from_rows

SEARCHED_ROWS = 200


class Sheet(NamedTuple):
    name: str
    grid: pa.Table
    typed: pa.Array  # every distinct cell that is stored as text
    others: list[str]  # the names of the other sheets


def read_sheet(path: Path, name: str | None, wanted: Sequence[str], n_skipped: int) -> Sheet:
    """Without a name, the one visible sheet that has the wanted columns."""
    try:
        with open(path, "rb") as file, calamine.CalamineWorkbook.from_filelike(file) as book:
            has_merges = path.suffix.lower() != ".ods"  # which calamine cannot tell
            sheet = book.get_sheet_by_name(_choose(book, name, wanted, path), load_merged_cells=has_merges)
            others = [other for other in book.sheet_names if other != sheet.name]
    except calamine.CalamineError as error:
        raise ValueError(f"Cannot read {path}: it is no workbook, or is damaged or locked ({error}).") from error
    rows: list[list[Any]] = sheet.to_python(preserve_errors=True)
    top, left = sheet.start or (0, 0)
    for (first, column), (last, _) in sheet.merged_cell_ranges if has_merges else ():
        if first >= top and 0 <= column - left < sheet.width:  # a cell that spans rows has its value in each
            for row in rows[first - top + 1 : last - top + 1]:
                row[column - left] = rows[first - top][column - left]
    rows = rows[max(n_skipped - top, 0) :]
    typed = pa.array({cell.strip() for row in rows for cell in row if isinstance(cell, str)}, pa.large_string())
    return Sheet(sheet.name, from_rows([list(map(_as_text, row)) for row in rows]), typed, others)


def _choose(book: calamine.CalamineWorkbook, name: str | None, wanted: Sequence[str], path: Path) -> str:
    if name is not None:
        found = [sheet for sheet in book.sheet_names if loose(sheet) == loose(name)]
        if not found and name.isdecimal() and int(name):
            found = book.sheet_names[int(name) - 1 : int(name)]
        if not found:
            raise ValueError(f"{path} has no sheet {name!r}. Pass --sheet with one of {listed(book.sheet_names)}.")
        return name if name in found else found[0]
    shown = [sheet.name for sheet in book.sheets_metadata if sheet.visible == calamine.SheetVisibleEnum.Visible]
    if len(shown) == 1:
        return shown[0]
    names = set(map(loose, wanted))

    def fit(sheet: str) -> tuple[int, bool]:
        rows = book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(nrows=SEARCHED_ROWS)
        return max((len(names & {loose(_as_text(cell)) for cell in row}) for row in rows), default=0), len(rows) > 1

    fits = {sheet: fit(sheet) for sheet in shown}
    best = [sheet for sheet in shown if fits[sheet] == max(fits.values())]
    if len(best) != 1:
        raise ValueError(f"{path} has several sheets that could be meant. Pass --sheet with one of {listed(best)}.")
    return best[0]


def _as_text(cell: Any) -> str:
    if isinstance(cell, calamine.CellError):
        return cell.value
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def restore_numbers(table: pa.Table, sheet: Sheet, conventions: Conventions) -> pa.Table:
    """A column that the sheet stores as numbers has no spelling to be in doubt about."""

    def restore(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
        text = tidy(column, conventions)
        numbers = try_cast(text, pa.float64())
        if numbers is None or pc.is_in(text, sheet.typed).true_count:
            return column
        return try_cast(text, pa.int64()) or numbers

    return pa.table(list(map(restore, table.columns)), table.column_names)
