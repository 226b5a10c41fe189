"""Parse a column of text that has few distinct values, and say which row is wrong."""

from collections.abc import Callable
from typing import Any

import polars as pl

from depthstore.errors import InputError

RowError = Callable[[pl.Series, str], InputError]
"""Takes a mask and a problem, and gives an error at the first row where the mask is true."""


class BadCell(ValueError):
    """Raised by a parser of one cell, with what is wrong and the remedy."""


def parse_cells(text: pl.Series, parser: Callable[[str], Any], kind: Any, error: RowError) -> pl.Series:
    """Each row's `parser(text)`, called once for each distinct text. Null stays null."""
    distinct, parsed = text.drop_nulls().unique(maintain_order=True), []
    for value in distinct:
        try:
            parsed.append(parser(value))
        except BadCell as problem:
            raise error(text == value, f"{value[:80]!r} {problem}") from None
    return text.replace_strict(distinct, pl.Series(parsed, dtype=kind), default=None, return_dtype=kind)
