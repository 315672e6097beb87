"""Numbers as people write them: with a decimal comma, thousands marks, an accountant's minus or a unit."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .cells import TRIED_CELLS, Conventions, Extent, Hints, Spelling, matching, rewrite, try_cast

_CURRENCY = r"[A-Z]{0,2}\p{Sc}|EUR|USD|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|BRL|MXN|ZAR|kr\.?|Fr\.|Rs\.?"
_FOREIGN = r"[^\x00-~\x{2010}-\x{2027}\x{2212}]"  # such as µ, ° and €. \pL is slow to compile
_LETTER = rf"(?:[A-Za-z%$]|{_FOREIGN})"
_UNIT = rf"(?:[ A-Z]{_LETTER}|[a-z%$]|{_FOREIGN})(?:{_LETTER}|[/.])*"  # but one capital makes a code, as in 12A
_DIGITS = r"[.,]?\d(?:[\d.,'\x{2019} ]*\d)?[.,]?(?:[eE][-+]?\d+)?"
_SIGN = r"[-+(\x{2212}\x{2013}]?"
_AMOUNT = (
    rf"(?P<open>{_SIGN}) ?(?P<currency>{_CURRENCY})? *(?P<sign>{_SIGN})(?P<digits>{_DIGITS})"
    rf"(?P<close>[-)]?)(?P<unit>{_UNIT})?(?P<end>[-)]?)"
)
# What a person would take for a number. It is wider than what `read` accepts, so that the rest gets a message.
LOOK = rf"[<>]? ?{_AMOUNT}|[-+]?[\p{{Nd}}.,\x{{ff0e}}]*\p{{Nd}}"
_CODES = {"€": "EUR", "$": "USD", "US$": "USD", "£": "GBP"}
_EITHER_WAY = r"[-+]?(?:0|[1-9]\d{0,2}(?:[.,]\d{3})?)"
_OTHER_MARK = {".": ",", ",": "."}
SLACK = 10  # the factor by which new numbers may lie outside those of training. Rival readings are 100 or 1000 apart
ENOUGH_FRACTIONS = 10  # so many percentages are not all below 1% by chance


class Parts(NamedTuple):
    """Null for a cell that is no amount."""

    digits: pa.Array  # with their marks, after a minus if there is one
    units: pa.Array


def read_plain(text: pa.Array) -> pa.Array | None:
    """The usual case, which is many times faster: all cells are numbers as a program writes them, beyond doubt."""
    numbers = try_cast(text, pa.float64())
    if numbers is None or pc.is_finite(numbers).false_count:
        return None
    is_clear = matching(text[:TRIED_CELLS], _EITHER_WAY).false_count or try_cast(text, pa.int64()) is not None
    return numbers if is_clear or matching(text, _EITHER_WAY).false_count else None


def split(text: pa.Array, thousands: str = "") -> Parts:
    if thousands not in ("", ".", ","):
        text = pc.replace_substring(text, thousands, "'")
    if not matching(text, r"-?[\d.,]+").false_count:
        return Parts(text, pa.nulls(len(text), text.type))
    if pc.match_substring_regex(text, r"[\x{ff10}-\x{ff19}]").true_count:  # full-width digits
        text = pc.utf8_normalize(text, "NFKC")
    parts = pc.extract_regex(text, f"^{_AMOUNT}$")

    def join(*names: str) -> pa.Array:
        return pc.binary_join_element_wise(*(pc.struct_field(parts, name) for name in names), pa.scalar("", text.type))

    signs = rewrite(join("open", "sign", "close", "end"), {r"^(?:\(\)|\x{2212}|\x{2013})$": "-", r"^\+$": ""})
    digits = pc.binary_join_element_wise(signs, join("digits"), pa.scalar("", text.type))
    units = rewrite(join("currency", "unit"), {"^ ": "", r"^([A-Za-z]{3,})s$": r"\1"})  # 1 year, 2 years
    return Parts(digits, pc.if_else(pc.equal(units, ""), None, units))


def find_units(text: pa.Array) -> list[str]:
    """The most frequent first. A sign and its code, or two cases of a word, are one unit."""
    counted = split(text).units.drop_null().value_counts().to_pylist()
    units: dict[str, str] = {}
    for entry in sorted(counted, key=lambda entry: -entry["counts"]):
        units.setdefault(_unit_key(entry["values"]), entry["values"])
    return list(units.values())


def _unit_key(unit: str) -> str:
    """mW is not MW."""
    unit = _CODES.get(unit, unit)
    return unit.lower() if len(unit) > 2 else unit


def _fitting(digits: pa.Array, decimal: str) -> pa.Array:
    """Thousands may be grouped as in India, 12,34,567."""
    mark = rf"[{_OTHER_MARK[decimal]}'\x{{2019}} ]"
    integer = rf"\d+|[1-9]\d{{0,2}}(?:{mark}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}"
    return matching(digits, rf"-?(?:(?:{integer})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?")


def to_numbers(digits: pa.Array, decimal: str) -> pa.Array:
    """Null where they do not fit the decimal mark."""
    digits = pc.if_else(_fitting(digits, decimal), digits, None)
    bare = rewrite(digits, {rf",(\d\d,)|[{_OTHER_MARK[decimal]}'\x{{2019}} ]": r"\1"})
    if decimal == ",":
        return pc.replace_substring(bare, ",", ".").cast(pa.float64())
    return pc.replace_substring(bare, ",", "").cast(pa.float64())


def find_decimals(digits: pa.Array) -> list[str]:
    """The decimal marks under which most cells are numbers: both for 1,250, and none if no cell has a mark."""
    has_mark = pc.match_substring_regex(digits, "[.,]")
    fits = {decimal: _fitting(digits.filter(has_mark), decimal) for decimal in ".,"}
    best = max(fits, key=lambda decimal: fits[decimal].true_count)
    if not fits[best].true_count:
        return []
    return list(fits) if fits["."] == fits[","] else [best]


def measure(numbers: pa.Array) -> Extent | None:
    sizes = np.abs(numbers.drop_null().to_numpy().astype(np.float64, copy=False))
    return Extent(float(sizes.min()), float(sizes.max()), bool((sizes == sizes.round()).all())) if len(sizes) else None


def join_extents(extents: Sequence[Extent | None]) -> Extent | None:
    if not any(extents):
        return None
    least, greatest, is_whole = zip(*filter(None, extents), strict=True)
    return Extent(min(least), max(greatest), all(is_whole))


def _is_within(numbers: pa.Array, extent: Extent) -> bool:
    found = measure(numbers)
    return found is not None and extent.least / SLACK <= found.least and found.greatest <= extent.greatest * SLACK


def decide(name: str, text: pa.Array, conventions: Conventions, hints: Hints, elsewhere: Callable[[], str]) -> Spelling:
    """For a column's distinct cells. `elsewhere` gives the decimal mark of the file's other columns, if they agree."""
    digits = split(text, conventions.thousands).digits
    decimals = find_decimals(digits)
    decimal = conventions.decimal or _OTHER_MARK.get(conventions.thousands, "")
    unit = next(iter(find_units(text)), "")
    if not decimal and len(decimals) == 2:
        decimal = elsewhere() or _settle_decimal(name, digits, unit, conventions, hints)
    decimal = decimal or "".join(decimals)
    trained = hints.spelling.unit if hints.spelling else ""
    if unit and trained and _unit_key(unit) != _unit_key(trained):
        raise ValueError(f"Column {name!r} is in {unit!r}, and was in {trained!r} in training. Convert it.")
    return Spelling("number", decimal=decimal, unit=unit)


def _settle_decimal(name: str, digits: pa.Array, unit: str, conventions: Conventions, hints: Hints) -> str:
    """For a column that has only the likes of 1,250 and 980, in a file that gives no other clue."""
    marked = digits.filter(pc.and_(pc.match_substring_regex(digits, "[.,]"), _fitting(digits, ".")))
    cell = marked[0].as_py()
    mark = "." if "." in cell else ","
    plausible = [way for way in ".," if hints.extent and _is_within(to_numbers(marked, way), hints.extent)]
    if len(plausible) == 1:
        return plausible[0]
    trained = hints.spelling.decimal if hints.spelling else ""
    if trained and hints.separator == conventions.separator:
        return trained
    has_hundreds = matching(digits, r"-?\d{3}").true_count and matching(marked, r"-?\d\d?\.\d{3}").true_count
    is_continental = conventions.separator == ";" or _CODES.get(unit, unit) == "EUR"
    if mark == "." and not is_continental and not has_hundreds:
        return "."  # as every program writes it
    if plausible and hints.extent and hints.extent.is_whole:
        return _OTHER_MARK[mark]
    raise ValueError(
        f"Column {name!r} has {cell!r}, and nothing in the file tells whether {mark!r} marks decimals or thousands. "
        f"Pass `--decimal {mark}` or `--thousands {mark}`."
    )


def settle_scale(name: str, unit: str, found: Extent | None, n_values: int, hints: Hints) -> float:
    """The factor for a column that has a percent sign in only one of this file and training. 45% may be 45 or 0.45."""
    if not (found and found.greatest and hints.extent and hints.spelling and {unit, hints.spelling.unit} == {"%", ""}):
        return 1
    trained = hints.extent.greatest
    if unit:
        return 0.01 if trained <= 1 or found.greatest > SLACK * trained else 1
    if found.greatest * SLACK > trained or found.greatest > max(1, trained / 50):
        return 1
    if n_values < ENOUGH_FRACTIONS:
        raise ValueError(
            f"Column {name!r} had percentages in training, and {found.greatest:g} may be a percentage or a fraction. "
            "Write it with a percent sign."
        )
    return 100


def read(text: pa.Array, spelling: Spelling, conventions: Conventions) -> pa.Array:
    """Null for a cell that is not a finite number in the column's unit."""
    digits, units = split(text, conventions.thousands)
    numbers = to_numbers(digits, spelling.decimal or ".")
    others = [unit for unit in units.drop_null().unique().to_pylist() if _unit_key(unit) != _unit_key(spelling.unit)]
    is_bad = pc.or_(pc.is_in(units, pa.array(others, units.type)), pc.is_inf(numbers))
    return pc.if_else(is_bad, None, numbers)


def complain(cell: str, spelling: Spelling, conventions: Conventions) -> str:
    """Of a cell that `read` has left out."""
    digits, units = split(pa.array([cell], pa.large_string()))
    if units[0].is_valid and _unit_key(units[0].as_py()) != _unit_key(spelling.unit):
        return f"among amounts in {spelling.unit!r}. Use one unit throughout."
    if (decimals := find_decimals(digits)) and spelling.decimal not in decimals:
        mend = f"Pass `--decimal {decimals[0]}`" if conventions.decimal or conventions.thousands else "Use one mark"
        return f"among numbers whose decimal mark is {spelling.decimal!r}. {mend}."
    if re.search(r"\d", cell) and not cell.startswith("#"):  # unlike #DIV/0!
        return "not a number. Leave only the number in the cell."
    return f"not a number. Mend it, or pass --missing {cell[:60]!r} if it marks a missing value."
