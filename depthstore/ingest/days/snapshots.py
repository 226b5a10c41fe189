"""An instrument-day of vendor snapshots: put in time order, each book once, at the lake's depth."""

from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np
import polars as pl

from depthstore.ingest.plan import DayPlan
from depthstore.ingest.sources import Piece
from depthstore.ingest.spool import Spool, level_counts
from depthstore.ingest.supply import Supply
from depthstore.lake import Lake, Staged
from depthstore.lake.market import LEVEL_FIELDS, books_table
from depthstore.times import SECOND

_GROUP_ROWS = 16_384


def write_day(lake: Lake, plan: DayPlan, supply: Supply) -> dict[str, Staged]:
    depth, sequence = lake.settings.depth, 0
    ends = [part.piece.first_at for part in plan.parts[1:]]
    with ExitStack() as stack:
        tables = (books_table(depth), *plan.beside)
        out = {
            each.name: stack.enter_context(lake.writer(each, plan.day, plan.provenance)) for each in tables
        }
        for part, end in zip(plan.parts, [*ends, None], strict=True):
            for frame in _grouped(_ordered(supply.spool(part), part.piece)):
                # Where two files overlap, the later one takes over at its first row.
                frame = frame if end is None else frame.filter(pl.col("available_at") < end)
                rows = _at_depth(frame, depth, bool(plan.beside)).with_columns(
                    sequence=pl.int_range(sequence, sequence + frame.height),
                    proven_levels=pl.min_horizontal("bid_levels", "ask_levels"),
                    source_depth=pl.lit(part.piece.depth, pl.Int32),
                    replayed=False,
                    after_gap=False,
                    source_id=pl.lit(part.source.source_id),
                )
                for writer in out.values():
                    writer.write(rows, _GROUP_ROWS)
                sequence += frame.height
    return {name: writer.staged for name, writer in out.items()}


def _ordered(spool: Spool, piece: Piece) -> Iterator[pl.DataFrame]:
    times = spool.times(piece)
    if (np.diff(times) > 0).all():
        yield from spool.parts(piece)
        return
    keep = _not_repeated(spool, piece, times)
    kept, raised = times[keep], np.maximum.accumulate(times[keep])
    steps = np.diff(kept)
    # A few small steps back are two clocks in one column, and the file's order is that of arrival.
    if (raised - kept).max() > SECOND or (steps < 0).sum() > len(steps) // 4:
        frame = pl.concat(spool.parts(piece)).filter(keep)
        newest_first = (steps < 0).sum() > (steps > 0).sum()
        yield (frame.reverse() if newest_first else frame).sort("available_at", maintain_order=True)
        return
    read = given = 0
    for frame in spool.parts(piece):
        rows = frame.filter(keep[read : read + frame.height])
        yield rows.with_columns(available_at=raised[given : given + rows.height])
        read, given = read + frame.height, given + rows.height


def _not_repeated(spool: Spool, piece: Piece, times: np.ndarray) -> np.ndarray:
    """Of identical rows the last is kept, since a book can change and change back within one stamp."""
    shares_time, keep = pl.Series(times).is_duplicated().to_numpy(), np.ones(len(times), np.bool_)
    if shares_time.any():
        hashes, read = [], 0
        for frame in spool.parts(piece):
            hashes.append(frame.filter(shares_time[read : read + frame.height]).hash_rows())
            read += frame.height
        keep[shares_time] = pl.concat(hashes).is_last_distinct().to_numpy()
    return keep


def _grouped(frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Frames of whole row groups, unless that would hold too many deep books at once."""
    held: pl.DataFrame | None = None
    for frame in frames:
        held = frame if held is None else pl.concat([held, frame])
        whole = held.height if held.estimated_size("mb") > 64 else held.height // _GROUP_ROWS * _GROUP_ROWS
        if whole:
            yield held.head(whole)
            held = held.slice(whole)
    if held is not None and held.height:
        yield held


def _at_depth(frame: pl.DataFrame, depth: int, deep: bool) -> pl.DataFrame:
    """The level columns of `books`, and if `deep` the lists of `deep_levels`."""
    columns = [level_counts(frame.columns, side).alias(f"{side}_levels") for side in ("bid", "ask")]
    present = set(frame.columns)
    for name in LEVEL_FIELDS:
        if name in present:
            columns += [
                pl.col(name).list.get(k, null_on_oob=True).alias(f"{name}_{k + 1}") for k in range(depth)
            ]
            beyond = pl.col(name).list.slice(depth).fill_null([])
        else:
            missing = [f"{name}_{k}" for k in range(1, depth + 1) if f"{name}_{k}" not in present]
            columns += [pl.lit(None, pl.Float64).alias(each) for each in missing]
            rest = [each for k in range(depth + 1, len(present)) if (each := f"{name}_{k}") in present]
            beyond = pl.concat_list(rest).list.drop_nulls() if rest else pl.lit([], pl.List(pl.Float64))
        if deep:
            columns.append(beyond.alias(name))
    return frame.with_columns(columns)
