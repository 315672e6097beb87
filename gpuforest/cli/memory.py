"""What a model keeps of how its training file was written, as the plain values of its `reading_`.

A model from Python has none, and is then read by its kinds and levels alone.
"""

from collections.abc import Sequence
from typing import Any

from .survey import Column
from .values.cells import Conventions, Extent, Hints, Spelling


def remember(
    model: Any, columns: dict[str, Column], labels: dict[Any, str], conventions: Conventions, missing: Sequence[str]
) -> None:
    """`labels` has the spelling of each class that Python would write otherwise."""
    model.reading_ = {
        "separator": conventions.separator,
        "missing": list(missing),
        "labels": labels,
        "spellings": {name: column.spelling._asdict() for name, column in columns.items() if column.spelling},
        "extents": {name: column.extent._asdict() for name, column in columns.items() if column.extent},
    }


def _recall(model: Any, topic: str) -> Any:
    return getattr(model, "reading_", {}).get(topic)


def hints_for(model: Any, name: str) -> Hints:
    spelling = (_recall(model, "spellings") or {}).get(name, {"kind": "number"})
    extent = (_recall(model, "extents") or {}).get(name)
    return Hints(Spelling(**spelling), extent and Extent(**extent), _recall(model, "separator"))


def missing_words(model: Any) -> list[str]:
    return _recall(model, "missing") or []


def spelled_classes(model: Any) -> list[Any]:
    """As the training file had them."""
    spellings = _recall(model, "labels") or {}
    classes = model.classes_.tolist()
    return [spellings.get(label, str(label)) for label in classes] if spellings.keys() & set(classes) else classes
