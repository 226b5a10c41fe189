"""A nautilus_trader `ParquetDataCatalog` of order-book deltas and trade ticks, in its 128-bit precision."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from depthstore.errors import DepthstoreError
from depthstore.export.events import CLEAR, SNAPSHOT, UPDATE, Events

_SCALE = 16
_ADD, _UPDATE, _DELETE, _CLEAR = range(1, 5)
_LAST_OF_MESSAGE, _OF_SNAPSHOT = 128, 32
_SIDE = pl.when(pl.col("is_buy")).then(1).when(~pl.col("is_buy")).then(2).otherwise(0).cast(pl.UInt8)
_TIMES = {"ts_event": pl.col("ts").cast(pl.UInt64) * 1000, "ts_init": pl.col("local").cast(pl.UInt64) * 1000}


def write(
    events: Events,
    folder: Path,
    instrument_id: str | None = None,
    price_precision: int | None = None,
    size_precision: int | None = None,
) -> None:
    """A precision is by default the fewest decimals that keep every value."""
    instrument_id = instrument_id or f"{events.symbol}.{events.venue.upper().replace('-', '_')}"
    if not re.fullmatch(r"\w[\w./:-]*\.\w[\w-]*", instrument_id, re.ASCII):
        raise DepthstoreError(
            f"{instrument_id!r} is no instrument id. Pass one like --instrument-id BTCUSDT.BYBIT."
        )
    given = {"price": price_precision, "size": size_precision}
    precisions = {name: value for name, value in given.items() if value is not None}
    if missing := given.keys() - precisions.keys():
        for rows in (rows for day in events.days for rows in chain([events.trades(day)], events.books(day))):
            precisions |= {name: _decimals(rows[name], precisions.get(name, 0)) for name in missing}
    metadata = {"instrument_id": instrument_id} | {
        f"{name}_precision": str(n) for name, n in precisions.items()
    }
    name = instrument_id.replace("/", "")
    feeds = {
        "order_book_deltas": (_deltas(rows) for day in events.days for rows in events.books(day)),
        "trade_tick": (_ticks(events.trades(day), str(day.date)) for day in events.days),
    }
    for kind, batches in feeds.items():
        _write_file(
            folder / "data" / kind / name, (_table(rows, precisions, metadata) for rows in _rising(batches))
        )
    # Releases up to 1.221, the last for Python 3.11, look for the deltas under another name.
    for path in folder.glob("data/order_book_deltas/*/*"):
        (older := folder / "data/order_book_delta" / name).mkdir(parents=True)
        (older / path.name).hardlink_to(path)


def _deltas(rows: pl.DataFrame) -> pl.DataFrame:
    kind, message = pl.col("kind"), pl.struct("available_at", "sequence")
    action = kind.replace_strict({CLEAR: _CLEAR, SNAPSHOT: _ADD, UPDATE: _UPDATE})
    is_last = message.ne_missing(message.shift(-1))
    return rows.select(
        action=pl.when(pl.col("size") == 0).then(_DELETE).otherwise(action).cast(pl.UInt8),
        side=_SIDE,
        price=pl.col("price").fill_null(0),
        size=pl.col("size").fill_null(0),
        order_id=pl.lit(0, pl.UInt64),
        # Release 1.221 sees the end of a message only where that is the one flag.
        flags=pl.when(is_last)
        .then(_LAST_OF_MESSAGE)
        .otherwise((kind != UPDATE) * _OF_SNAPSHOT)
        .cast(pl.UInt8),
        sequence=pl.col("sequence").fill_null(0).cast(pl.UInt64),
        **_TIMES,
    )


def _ticks(rows: pl.DataFrame, date: str) -> pl.DataFrame:
    """A trade id there has from 1 to 36 characters."""
    is_usable = pl.col("trade_id").str.contains(r"^[!-~]{1,36}$")
    trade_id = (
        pl.when(is_usable).then("trade_id").otherwise(pl.lit(f"{date}-") + pl.col("sequence").cast(str))
    )
    return rows.select("price", "size", aggressor_side=_SIDE, trade_id=trade_id, **_TIMES)


def _rising(batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    reached = 0
    for rows in filter(len, batches):
        rows = rows.with_columns(pl.col("ts_init").clip(reached))
        reached = rows["ts_init"][-1]
        yield rows


def _decimals(values: pl.Series, least: int) -> int:
    distinct = values.drop_nulls().unique().to_numpy()
    return next((n for n in range(least, _SCALE) if (np.round(distinct, n) == distinct).all()), _SCALE)


def _table(rows: pl.DataFrame, precisions: dict[str, int], metadata: dict[str, str]) -> pa.Table:
    columns = {each.name: each.to_arrow() for each in rows}
    for name, precision in precisions.items():
        if (needed := _decimals(rows[name], precision)) > precision:
            raise DepthstoreError(
                f"--{name}-precision {precision} would round a {name}. It needs at least {needed}."
            )
        exact = columns[name].cast(pa.decimal128(38, precision)).cast(pa.decimal128(38, _SCALE))
        columns[name] = exact.view(pa.binary(16))
    if "trade_id" in columns:
        columns["trade_id"] = columns["trade_id"].cast(pa.string())
    fields = [pa.field(name, each.type, nullable=False) for name, each in columns.items()]
    return pa.table(list(columns.values()), pa.schema(fields, metadata))


def _write_file(folder: Path, tables: Iterator[pa.Table]) -> None:
    """The catalog goes by the first and last `ts_init` in a file's name."""
    if (first := next(tables, None)) is None:
        return
    folder.mkdir(parents=True)
    with pq.ParquetWriter(folder / "draft", first.schema) as writer:
        writer.write_table(last := first)
        for last in tables:
            writer.write_table(last)
    span = "_".join(_name_of(each.as_py()) for each in (first["ts_init"][0], last["ts_init"][-1]))
    (folder / "draft").rename(folder / f"{span}.parquet")


def _name_of(nanoseconds: int) -> str:
    seconds, rest = divmod(nanoseconds, 10**9)
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H-%M-%S}-{rest:09}Z"
