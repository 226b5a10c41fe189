"""An instrument-day of trades: sorted by time and deduplicated.

Only a few numbers for each trade are in memory at once; the rows stream through.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl
import pyarrow as pa

from depthstore.ingest.ahead import ahead
from depthstore.ingest.days.choice import Part
from depthstore.ingest.days.inputs import DayInputs
from depthstore.ingest.days.order import grouped, reordered
from depthstore.ingest.days.overlap import Stamps, kept_rows, overlap
from depthstore.ingest.days.plan import DayPlan
from depthstore.ingest.days.spool import Spool
from depthstore.lake import Lake, Staged
from depthstore.market.schemas import TRADES

_GROUP_ROWS = 262_144
_CODED = ("side", "size_unit", "source_id")
# Dictionary arrays give the same file, and save PyArrow from hashing these columns' strings.
_AS_WRITTEN = replace(
    TRADES,
    schema=pa.schema(
        each.with_type(pa.dictionary(pa.int32(), each.type)) if each.name in _CODED else each
        for each in TRADES.schema
    ),
    parquet={"use_dictionary": [*_CODED, "price", "size"]},
)
_Parts = list[tuple[Part, Spool]]


def write_day(lake: Lake, plan: DayPlan, day_inputs: DayInputs) -> dict[str, Staged]:
    parts = [(part, day_inputs.spool(part)) for part in plan.parts]
    parts = [(part, spool) for part, spool in parts if spool.rows(part.piece)]
    frames = _frames(parts, _kept(parts))
    if not _is_in_order(parts):
        frames = reordered(frames, _order(parts), lake.storage.workspace)
    with lake.writer(_AS_WRITTEN, plan.day, plan.provenance) as writer:
        for rows in ahead(_tables(grouped(_once(frames, parts), _GROUP_ROWS), plan)):
            writer.write(rows, _GROUP_ROWS)
    return {TRADES.name: writer.staged}


def _tables(frames: Iterator[pl.DataFrame], plan: DayPlan) -> Iterator[pa.Table]:
    sequence = 0
    for frame in frames:
        rows = frame.with_columns(
            sequence=pl.int_range(sequence, sequence + frame.height),
            trade_id=pl.col("trade_id").cast(pl.String),
            size_unit=pl.lit(plan.feed.size_unit, pl.Enum([plan.feed.size_unit])),
            aggregated=plan.feed.aggregated,
        )
        yield rows.select(TRADES.schema.names).rechunk().to_arrow().cast(_AS_WRITTEN.schema)
        sequence += frame.height


def _kept(parts: _Parts) -> list[np.ndarray] | None:
    """A mask for each part, or None if no row gives way to another part's."""
    chosen = [part for part, _ in parts]
    if not overlap(chosen):
        return None
    with_ids = (
        not frame["trade_id"].has_nulls() for part, spool in parts for frame in spool.parts(part.piece)
    )
    if not any(part.replaced for part in chosen) and all(with_ids):
        return None
    return kept_rows(chosen, [_stamps(part, spool) for part, spool in parts])


def _stamps(part: Part, spool: Spool) -> Stamps:
    has_id = pl.col("trade_id").is_not_null()
    identity = (
        pl.when(has_id)
        .then(pl.col("trade_id").cast(pl.String).hash())
        .otherwise(pl.struct("ts", "price", "size").hash())
    )
    frames = (
        frame.select("available_at", "ts", identity=identity, has_id=has_id)
        for frame in spool.parts(part.piece)
    )
    at, ts, hashes, with_id = (column.to_numpy() for column in pl.concat(frames))
    return Stamps(at, ts, hashes, with_id, spool.merged_with)


def _frames(parts: _Parts, kept: list[np.ndarray] | None) -> Iterator[pl.DataFrame]:
    """Yield trades in file order. Those that give way to another part's are marked `overtaken`."""
    sources = pl.Enum(sorted({part.source.source_id for part, _ in parts}))
    for i, (part, spool) in enumerate(parts):
        read = 0
        for frame in spool.parts(part.piece):
            yield frame.select(
                *("ts", "available_at", "trade_id", "price", "size", "received_at"),
                side=pl.col("side").cast(pl.Enum(["buy", "sell"])),
                source_id=pl.lit(part.source.source_id, sources),
                overtaken=False if kept is None else pl.Series(~kept[i][read : read + frame.height]),
            )
            read += frame.height


def _is_in_order(parts: _Parts) -> bool:
    reached = 0
    for part, spool in parts:
        if part.piece.first_at < reached or not spool.is_in_order(part.piece):
            return False
        reached = part.piece.last_at
    return True


def _order(parts: _Parts) -> np.ndarray:
    """Sort by time. Ties keep file order, reversed for a newest-first file, or id order for an unsorted one."""
    orders, times, read = [], [], 0
    for part, spool in parts:
        stamps = spool.times(part.piece)
        back, forth = np.count_nonzero(stamps[1:] < stamps[:-1]), np.count_nonzero(stamps[1:] > stamps[:-1])
        order = np.arange(len(stamps))[:: -1 if back > forth else 1]
        if 0 < back <= forth and (ids := _whole_ids(part, spool)) is not None:
            order = np.argsort(ids, kind="stable")
        orders.append(order + read)
        times.append(stamps[order])
        read += len(stamps)
    return np.concatenate(orders)[np.argsort(np.concatenate(times), kind="stable")]


def _whole_ids(part: Part, spool: Spool) -> np.ndarray | None:
    ids = []
    for frame in spool.parts(part.piece):
        if not frame["trade_id"].dtype.is_integer() or frame["trade_id"].has_nulls():
            return None
        ids.append(frame["trade_id"].to_numpy(writable=True))
    return np.concatenate(ids)


def _once(frames: Iterator[pl.DataFrame], parts: _Parts) -> Iterator[pl.DataFrame]:
    """Drop duplicate trades. Two independent hashes must match, so that a collision drops nothing."""
    repeated = _repeated_hashes(parts)
    seen, second_hashes = np.zeros(len(repeated), np.bool_), np.zeros(len(repeated), np.uint64)
    for frame in frames:
        if frame["overtaken"].any():
            frame = frame.filter(~pl.col("overtaken"))
        if len(repeated):
            hashes = _hashes(frame)
            slots = np.searchsorted(repeated, hashes).clip(max=len(repeated) - 1)
            rows = np.flatnonzero((repeated[slots] == hashes) & frame["trade_id"].is_not_null().to_numpy())
            slots, seconds = slots[rows], _hashes(frame[rows], seed=1)
            first = ~seen[slots] & pl.Series(slots).is_first_distinct().to_numpy()
            seen[slots[first]], second_hashes[slots[first]] = True, seconds[first]
            keep = np.ones(frame.height, np.bool_)
            keep[rows] = first | (second_hashes[slots] != seconds)
            frame = frame.filter(keep)
        yield frame


def _repeated_hashes(parts: _Parts) -> np.ndarray:
    if _ids_rise(parts):
        return np.empty(0, np.uint64)
    hashes, count = np.empty(sum(spool.rows(part.piece) for part, spool in parts), np.uint64), 0
    for frame in _frames(parts, None):
        own = _hashes(frame.drop_nulls("trade_id"))
        hashes[count : count + len(own)] = own
        count += len(own)
    hashes = hashes[:count]
    hashes.sort()
    return np.unique(hashes[1:][hashes[1:] == hashes[:-1]])


def _ids_rise(parts: _Parts) -> bool:
    last = -1
    for part, spool in parts:
        for frame in ahead(spool.parts(part.piece)):
            ids = frame["trade_id"].cast(pl.Int64, strict=False)
            if ids.has_nulls():
                return False
            values = ids.to_numpy()
            if values[0] <= last or (values[1:] <= values[:-1]).any():
                return False
            last = values[-1]
    return True


def _hashes(frame: pl.DataFrame, seed: int = 0) -> np.ndarray:
    """Hash more than the id: Bybit's spot ids restart each day, and a day's last trade can land in the next."""
    key = frame.select(pl.col("trade_id").cast(pl.String), "side", "ts", "price", "size")
    return key.hash_rows(seed).to_numpy()
