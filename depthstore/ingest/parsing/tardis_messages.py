"""Rows of Tardis `incremental_book_L2`, gathered into whole messages."""

from collections.abc import Iterator

import numpy as np

from depthstore.book.dictionary import code
from depthstore.book.messages import new_messages
from depthstore.ingest.batches import MAX_LEVELS_A_MESSAGE, Feed, Updates
from depthstore.ingest.parsing.mapped.list_books import TOO_MANY_LEVELS
from depthstore.ingest.parsing.scan_tardis import IS_SNAPSHOT, RECEIVED, ROW, TS, ScannedRows, bids_first
from depthstore.ingest.parsing.tabular import SourceTable

FEED = Feed("tardis_updates")


class Stream:
    """One instrument's messages. Each is a run of rows with the same receive time and `is_snapshot`."""

    def __init__(self, table: SourceTable, venue: str, symbol: str) -> None:
        self._table, self._venue, self._symbol = table, venue, symbol
        self._open: ScannedRows | None = None
        self._open_line = 0
        self._anchored = False

    def add(self, rows: ScannedRows, lines: np.ndarray) -> Iterator[Updates]:
        """`lines` has each run's first line. The last message is held, as it may go on in the next block."""
        if self._open is not None:
            rows.runs[:, ROW] += len(self._open.price)
            lines = np.concatenate([np.full(len(self._open.runs), self._open_line), lines])
            rows = ScannedRows(*map(np.concatenate, zip(self._open, rows, strict=True)))
        runs = rows.runs
        changes = (runs[1:, RECEIVED] != runs[:-1, RECEIVED]) | (
            runs[1:, IS_SNAPSHOT] != runs[:-1, IS_SNAPSHOT]
        )
        firsts = np.flatnonzero(np.concatenate([[True], changes]))
        edges = np.append(runs[firsts, ROW], len(rows.price))
        if len(too_long := firsts[np.diff(edges) > MAX_LEVELS_A_MESSAGE]):
            raise self._table.error(TOO_MANY_LEVELS, int(lines[too_long[0]]))
        self._open = ScannedRows(runs[firsts[-1] :].copy(), *(column[edges[-2] :] for column in rows[1:]))
        self._open.runs[:, ROW] -= edges[-2]
        self._open_line = lines[firsts[-1]]
        yield from self._updates(rows._replace(runs=runs[: firsts[-1]]), firsts[:-1], edges[:-1])

    def close(self) -> Iterator[Updates]:
        assert self._open is not None
        yield from self._updates(self._open, np.zeros(1, np.int64), np.array([0, len(self._open.price)]))
        if not self._anchored:
            raise self._table.error(
                f"{self._symbol} has no snapshot row, and with no update ids its changes cannot be joined to "
                "another file's book. Ingest the whole day's file."
            )

    def _updates(self, rows: ScannedRows, firsts: np.ndarray, edges: np.ndarray) -> Iterator[Updates]:
        if not self._anchored:
            # Tardis reconnects each day, so changes before the first snapshot belong to no known book.
            skipped = np.append(np.flatnonzero(rows.runs[firsts, IS_SNAPSHOT]), len(firsts))[0]
            firsts, edges = firsts[skipped:], edges[skipped:]
        if not len(firsts):
            return
        self._anchored = True
        messages, bids = new_messages(len(firsts)), np.empty(len(firsts), np.int64)
        price, size = np.empty(edges[-1]), np.empty(edges[-1])
        bids_first(edges, rows, bids, price, size)
        price, size = price[edges[0] :], size[edges[0] :]
        messages["ts"] = np.maximum.reduceat(rows.runs[:, TS], firsts)
        messages["received_at"] = rows.runs[firsts, RECEIVED]
        messages["available_at"] = np.maximum(messages["ts"], messages["received_at"])
        messages["is_snapshot"] = rows.runs[firsts, IS_SNAPSHOT]
        messages["bids"], messages["asks"] = bids, np.diff(edges) - bids
        yield Updates(self._venue, self._symbol, FEED, messages, code(price), code(size))
