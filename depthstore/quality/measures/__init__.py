"""Reducing an instrument-day to one row, with a column for each check."""

from collections.abc import Mapping

import numpy as np

from depthstore.lake import Day, Lake
from depthstore.market.lookup import Lookup
from depthstore.market.verdicts import JUDGED_TABLES, Verdicts
from depthstore.quality.measures.books import BookMeasures
from depthstore.quality.measures.figures import FIRST_AT
from depthstore.quality.measures.stream import repeat_shares, with_stream
from depthstore.quality.measures.trades import TradeMeasures
from depthstore.quality.outcomes import Row

__all__ = ["FIRST_AT", "measure", "repeat_shares"]

_EMPTY = {"not_empty": 0, "coverage": 0}


@np.errstate(invalid="ignore", divide="ignore")
def measure(lake: Lake, day: Day, repeats: Mapping[tuple[str, Day], float]) -> tuple[Row, list[Row]]:
    """The day's measures by `Check.column`, and its rows of `level_completeness`."""
    lookup, limits = Lookup(lake), Verdicts.of(lake).settings
    stored = {name: lake.files(name)[day] for name in JUDGED_TABLES if day in lake.files(name)}
    filled = {name: file for name, file in stored.items() if file.rows}
    books = BookMeasures(lookup, filled["books"], limits) if "books" in filled else None
    found = {"books": with_stream(lake, day, books.measures() if books else _EMPTY), "trades": _EMPTY}
    if "trades" in filled:
        trades = TradeMeasures(lookup, filled["trades"], limits)
        found["trades"] = trades.measures(books)
        found["books"] = found["books"] | {"early_stamps": books and trades.early_stamps(books)}
    row = {f"{name}.{key}": value for name in stored for key, value in found[name].items()}
    row |= {f"{name}.duplicates": repeats.get((name, day)) for name in stored}
    return row, books.hours() if books else []
