"""The blocks of a report section: text, tables and charts. The page escapes all text."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import ceil
from typing import Any

import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from depthstore.charts import data_uri, drawing
from depthstore.report import words

WIDE, NARROW = 10.0, 3.7
"""Inches. In a window of 390 px, the narrow chart's labels are 12 px high."""
_LEGEND_LETTERS, _KEY_LETTERS, _LEGEND_ROW = 15.5, 7, 0.2
"""The letters that fit in an inch, those that a key takes beside its label, and the inches of a row."""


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
class Link:
    text: str
    href: str


class Conclusion(Text):
    """One finding, in sentences made from the scores. The page sets it apart."""


@dataclass(frozen=True)
class Rows:
    """A table, shown in `words`. `formats` has format specifications by column; `folded` shows only the caption."""

    frame: pl.DataFrame
    caption: str = ""
    formats: Mapping[str, str] = field(default_factory=dict)
    folded: bool = False

    def headings(self) -> list[str]:
        return [words.heading(name) for name in self.frame.columns]

    def cells(self) -> Iterator[list[str]]:
        for row in self.frame.iter_rows(named=True):
            yield [words.cell(name, value, self.formats.get(name)) for name, value in row.items()]


@dataclass(frozen=True)
class Sheet:
    """One layout of a chart. It grows to hold its panels and its legend."""

    figure: Figure
    narrow: bool

    def panels(
        self, count: int, height: float, across: int = 4, narrow_across: int = 1, **shared: Any
    ) -> list[Axes]:
        """In rows that are so many inches high."""
        across = min(count, narrow_across if self.narrow else across)
        self.figure.set_figheight(height * ceil(count / across))
        grid = list(self.figure.subplots(ceil(count / across), across, squeeze=False, **shared).flat)
        for spare in grid[count:]:
            spare.set_visible(False)
        return grid[:count]

    def legend(self, keys: Sequence[Artist] = ()) -> None:
        """Below the panels. By default it has each label that was drawn, once."""
        drawn = (key for axes in self.figure.axes for key in axes.get_legend_handles_labels()[0])
        labelled = {str(key.get_label()): key for key in keys or drawn}
        widths = [(len(label) + _KEY_LETTERS) / _LEGEND_LETTERS for label in labelled]
        room = self.figure.get_figwidth()
        across = len(widths) if sum(widths) <= room else max(int(room // max(widths)), 1)
        self.figure.set_figheight(self.figure.get_figheight() + _LEGEND_ROW * ceil(len(labelled) / across))
        self.figure.legend(handles=[*labelled.values()], loc="outside lower center", ncols=across)


@dataclass
class Chart:
    """A picture with its caption. Draw it inside `for sheet in chart.sheets()`: once wide, and once for a phone."""

    caption: str
    source: str = ""
    narrow_source: str = ""

    def sheets(self) -> Iterator[Sheet]:
        sources = []
        for width in (WIDE, NARROW):
            with drawing(1, width) as figure:
                yield Sheet(figure, width == NARROW)
            sources.append(data_uri(figure, "svg"))
        self.source, self.narrow_source = sources


Block = Heading | Text | Notice | Link | Rows | Chart
