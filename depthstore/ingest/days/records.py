"""An instrument-day of trades or of a series: sorted by time and deduplicated.

Only a few numbers for each row are in memory at once; the rows stream through.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from depthstore.ingest.ahead import ahead
from depthstore.ingest.batches import Feed
from depthstore.ingest.days.choice import Part, by_role
from depthstore.ingest.days.inputs import DayInputs
from depthstore.ingest.days.layout import Layout, layout_of
from depthstore.ingest.days.order import grouped, reordered
from depthstore.ingest.days.overlap import Stamps, kept_rows, overlap
from depthstore.ingest.days.plan import DayPlan
from depthstore.ingest.days.repeats import all_null_or_rising, once, without_echoes
from depthstore.ingest.days.spool import Spool
from depthstore.lake import Lake, Staged, Table

_GROUP_ROWS = 262_144
_OVERTAKEN = "#overtaken"
_SIDES = pl.Enum(["buy", "sell"])
_Parts = list[tuple[Part, Spool]]


def write_day(lake: Lake, plan: DayPlan, day_inputs: DayInputs) -> dict[str, Staged]:
    layout = layout_of(plan.kind, plan.feed)
    parts = [(part, day_inputs.spool(part)) for part in plan.parts]
    parts = [(part, spool) for part, spool in parts if spool.rows(part.piece)]
    spooled = (frame for part, spool in parts for frame in ahead(spool.parts(part.piece)))
    distinct = layout.id is None or all_null_or_rising(frame[layout.id] for frame in spooled)
    frames = _frames(layout, parts, _kept(layout, parts))
    if not (_is_in_order(parts) and (distinct or layout.are_events)):
        frames = reordered(frames, _order(layout, parts), lake.storage.workspace)
    frames = (frame.filter(~pl.col(_OVERTAKEN)) if frame[_OVERTAKEN].any() else frame for frame in frames)
    if not distinct:
        rows = sum(spool.rows(part.piece) for part, spool in parts)
        frames = once(frames, layout, _frames(layout, parts), rows)
    if not (layout.are_events or layout.is_users):
        frames = without_echoes(frames, layout)
    table, constants = _as_written(plan.kind, plan.feed), layout.constants(plan.feed, plan.treatment)
    with lake.writer(table, plan.day, plan.provenance) as writer:
        for group in ahead(_tables(grouped(frames, _GROUP_ROWS), layout, table, constants)):
            writer.write(group, _GROUP_ROWS)
    return {table.name: writer.staged}


@cache
def _as_written(kind: str, feed: Feed) -> Table:
    """Dictionary arrays give the same file, and save PyArrow from hashing these columns' strings."""
    layout = layout_of(kind, feed)
    coded = ("source_id",) if layout.is_users else ("side", "size_unit", "contract_unit", "source_id")
    schema = layout.table.schema
    repeating = [each.name for each in schema if each.type in (pa.float64(), pa.string())]
    return replace(
        layout.table,
        schema=pa.schema(
            each.with_type(pa.dictionary(pa.int32(), each.type)) if each.name in coded else each
            for each in schema
        ),
        parquet={"use_dictionary": [name for name in repeating if name != layout.id]},
    )


def _tables(
    frames: Iterator[pl.DataFrame], layout: Layout, table: Table, constants: dict[str, Any]
) -> Iterator[pa.Table]:
    """Made in Arrow, since each query of Polars takes longer than all the rest of a small day."""
    sequence = 0
    for frame in frames:
        if layout.id and layout.has_text_ids:
            frame = pl.DataFrame([each.cast(pl.String) if each.name == layout.id else each for each in frame])
        given = frame.rechunk().to_arrow()
        columns = dict(zip(given.column_names, given.columns, strict=True))
        columns |= {name: _repeated(value, frame.height) for name, value in constants.items()}
        columns["sequence"] = np.arange(sequence, sequence := sequence + frame.height)
        yield pa.table(columns).select(table.schema.names).cast(table.schema)


def _repeated(value: Any, count: int) -> pa.Array:
    if isinstance(value, str):
        return pa.DictionaryArray.from_arrays(np.zeros(count, np.int32), [value])
    return pa.repeat(value, count)


def _kept(layout: Layout, parts: _Parts) -> dict[int, np.ndarray]:
    """By index, a mask for each part whose rows may give way to another part's."""
    kept: dict[int, np.ndarray] = {}
    for indexes in by_role([part for part, _ in parts]):
        rivals = [parts[i] for i in indexes]
        chosen = [part for part, _ in rivals]
        with_ids = (layout.id and not frame[layout.id].has_nulls() for frame in _frames(layout, rivals))
        if overlap(chosen) and (any(part.replaced for part in chosen) or not all(with_ids)):
            stamps = [_stamps(layout, part, spool) for part, spool in rivals]
            kept |= zip(indexes, kept_rows(chosen, stamps), strict=True)
    return kept


def _stamps(layout: Layout, part: Part, spool: Spool) -> Stamps:
    """An event with no id is told by its values, and a state by its time, as a snapshot is."""
    own_id = pl.col(layout.id).cast(pl.String) if layout.id else pl.lit(None, pl.String)
    # A user's series may give one ts again, revised.
    time = pl.col("available_at" if layout.is_users else "ts")
    without_id = pl.struct("ts", "price", "size") if layout.are_events else time
    identity = pl.when(own_id.is_not_null()).then(own_id.hash()).otherwise(without_id.hash())
    frames = (
        frame.select("available_at", ts=time, identity=identity, has_id=own_id.is_not_null())
        for frame in spool.parts(part.piece)
    )
    at, ts, hashes, with_id = (column.to_numpy() for column in pl.concat(frames))
    return Stamps(at, ts, hashes, with_id, spool.merged_with)


def _frames(
    layout: Layout, parts: _Parts, kept: dict[int, np.ndarray] | None = None
) -> Iterator[pl.DataFrame]:
    """Yield rows in file order. Those that give way to another part's are marked."""
    sources = pl.Enum(sorted({part.source.source_id for part, _ in parts}))
    for i, (part, spool) in enumerate(parts):
        read, source = 0, pl.Series("source_id", [part.source.source_id], sources)
        for frame in spool.parts(part.piece):
            columns = [
                frame[name].cast(_SIDES) if name == "side" and layout.are_events else frame[name]
                for name in layout.given
            ]
            overtaken = (
                ~kept[i][read : read + frame.height]
                if kept and i in kept
                else np.zeros(frame.height, np.bool_)
            )
            rows = pl.DataFrame(
                [*columns, pl.Series(_OVERTAKEN, overtaken), source.new_from_index(0, frame.height)]
            )
            yield with_other_side(rows) if part.treatment.has_makers_side else rows
            read += frame.height


def with_other_side(trades: pl.DataFrame) -> pl.DataFrame:
    other = {"buy": "sell", "sell": "buy"}
    return trades.with_columns(pl.col("side").replace_strict(other, return_dtype=trades["side"].dtype))


def _is_in_order(parts: _Parts) -> bool:
    reached = 0
    for part, spool in parts:
        if part.piece.first_at < reached or not spool.is_in_order(part.piece):
            return False
        reached = part.piece.last_at
    return True


def _order(layout: Layout, parts: _Parts) -> np.ndarray:
    """Sort by time. Ties keep file order, reversed for a newest-first file, or id order for an unsorted one.

    Of states with one time the last is read, so their ids always decide.
    """
    orders, times, read = [], [], 0
    for part, spool in parts:
        stamps = spool.times(part.piece)
        back, forth = np.count_nonzero(stamps[1:] < stamps[:-1]), np.count_nonzero(stamps[1:] > stamps[:-1])
        order = np.arange(len(stamps))[:: -1 if back > forth else 1]
        by_id = 0 < back <= forth or not layout.are_events
        if layout.id and by_id and (ids := _whole_ids(layout.id, part, spool)) is not None:
            order = np.argsort(ids, kind="stable")
        orders.append(order + read)
        times.append(stamps[order])
        read += len(stamps)
    return np.concatenate(orders)[np.argsort(np.concatenate(times), kind="stable")]


def _whole_ids(name: str, part: Part, spool: Spool) -> np.ndarray | None:
    ids = []
    for frame in spool.parts(part.piece):
        if not frame[name].dtype.is_integer() or frame[name].has_nulls():
            return None
        ids.append(frame[name].to_numpy(writable=True))
    return np.concatenate(ids)
