"""Snapshots with four columns a level."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from depthstore.ingest.batches import Feed, Snapshots
from depthstore.ingest.parsing.mapped.rows import MappedRows
from depthstore.market.schemas import level_columns


def read_wide_books(rows: MappedRows) -> Iterator[Snapshots]:
    depth = rows.columns.depth
    levels = level_columns(depth)
    feed = Feed(f"{rows.vendor.name}_snapshots_{depth}", depth)
    sides = [
        [(rows.roles[f"{side}_price_{k}"], rows.roles[f"{side}_size_{k}"]) for k in range(1, depth + 1)]
        for side in ("bid", "ask")
    ]
    for venue, symbol, frame in rows.pieces({"update_id": pl.Int64} | dict.fromkeys(levels, pl.Float64)):
        for side in sides:
            if 0 in frame[side[-1][0]].to_numpy():
                frame = _without_padding(frame, side)
            if any(frame[name].has_nulls() for level in side for name in level):
                _refuse_holes(rows, frame, side)
        named = frame[[rows.roles[name] for name in levels]]
        named.columns = levels
        yield Snapshots(venue, symbol, feed, frame.select(rows.stamps()).hstack(named))


def _without_padding(frame: pl.DataFrame, side: list[tuple[str, str]]) -> pl.DataFrame:
    """Set levels of zero price and size to null: some recorders pad a thin book with them."""
    return frame.with_columns(
        pl.when((pl.col(price) == 0) & (pl.col(size) == 0)).then(None).otherwise(pl.col(name)).alias(name)
        for price, size in side
        for name in (price, size)
    )


def _refuse_holes(rows: MappedRows, frame: pl.DataFrame, side: list[tuple[str, str]]) -> None:
    """Only a side's last levels may be empty, and only as a whole."""
    no_price, no_size = (np.isnan(frame[list(names)].to_numpy()) for names in zip(*side, strict=True))
    wrong = no_price != no_size
    wrong[:, :-1] |= no_price[:, :-1] & ~no_price[:, 1:]
    if wrong.any():
        row, level = np.argwhere(wrong)[0].tolist()
        name = side[level][0 if no_price[row, level] else 1]
        rule = "a number, as only the last levels of a side may be empty, and only as a whole"
        rows.table.refuse(frame[row], pl.lit(True), name, rule)
