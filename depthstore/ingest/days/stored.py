"""A source's rows as the lake keeps them, in the batches that its reader gave, with today's latency added."""

from collections.abc import Iterator

import numpy as np

from depthstore.book.messages import Messages
from depthstore.book.stretches import CodedMessages, stored_stretch, without_deletes
from depthstore.ingest.batches import Batch, Series, Snapshots, Trades, Updates
from depthstore.ingest.days.choice import Part
from depthstore.ingest.days.early_stamps import dated_stream, delays_of_books, may_be_early
from depthstore.ingest.days.holdings import Holding
from depthstore.ingest.days.layout import layout_of
from depthstore.ingest.days.plan import main_table
from depthstore.ingest.days.treatment import MAKERS_SIDE
from depthstore.ingest.sources.registry import SNAPSHOTS, TRADES, UPDATES
from depthstore.lake import Lake
from depthstore.market.schemas import DEEP_LEVELS, LEVEL_FIELDS, level_columns


def stored_batches(lake: Lake, part: Part, holding: Holding) -> Iterator[Batch]:
    piece = part.piece
    if piece.kind != UPDATES:
        yield from _rows(lake, part, holding)
        return
    stretches = _stretches(lake, part, holding)
    for each in dated_stream(part, stretches) if may_be_early(part, holding) else stretches:
        if len(each.messages):
            yield Updates(piece.day.venue, piece.day.symbol, piece.feed, *CodedMessages.of(each))


def _stretches(lake: Lake, part: Part, holding: Holding) -> Iterator[Messages]:
    stream = holding.build.stream(lake)
    for stretch in range(len(stream)):
        stored, table = stored_stretch(stream, stretch)
        messages = without_deletes(stored)
        times = messages.messages["available_at"]
        times += holding.shift
        own = (
            (table["source_id"].to_numpy() == part.source.source_id)
            & (holding.start <= times)
            & (times < holding.stop)
        )
        if own.any():
            yield messages.at(np.flatnonzero(own))


def _rows(lake: Lake, part: Part, holding: Holding) -> Iterator[Batch]:
    import polars as pl

    from depthstore.ingest.days.records import with_other_side

    piece, files = part.piece, holding.build.files
    day, depth = piece.day, lake.settings.depth
    file, deep = lake.parquet(files[main_table(piece.kind)]), files.get(DEEP_LEVELS.name)
    deep_batches = lake.parquet(deep).iter_batches(8_192) if deep else None
    at = pl.col("available_at")
    own = (pl.col("source_id") == part.source.source_id) & at.is_between(holding.start, holding.stop, "left")
    delays = None
    if may_be_early(part, holding):
        stamps = pl.DataFrame(file.read(["ts", "source_id"]))
        mine = (stamps["source_id"] == part.source.source_id).to_numpy()
        delays = np.zeros(stamps.height, np.int64)
        delays[mine] = delays_of_books(part, stamps["ts"].to_physical().to_numpy()[mine])
    for batch in file.iter_batches(8_192):
        frame = pl.DataFrame(batch).cast({pl.Datetime: pl.Int64}).with_columns(at + holding.shift)
        if "received_at" not in frame.columns:
            frame = frame.with_columns(received_at=pl.lit(None, pl.Int64))
        if part.source.source_id in holding.build.provenance.inputs.get(MAKERS_SIDE, ""):
            frame = with_other_side(frame)
        if piece.kind != SNAPSHOTS:
            rows = (
                day.venue,
                day.symbol,
                piece.feed,
                frame.filter(own)[layout_of(piece.kind, piece.feed).given],
            )
            yield Trades(*rows) if piece.kind == TRADES else Series(*rows, piece.kind)
            continue
        levels = [pl.col(name) for name in level_columns(depth)]
        if deep_batches is not None:
            frame = frame.hstack(pl.DataFrame(next(deep_batches)).select(LEVEL_FIELDS))
            levels = [
                pl.concat_list(*levels[k::4], name).list.drop_nulls().alias(name)
                for k, name in enumerate(LEVEL_FIELDS)
            ]
        if delays is not None:
            delay, delays = pl.Series(delays[: frame.height]), delays[frame.height :]
            later = pl.col("ts", "available_at") + pl.col("delay")
            frame = frame.with_columns(delay=delay).filter(own, pl.col("delay") >= 0).with_columns(later)
        else:
            frame = frame.filter(own)
        frame = frame.select("ts", "available_at", "update_id", "received_at", *levels)
        yield Snapshots(day.venue, day.symbol, piece.feed, frame)
