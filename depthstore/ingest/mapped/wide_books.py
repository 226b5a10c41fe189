"""Snapshots with four columns a level."""

from collections.abc import Iterator
from itertools import pairwise

import polars as pl

from depthstore.ingest.batches import Feed, Snapshots
from depthstore.ingest.mapped.rows import Rows
from depthstore.lake.market import level_columns


def read_wide_books(rows: Rows) -> Iterator[Snapshots]:
    depth = rows.columns.depth
    levels = level_columns(depth)
    feed = Feed(f"{rows.vendor.name}_snapshots_{depth}", depth)
    sides = [
        [(rows.roles[f"{side}_price_{k}"], rows.roles[f"{side}_size_{k}"]) for k in range(1, depth + 1)]
        for side in ("bid", "ask")
    ]
    for venue, symbol, frame in rows.pieces({"update_id": pl.Int64} | dict.fromkeys(levels, pl.Float64)):
        for side in sides:
            if (frame[side[-1][0]] == 0).any():
                frame = _without_padding(frame, side)
            if any(frame[name].has_nulls() for level in side for name in level):
                _refuse_holes(rows, frame, side)
        named = frame[[rows.roles[name] for name in levels]]
        named.columns = levels
        yield Snapshots(venue, symbol, feed, frame.select(rows.stamps()).hstack(named))


def _without_padding(frame: pl.DataFrame, side: list[tuple[str, str]]) -> pl.DataFrame:
    """Some recorders fill the levels that a thin book lacks with a price and a size of zero."""
    return frame.with_columns(
        pl.when((pl.col(price) == 0) & (pl.col(size) == 0)).then(None).otherwise(pl.col(name)).alias(name)
        for price, size in side
        for name in (price, size)
    )


def _refuse_holes(rows: Rows, frame: pl.DataFrame, side: list[tuple[str, str]]) -> None:
    """Only a side's last levels may be empty, and only as a whole."""
    needed_by = [*side, *((size, price) for price, size in side)]
    needed_by += [(above[0], below[0]) for above, below in pairwise(side)]
    holes = frame.select(
        (pl.col(name).is_null() & pl.col(other).is_not_null()).alias(str(i))
        for i, (name, other) in enumerate(needed_by)
    )
    for (name, other), hole in zip(needed_by, holes, strict=True):
        rows.table.refuse(frame, hole, name, f"a number, as {other} is")
