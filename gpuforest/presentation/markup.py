"""Two HTML tables that a notebook and the page share. They carry their own style, and take the colour of any theme."""

from html import escape

from .ranking import Ranking, bar_lengths, write_importances
from .wording import NAME_WIDTH, shortened

_TABLE = "border-collapse:collapse;table-layout:fixed;width:100%;max-width:46em;margin:0;font-size:inherit"
_CELL = "padding:.2em .8em .2em 0;text-align:left;border:0;overflow-wrap:anywhere;white-space:normal"
_BAR = "height:.8em;border-radius:2px;background:#1a7fbb"


def facts_table(facts: dict[str, str]) -> str:
    return _table(
        [
            f'<th scope="row" style="{_CELL};width:6.5em;vertical-align:top;font-weight:400;opacity:.7">'
            f'{escape(heading)}</th><td style="{_CELL}">{escape(text)}</td>'
            for heading, text in facts.items()
        ]
    )


def bars_table(ranking: Ranking) -> str:
    values = write_importances(ranking)
    if ranking.standard_errors is not None:
        errors = write_importances(ranking, ranking.standard_errors)
        values = [
            value if error == "nan" else f"{value} ± {error}" for value, error in zip(values, errors, strict=True)
        ]
    number = f"{_CELL};text-align:right;font-variant-numeric:tabular-nums;width:{max(map(len, values)) + 2}ch"
    return _table(
        [
            f'<th scope="row" style="{_CELL};width:38%;font-weight:400" title="{escape(name)}">'
            f"{escape(shortened(name, NAME_WIDTH))}</th>"
            f'<td style="{number}">{value}</td>'
            f'<td style="{_CELL}"><div style="{_BAR};width:{length:.1%}"></div></td>'
            for name, value, length in zip(ranking.names, values, bar_lengths(ranking), strict=True)
        ]
    )


def _table(rows: list[str]) -> str:
    """The classes keep a notebook's MathJax from reading `$x$` as a formula."""
    body = "".join(f'<tr style="background:none">{row}</tr>' for row in rows)
    return f'<table class="tex2jax_ignore mathjax_ignore" style="{_TABLE}">{body}</table>'
