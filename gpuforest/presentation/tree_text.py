"""A tree as text, and the phrases about a node that its picture shares."""

import math

import numpy as np

from gpuforest_kernels.layout import SET_LEVELS, Array

from .outline import Node, Outline
from .wording import counted, number, some_of

MOST_CLASSES, MOST_LEVELS = 8, SET_LEVELS  # on a line


def write_tree(outline: Outline) -> str:
    return "\n".join(_write_node(node, outline) for node in outline.nodes)


def _write_node(node: Node, outline: Outline) -> str:
    outputs = predictions(node, outline)
    for output, names in enumerate(outline.classes):
        outputs[output] += f" ({class_counts(node.values[output], names, MOST_CLASSES)})"
    line = f"{'|   ' * node.depth}{node.condition.in_full(MOST_LEVELS)} -> {'; '.join(outputs)}"
    return f"{line}, {', '.join(measures(node, outline))}" + " ..." * (node.is_split and not node.children)


def predictions(node: Node, outline: Outline) -> list[str]:
    """For each output."""
    if outline.classes:
        return [names[int(place)] for names, place in zip(outline.classes, node.predictions, strict=True)]
    return [number(amount, 5) for amount in node.predictions]


def class_counts(counts: Array, names: list[str], most: int) -> str:
    """Of the classes that a node has, heaviest first."""
    places = np.argsort(-counts, kind="stable")[:most]
    shown = [f"{names[place]}: {number(counts[place]).replace(',', '')}" for place in places if counts[place]]
    return some_of(shown, most, int(np.count_nonzero(counts)))


def measures(node: Node, outline: Outline) -> list[str]:
    """A row that the bootstrap drew twice is one row, and weighs two."""
    phrases = [] if node.rows is None else [counted(node.rows, "row")]
    if node.rows is not None and not math.isclose(node.weight, node.rows):
        phrases.append(f"weight {number(node.weight)}")
    phrases.append(f"{outline.impurity} {number(node.impurity, 3)}")
    return phrases if node.gain is None else [*phrases, f"gain {number(node.gain, 3)}"]
