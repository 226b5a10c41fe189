"""An instrument-day of vendor snapshots: sorted by time, deduplicated and cut to the lake's depth."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
import polars as pl

from depthstore.ingest.ahead import ahead
from depthstore.ingest.days.choice import Part
from depthstore.ingest.days.inputs import DayInputs
from depthstore.ingest.days.order import grouped, reordered, selected
from depthstore.ingest.days.overlap import Stamps, kept_rows, overlap
from depthstore.ingest.days.plan import DayPlan
from depthstore.ingest.days.spool import Spool, level_counts
from depthstore.ingest.sources.registry import Piece
from depthstore.lake import Lake, Staged
from depthstore.lake.writer import FAST_CODEC
from depthstore.market.schemas import LEVEL_FIELDS, books_table
from depthstore.times import SECOND

_GROUP_ROWS = 16_384


def write_day(lake: Lake, plan: DayPlan, day_inputs: DayInputs) -> dict[str, Staged]:
    books = books_table(lake.settings.depth)
    if sum(part.piece.rows for part in plan.parts) > _GROUP_ROWS:
        books = replace(books, parquet=FAST_CODEC)
    with ExitStack() as stack:
        tables = (books, *plan.companions)
        out = {
            each.name: stack.enter_context(lake.writer(each, plan.day, plan.provenance)) for each in tables
        }
        beside = stack.enter_context(ThreadPoolExecutor(1))
        main, *others = out.values()
        for rows in ahead(_books(lake, plan, day_inputs)):
            writing = [beside.submit(writer.write, rows, _GROUP_ROWS) for writer in others]
            main.write(rows, _GROUP_ROWS)
            for each in writing:
                each.result()
    return {name: writer.staged for name, writer in out.items()}


def _books(lake: Lake, plan: DayPlan, day_inputs: DayInputs) -> Iterator[pl.DataFrame]:
    folder, sequence = lake.storage.workspace, 0
    parts = [(part, spool) for part in plan.parts if (spool := day_inputs.spool(part)).rows(part.piece)]
    frames = _columns(lake, plan, parts)
    if overlap(chosen := [part for part, _ in parts]):
        stamps = [_stamps(spool, part.piece, folder) for part, spool in parts]
        keep = np.concatenate(kept_rows(chosen, stamps))
        frames, times = selected(frames, keep), np.concatenate([each.available_at for each in stamps])[keep]
        if (times[1:] < times[:-1]).any():
            frames = reordered(frames, np.argsort(times, kind="stable"), folder)
    for frame in grouped(frames, _GROUP_ROWS) if len(parts) > 1 else frames:
        yield frame.with_columns(sequence=pl.int_range(sequence, sequence + frame.height))
        sequence += frame.height


def _columns(lake: Lake, plan: DayPlan, parts: list[tuple[Part, Spool]]) -> Iterator[pl.DataFrame]:
    """All the parts' rows, with the tables' columns but for `sequence`. Small files are converted together."""
    tables = (books_table(lake.settings.depth), *plan.companions)
    names = dict.fromkeys(name for table in tables for name in table.schema.names if name != "sequence")
    read = (
        (
            part.piece.depth,
            frame.hstack([pl.Series("source_id", [part.source.source_id]).new_from_index(0, len(frame))]),
        )
        for part, spool in parts
        for frame in _ordered(spool, part.piece, lake.storage.workspace)
    )
    for (depth, _), alike in groupby(read, lambda each: (each[0], each[1].columns)):
        for frame in grouped((frame for _, frame in alike), _GROUP_ROWS):
            yield snapshot_rows(frame, lake.settings.depth, depth, bool(plan.companions))[list(names)]


def snapshot_rows(frame: pl.DataFrame, depth: int, source_depth: int | None, deep: bool) -> pl.DataFrame:
    """A reader's snapshots with the columns of `books`, but for `sequence` and `source_id`."""
    return _at_depth(frame, depth, deep).with_columns(
        proven_levels=pl.min_horizontal("bid_levels", "ask_levels"),
        source_depth=pl.lit(source_depth, pl.Int32),
        replayed=False,
        after_gap=False,
    )


def _stamps(spool: Spool, piece: Piece, folder: Path) -> Stamps:
    times = pl.concat(frame.select("available_at", "ts") for frame in _ordered(spool, piece, folder))
    at, ts = (column.to_numpy() for column in times)
    return Stamps(at, ts, ts, np.zeros(len(ts), np.bool_), spool.merged_with)


def _ordered(spool: Spool, piece: Piece, folder: Path) -> Iterator[pl.DataFrame]:
    times = spool.times(piece)
    if (times[1:] > times[:-1]).all():
        yield from spool.parts(piece)
        return
    keep = _not_repeated(spool, piece, times)
    frames, kept = selected(spool.parts(piece), keep), times[keep]
    raised, steps = np.maximum.accumulate(kept), np.diff(kept)
    # A few small steps back come from mixed clocks, so file order is kept. Anything more is sorted.
    if (raised - kept).max() > SECOND or (steps < 0).sum() > len(steps) // 4:
        order = np.arange(len(kept))[:: -1 if (steps < 0).sum() > (steps > 0).sum() else 1]
        yield from reordered(frames, order[np.argsort(kept[order], kind="stable")], folder)
        return
    given = 0
    for frame in frames:
        yield frame.with_columns(available_at=raised[given : given + frame.height])
        given += frame.height


def _not_repeated(spool: Spool, piece: Piece, times: np.ndarray) -> np.ndarray:
    """Mask that keeps the last of identical rows, as a book can change and change back at one timestamp."""
    shares_time, keep = pl.Series(times).is_duplicated().to_numpy(), np.ones(len(times), np.bool_)
    if shares_time.any():
        hashes, read = [], 0
        for frame in spool.parts(piece):
            hashes.append(
                frame.filter(shares_time[read : read + frame.height]).drop("received_at").hash_rows()
            )
            read += frame.height
        keep[shares_time] = pl.concat(hashes).is_last_distinct().to_numpy()
    return keep


def _at_depth(frame: pl.DataFrame, depth: int, deep: bool) -> pl.DataFrame:
    """The level columns of `books`, and if `deep` the lists of `deep_levels`."""
    columns = [_levels(frame, side).alias(f"{side}_levels") for side in ("bid", "ask")]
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
            beyond = pl.lit(_as_lists(frame, rest)) if rest else pl.lit([], pl.List(pl.Float64))
        if deep:
            columns.append(beyond.alias(name))
    return frame.with_columns(columns)


def _levels(frame: pl.DataFrame, side: str) -> pl.Expr:
    prices = [frame[name] for name in frame.columns if name.startswith(f"{side}_price_")]
    if prices and not any(each.has_nulls() for each in prices):
        return pl.lit(len(prices), pl.Int32)
    return level_counts(frame.columns, side)


def _as_lists(frame: pl.DataFrame, names: list[str]) -> pl.Series:
    """Each row's values that are not null."""
    values = frame[names].to_numpy(order="c")
    if any(frame[name].has_nulls() for name in names):
        return pl.Series(values).arr.to_list().list.filter(pl.element().is_not_nan())
    return pl.Series(values).arr.to_list()
