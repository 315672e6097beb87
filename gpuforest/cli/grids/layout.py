"""Find the table in a grid: below its titles and its header, and above its totals and notes."""

import re
from collections.abc import Callable, Sequence
from statistics import median_high, mode
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...presentation.wording import counted
from ..names import clean_names, loose
from ..values.cells import Conventions, as_mask
from .grid import Row, quoted, to_rows
from .totals import count_totals

SAMPLE_ROWS = 200
SAMPLE_CELLS = 200_000
LOOK_AHEAD = 3  # rows that look like data may be titles, if the wanted names come this soon after them
_VALUE = re.compile(r"\W{0,3}\d")  # the start of a number or a date
_RULE = re.compile(r"[+:| ]*(?:--|==)[-+=:| ]*")
UNNAMED = re.compile(r"|Unnamed: \d+(?:\.\d+)?|\.\.\.\d+")  # as pandas and R name an index that they read back in


class Layout(NamedTuple):
    table: pa.Table
    index_names: list[str]  # its first columns, if they have no name
    left_out: list[str]  # rows, in words


def find_table(grid: pa.Table, wanted: Sequence[str], has_header: bool | None, conventions: Conventions) -> Layout:
    """`wanted` are names that the header should have."""
    left_out: list[str] = []
    grid = _drop_empty_rows(grid, left_out)
    top = _sample(grid)
    if not top:
        return Layout(grid[:0], [], left_out)
    start, has_header = _find_start(top, wanted, has_header)
    if start:
        left_out.append(f"{counted(start, 'line')} above the table, from {quoted(top[0])}")
    header = top[start] if has_header else []
    body = _drop_interruptions(grid[start + has_header :], header, left_out)
    sample = _sample(body)
    if not sample:
        return Layout(body, [], left_out)

    header = _name_every_field(header, sample, body)
    n_unnamed = next((place for place, name in enumerate(header) if not UNNAMED.fullmatch(name)), 0)
    if has_header and _is_units(sample, conventions):
        left_out.append(f"the row of units {quoted(sample[0])}")
        body = body[1:]
    body = _drop_footer(body, sample, header, n_unnamed, conventions, left_out)
    n_fields = max((place + 1 for place, name in enumerate(header) if name), default=len(header))
    _refuse_ragged(body, n_fields, len(header), conventions.separator)

    digits = len(str(len(header) - 1))
    names = clean_names([name or f"column{place:0{digits}}" for place, name in enumerate(header)])
    kept = [place for place, name in enumerate(header) if name or not has_header or _has_values(body[place])]
    table = pa.table([body[place] for place in kept], [names[place] for place in kept])
    return Layout(table, [names[place] for place in kept if place < n_unnamed], left_out)


def _n_sampled(grid: pa.Table) -> int:
    return min(SAMPLE_ROWS, max(SAMPLE_CELLS // max(grid.num_columns, 1), 10))


def _sample(grid: pa.Table) -> list[Row]:
    return to_rows(grid[: _n_sampled(grid)])


def _is_blank(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.or_kleene(pc.equal(column, ""), pc.utf8_is_space(column)).fill_null(True)


def _has_values(column: pa.ChunkedArray) -> bool:
    return not pc.all(_is_blank(column), min_count=0).as_py()


def _rows_where(grid: pa.Table, n_columns: int, test: Callable[[int, pa.ChunkedArray], pa.ChunkedArray]) -> np.ndarray:
    """Those whose first cells all pass test(place, cells). Each column is tried only on the rows that are left."""
    rows = np.flatnonzero(as_mask(test(0, grid[0])))
    for place in range(1, n_columns):
        if len(rows):
            rows = rows[as_mask(test(place, grid[place].take(rows)))]
    return rows


def _without(grid: pa.Table, rows: Sequence[int] | np.ndarray) -> pa.Table:
    return grid.filter(np.isin(np.arange(grid.num_rows), rows, invert=True)) if len(rows) else grid


def _drop_empty_rows(grid: pa.Table, left_out: list[str]) -> pa.Table:
    """In a single column, an empty row between others is a missing value."""
    if not grid.num_rows:
        return grid
    empty = _rows_where(grid, grid.num_columns, lambda _, cells: _is_blank(cells))
    filled = np.delete(np.arange(grid.num_rows), empty)
    if not len(filled):
        return grid[:0]
    if grid.num_columns == 1:
        return grid[filled[0] : filled[-1] + 1]
    if n_rows := len(empty) - grid[1].take(empty).null_count:
        left_out.append(counted(n_rows, "empty row"))
    return _without(grid, empty)


def _n_filled(row: Row) -> int:
    return sum(map(bool, row))


def _n_values(row: Row) -> int:
    return sum(_VALUE.match(cell) is not None for cell in row)


def _find_start(top: list[Row], wanted: Sequence[str], has_header: bool | None) -> tuple[int, bool]:
    """The table's first row, and whether it is a header."""
    later = top[len(top) // 2 :]
    usual_fields = median_high(map(len, later))
    usual_filled = median_high(map(_n_filled, later))
    usual_values = median_high(map(_n_values, later))
    full = [
        place
        for place, row in enumerate(top)
        if any(row)
        and len(row) >= usual_fields - 1
        and 2 * (_n_filled(row) + (not row[0] and all(row[1:]))) > usual_filled  # an index needs no name
        and not re.match("# |sep=", row[0])
    ] or [0]
    first_data = next((place for place in full if 2 * _n_values(top[place]) >= usual_values), full[0])

    names = set(map(loose, wanted))

    def count_names(place: int) -> int:
        """A row that looks like data must show that it is none: by cells that differ, or that never come again."""
        row = top[place]
        n_names = sum(loose(cell) in names for cell in row)
        if n_names and place == first_data and _n_values(row) and len(set(row)) < len(row) - row.count(""):
            return 0
        if n_names and place > first_data and any(_recurs(row, at, top) for at, cell in enumerate(row) if cell):
            return 0
        return n_names

    searched = range(min(first_data + LOOK_AHEAD + 1, len(top)))
    named = max(searched, key=lambda place: (count_names(place), place in full, _n_filled(top[place])))
    if has_header is not False and count_names(named):
        return named, True
    words = [place for place in full if place < first_data and not _n_values(top[place])]
    if has_header is None and not words:
        has_header = not all(re.fullmatch(r"column\d+", name) for name in names) and not _n_values(top[full[0]])
    if has_header is False:
        has_data = (len(row) == usual_fields and (place in full or _n_values(row)) for place, row in enumerate(top))
        start = next((place for place, flag in enumerate(has_data) if flag), 0)
        return min(start, first_data) if usual_values else start, False
    return max(words, key=lambda place: _n_filled(top[place]), default=full[0]), True


def _drop_interruptions(body: pa.Table, header: Row, left_out: list[str]) -> pa.Table:
    """Comments, ruled lines, and the header again where files were joined."""
    if body.num_columns < 2 or not body.num_rows:
        return body
    width = len(header) or body.num_columns
    short = np.flatnonzero(as_mask(body[width - 1].is_null()))
    rows = short[as_mask(pc.match_substring_regex(body[0].take(short), f"^#|^{_RULE.pattern}$"))].tolist()
    first = to_rows(body[:1])[0]
    if _RULE.fullmatch(" ".join(first)):
        rows.append(0)
    if _n_values(header) < _n_filled(header):  # names such as 0 and 1 could be data
        rows.extend(_rows_where(body, len(header), lambda place, cells: pc.equal(cells, header[place])))
    if rows:
        example = quoted(to_rows(body.take(rows[:1]))[0])
        left_out.append(f"{counted(len(set(rows)), 'line')} within the table, such as {example}")
    return _without(body, rows)


def _name_every_field(header: Row, sample: list[Row], body: pa.Table) -> Row:
    """With an empty name for each that has none. R leaves out that of its row names, and NumPy adds a #."""
    width = mode([len(row) for row in sample if len(row) >= len(header)] or [0])
    if not header:
        return [""] * width
    if header[0] == "#" and len(header) == len(sample[0]) + 1:
        return header[1:]
    has_row_names = width == len(header) + 1 and _has_values(body[width - 1])
    if has_row_names and pc.count_distinct(body[0]).as_py() == body.num_rows:
        return ["", *header]
    return header


def _recurs(row: Row, place: int, sample: list[Row]) -> bool:
    return any(other[place : place + 1] == [row[place]] for other in sample if other != row)


def _is_units(sample: list[Row], conventions: Conventions) -> bool:
    """Whether the first row has words of its own where the others have numbers, and nothing that they have."""
    first, *others = sample
    words = [place for place, cell in enumerate(first) if cell not in conventions.missing]
    if len(others) < LOOK_AHEAD or _n_values(first) or any(_recurs(first, place, others) for place in words):
        return False
    numeric = [
        place
        for place in words
        if first[place].lower() not in conventions.gaps
        and 2 * _n_values([row[place] for row in others if place < len(row)]) > len(others)
    ]
    return len(numeric) >= min(2, len(words)) > 0


def _is_note(row: Row, sample: list[Row], width: int) -> bool:
    """A short line of words that no row has. A spreadsheet pads it, and then it must be unlike its column."""
    filled = [place for place, cell in enumerate(row) if cell]
    others = [other for other in sample if other != row and len(other) >= width]
    if not filled or not others or any(_recurs(row, place, others) for place in filled):
        return False
    if any(re.search(r"\d", row[place]) and not re.search(r"[^\W\d]{3}", row[place]) for place in filled):
        return False
    if len(row) < width:
        return True
    first_column = min((place for other in others for place, cell in enumerate(other) if cell), default=0)
    if len(filled) > 1 or width < 2 or filled[0] > first_column:
        return False
    note = row[filled[0]]
    column = [other[filled[0]] for other in others]
    is_wordier = width > 2 and len(note.split()) > max(len(cell.split()) for cell in column) + 1
    is_labelled = ": " in note and not any(": " in cell for cell in column)
    return is_wordier or is_labelled or (_n_values(column) == len(column) and not _VALUE.match(note))


def _drop_footer(
    body: pa.Table, sample: list[Row], header: Row, n_unnamed: int, conventions: Conventions, left_out: list[str]
) -> pa.Table:
    tail = to_rows(body[-min(_n_sampled(body), body.num_rows) :])
    notes = []
    while len(tail) > 1 and _is_note(tail[-1], sample, len(header)):
        notes.append(tail.pop())
    amounts = body.select(range(n_unnamed, len(header)))
    n_totals = count_totals(amounts[: body.num_rows - len(notes)], conventions)
    n_lone = next((back for back, row in enumerate(reversed(tail)) if _n_filled(row) > 1 or _n_values(row)), 0)
    if n_lone and (n_totals := count_totals(amounts[: body.num_rows - len(notes) - n_lone], conventions)):
        notes.extend(tail.pop() for _ in range(n_lone))  # below a total, any lone word is a note
    left_out.extend(f"the row of sums or means {quoted(row)}" for row in tail[len(tail) - n_totals :])
    if notes:
        left_out.append(f"{counted(len(notes), 'line')} below the table, from {quoted(notes[-1])}")
    return body[: body.num_rows - len(notes) - n_totals]


def _refuse_ragged(body: pa.Table, fewest: int, most: int, separator: str) -> None:
    is_ragged = as_mask(body[fewest - 1].is_null())
    for column in body.columns[most:]:
        is_ragged = is_ragged | ~as_mask(_is_blank(column))
    if is_ragged.any():
        place = int(is_ragged.argmax())
        row = to_rows(body[place : place + 1])[0]
        raise ValueError(
            f"Row {place + 1}, {quoted(row, separator)}, has not as many fields as the header: {len(row)} for {most}. "
            "Mend it, or pass --separator, --quote or --skip-rows."
        )
