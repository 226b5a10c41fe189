"""The blocks of a report section: text, tables and charts. The page escapes all text."""

import base64
import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

import polars as pl
from matplotlib.figure import Figure

from depthstore.charts import BLUE, GREEN, GREY, ORANGE, RED, drawing

__all__ = ["BLUE", "GREEN", "GREY", "ORANGE", "RED", "Block", "Chart", "Heading", "Notice", "Rows", "Text"]


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Notice:
    """A warning, or a statement of what is missing."""

    text: str


@dataclass(frozen=True)
class Rows:
    """A table. `formats` has format specifications by column, and `folded` hides it behind its caption."""

    frame: pl.DataFrame
    caption: str = ""
    formats: Mapping[str, str] = field(default_factory=dict)
    folded: bool = False

    def cells(self) -> Iterator[list[str]]:
        for row in self.frame.iter_rows(named=True):
            yield [_cell(value, self.formats.get(name)) for name, value in row.items()]


@dataclass
class Chart:
    """A picture with its caption. Draw it inside `with chart.drawing(height) as figure`."""

    caption: str
    source: str = ""

    @contextmanager
    def drawing(self, height: float) -> Iterator[Figure]:
        with drawing(height) as figure:
            yield figure
            svg = io.BytesIO()
            figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
        self.source = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


Block = Heading | Text | Notice | Rows | Chart


def _cell(value: object, specification: str | None) -> str:
    if value is None:
        return "\N{EN DASH}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return format(value, specification or {float: ".4f", int: ","}.get(type(value), ""))
