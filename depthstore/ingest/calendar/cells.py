"""A calendar's cells as text, by the role of their column."""

import logging
from collections.abc import Callable
from typing import Any

import polars as pl

from depthstore.errors import InputError
from depthstore.ingest.calendar.headings import below_headings
from depthstore.ingest.calendar.layout import ROLES, layout_of
from depthstore.ingest.parsing.cells import BadCell as BadCell
from depthstore.ingest.parsing.cells import parse_cells
from depthstore.ingest.parsing.tabular import LINE, SourceTable

MAX_ROWS = 500_000
MAX_CELL_CHARS = 500
_MISSING = r"(?i)^(nan|nat|null|n/a|#n/a|<na>|\\n|[-\x{2013}\x{2014}]+)$"


class Cells:
    def __init__(self, table: SourceTable) -> None:
        self.table, self.layout = table, layout_of(table.names)
        for role, names in (("country", "country or currency"), ("name", "name, event or title")):
            if role not in self.layout.columns:
                raise table.error(f"a calendar needs a column named {names}. Add one.")
        keys, frames, rows = self.layout.columns, [], 0
        for frame in table.frames(dict.fromkeys(keys.values(), pl.String)):
            if (rows := rows + len(frame)) > MAX_ROWS:
                raise table.error(
                    f"a calendar may have {MAX_ROWS:,} rows, and this has more. Split it by year."
                )
            for key in keys.values():
                too_long = pl.col(key).str.len_chars() > MAX_CELL_CHARS
                table.refuse(frame, too_long, key, f"at most {MAX_CELL_CHARS} characters")
            frames.append(frame.select(LINE, *(_tidy(keys.get(role)).alias(role) for role in ROLES)))
        empty = pl.DataFrame(schema={LINE: pl.Int64, **dict.fromkeys(ROLES, pl.String)})
        self.frame = pl.concat([empty, *frames], how="vertical_relaxed", rechunk=True)
        """`LINE` and every one of `ROLES`, null where the file has no such column."""
        if self.frame["importance"].str.contains("(?i)volatility expected").any():
            self.layout = self.layout.on_investing_page()
        self.frame = below_headings(self.frame)

    def error(self, where: pl.Series, problem: str) -> InputError:
        """An error at the first row where `where` is true."""
        return self.table.error(problem, self.frame[LINE].filter(where)[0])

    def warn(self, where: pl.Series, outcome: str) -> None:
        """Log a warning that the rows where `where` is true had this `outcome`."""
        others = f" So too for {where.sum() - 1} more." if where.sum() > 1 else ""
        logging.getLogger(__name__).warning("%s", self.error(where, f"the row is {outcome}.{others}"))

    def parse(self, text: pl.Series, parser: Callable[[str], Any], kind: Any) -> pl.Series:
        return parse_cells(text, parser, kind, self.error)


def _tidy(key: str | None) -> pl.Expr:
    if key is None:
        return pl.lit(None, pl.String)
    text = pl.col(key).str.normalize("NFKC").str.replace_all(r"\s{2,}|[^\S ]", " ")
    return pl.when(~text.str.contains(_MISSING)).then(text)
