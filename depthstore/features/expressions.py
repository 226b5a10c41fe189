"""Polars expressions on the columns of `books`."""

from functools import cache

import polars as pl

from depthstore.market.soundness import uncrossed

TOUCH = ["bid_price_1", "ask_price_1"]


def levels(count: int, *fields: str) -> list[str]:
    """Column names, such as `bid_size_1` to `bid_size_5` for `levels(5, "bid_size")`."""
    return [f"{name}_{k}" for name in fields for k in range(1, count + 1)]


@cache
def mid(level: int = 1) -> pl.Expr:
    return pl.when(uncrossed()).then((pl.col(f"bid_price_{level}") + pl.col(f"ask_price_{level}")) / 2)


@cache
def rel_spread() -> pl.Expr:
    return (pl.col("ask_price_1") - pl.col("bid_price_1")) / pl.when(mid() > 0).then(mid())


@cache
def depth(side: str, count: int) -> pl.Expr:
    """The size on those of the first levels that exist; null if the source carries fewer. Needs `source_depth`."""
    carried = pl.col("source_depth").fill_null(count) >= count
    # Not `sum_horizontal`, whose order of addition, and so whose last digit, depends on its threads.
    first, *rest = (pl.col(name).fill_null(0) for name in levels(count, f"{side}_size"))
    return pl.when(carried & uncrossed()).then(sum(rest, first))


def imbalance(bid: pl.Expr, ask: pl.Expr) -> pl.Expr:
    return (bid - ask) / (bid + ask)


@cache
def follows(within: int) -> pl.Expr:
    """Whether the row before is this book's predecessor: no gap between, and at most so many microseconds."""
    return ~pl.col("after_gap") & (pl.col("available_at").dt.epoch("us").diff() <= within)
