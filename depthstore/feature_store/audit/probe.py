"""A small, fixed, synthetic market on which every view is run, to tell whether what it computes has changed.

Lakes keep each view's output on it, so its numbers must never change. That is why it uses `RandomState`, whose
stream NumPy has frozen, and not the simulator.
"""

from collections.abc import Iterator, Mapping
from functools import cache

import numpy as np
import polars as pl

from depthstore.feature_store.build.compute import Frames, compute, numbered
from depthstore.feature_store.build.inputs import columns_of, span_frame
from depthstore.features.arrays import TIME, micros, rows_at
from depthstore.features.view import Span, View
from depthstore.lake import Table
from depthstore.market.schemas import CALENDAR, GAPS, TRADES, books_table
from depthstore.market.timeline import between
from depthstore.times import DAY, HOUR, MILLISECOND, MINUTE, SECOND

_START = 19_724 * DAY
_SCENES = ((100 * MILLISECOND, _START + 12 * HOUR, 1_500), (MINUTE, _START - 6 * HOUR, 1_500))
"""The step, first time and length of a stream, and of minute snapshots that begin the evening before."""


def scenes(view: View, views: Mapping[str, View], depth: int) -> Iterator[tuple[Frames, Span]]:
    """The view's inputs in each part of the probe that it could be built from."""
    only_dense = view.definition.sub_minute or view.definition.streams_only
    for scene in _SCENES[: 1 if only_dense else None]:
        span = Span("probe", "SYNTHETIC", _START, _START + DAY)
        yield _inputs(view, views, _market(*scene, depth), span), span


def probe_output(view: View, views: Mapping[str, View], depth: int) -> pl.DataFrame:
    outputs = (compute(view, frames, span) for frames, span in scenes(view, views, depth))
    return pl.concat([numbered(rows) for rows in outputs if rows is not None], how="vertical_relaxed")


def _inputs(view: View, views: Mapping[str, View], market: Frames, span: Span) -> Frames:
    frames = dict(market)
    for name in view.definition.upstream:
        rows = compute(views[name], _inputs(views[name], views, market, span), span)
        assert rows is not None
        frames[name] = numbered(rows)
    return {
        name: frames[name].select(columns_of(view.definition, name, frames[name].columns))
        for name in view.definition.inputs
    }


@cache
def _market(step: int, first: int, count: int, depth: int) -> Frames:
    random = np.random.RandomState(step)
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
