"""hftbacktest's event array, in a `.npz` file for each day."""

import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

import numpy as np
import polars as pl

from depthstore.export.events import CLEAR, SNAPSHOT, UPDATE, Events
from depthstore.lake import Day

_EVENT = np.dtype(
    [
        *[("ev", "<u8"), ("exch_ts", "<i8"), ("local_ts", "<i8"), ("px", "<f8"), ("qty", "<f8")],
        *[("order_id", "<u8"), ("ival", "<i8"), ("fval", "<f8")],
    ]
)
_KINDS, _TRADE = {UPDATE: 1, CLEAR: 3, SNAPSHOT: 4}, 2
_AT_EXCHANGE, _LOCALLY, _BUY, _SELL = 1 << 31, 1 << 30, 1 << 29, 1 << 28
_CLOCKS = {"exch_ts": _AT_EXCHANGE, "local_ts": _LOCALLY}


def write(events: Events, folder: Path) -> None:
    reached = dict.fromkeys(_CLOCKS, 0)
    for day in events.days:
        name = quote(f"{day.venue}_{day.symbol}_{day.date}.npz", safe="")
        # The array's header has its length, which is known only at the end.
        with tempfile.TemporaryFile(dir=folder) as rows:
            floor = dict(reached)
            for batch in filter(len, _day(events, day)):
                for clock in _CLOCKS:
                    batch[clock] = batch[clock].clip(floor[clock])
                    reached[clock] = max(reached[clock], batch[clock].max())
                rows.write(batch.data)
            if not (count := rows.tell() // _EVENT.itemsize):
                continue
            rows.seek(0)
            with (
                zipfile.ZipFile(folder / name, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
                archive.open("data.npy", "w", force_zip64=True) as member,
            ):
                header = {"descr": _EVENT.descr, "fortran_order": False, "shape": (count,)}
                np.lib.format.write_array_header_1_0(member, header)
                shutil.copyfileobj(rows, member, 1 << 22)


def _day(events: Events, day: Day) -> Iterator[np.ndarray]:
    """The exchange and the strategy each read the events that carry their flag, and each needs its own order.

    So a trade is there twice, at its place by each clock.
    """
    trades = _array(events.trades(day), pl.lit(_TRADE))
    waiting = {clock: trades[np.argsort(trades[clock], kind="stable")] for clock in _CLOCKS}
    for clock, flag in _CLOCKS.items():
        waiting[clock]["ev"] |= flag
    for rows in events.books(day):
        books = _array(rows, pl.col("kind").replace_strict(_KINDS, return_dtype=pl.UInt64))
        books["ev"] |= _AT_EXCHANGE | _LOCALLY
        due, places = [], []
        for clock, left in waiting.items():
            count = np.searchsorted(left[clock], books[clock][-1], "right")
            due.append(left[:count])
            places.append(np.searchsorted(books[clock], left[clock][:count]))
            waiting[clock] = left[count:]
        yield np.insert(books, np.concatenate(places), np.concatenate(due))
    yield from waiting.values()


def _array(rows: pl.DataFrame, kind: pl.Expr) -> np.ndarray:
    """A clear with no side and no price empties the whole book."""
    side = pl.when(pl.col("is_buy")).then(_BUY).when(~pl.col("is_buy")).then(_SELL).otherwise(0)
    columns = rows.select(
        ev=kind.cast(pl.UInt64) + side.cast(pl.UInt64),
        exch_ts=pl.col("ts") * 1000,
        local_ts=pl.col("local") * 1000,
        px="price",
        qty=pl.col("size").fill_null(0),
    )
    array = np.zeros(rows.height, _EVENT)
    for column in columns:
        array[column.name] = column.to_numpy()
    return array
