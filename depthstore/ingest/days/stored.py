"""A source's rows as the lake keeps them, in the batches that its reader gave, with its latency already added."""

from collections.abc import Iterator

import numpy as np

from depthstore.book.messages import Rule, bound_snapshots
from depthstore.book.stretches import CodedMessages, stored_stretch
from depthstore.ingest.batches import Batch, Snapshots, Trades, Updates
from depthstore.ingest.sources.registry import TRADES, UPDATES, Piece
from depthstore.lake import Lake
from depthstore.market.companions import companion
from depthstore.market.schemas import DEEP_LEVELS, LEVEL_FIELDS, level_columns
from depthstore.market.stored_stream import StoredStream
from depthstore.market.venues import has_partial_snapshots


def stored_batches(lake: Lake, piece: Piece, source_id: str) -> Iterator[Batch]:
    if piece.kind != UPDATES:
        yield from _rows(lake, piece, source_id)
        return
    stream = StoredStream(lake, piece.day)
    for stretch in range(len(stream)):
        messages, table = stored_stretch(stream, stretch)
        if piece.feed.rule == Rule.NO_IDS and has_partial_snapshots(piece.day.venue):
            # Version 1 stored the bounds of Binance's snapshots only.
            bound_snapshots(messages.messages, messages.price)
        own = np.flatnonzero(table["source_id"].to_numpy() == source_id)
        yield Updates(piece.day.venue, piece.day.symbol, piece.feed, *CodedMessages.of(messages.at(own)))


def _rows(lake: Lake, piece: Piece, source_id: str) -> Iterator[Batch]:
    import polars as pl

    day, depth = piece.day, lake.settings.depth
    file = lake.parquet(lake.files(TRADES if piece.kind == TRADES else "books")[day])
    deep = None if piece.kind == TRADES else companion(lake, DEEP_LEVELS.name, day)
    deep_batches = lake.parquet(deep).iter_batches(8_192) if deep else None
    for batch in file.iter_batches(8_192):
        frame = pl.DataFrame(batch).with_columns(pl.col("ts", "available_at").cast(pl.Int64))
        own = pl.col("source_id") == source_id
        if piece.kind == TRADES:
            columns = ["ts", "available_at", "trade_id", "side", "price", "size"]
            yield Trades(day.venue, day.symbol, piece.feed, frame.filter(own).select(columns))
            continue
        levels = [pl.col(name) for name in level_columns(depth)]
        if deep_batches is not None:
            frame = frame.hstack(pl.DataFrame(next(deep_batches)).select(LEVEL_FIELDS))
            levels = [
                pl.concat_list(*levels[k::4], name).list.drop_nulls().alias(name)
                for k, name in enumerate(LEVEL_FIELDS)
            ]
        frame = frame.filter(own).select("ts", "available_at", "update_id", *levels)
        yield Snapshots(day.venue, day.symbol, piece.feed, frame)
