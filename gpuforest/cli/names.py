"""The names of columns: make them distinct, and find those that the user or a model asks for."""

import itertools
import unicodedata
from collections.abc import Sequence

import pyarrow as pa

_SHOWN_NAMES = 12


def clean_names(given: Sequence[str]) -> list[str]:
    """A name that repeats gets a suffix."""
    names: dict[str, None] = {}
    for name in (unicodedata.normalize("NFC", name.strip()) for name in given):
        spellings = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(1)))
        names[next(spelling for spelling in spellings if spelling not in names)] = None
    return list(names)


def loose(name: str) -> str:
    """What is left of a name without its case, its spacing, and the # that makes a header a comment."""
    letters = "".join(unicodedata.normalize("NFKC", name).split()).replace("_", "").casefold()
    return letters.removeprefix("#") or letters


def find_columns(table: pa.Table, names: Sequence[str]) -> list[str]:
    """The table's spelling of each name, which may differ in case and spacing if that leaves no doubt."""
    present = set(table.column_names)
    spare: dict[str, list[str]] = {}
    for name in present.difference(names):
        spare.setdefault(loose(name), []).append(name)
    matches = [[name] if name in present else spare.pop(loose(name), []) for name in names]
    if absent := [name for name, found in zip(names, matches, strict=True) if len(found) != 1]:
        raise ValueError(
            f"The file has no column {listed(absent)}. It has {listed([name[:60] for name in table.column_names])}.\n"
            "If those are not its names, pass --skip-rows N, --header, --no-header or --separator."
        )
    return [found[0] for found in matches]


def listed(names: Sequence[object]) -> str:
    more = f" and {len(names) - _SHOWN_NAMES:,} more" if len(names) > _SHOWN_NAMES else ""
    return ", ".join(map(repr, names[:_SHOWN_NAMES])) + more
