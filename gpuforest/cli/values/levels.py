"""Levels, labels and booleans: which spellings stand for the same one."""

import re
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .cells import matching, rewrite, trim

# As Excel writes them in its main languages.
_TRUE = ["true", "wahr", "vrai", "verdadero", "vero", "verdadeiro", "waar", "sant"]
_FALSE = ["false", "falsch", "faux", "falso", "onwaar", "falskt"]
BOOLEAN_LOOK = f"(?i:{'|'.join(_TRUE + _FALSE)})"
_TYPOGRAPHY = {r"[\x{2018}\x{2019}]": "'", r"[\x{201c}\x{201d}]": '"', r"[\x{2013}\x{2014}\x{2212}]": "-", r"\s+": " "}
# 1.0 is 1, but 1.000 may be a thousand, and 007 is not 7.
_WHOLE_NUMBERS = {r"^\+?(-?(?:0|[1-9]\d*))(?:[.,](?:00?|0{4,}))?$": r"\1"}
_WORD = r"(?is:.*\pL{3}.*|no|ok|ja|s[ií]|on)"  # unlike the codes a and A, or Co and CO


def read_booleans(text: pa.Array) -> pa.Array:
    """Null for any other cell."""
    true = [*_TRUE, "yes", "y", "t", "1"]
    false = [*_FALSE, "no", "n", "f", "0"]
    places = pc.index_in(pc.utf8_lower(keys_of(text)), pa.array(true + false, text.type))
    return pc.less(places, len(true))


def keys_of(text: pa.Array) -> pa.Array:
    """Equal for the spellings of one level."""
    text = rewrite(pc.utf8_normalize(text, "NFKC"), _TYPOGRAPHY | _WHOLE_NUMBERS)
    folded = pc.replace_substring(pc.utf8_lower(pc.utf8_upper(text)), "ß", "ss")
    folded = rewrite(folded, {r"([^.\d])\.$": r"\1"})
    return pc.if_else(matching(text, _WORD), folded, text)


def as_codes(text: pa.Array) -> pa.Array | None:
    """As integers, if all are whole numbers without leading zeros. A float would round long ids."""
    digits = rewrite(text, _WHOLE_NUMBERS)
    return None if matching(digits, r"0|-?[1-9]\d{0,17}").false_count else digits.cast(pa.int64())


def merge(cells: pa.Array, n_rows: np.ndarray) -> dict[str, str]:
    """For each of the distinct cells that is a rarer spelling of a level, the most frequent one."""
    keys = keys_of(cells).dictionary_encode().indices.to_numpy()
    shared = np.flatnonzero(np.bincount(keys)[keys] > 1)
    groups = defaultdict(list)
    for place in shared[np.argsort(-n_rows[shared], kind="stable")]:
        groups[keys[place]].append(cells[place].as_py())
    return {cell: group[0] for group in groups.values() if not _is_case_a_code(group) for cell in group[1:]}


def _is_case_a_code(spellings: list[str]) -> bool:
    """A name has one odd spelling at most, such as McDonald. Genotypes and ids have more: AaBb, AABb."""
    words = (re.findall(r"[^\W\d_]+", spelling) for spelling in spellings)
    odd = {word for found in words for word in found if word not in (word.lower(), word.upper(), word.capitalize())}
    return len(odd) > len({word.lower() for word in odd})


def rename(text: pa.Array, merged: dict[str, str]) -> pa.Array:
    if not merged:
        return text
    places = pc.index_in(text, pa.array(list(merged), text.type))
    return pc.coalesce(pa.array(list(merged.values()), text.type).take(places), text)


def find_text(given: pa.Array, tidied: pa.Array, known: pa.Array) -> pa.Array:
    """Each cell's place among a model's levels, or null. Those from Python may be " Private" or "NA"."""
    trimmed = trim(known)
    places = pc.coalesce(pc.index_in(given, known), pc.index_in(trim(given), trimmed))
    if places.null_count == given.null_count:
        return places
    keys = keys_of(trimmed)
    codes = keys.dictionary_encode().indices.to_numpy()
    single = pc.if_else(np.bincount(codes)[codes] == 1, keys, None)
    return pc.coalesce(places, pc.index_in(keys_of(tidied), single, skip_nulls=True))


def as_text(values: pa.Array) -> pa.Array:
    """Typed values as Python spells them, and so as a model does."""
    return pa.array((None if value is None else str(value) for value in values.to_pylist()), pa.large_string())
