"""Tardis `incremental_book_L2`: a row for each level change, with snapshots among them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from depthstore.ingest.batches import Batch
from depthstore.ingest.parsing.mapped.clocks import EARLIEST, LATEST
from depthstore.ingest.parsing.mapped.rows import RECEIVED_AT, TS, MappedRows
from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.parsing.tabular import LINE, Delimited, SourceTable, find_table
from depthstore.ingest.readers.tardis import CLOCKS, OPENING, TARDIS
from depthstore.ingest.sources.options import Options

if TYPE_CHECKING:
    from depthstore.ingest.parsing.scan_tardis import ScannedRows

_HEADER = (*OPENING, "is_snapshot", "side", "price", "amount")
_NAMES = re.compile(rb"([\w.:/-]{1,64}),([\w.:/-]{1,64}),")
_Run = tuple[tuple[str, str], "ScannedRows", np.ndarray]
"""An instrument, some of its rows, and the line on which each run of them starts."""


def recognises(file: SourceFile, options: Options) -> bool:
    return find_table(file, _is_header) is not None


def read(file: SourceFile, options: Options) -> Iterator[Batch]:
    from depthstore.ingest.parsing.tardis_messages import Stream

    table = find_table(file, _is_header)
    assert table is not None
    rows = MappedRows(table, options, CLOCKS, TARDIS)
    streams: dict[tuple[str, str], Stream] = {}
    as_written = isinstance(table, Delimited) and table.names == _HEADER and table.separator == ","
    for instrument, scanned, lines in _scanned(rows) if as_written else _parsed(rows, table):
        yield from streams.setdefault(instrument, Stream(table, *instrument)).add(scanned, lines)
    for stream in streams.values():
        yield from stream.close()


def _is_header(names: Sequence[str]) -> bool:
    return set(names) >= set(_HEADER)


def _scanned(rows: MappedRows) -> Iterator[_Run]:
    from depthstore.ingest.parsing.scan_tardis import IS_SNAPSHOT, ROW, scan_updates

    assert isinstance(rows.table, Delimited)
    for block in rows.table.blocks():
        names = _NAMES.match(block.data)
        if names and (scanned := scan_updates(block.data, names[0])) is not None:
            times = scanned.runs[:, :IS_SNAPSHOT]
            if times.min() >= EARLIEST and times.max() < LATEST:
                instrument = rows.instrument(names[1].decode(), names[2].decode())
                yield instrument, scanned, scanned.runs[:, ROW] + block.first_line
                continue
        yield from _parsed(rows, rows.table.within(block))


def _parsed(rows: MappedRows, table: SourceTable) -> Iterator[_Run]:
    from depthstore.ingest.parsing.scan_tardis import ScannedRows

    rows.roles["is_snapshot"] = "is_snapshot"
    types = {"is_snapshot": pl.String, "side": pl.String, "price": pl.Float64, "size": pl.Float64}
    for venue, symbol, frame in rows.pieces(types, table):
        table.refuse(frame, frame["price"].is_null(), "price", "a number")
        table.refuse(frame, frame["amount"].fill_null(-1) < 0, "amount", "a number, zero or more")
        is_snapshot = rows.choose(frame, "is_snapshot", {"true": 1, "false": 0, "1": 1, "0": 0}, pl.Int64)
        is_ask = rows.choose(frame, "side", {"bid": False, "ask": True}, pl.Boolean)
        received = frame[RECEIVED_AT]
        table.refuse(frame, received.is_null(), "local_timestamp", "a time")
        runs = np.column_stack([frame[TS], received, is_snapshot, np.arange(frame.height)])
        levels = (column.to_numpy(writable=True) for column in (is_ask, frame["price"], frame["amount"]))
        yield (venue, symbol), ScannedRows(runs, *levels), frame[LINE].to_numpy()
