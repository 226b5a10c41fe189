"""Find the spans of a day with no valid book, from each message's replay outcome."""

import numpy as np
import pyarrow as pa

from depthstore.book import replay
from depthstore.book.order_book import OrderBook
from depthstore.lake import Day
from depthstore.market.schemas import GAPS
from depthstore.times import DAY, SECOND, midnight

OPENING_WAIT = 10 * SECOND
"""A recording's first diffs come before its snapshot. A wait this short does not count as a gap."""
_CAUSES = {
    replay.BOOK_AFTER_LOSS: "missed_messages",
    replay.NO_SNAPSHOT: "no_snapshot",
    replay.SEQUENCE_BREAK: "sequence_break",
    replay.CROSSED: "crossed_book",
    replay.WRONG_CHECKSUM: "checksum_mismatch",
}


class GapFinder:
    def __init__(self, day: Day, opening: OrderBook) -> None:
        self._midnight = midnight(day.date)
        self._rows: list[tuple[int, int, int, str]] = []
        self._last_at = opening.last_available_at
        self._has_book = opening.outcome <= replay.BOOK_AFTER_LOSS
        self._open: tuple[int, int, str] | None = None
        self._opening = not self._last_at
        if self._last_at and not self._has_book:
            self._open = (self._midnight, self._midnight, _CAUSES[opening.outcome])

    def add(self, outcome: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Record messages, without duplicates. Return `after_gap` for each that left a valid book."""
        has_book = outcome <= replay.BOOK_AFTER_LOSS
        had_book = np.append(self._has_book, has_book[:-1])
        changed = (has_book != had_book) | (outcome == replay.BOOK_AFTER_LOSS)
        changed[0] |= self._opening
        for i in np.flatnonzero(changed):
            now, before = int(times[i]), int(times[i - 1]) if i else self._last_at
            if self._open is not None:
                self._close(now)
            elif outcome[i] != replay.BOOK:
                self._open = (before or now, now, _CAUSES[outcome[i]])
                if has_book[i]:
                    self._close(now)
        self._has_book, self._last_at, self._opening = bool(has_book[-1]), int(times[-1]), False
        return np.asarray(changed[has_book])

    def table(self) -> pa.Table:
        rows = (
            self._rows
            if self._open is None
            else [*self._rows, (*self._open[:2], self._midnight + DAY, self._open[2])]
        )
        return pa.Table.from_pylist(
            [dict(zip(GAPS.schema.names, row, strict=True)) for row in rows], GAPS.schema
        )

    def _close(self, now: int) -> None:
        assert self._open is not None
        start, detected, cause = self._open
        if not (cause == "no_snapshot" and start == detected and now - start <= OPENING_WAIT):
            self._rows.append((start, detected, now, cause))
        self._open = None
