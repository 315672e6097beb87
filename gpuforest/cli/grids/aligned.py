"""Split lines whose columns are set apart by blanks, as R, pandas and database shells print them. DuckDB cannot."""

import re
from statistics import median_high

import numpy as np

from .grid import Row


def split_at_blanks(lines: list[str], quote: str) -> list[Row]:
    """At every run of blanks or, where values have blanks or are absent, at the places that are blank in all lines."""
    lines = [line.rstrip() for line in lines if line.strip()]
    if not lines:
        return []
    mark = re.escape(quote)
    word = re.compile(rf"{mark}((?:[^{mark}\\]|\\.|{mark}{mark})*+){mark}(?!\S)|(\S+)" if quote else r"()(\S+)")
    rows = [
        [bare or inner.replace(f"\\{quote}", quote).replace(2 * quote, quote) for inner, bare in word.findall(line)]
        for line in lines
    ]
    usual = median_high(map(len, rows))
    inside = [place for place, row in enumerate(rows) if 2 * len(row) > usual and not row[0].startswith("#")]
    table = slice(inside[0], inside[-1] + 1) if inside else slice(0)
    if len({len(row) for row in rows[table]}) > 1:
        for start in range(table.start, min(table.start + 10, table.stop - 1)):  # below a title of many words
            if "  " in lines[start] and len(spans := _find_columns(lines[start : table.stop])) > 1:
                cut = [[line[span].strip() for span in spans] for line in lines[start : table.stop]]
                notes = [[line] for line in lines[table.stop :]]
                return [*([line] for line in lines[:start]), *cut, *notes]
    return rows


def _find_columns(lines: list[str]) -> list[slice]:
    """A stretch without a name, or without values, is part of a neighbour that is one blank away."""
    is_used = np.zeros(max(map(len, lines)), np.uint8)
    for start, stop in {found.span() for line in lines for found in re.finditer(r"\S+", line)}:
        is_used[start:stop] = 1
    spans = [slice(*found.span()) for found in re.finditer(b"\x01+", is_used.tobytes())]

    def is_column(span: slice) -> bool:
        name, *cells = (line[span].strip() for line in lines)
        if name or span.start:
            return bool(name) and any(cells)
        return len(set(cells)) == len(cells) and all(map(str.isalnum, cells))  # an index

    is_right_aligned = len(set(map(len, lines))) == 1
    columns: list[slice] = []
    for span in reversed(spans) if is_right_aligned else spans:
        last = columns[-1] if columns else None
        if last and 1 in (last.start - span.stop, span.start - last.stop) and not is_column(span):
            columns[-1] = slice(min(last.start, span.start), max(last.stop, span.stop))
        else:
            columns.append(span)
    return sorted(columns, key=lambda span: span.start)
