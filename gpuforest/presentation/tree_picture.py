"""Draw a tree from left to right: a column for each depth, as wide as its text. All lengths are in points."""

import textwrap
import unicodedata
from typing import NamedTuple

from .canvas import FAINT_INK, GRID, INK, LINES, Axes, Text, keep_literal, new_axes
from .cards import Card, legend, write_cards
from .outline import Node, Outline
from .wording import NAME_WIDTH

# isort: split
from matplotlib.patches import FancyBboxPatch, Patch, PathPatch, Rectangle
from matplotlib.path import Path
from matplotlib.textpath import text_to_path

MOST_LEAVES = 128  # a picture of more is over 3 m high
PADDING = 7
LINE_HEIGHT = 12
BAR_HEIGHT = 4
ROW_GAP = 8
COLUMN_GAP = 30
MARGIN = 14
LEGEND_LINE = 16
LEAST_WIDTH = 90
THICKEST_EDGE = 9
STUB = 10
INCH = 72
SLACK = 1.06  # letters are widened to whole pixels


class Box(NamedTuple):
    left: float
    middle: float  # measured downwards
    width: float
    height: float


def draw_tree(outline: Outline) -> Axes:
    if (n_leaves := sum(not node.children for node in outline.nodes)) > MOST_LEAVES:
        raise ValueError(
            f"The picture would have {n_leaves:,} leaves, and takes {MOST_LEAVES}. Lower max_depth, or use to_text()."
        )
    ax, cards = new_axes(1, 1, "none"), write_cards(outline)
    texts = {node: _write(ax, card) for node, card in cards.items()}
    boxes = _lay_out(outline, texts)
    for node, box in boxes.items():
        _draw_box(ax, box, texts[node], cards[node])
        for child in node.children:
            _draw_edge(ax, box, boxes[child], child.weight / outline.nodes[0].weight)
        if node.is_split and not node.children:
            right = box.left + box.width
            ax.plot([right + 3, right + STUB + 3], [box.middle] * 2, color=LINES, linewidth=2, linestyle=(0, (1, 1)))
    _frame(ax, list(boxes.values()), legend(outline))
    return ax


def _write(ax: Axes, card: Card) -> list[Text]:
    """The lines of a box, to be measured and then moved."""
    lines = [(line, 9.0, INK, "bold") for line in textwrap.wrap(card.condition, NAME_WIDTH, break_on_hyphens=False)]
    lines += [(card.prediction, 9, INK, "normal"), *((line, 7.5, FAINT_INK, "normal") for line in card.details)]
    texts = [ax.text(0, 0, _left_to_right(line), size=size, color=ink, weight=bold) for line, size, ink, bold in lines]
    keep_literal(texts)
    return texts


def _left_to_right(line: str) -> str:
    """A line that starts with a Hebrew or Arabic name would otherwise be laid out from the right."""
    has_such_name = any(unicodedata.bidirectional(letter) in ("R", "AL") for letter in line)
    return "\N{LEFT-TO-RIGHT MARK}" * has_such_name + line


def _width(line: Text) -> float:
    return SLACK * text_to_path.get_text_width_height_descent(line.get_text(), line.get_fontproperties(), False)[0]


def _lay_out(outline: Outline, texts: dict[Node, list[Text]]) -> dict[Node, Box]:
    """Leaves are stacked, and a split stands midway between its outer children."""
    widths = [float(LEAST_WIDTH)] * (1 + max(node.depth for node in outline.nodes))
    for node, lines in texts.items():
        widths[node.depth] = max(widths[node.depth], max(map(_width, lines)) + 2 * PADDING)
    heights = {node: len(lines) * LINE_HEIGHT + BAR_HEIGHT + 2 * PADDING for node, lines in texts.items()}
    step = max(heights.values()) + ROW_GAP
    leaves = (node for node in outline.nodes if not node.children)
    middles: dict[Node, float] = {node: place * step for place, node in enumerate(leaves)}
    for node in reversed(outline.nodes):
        if node.children:
            middles[node] = (middles[node.children[0]] + middles[node.children[-1]]) / 2
    lefts = [sum(widths[:depth]) + depth * COLUMN_GAP for depth in range(len(widths))]
    return {node: Box(lefts[node.depth], middles[node], widths[node.depth], heights[node]) for node in outline.nodes}


def _draw_box(ax: Axes, box: Box, lines: list[Text], card: Card) -> None:
    top = box.middle - box.height / 2
    left = box.left + PADDING
    inner = box.width - 2 * PADDING
    shape = "round,pad=0,rounding_size=4"
    ax.add_artist(FancyBboxPatch((box.left, top), box.width, box.height, shape, fc="white", ec=LINES, lw=0.8, zorder=2))
    for index, line in enumerate(lines):
        line.set_position((left, top + PADDING + (index + 0.65) * LINE_HEIGHT))
    bar_top = top + box.height - PADDING - BAR_HEIGHT
    ax.add_artist(Rectangle((left, bar_top), inner, BAR_HEIGHT, color=GRID, linewidth=0, zorder=2))
    for colour, part in card.bar:
        ax.add_artist(Rectangle((left, bar_top), part * inner, BAR_HEIGHT, color=colour, linewidth=0, zorder=2))
        left += part * inner


def _draw_edge(ax: Axes, parent: Box, child: Box, share: float) -> None:
    """As thick as the child's share of the tree's weight."""
    start, bend = parent.left + parent.width, child.left - COLUMN_GAP / 2
    points = [(start, parent.middle), (bend, parent.middle), (bend, child.middle), (child.left, child.middle)]
    curve = Path(points, [Path.MOVETO, *[Path.CURVE4] * 3])
    ax.add_artist(PathPatch(curve, fill=False, color=LINES, linewidth=0.7 + share * THICKEST_EDGE))


def _frame(ax: Axes, boxes: list[Box], classes: list[tuple[str, str]]) -> None:
    """Size the figure so that a unit is a point. The legend stands above the root."""
    right = max(box.left + box.width for box in boxes) + MARGIN + STUB
    bottom = max(box.middle + box.height / 2 for box in boxes) + MARGIN
    top = min(box.middle - box.height / 2 for box in boxes) - MARGIN
    if classes:
        handles, names = [Patch(color=colour) for colour, _ in classes], [name for _, name in classes]
        key = ax.legend(handles, names, loc="upper left", frameon=False, fontsize=9, handlelength=1, borderaxespad=1)
        keep_literal(key.get_texts())
        width = max(map(_width, key.get_texts())) + 4 * MARGIN
        below = min(box.middle - box.height / 2 for box in boxes if box.left < width)
        top, right = min(top, below - MARGIN - len(classes) * LEGEND_LINE), max(right, width)
    ax.set(xlim=(-MARGIN, right), ylim=(bottom, top), position=(0, 0, 1, 1))
    ax.set_axis_off()
    ax.figure.figure.set_size_inches((right + MARGIN) / INCH, (bottom - top) / INCH)
