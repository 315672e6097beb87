"""Matplotlib, with this package's look, and with names drawn as they are spelled."""

from collections.abc import Iterable
from functools import cache
from typing import Literal

try:
    from matplotlib import font_manager
    from matplotlib.axes import Axes
    from matplotlib.text import Text
except ModuleNotFoundError as error:
    advice = "Pictures need matplotlib. In a checkout, run: pip install '.[plots]'"
    raise ModuleNotFoundError(advice, name="matplotlib") from error

INK = "#1c2530"
FAINT_INK = "#5b6673"
LINES = "#b9c1ca"
GRID = "#e8ebef"


def new_axes(width: float, height: float, layout: str = "constrained") -> Axes:
    """In a pyplot figure, which a notebook shows by itself. The size is in inches."""
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(width, height), layout=layout, facecolor="white")[1]


def style(ax: Axes, grid: Literal["x", "y", "both"]) -> None:
    """`grid` is the axis along which values are read."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(LINES)
    ax.tick_params(color=LINES, labelsize=9)
    ax.grid(axis=grid, color=GRID)
    ax.set_axisbelow(True)


def keep_literal(texts: Iterable[Text]) -> None:
    """`$x$` is no formula, and a letter that the font lacks is taken from any installed font that has it."""
    for text in texts:
        text.set(parse_math=False, usetex=False)
        font = font_manager.findfont(text.get_fontproperties())
        lacking = [letter for letter in text.get_text() if not letter.isascii() and not _has(font, letter)]
        spare = dict.fromkeys(filter(None, map(_family_with, lacking)))
        text.set_fontfamily([*text.get_fontfamily(), *spare])


def _has(font: str, letter: str) -> bool:
    try:
        return font_manager.get_font(font).get_char_index(ord(letter)) > 0
    except (OSError, RuntimeError):  # Matplotlib's list of fonts outlives their files
        return False


@cache
def _family_with(letter: str) -> str | None:
    """Last Resort has a placeholder for every letter."""
    fonts = (font for font in font_manager.fontManager.ttflist if not font.name.startswith("Last Resort"))
    return next((font.name for font in fonts if _has(font.fname, letter)), None)
