"""What a node's box holds, in the Matplotlib picture and on the page alike."""

from typing import NamedTuple

from .outline import Node, Outline
from .tree_text import class_counts, measures, predictions
from .wording import LABEL_WIDTH, NAME_WIDTH, shortened, some_of

# Okabe and Ito's colours, which colour-blind readers can tell apart, and one more.
COLOURS = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7b61a8", "#c9b800"
MOST_BRANCHES = 8  # of an ID3 split
MOST_LISTED = 3  # classes or outputs


class Card(NamedTuple):
    condition: str
    prediction: str
    details: list[str]
    bar: list[tuple[str, float]]  # colours and their parts of the width: the first output's classes or mean


def write_cards(outline: Outline) -> dict[Node, Card]:
    classes = [[shortened(name, LABEL_WIDTH) for name in names] for names in outline.classes]
    outline, amounts = outline._replace(classes=classes), [node.predictions[0] for node in outline.nodes]
    least, spread = min(amounts), max(amounts) - min(amounts)

    def write_card(node: Node) -> Card:
        outputs, counts = predictions(node, outline), node.values[0]
        details = [" · ".join(phrase.replace(" ", "\N{NO-BREAK SPACE}") for phrase in measures(node, outline))]
        if not classes:
            bar = [(COLOURS[0], (node.predictions[0] - least) / spread if spread else 1.0)]
        elif len(classes[0]) <= len(COLOURS):
            bar = list(zip(COLOURS, counts / node.weight, strict=False))
        else:
            bar = [(COLOURS[0], counts.max() / node.weight)]
        if len(classes) == 1:
            outputs[0] += f" ({counts[int(node.predictions[0])] / node.weight:.0%})"
            details.insert(0, class_counts(counts, classes[0], MOST_LISTED))
        return Card(node.condition.in_brief(NAME_WIDTH), some_of(outputs, MOST_LISTED, None, "; "), details, bar)

    return {node: write_card(node) for node in outline.nodes}


def legend(outline: Outline) -> list[tuple[str, str]]:
    """Each class's colour and name, if each has its own."""
    names = outline.classes[0] if outline.classes else []
    pairs = zip(COLOURS, names if len(names) <= len(COLOURS) else [], strict=False)
    return [(colour, shortened(name, NAME_WIDTH)) for colour, name in pairs]
