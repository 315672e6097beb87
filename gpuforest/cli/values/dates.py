"""Dates and times in their usual spellings.

DuckDB's sniffer knows a few forms, and guesses where day and month could be swapped. So a cell is brought to one plain
form here, and DuckDB reads it in each order.
"""

import re
from collections.abc import Callable
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..database import query
from .cells import TRIED_CELLS, Conventions, Hints, Spelling, as_mask, matching, rewrite, try_cast

# In English, German, French and Spanish.
_MONTHS = {
    "jan": "jan|january|januar|jän|jänner|janv|janvier|ene|enero",
    "feb": "feb|february|februar|févr|février|febrero",
    "mar": "mar|march|mär|mrz|märz|mars|marzo",
    "apr": "apr|april|avr|avril|abr|abril",
    "may": "may|mai|mayo",
    "jun": "jun|june|juni|juin|junio",
    "jul": "jul|july|juli|juil|juillet|julio",
    "aug": "aug|august|août|ago|agosto",
    "sep": "sep|sept|september|septembre|septiembre",
    "oct": "oct|october|okt|oktober|octobre|octubre",
    "nov": "nov|november|novembre|noviembre",
    "dec": "dec|december|dez|dezember|déc|décembre|dic|diciembre",
}
_QUARTERS = {"jan": "q1", "apr": "q2", "jul": "q3", "oct": "q4"}  # each stands for its first month
_MONTH = rf"(?:{'|'.join(_MONTHS.values())})\.?"
_WEEKDAY = r"(?:(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|[a-z]+(?:tag|di|woch|manche)|mo|di|mi|do|fr|sa|so)\.?,? )?"
_YEAR = r"(?:\d{4}|\d\d)"
_DAY = r"\d\d?(?:st|nd|rd|th|er|\.)?"
_ANY_ORDER = rf"\d\d?(?:[-/]|\. ?)\d\d?(?:[-/]|\. ?){_YEAR}\.?"
_DATES = (
    r"\d{4}(?:[-/]|[.年년] ?)\d\d?(?:[-/]|[.月월] ?)\d\d?[.日일]?",
    _ANY_ORDER,
    rf"{_DAY}(?:[-/ ]| de | of )?{_MONTH}(?:[-/ ]|, | de )?{_YEAR}",
    rf"{_MONTH}[-/ ] ?{_DAY}(?:[-/ ]|, ?){_YEAR}",
    rf"\d{{4}}[-/ ]{_MONTH}(?:[-/ ]\d\d?)?",
    rf"{_MONTH}(?:[-/ ]|, | ')?{_YEAR}",
    r"(?:1[89]|20)\d\d(?:[-/m](?:0[1-9]|1[0-2])|[- ]?q[1-4]|-?w\d\d)",
    r"(?:(?:0?[1-9]|1[0-2])[-/]|q[1-4][-/ ])(?:1[89]|20)\d\d",
)
_DATE = f"{_WEEKDAY}(?:{'|'.join(_DATES)})"
_HALF = r"[ap]\.? ?m\.?"
_CLOCK = (
    r"(?P<hour>\d\d?)(?:[:.h]?(?P<minute>\d\d)(?:[:.]?(?P<second>\d\d(?:[.,]\d+)?))?)?"
    rf" ?(?:(?P<half>{_HALF})|uhr|h)? ?(?:z|utc|gmt)?(?:(?P<zone_hours>[-+]\d\d?):?(?P<zone_minutes>\d\d)?)?"
)
_BEFORE_CLOCK = r"(?:t|,? +|:|_| - | at )"
_YEAR_LAST = rf"({_WEEKDAY}{_MONTH} +\d\d?) (\d\d:\d\d.*) (\d{{4}})"  # as C's ctime writes it
# What a person would take for each. They are wider than what `read` accepts, so that the rest gets a message.
DATE_LOOK = rf"(?i:{_DATE}(?:{_BEFORE_CLOCK}\d.{{0,32}})?|\d{{8}}t\d{{4,6}}z?|{_YEAR_LAST})"
TIME_LOOK = rf"(?i:\d\d?(?::\d\d(?::\d\d(?:[.,]\d+)?)?|\.\d\d\.\d\d|h\d\d)z?|\d\d?(?:[:.]\d\d){{0,2}} ?(?:{_HALF}|uhr))"

# 31st Jan. 2024 becomes "31 jan 2024". Two-digit years come first below, since %Y would take 24 for the year 24.
_PLAIN = {f"^{_WEEKDAY}": "", r"(\d)(?:st|nd|rd|th|er)\b| de | of |[年月日년월일]": r"\1 ", r"(\d)m(\d)": r"\1 \2"}
_PLAIN |= {r"^(\d{4})(\d\d)(\d\d)$": r"\1 \2 \3", r"(q\d|[a-zà-ÿ]+)": r" \1 "}
_PLAIN |= {f" (?:{spellings}) ": f" {month} " for month, spellings in [*_MONTHS.items(), *_QUARTERS.items()]}
_PLAIN |= {r"[^a-z\d]+": " ", "^ | $": ""}
_FORMATS = ["%d %b %y", "%d %b %Y", "%b %d %y", "%b %d %Y", "%Y %b %d", "%b %y", "%b %Y", "%Y %b", "%Y %m %d"]
_ORDERS = {"dmy": ["%d %m %y", "%d %m %Y"], "mdy": ["%m %d %y", "%m %d %Y"], "ymd": ["%y %m %d"]}
_PERIODS = ["%m %Y", "%Y %m", "%G w %V"]
SERIAL_OF_1970 = 25569
_MOMENT = pa.timestamp("us")


def _split(text: pa.Array) -> pa.StructArray:
    text = rewrite(pc.utf8_lower(text), {f"^{_YEAR_LAST}$": r"\1 \3 \2"})
    return pc.extract_regex(text, rf"^(?P<date>{_DATE}|\d{{8}})(?:{_BEFORE_CLOCK}{_CLOCK})?$")


def _read_days(dates: pa.Array, order: str) -> pa.Array:
    coded = dates.dictionary_encode()
    formats = [*_ORDERS[order], *_FORMATS, *_PERIODS]
    sql = (
        f"SELECT CASE WHEN year(day) >= 1000 THEN day END FROM (SELECT try_strptime(cell, {formats}) AS day FROM cells)"
    )
    days = query(sql, cells=pa.table({"cell": rewrite(coded.dictionary, _PLAIN)}))[0]
    return days.combine_chunks().cast(_MOMENT).take(coded.indices)


def _read_clocks(parts: pa.StructArray) -> pa.Array:
    """The microseconds since midnight in UTC. Null for a time that no clock shows."""

    def number(name: str) -> np.ndarray:
        digits = pc.replace_substring(pc.struct_field(parts, name), ",", ".")
        return pc.if_else(pc.equal(digits, ""), "0", digits).cast(pa.float64()).to_numpy(zero_copy_only=False)

    def starts_with(name: str, start: str) -> np.ndarray:
        return as_mask(pc.starts_with(pc.struct_field(parts, name), start))

    hour, minute, second = map(number, ["hour", "minute", "second"])
    is_afternoon = starts_with("half", "p")
    has_half = is_afternoon | starts_with("half", "a")
    is_valid = (minute < 60) & (second < 61) & np.where(has_half, hour <= 12, hour + minute / 60 <= 24)
    hour = np.where(has_half, hour % 12 + 12 * is_afternoon, hour)
    zone = 60 * number("zone_hours") + np.where(starts_with("zone_hours", "-"), -1, 1) * number("zone_minutes")
    seconds = (60 * hour + minute - zone) * 60 + second
    return pa.array(np.where(is_valid, seconds * 1e6, 0).round().astype(np.int64), mask=~is_valid)


def read_times(text: pa.Array) -> pa.Array:
    """Null for a cell that is no time of day."""
    is_time = matching(text, rf"{TIME_LOOK}(?:[-+][\d:]+)?|\d\d?\.\d\d")
    clocks = _read_clocks(pc.extract_regex(pc.if_else(is_time, pc.utf8_lower(text), None), f"^{_CLOCK}$"))
    is_today = pc.and_(pc.greater_equal(clocks, 0), pc.less(clocks, 24 * 3600 * 10**6))
    return pc.if_else(is_today, clocks, None).cast(pa.time64("us"))


def read_formatted(text: pa.Array, date_format: str) -> pa.Array:
    """Null for a cell that is not in this format of `strptime`."""

    def parse(cell: str | None) -> datetime | None:
        try:
            moment = datetime.strptime(cell or "", date_format)
            return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
        except (ValueError, OverflowError, re.error):
            return None

    if not date_format or not any(map(parse, text.drop_null()[:TRIED_CELLS].to_pylist())):
        return pa.nulls(len(text), _MOMENT)
    return pa.array(map(parse, text.to_pylist()), _MOMENT)


def read_moments(text: pa.Array, spelling: Spelling) -> pa.Array:
    """Null for a cell that is no date."""
    formatted = read_formatted(text, spelling.date_format)
    if formatted.null_count == text.null_count:
        return formatted
    if (moments := try_cast(text, _MOMENT)) is None:
        parts = _split(text)
        days = _read_days(pc.struct_field(parts, "date"), spelling.order or "dmy")
        moments = pc.add(days, _read_clocks(parts).cast(pa.duration("us")))
        moments = pc.coalesce(moments, _read_serials(text))
    return pc.coalesce(formatted, moments)


def _read_serials(text: pa.Array) -> pa.Array:
    """A spreadsheet's count of days, from 1954 to 2091, where a column is known to hold dates."""
    days = pc.if_else(matching(text, r"[2-6]\d{4}(?:\.\d+)?"), text, None).cast(pa.float64())
    seconds = pc.round(pc.multiply(pc.subtract(days, SERIAL_OF_1970), 24 * 3600))
    return seconds.cast(pa.int64()).cast(pa.timestamp("s")).cast(_MOMENT)


def find_orders(text: pa.Array) -> dict[str, pa.Array]:
    """The orders in which most cells are dates, each with those dates. None if no cell depends on the order."""
    text = text.filter(matching(text, f"(?i:{_WEEKDAY}{_ANY_ORDER}.*)"))
    dates = pc.struct_field(_split(text), "date").drop_null().unique()
    if not len(dates):
        return {}
    readings = {order: _read_days(dates, order) for order in _ORDERS}
    fewest = min(days.null_count for days in readings.values())
    readings = {order: days for order, days in readings.items() if days.null_count == fewest}
    if not pc.match_substring(dates, ".").false_count and "dmy" in readings:
        readings.pop("mdy", None)  # where dates have dots, the day is first
    # 14/05/23 could be in 2014. But days that are taken for years spread over decades.
    spans = {order: _span(days) for order, days in readings.items()}
    if "ymd" in readings and any(spans[order] <= spans["ymd"] for order in spans.keys() - {"ymd"}):
        del readings["ymd"]
    return readings


def _span(days: pa.Array) -> int:
    """In years."""
    years = pc.min_max(pc.year(days)).as_py()
    return 0 if years["min"] is None else years["max"] - years["min"]


def _order_of(date_format: str) -> str:
    order = "".join(re.findall("%-?([dmy])", date_format.lower().partition("%h")[0]))
    return order if order in _ORDERS and not date_format.startswith("%Y") else ""


def decide(name: str, text: pa.Array, conventions: Conventions, hints: Hints, elsewhere: Callable[[], str]) -> Spelling:
    """For a column's distinct cells. `elsewhere` gives the order in the file's other columns, if they agree."""
    trained = hints.spelling or Spelling("datetime")
    for date_format in filter(None, [conventions.date_format, trained.date_format]):
        order = _order_of(date_format)
        is_outvoted = (
            date_format != conventions.date_format and order in ("dmy", "mdy") and elsewhere() not in ("", order)
        )
        if not read_formatted(text, date_format).null_count and not is_outvoted:
            return Spelling("datetime", order=order, date_format=date_format)
    readings = find_orders(text)
    order = _order_of(conventions.date_format)
    if not order and len(readings) > 1:
        order = next((clue for clue in (elsewhere(), trained.order) if clue in readings), "")
        first, *others = readings.values()
        if not order and not first.null_count and any(days != first for days in others):
            formats = " or ".join(f"`--date-format {_format_like(text, order)}`" for order in readings)
            raise ValueError(
                f"Column {name!r} has dates such as {_example(text)!r}, and nothing in the file tells which part is "
                f"the day. Pass {formats}."
            )
    order = order or ("".join(readings) if len(readings) == 1 else "")
    return Spelling("datetime", order=order, date_format=conventions.date_format)


def _example(text: pa.Array) -> str:
    return next(found[0] for cell in text.to_pylist() if (found := re.search(rf"\b{_ANY_ORDER}", cell)))


def _format_like(text: pa.Array, order: str) -> str:
    codes = iter(order)
    return re.sub(r"\d+", lambda digits: "%Y" if len(digits[0]) == 4 else f"%{next(codes)}", _example(text))
