"""A small, fixed, synthetic market on which every view is run, to tell whether what it computes has changed.

Lakes keep each view's output on it, so its numbers must never change. That is why it uses `RandomState`, whose
stream NumPy has frozen, and not the simulator.
"""

import zlib
from collections.abc import Iterator, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from depthstore.feature_store.audit.probe_series import series_rows
from depthstore.feature_store.build import book_updates
from depthstore.feature_store.build.as_of import served_name
from depthstore.feature_store.build.compute import Frames, compute, numbered
from depthstore.feature_store.build.inputs import columns_of, series_schema, span_frame
from depthstore.features.arrays import TIME, micros, rows_at
from depthstore.features.view import Span, View
from depthstore.lake import Lake, Table
from depthstore.lake.settings import DEFAULT_DEPTH
from depthstore.market.schemas import CALENDAR, GAPS, TRADES, books_table
from depthstore.market.series import is_series
from depthstore.market.timeline import between
from depthstore.times import DAY, HOUR, MILLISECOND, MINUTE, SECOND

_START = 19_724 * DAY
_SPAN = Span("probe", "SYNTHETIC", _START, _START + DAY)


class _Scene(NamedTuple):
    step: int
    first: int
    length: int
    market: int = 0
    """Which instrument: 0 is the view's own."""


_SCENES = (_Scene(100 * MILLISECOND, _START + 12 * HOUR, 1_500), _Scene(MINUTE, _START - 6 * HOUR, 1_500))
"""A stream, and minute snapshots that begin the evening before."""


def scenes(view: View, views: Mapping[str, View], lake: Lake | None = None) -> Iterator[tuple[Frames, Span]]:
    """The view's inputs in each part of the probe that it could be built from. The lake gives only schemas."""
    only_dense = view.definition.sub_minute or view.definition.streams_only
    for scene in _SCENES[: 1 if only_dense else None]:
        yield _inputs(view, views, scene, lake), _SPAN


def probe_output(view: View, views: Mapping[str, View], lake: Lake | None = None) -> pl.DataFrame:
    outputs = (compute(view, frames, span) for frames, span in scenes(view, views, lake))
    return pl.concat([numbered(rows) for rows in outputs if rows is not None], how="vertical_relaxed")


def _inputs(view: View, views: Mapping[str, View], own: _Scene, lake: Lake | None) -> Frames:
    definition, frames = view.definition, {}
    for name, read in definition.inputs.items():
        scene = (
            own if read.is_own else own._replace(market=own.market + 1 + zlib.crc32(name.encode()) % 1_000)
        )
        market = _market(*scene, lake.settings.depth if lake else DEFAULT_DEPTH)
        if read.is_view:
            upstream = views[read.source]
            computed = compute(upstream, _inputs(upstream, views, scene, lake), _SPAN)
            assert computed is not None
            rows = numbered(computed)
        elif read.source == "book_updates":
            rows = _book_updates(market["books"], scene)
        elif not is_series(read.source):
            rows = market[read.source]
        elif read.is_coverage:
            rows = market["trade_coverage"]
        else:
            rows = series_rows(read.source, series_schema(lake, definition, read.source), *scene)
        frames[name] = rows.select(columns_of(definition, name, rows.columns))
        if definition.joins and read.has_stamps:
            frames[served_name(name)] = market["book_coverage"]
    return frames


@cache
def _market(step: int, first: int, count: int, market: int, depth: int) -> Frames:
    random = np.random.RandomState(step + market)
    ts = first + step * np.arange(count)
    mid = 200_000 + np.cumsum(
        random.randint(-1, 2, count) * random.randint(0, 4 if step < SECOND else 60, count)
    )
    lost = slice(count * 2 // 3, count * 2 // 3 + 8)
    books = _books(random, ts, mid, step < SECOND, depth)
    books = books.with_columns(after_gap=pl.int_range(count).is_in([0, lost.stop]))
    stamps = [books["available_at"][row] for row in (lost.start - 1, lost.start, lost.stop)]
    lost_span = micros(books)[[lost.start - 1, lost.stop]]
    covered = span_frame(np.array([[first, ts[-1] + step]]))
    return {
        "books": _as(books_table(depth), pl.concat([books[: lost.start], books[lost.stop :]])),
        "gaps": pl.DataFrame([[*stamps, "sequence_break"]], GAPS.schema.names, orient="row"),
        "trades": _trades(random, ts, mid, step),
        "book_coverage": span_frame(between(np.array([lost_span]), first, ts[-1] + step)),
        "trade_coverage": covered,
        "calendar": _calendar(random, first, step * count),
        "calendar_coverage": span_frame(np.array([[_START - 9 * DAY, _START + 9 * DAY]])),
    }


def _as(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """With the table's columns and types, null where it lacks one."""
    schema = pl.DataFrame(table.schema.empty_table()).schema
    return pl.DataFrame(
        [
            rows[name].cast(kind) if name in rows.columns else pl.Series(name, [None] * rows.height, kind)
            for name, kind in schema.items()
        ]
    )


def _books(
    random: np.random.RandomState, ts: np.ndarray, mid: np.ndarray, replayed: bool, depth: int
) -> pl.DataFrame:
    count, columns = len(ts), {}
    for side, sign in (("bid", -1), ("ask", 1)):
        ticks = np.cumsum(random.randint(1, 4, (depth, count)) * random.choice([1, 1, 30], count), axis=0)
        sizes = random.randint(1, 4_000, (depth, count)) * random.choice([1, 10], count) / 1_000
        levels = np.where(random.rand(count) < 0.3, random.randint(2, depth, count), depth)
        ticks[0, 77] = 0
        columns[f"{side}_levels"] = levels
        for k in range(depth):
            columns[f"{side}_price_{k + 1}"] = np.where(k < levels, (mid + sign * ticks[k]) / 10, np.nan)
            columns[f"{side}_size_{k + 1}"] = np.where(k < levels, sizes[k], np.nan)
    rows = rows_at(ts + random.randint(1_000, 9_000, count), columns).fill_nan(None)
    return rows.with_columns(
        ts=pl.Series(ts).cast(TIME),
        sequence=np.arange(count),
        update_id=np.arange(count) + 1_000,
        proven_levels=pl.min_horizontal("bid_levels", "ask_levels"),
        source_depth=depth,
        replayed=replayed,
        source_id=pl.lit("probe"),
    )


def _book_updates(books: pl.DataFrame, scene: _Scene) -> pl.DataFrame:
    """A few changes at each book's prices. They have the form of a stream, but do not add up to those books."""
    random, levels = np.random.RandomState(scene.step + scene.market + 10_000), range(1, 13)
    book = np.repeat(np.arange(books.height), random.randint(1, 9, books.height))
    count, rows = len(book), books[book]
    side, level = random.randint(0, 2, count), random.randint(1, len(levels) + 1, count)
    prices = rows.select(f"{name}_price_{k}" for name in ("bid", "ask") for k in levels).to_numpy()
    size, previous = random.randint(-1_000, 4_000, (2, count)).clip(0) / 10
    changes = rows.select(
        *("ts", "available_at", "sequence"),
        is_snapshot="after_gap",
        side=pl.Series(np.where(side, "ask", "bid")),
        price=prices[np.arange(count), side * len(levels) + level - 1],
        size=size,
        previous_size=pl.when(~pl.col("after_gap")).then(previous),
        level=level,
        at_edge=(level == len(levels)) & ((size == 0) != (previous == 0)),
    )
    return changes.filter(pl.col("price").is_not_nan()).cast(book_updates.SCHEMA)


def _trades(random: np.random.RandomState, ts: np.ndarray, mid: np.ndarray, step: int) -> pl.DataFrame:
    book = np.repeat(np.arange(len(ts)), random.randint(0, 5, len(ts)))
    at, buys = np.sort(ts[book] + random.randint(0, step, len(book))), random.rand(len(book)) < 0.5
    columns = {
        "ts": pl.Series(at).cast(TIME),
        "sequence": np.arange(len(book)),
        "trade_id": np.arange(len(book)),
        "side": np.where(buys, "buy", "sell"),
        "price": (mid[book] + np.where(buys, 2, -2)) / 10,
        "size": random.randint(1, 1_000, len(book)) * random.choice([1, 10, 100], len(book)) / 1_000,
    }
    rows = rows_at(at + 2 * MILLISECOND, columns)
    return _as(
        TRADES, rows.with_columns(size_unit=pl.lit("base"), aggregated=False, source_id=pl.lit("probe"))
    )


def _calendar(random: np.random.RandomState, first: int, length: int) -> pl.DataFrame:
    at = first + np.sort(random.randint(-500, 2_500, 40)) * (length // 1_000)
    columns = {
        "release_at": pl.Series(at).cast(TIME),
        "known_at": pl.Series(at - length // 4).cast(TIME),
        "timed": random.rand(40) < 0.9,
        "country": random.choice(["US", "EU", "JP"], 40),
        "name": random.choice(["CPI", "PMI", "Payrolls"], 40),
        "importance": random.choice(["low", "medium", "high"], 40),
        **{name: random.randint(-50, 50, 40) / 10 for name in ("actual", "forecast", "previous")},
    }
    return _as(CALENDAR, rows_at(at + SECOND, columns))
