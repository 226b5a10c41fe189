"""The best bid and ask of a run of books, and the spans of them that labels measure."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from depthstore.features.arrays import TIME, micros, rows_at, timeline_of
from depthstore.features.expressions import TOUCH
from depthstore.features.view import LABEL_START
from depthstore.market.soundness import uncrossed
from depthstore.market.timeline import NEVER
from depthstore.times import MINUTE

INPUTS = {"books": ["replayed", *TOUCH], "book_coverage": None}
LONGEST_WAIT = 15 * MINUTE
"""How much later than planned a label may end, as it waits for publications."""


class Position(NamedTuple):
    """For each request, a position from one book to another."""

    entry: np.ndarray
    """A row of the books, as is `exit`."""
    exit: np.ndarray
    start: np.ndarray
    known_at: np.ndarray
    shown_at: np.ndarray
    """When a book showed that no data was lost from the request to the exit, or `NEVER`."""

    def rows(self, times: np.ndarray, reach: int, labels: Mapping[str, np.ndarray]) -> pl.DataFrame:
        """Rows of labels, for the positions that lost no data and ended about `reach` after their times."""
        known_at, start = (pl.Series(each).cast(TIME) for each in (self.known_at, self.start))
        rows = rows_at(times, {"available_at": known_at, **labels, LABEL_START: start}, "ts")
        return rows.filter(self.shown_at < times + reach + LONGEST_WAIT).fill_nan(None)


class Touch:
    """Prices are NaN where a book is crossed or its best levels are not proven. It needs at least one book.

    So they are where the bid is not above zero, as a spread's may not be, since labels are relative to the price.
    """

    def __init__(self, books: pl.DataFrame, book_coverage: pl.DataFrame) -> None:
        self.timeline, self.available_at = timeline_of(book_coverage), micros(books)
        # Exchange time can step back. Lowering the stamps before it can only start a label later.
        self.ts = np.minimum.accumulate(micros(books, "ts")[::-1])[::-1].copy()
        self._is_stream = books["replayed"].to_numpy()
        quotes = books.select(
            pl.when(uncrossed() & (pl.col("bid_price_1") > 0).fill_null(True)).then(pl.col(TOUCH))
        )
        self.bid, self.ask = (each.to_numpy() for each in quotes)
        self.mid = (self.bid + self.ask) / 2

    def from_next_book(self, times: np.ndarray, horizon: int, latency: int = 0) -> Position:
        """From the first publication at or after each time plus the latency, to the first a horizon after that."""
        entry, start, began = self._next_publication(times + latency)
        exit, end, ended = self._next_publication(start + horizon)
        shown_at = np.where(self.timeline.unbroken(times, ended), np.maximum(began, ended), NEVER)
        return Position(entry, exit, start, np.maximum(self.available_at[exit], end), shown_at)

    def from_last_book(self, times: np.ndarray, horizon: int) -> Position:
        """From the last book that was available at each time, to the last that was available a horizon later."""
        entry, ends = self.timeline.last_good(self.available_at, times), times + horizon
        exit = np.searchsorted(self.available_at, ends, "right") - 1
        next_book_at = np.append(self.available_at, NEVER)[np.searchsorted(self.available_at, ends)]
        whole = (entry >= 0) & self.timeline.unbroken(times, next_book_at)
        return Position(entry, exit, self.ts[entry], ends, np.where(whole, next_book_at, NEVER))

    def cut_short(self, held: Position, times: np.ndarray, rows: np.ndarray) -> Position:
        """The positions, closed at these rows where they come by the exit. Data lost after that does not matter."""
        early, exit = rows <= held.exit, np.minimum(rows, held.exit)
        closed_at = self.available_at[exit]
        opened_at = np.minimum(times, self.available_at[held.entry])
        whole = (held.entry >= 0) & self.timeline.unbroken(opened_at, closed_at)
        return held._replace(
            exit=exit,
            known_at=np.where(early, closed_at, held.known_at),
            shown_at=np.where(early, np.where(whole, closed_at, NEVER), held.shown_at),
        )

    def _next_publication(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.timeline.next_publication(self.ts, self.available_at, self._is_stream, times)


def first_at_least(values: np.ndarray, held: Position, limits: np.ndarray) -> np.ndarray:
    """The first row after each entry whose value reaches its limit or is NaN. If none does, a row after the exit.

    It steps over aligned blocks of 1, 2, 4... rows by their maxima, so its time grows as the log of the horizon.
    """
    longest = int((held.exit - held.entry).max(initial=0))
    maxima = [np.append(np.where(np.isnan(values), np.inf, values), np.inf)]
    while len(maxima) <= longest.bit_length():
        maxima.append(np.maximum.reduceat(maxima[-1], np.arange(0, len(maxima[-1]), 2)))
    rows = held.entry + 1
    for level, blocks in enumerate(maxima):
        block = rows >> level
        rows += ((blocks[block] < limits) & block) << level
    for level, blocks in reversed(list(enumerate(maxima))):
        rows += (blocks[rows >> level] < limits).astype(np.int64) << level
    return np.asarray(rows)
