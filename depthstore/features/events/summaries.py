"""What the book and the takers did before a time, and what the book did after it."""

import numpy as np
import polars as pl

from depthstore.features.events.settings import PRE_MINUTES
from depthstore.times import MINUTE

LEVELS = 20
_DIGITS = 12
"""The mean of equal values must equal them, or rounding would decide which side of a cut a tie is on."""
_MID = pl.col("mid")


def _mean(name: str, books: int | None = None) -> pl.Expr:
    column = pl.col(name) if books is None else pl.col(name).tail(books)
    return column.mean().round_sig_figs(_DIGITS)


def _basis_points(price: pl.Expr, base: pl.Expr) -> pl.Expr:
    return (price / base - 1) * 1e4


BOOK_SUMMARIES = {
    "spread_1m": _mean("spread", 1),
    "spread_3m": _mean("spread", 3),
    "spread_5m": _mean("spread"),
    "depth_1m": _mean("depth", 1),
    "depth_3m": _mean("depth", 3),
    "depth_5m": _mean("depth"),
    "imbalance_1m": _mean("imbalance", 1),
    "imbalance_5m": _mean("imbalance"),
    "abs_imbalance_5m": _mean("abs_imbalance"),
    "mid_change_1m": _basis_points(_MID.last(), _MID.tail(2).first()),
    "mid_change_5m": _basis_points(_MID.last(), _MID.first()),
    "volatility_5m": (_basis_points(_MID, _MID.shift()) ** 2).sum().sqrt().round_sig_figs(_DIGITS),
}
FLOW_SUMMARIES = {
    "signed_volume_1m": pl.col("signed_volume_1m"),
    "signed_volume_5m": pl.col("signed_volume"),
    "volume_imbalance_5m": pl.col("volume_imbalance"),
    "count_imbalance_5m": pl.col("count_imbalance"),
    "trade_count_5m": pl.col("trade_count"),
    "quantity_5m": pl.col("quantity"),
    "vwap_bps_5m": _basis_points(pl.col("vwap"), _MID),
    "return_bps_5m": pl.col("return_bps"),
}
BOOK_OUTCOMES = {f"post_{name}": _mean(name) for name in ("spread", "depth", "imbalance", "abs_imbalance")}


def once_a_minute(books: pl.LazyFrame) -> pl.LazyFrame:
    """The first book of each clock minute: what a vendor of minute snapshots would have kept."""
    return books.filter(pl.col("ts").dt.truncate("1m").is_first_distinct())


def describe(books: pl.LazyFrame) -> pl.LazyFrame:
    """The descriptors of each book. One that lacks any of them is left out."""
    bids, asks = (pl.sum_horizontal(f"{s}_size_{k}" for k in range(1, 21)) for s in ("bid", "ask"))
    mid = (pl.col("bid_price_1") + pl.col("ask_price_1")) / 2
    return (
        books.select(
            "ts",
            "available_at",
            mid=mid,
            spread=(pl.col("ask_price_1") - pl.col("bid_price_1")) / mid * 1e4,
            depth=bids + asks,
            imbalance=(bids - asks) / (bids + asks),
        )
        .with_columns(abs_imbalance=pl.col("imbalance").abs())
        .drop_nulls()
        .drop_nans()
    )


def book_summaries(books: pl.DataFrame, times: np.ndarray) -> pl.DataFrame:
    """A row for each time, from the described books that became available in the five minutes before it."""
    inside = _within(books, "available_at", times - PRE_MINUTES * MINUTE, times)
    return _by_time(inside, times, {"books": pl.len(), "mid": _MID.last(), **BOOK_SUMMARIES})


def book_outcomes(books: pl.DataFrame, times: np.ndarray, minutes: int) -> pl.DataFrame:
    """A row for each time, from the described books stamped in the minutes that start with it."""
    inside = _within(books, "ts", times, times + minutes * MINUTE)
    return _by_time(
        inside, times, {"books": pl.len(), "last_at": pl.col("available_at").max(), **BOOK_OUTCOMES}
    )


def flow_summaries(trades: pl.DataFrame, times: np.ndarray, mid: pl.Series) -> pl.DataFrame:
    """A row for each time, from the trades that became available before it. No trades is zero volume."""
    sign = pl.col("side").replace_strict({"buy": 1.0, "sell": -1.0}, default=0.0)
    size, price = pl.col("size"), pl.col("price")
    flow = {
        "signed_volume": (sign * size).sum(),
        "volume_imbalance": (sign * size).sum() / size.sum(),
        "count_imbalance": sign.mean(),
        "trade_count": pl.len(),
        "quantity": size.sum(),
        "vwap": (price * size).sum() / size.sum(),
        "return_bps": _basis_points(price.last(), price.first()),
    }
    whole, last = (
        _by_time(_within(trades, "available_at", times - minutes * MINUTE, times), times, flow).with_columns(
            pl.col("signed_volume", "trade_count", "quantity").fill_null(0)
        )
        for minutes in (PRE_MINUTES, 1)
    )
    return (
        whole.with_columns(mid=mid, signed_volume_1m=last["signed_volume"])
        .select(**FLOW_SUMMARIES)
        .fill_nan(None)
    )


def _within(rows: pl.DataFrame, clock: str, starts: np.ndarray, ends: np.ndarray) -> pl.DataFrame:
    """The rows of each half-open span in turn, numbered by `span`. A row is in every span that holds it."""
    rows = rows.sort(clock, maintain_order=True)
    first, last = np.searchsorted(rows[clock].dt.epoch("us").to_numpy(), [starts, ends])
    span = np.repeat(np.arange(len(starts)), last - first)
    return rows[np.arange(len(span)) + (last - np.cumsum(last - first))[span]].with_columns(span=span)


def _by_time(inside: pl.DataFrame, times: np.ndarray, measures: dict[str, pl.Expr]) -> pl.DataFrame:
    found = inside.group_by("span").agg(**measures)
    return (
        pl.DataFrame({"span": np.arange(len(times))})
        .join(found, "span", "left", maintain_order="left")
        .drop("span")
    )
