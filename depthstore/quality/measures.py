"""Reducing one instrument's books and trades to a row a day, with a column for each check.

A column `<check> at` has the time of the first offending row, where a check has such rows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from depthstore.lake import Day, Lake
from depthstore.market.schemas import TRADES, books_table
from depthstore.market.soundness import disordered, malformed, positive
from depthstore.market.thresholds import QualitySettings
from depthstore.quality.suites import DUST, FINEST_LOT, LEVELS
from depthstore.times import DAY, MINUTE, SECOND

FIRST_AT = " at"
_FEW_BOOKS = 100
"""Crossed books are a share of at least this many, so that an isolated one cannot hold back a short day."""
_FEW_QUOTES = 30
"""Wrong sides are a share of at least this many quotes, so that chance cannot hold back a thin day."""
_CONFIRMED = 0.1
"""With at most this share of wrong sides, the book confirms a day's sides."""
_AT, _TS = pl.col("available_at"), pl.col("ts")
_NEW_DAY = pl.col("date").ne_missing(pl.col("date").shift())
_SILENCE = (1.5 * pl.col("cadence")).clip(lower_bound=MINUTE)
"""For checks that can hold a day back. They do not use `max_gap_seconds`, which only warns."""


class Measures(NamedTuple):
    books: pl.DataFrame
    trades: pl.DataFrame
    hours: pl.DataFrame


def measure(lake: Lake, days: Sequence[Day], limits: QualitySettings) -> Measures:
    """Measure one large day, or several small days of one instrument in order. Empty days are left out."""
    depth = lake.settings.depth
    levels = lake.scan(books_table(depth), days)
    if len(days) == 1:
        books = _book_flags(levels, depth).collect(engine="streaming").lazy()
    else:
        # Hundreds of expressions on each of many small files cost five times what they do on one block.
        books = _book_flags(levels.collect().rechunk().lazy(), depth).collect(engine="in-memory").lazy()
    books = _with_gaps(books, limits).collect().lazy()
    trades = lake.scan(TRADES, days).with_columns(pl.col("ts", "available_at").cast(pl.Int64))
    if len(days) > 1:
        trades = trades.drop("venue", "symbol", "size_unit", "source_id").collect().rechunk().lazy()
    by_day = _book_days(books, depth).join(_standstills(books, limits), on="date", how="left")
    by_day = by_day.join(_early_stamps(trades, books), on="date", how="left")
    return Measures(*pl.collect_all([by_day, _trade_days(trades, books, limits), _hours(books)]))


def _book_flags(books: pl.LazyFrame, depth: int) -> pl.LazyFrame:
    """Reduce each book to its best prices and flags. This is the only pass over the level columns."""
    moved = {}
    for side in ("bid", "ask"):
        levels = (pl.col(f"{side}_{name}_{k + 1}") for name in ("price", "size") for k in range(depth))
        moved[f"{side}_moved"] = pl.any_horizontal(
            _NEW_DAY, *(each.ne_missing(each.shift()) for each in levels)
        )
    return books.select(
        pl.col("ts", "available_at").cast(pl.Int64),
        pl.col("date", "bid_levels", "ask_levels", "proven_levels", "source_depth", "replayed", "after_gap"),
        bid=pl.col("bid_price_1"),
        ask=pl.col("ask_price_1"),
        disordered=disordered(depth),
        # A replayed book is malformed only by a price of zero or less, which a spread can have.
        malformed=malformed(depth) & ~pl.col("replayed"),
        **moved,
    )


def _with_gaps(books: pl.LazyFrame, limits: QualitySettings) -> pl.LazyFrame:
    """Add `missed`, the uncovered time before each book: a known gap, or a wait far longer than usual."""
    wait, cadence = pl.col("wait"), pl.col("cadence")
    return (
        books.with_columns(
            wait=pl.when(~_NEW_DAY).then(_AT.diff()), levels=pl.min_horizontal("bid_levels", "ask_levels")
        )
        .with_columns(cadence=wait.median().fill_null(0).cast(pl.Int64).over("date"))
        .with_columns(max_wait=(1.5 * cadence).clip(lower_bound=limits.max_gap_seconds * SECOND))
        .with_columns(
            missed=pl.when("after_gap").then(wait).when(wait > pl.col("max_wait")).then(wait - cadence)
        )
    )


def _offenders(name: str, offends: pl.Expr, observed: pl.Expr | None = None) -> list[pl.Expr]:
    observed = offends.mean() if observed is None else observed
    return [observed.alias(name), pl.when(offends).then(_AT).min().alias(name + FIRST_AT)]


def _with_clocks(rows: pl.LazyFrame) -> pl.LazyFrame:
    return rows.with_columns(delay=_AT - _TS, step_back=pl.when(~_NEW_DAY).then(-_TS.diff()).otherwise(0))


def _clocks() -> list[pl.Expr]:
    return [
        pl.len().alias("not_empty"),
        (pl.col("delay").median() / SECOND).alias("clock_skew"),
        (pl.col("step_back").max() / SECOND).alias("time_order"),
    ]


def _shares() -> dict[str, pl.Expr]:
    levels = pl.col("levels")
    shares = {f"levels_{k}": (levels >= k).mean() for k in LEVELS}
    return shares | {"levels_full": (levels >= pl.col("source_depth")).mean()}


def _book_days(books: pl.LazyFrame, depth: int) -> pl.LazyFrame:
    crossed, missed = pl.col("bid") >= pl.col("ask"), pl.col("missed")
    max_wait, cadence = pl.col("max_wait").first(), pl.col("cadence").first()
    edges = (_AT.first() % DAY, DAY - _AT.last() % DAY)
    lost = [pl.when(edge > max_wait).then(edge).otherwise(0) for edge in edges]
    covered = DAY - missed.sum() - lost[0] - (lost[1] - cadence).clip(lower_bound=0)
    days = (
        _with_clocks(books)
        .group_by("date")
        .agg(
            *_clocks(),
            *_offenders("level_order", pl.col("disordered")),
            *_offenders("positive_levels", pl.col("malformed")),
            *_offenders("crossed_books", crossed, crossed.sum()),
            *_offenders("crossed_share", crossed, crossed.sum() / pl.len().clip(lower_bound=_FEW_BOOKS)),
            pl.col("source_depth").max(),
            coverage=covered / DAY,
            longest_gap=missed.max().fill_null(0) / SECOND,
            levels_proven=(pl.col("proven_levels") >= pl.col("levels").clip(upper_bound=depth)).mean(),
            **_shares(),
        )
    )
    # A source is not faulted for levels that it never carries.
    carried = pl.col("source_depth").fill_null(max(LEVELS))
    return days.with_columns(pl.when(carried >= k).then(f"levels_{k}") for k in LEVELS)


def _hours(books: pl.LazyFrame) -> pl.LazyFrame:
    hours = books.group_by("date", hour=_AT % DAY // (DAY // 24))
    return hours.agg(pl.col("source_depth").max(), books=pl.len(), **_shares()).sort("date", "hour")


def _standstills(books: pl.LazyFrame, limits: QualitySettings) -> pl.LazyFrame:
    """Measure runs of consecutive books in which a non-empty side does not change at any level."""
    runs, broken = [], pl.col("after_gap") | (pl.col("wait") > _SILENCE)
    for side, other in (("bid", "ask"), ("ask", "bid")):
        starts = pl.col(f"{side}_moved") | broken
        still = books.select(
            "date",
            "available_at",
            "replayed",
            "wait",
            run=starts.cum_sum(),
            changed=f"{other}_moved",
            keep=~starts & (pl.col(f"{side}_levels") > 0),
        ).filter("keep")
        runs.append(
            still.group_by("run").agg(
                pl.col("date", "replayed", "available_at").first(), pl.col("changed", "wait").sum()
            )
        )
    long = pl.col("wait") > limits.max_still_seconds * SECOND
    # In a replayed book an unchanged side is what the feed sent. In snapshots it means that the recorder hung.
    changes = pl.when(long & ~pl.col("replayed")).then("changed").otherwise(0)
    days = (
        pl.concat(runs)
        .group_by("date")
        .agg(
            *_offenders("still_side", long, pl.col("wait").max() / SECOND),
            *_offenders("frozen_side", changes > limits.max_frozen_changes, changes.max()),
        )
    )
    every_day = books.select(pl.col("date").unique()).join(days, on="date", how="left")
    return every_day.with_columns(pl.col("still_side", "frozen_side").fill_null(0))


def _early_stamps(trades: pl.LazyFrame, books: pl.LazyFrame) -> pl.LazyFrame:
    """Resampled books are often stamped with the start of their bucket, though they were seen at its end.

    An honest snapshot lies nearer to the first trade after its stamp than to the last before the next snapshot.
    """
    snapshots = books.filter(~pl.col("replayed")).select(
        "available_at", "bid", "ask", book=_AT, quoted_on="date"
    )
    bid, ask, price = pl.col("bid").first(), pl.col("ask").first(), pl.col("price")
    nearer_last = (price.first() - (bid + ask) / 2).abs() - (price.last() - (bid + ask) / 2).abs()
    return (
        trades.select("date", "available_at", "price")
        .join_asof(snapshots, on="available_at", check_sortedness=False)
        .filter(pl.col("quoted_on") == pl.col("date"))
        .group_by("date", "book")
        .agg(early=nearer_last > 0, tells=nearer_last.abs() > ask - bid)
        .filter("tells")
        .group_by("date")
        .agg(early_stamps=pl.col("early").sum() / pl.len().clip(lower_bound=_FEW_BOOKS))
    )


def _trade_days(trades: pl.LazyFrame, books: pl.LazyFrame, limits: QualitySettings) -> pl.LazyFrame:
    quotes = books.select("available_at", "bid", "ask", "max_wait", quoted_at=_AT, quoted_on="date")
    price, size, side, unnamed = pl.col("price"), pl.col("size"), pl.col("side"), pl.col("trade_id").is_null()
    fresh = (pl.col("quoted_on") == pl.col("date")) & (_AT - pl.col("quoted_at") <= pl.col("max_wait"))
    outside = pl.max_horizontal(1 - price / pl.col("bid"), price / pl.col("ask") - 1)
    days = (
        _with_clocks(trades)
        .join_asof(quotes, on="available_at", check_sortedness=False)
        .with_columns(
            malformed=(positive(price) & positive(size)).ne_missing(True),
            far=pl.when(fresh).then(outside > limits.far_trade_bps / 10_000),
        )
        .group_by("date")
        .agg(
            *_clocks(),
            *_offenders("positive_trades", pl.col("malformed")),
            *_offenders("far_trades", pl.col("far")),
            *_offenders("tiny_sizes", size.is_between(0, FINEST_LOT, "none")),
            *_offenders("dust_sizes", size.is_between(0, DUST * size.quantile(0.99), "none")),
            has_one_side=(side == "buy").any() != (side == "sell").any(),
            # An order that sweeps the book counts once.
            orders=((_TS.shift() != _TS).fill_null(True) & side.is_not_null()).sum(),
            coverage=(_AT.max() - _AT.min()) / DAY,
        )
    )
    alike = pl.struct("ts", "side", "price", "size")
    identical = trades.filter(unnamed).group_by("date").agg(identical=pl.len() - alike.n_unique())
    days = days.join(identical, on="date", how="left").join(
        _wrong_sides(trades, books), on="date", how="left"
    )
    return days.with_columns(
        identical_trades=pl.col("identical") / pl.col("not_empty"),
        one_sided_trades=pl.col("orders") * (pl.col("has_one_side") & ~pl.col("confirmed").fill_null(False)),
    )


def _wrong_sides(trades: pl.LazyFrame, books: pl.LazyFrame) -> pl.LazyFrame:
    """A taker buys at the ask and sells at the bid.

    A trade counts only if the books before and after it agree on which that was, since either may be stale. The
    trades between two books share one vote.
    """
    bid, ask, price = pl.col("bid"), pl.col("ask"), pl.col("price")
    next_is_close = ~(_NEW_DAY | pl.col("after_gap") | (pl.col("wait") > _SILENCE)).shift(-1)
    is_sound = next_is_close & (bid < ask) & (bid < ask).shift(-1)
    quotes = books.select(
        "available_at",
        book=_AT,
        bid=pl.when(is_sound).then(pl.min_horizontal(bid, bid.shift(-1))),
        ask=pl.when(is_sound).then(pl.max_horizontal(ask, ask.shift(-1))),
    )
    vote = pl.col("vote")
    return (
        trades.select("date", "available_at", "price", "side")
        .join_asof(quotes, on="available_at", check_sortedness=False)
        .filter((price >= ask) | (price <= bid), pl.col("side").is_not_null())
        .group_by("date", "book")
        .agg(_AT.min(), vote=((pl.col("side") == "buy") != (price >= ask)).mean())
        .group_by("date")
        .agg(
            *_offenders("wrong_sides", vote > 0.5, vote.sum() / pl.len().clip(lower_bound=_FEW_QUOTES)),
            confirmed=(pl.len() >= _FEW_QUOTES) & (vote.mean() <= _CONFIRMED),
        )
    )
