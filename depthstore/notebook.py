"""How stores, training sets and studies show themselves in a notebook. All text is escaped."""

from collections.abc import Iterable, Mapping
from html import escape

import polars as pl

_LEFT = 'style="text-align: left"'


def card(title: str, synthetic: bool, facts: Mapping[str, object], *parts: str) -> str:
    """A title over a list of facts, less any that are empty. `parts` are from the other functions here."""
    lines = "".join(
        f"<tr><th {_LEFT}>{escape(name)}</th><td {_LEFT}>{escape(str(value))}</td></tr>"
        for name, value in facts.items()
        if value
    )
    heading = escape(title + " (synthetic data)" * synthetic)
    return f"<div><p><strong>{heading}</strong></p><table>{lines}</table>{''.join(parts)}</div>"


def table(caption: str, rows: pl.DataFrame, most: int = 20) -> str:
    if rows.is_empty():
        return ""
    cut = f" (the first {most} of {len(rows):,})" * (len(rows) > most)
    body = "".join(_row("td", map(_cell, row)) for row in rows.head(most).iter_rows())
    cells = f"<table><thead>{_row('th', rows.columns)}</thead><tbody>{body}</tbody></table>"
    return f'<p>{escape(caption)}{cut}</p><div style="overflow-x: auto; white-space: nowrap">{cells}</div>'


def image(source: str, description: str) -> str:
    return f'<img src="{escape(source)}" alt="{escape(description)}" style="max-width: 100%">'


def _row(tag: str, cells: Iterable[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def _cell(value: object) -> str:
    return "null" if value is None else format(value, {float: ".6g", int: ","}.get(type(value), ""))
