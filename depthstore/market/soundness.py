"""What makes a row of `books` no book. Replay never gives such a row, but a vendor's snapshots can."""

import re
from functools import cache
from itertools import pairwise

import polars as pl


def positive(value: pl.Expr) -> pl.Expr:
    # Polars orders NaN above infinity.
    return (value > 0) & (value < float("inf"))


@cache
def uncrossed() -> pl.Expr:
    """False for a crossed or locked book, whose features are null."""
    return (pl.col("bid_price_1") < pl.col("ask_price_1")).fill_null(True)


@cache
def disordered(depth: int) -> pl.Expr:
    """Bids do not fall or asks do not rise strictly, or a level is skipped."""
    return pl.any_horizontal(
        worse.is_not_null() & (worse < better if side == "bid" else worse > better).ne_missing(True)
        for side in ("bid", "ask")
        for better, worse in pairwise(pl.col(f"{side}_price_{k + 1}") for k in range(depth))
    )


@cache
def malformed(depth: int) -> pl.Expr:
    """A price or size is not positive and finite, or is missing beside the other."""
    levels = (
        (pl.col(f"{side}_price_{k + 1}"), pl.col(f"{side}_size_{k + 1}"))
        for side in ("bid", "ask")
        for k in range(depth)
    )
    return pl.any_horizontal(
        (positive(price) & positive(size)).ne_missing(True) & (price.is_not_null() | size.is_not_null())
        for price, size in levels
    )


PROOF_COLUMNS = ("proven_levels", "bid_levels", "ask_levels", "replayed")


def without_unproven(books: pl.DataFrame, is_open_ended: bool) -> pl.DataFrame:
    """NaN in place of each level that the feed does not prove. Needs `PROOF_COLUMNS`.

    Not null, which means that the level does not exist and adds nothing to a sum. NaN spreads to the result.
    A book that began from a partial snapshot is open-ended: it may have levels beyond all that it shows.
    """
    proven = pl.col("proven_levels")
    open_ended = pl.col("replayed") & is_open_ended
    partly = open_ended | (proven < pl.min_horizontal("bid_levels", "ask_levels"))
    least = books.select(proven.filter(partly).min()).item()
    levels = (re.fullmatch(r"(?:bid|ask)_(?:price|size)_(\d+)", name) for name in books.columns)
    return books.with_columns(
        pl.when(partly & (proven < int(level[1]))).then(float("nan")).otherwise(level[0]).alias(level[0])
        for level in levels
        if level and least is not None and least < int(level[1])
    )
