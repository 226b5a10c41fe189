"""What makes a row of `books` no book. Replay never gives such a row, but a vendor's snapshots can."""

import re
from functools import cache
from typing import TypeVar

import numpy as np
import polars as pl
import pyarrow as pa

from depthstore.market.schemas import LEVEL_FIELDS

Values = TypeVar("Values", np.ndarray, pl.Expr)
Levels = dict[str, np.ndarray]
"""By field, such as `bid_price`, a row for each level and a column for each book, as `comparable` gives them."""


@cache
def uncrossed() -> pl.Expr:
    """False for a crossed or locked book, whose features are null."""
    return (pl.col("bid_price_1") < pl.col("ask_price_1")).fill_null(True)


def comparable(column: pa.Array) -> np.ndarray:
    """Floats with NaN for null. So a stored NaN becomes infinity, which is as wrong and orders as in Polars."""
    values = np.asarray(column)
    if np.count_nonzero(lacking := np.isnan(values)) > column.null_count:
        return np.where(lacking & np.asarray(column.is_valid()), np.inf, values)
    return values


def level_arrays(books: pa.RecordBatch | pa.Table, levels: range) -> Levels:
    return {name: np.stack([comparable(books[f"{name}_{k}"]) for k in levels]) for name in LEVEL_FIELDS}


def positive(values: Values) -> Values:
    # Polars orders NaN above infinity.
    return (values > 0) & (values < np.inf)


def crossed(levels: Levels) -> np.ndarray:
    return np.asarray(levels["bid_price"][0] >= levels["ask_price"][0])


def disordered(levels: Levels) -> np.ndarray:
    """Bids do not fall or asks do not rise strictly, or a level is skipped."""
    bids, asks = levels["bid_price"], levels["ask_price"]
    in_order = ((bids[1:] < bids[:-1]) | np.isnan(bids[1:])) & ((asks[1:] > asks[:-1]) | np.isnan(asks[1:]))
    return np.asarray(~in_order.all(axis=0))


def malformed(levels: Levels) -> np.ndarray:
    """A price or size is not positive and finite, or is missing beside the other."""
    bids, asks = (
        (positive(price) & positive(size)) | (np.isnan(price) & np.isnan(size))
        for price, size in ((levels[f"{side}_price"], levels[f"{side}_size"]) for side in ("bid", "ask"))
    )
    return np.asarray(~(bids & asks).all(axis=0))


def is_book(books: pa.Table, depth: int) -> np.ndarray:
    levels = level_arrays(books, range(1, depth + 1))
    return np.asarray(~(crossed(levels) | disordered(levels) | malformed(levels)))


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
