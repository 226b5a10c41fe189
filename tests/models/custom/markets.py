"""A synthetic market of five-minute books, in which the imbalance at the touch moves the mid two books later."""

import textwrap
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from depthstore.lake import Lake
from depthstore.times import DAY, MINUTE, midnight
from tests.deriving import derive, give_verdicts
from tests.feature_store.lakes import SYMBOL, declare, take

STEP = 5 * MINUTE
DATES = [date(2025, 1, 26) + timedelta(days=n) for n in range(12)]
_HEADER = """
import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge
from depthstore import model
from depthstore.labels import Return, TripleBarrier

LABEL = Return("5m", unit="bps")

@feature_view(version=1, inputs=["books"])
def touch(books):
    lean = pl.col("bid_size_1") - pl.col("ask_size_1")
    noise = pl.when(pl.col("ask_size_2") < 9).then("bid_size_2")
    return books.select("ts", "available_at", lean=lean, noise=noise, word=pl.lit("a"))
"""
EDGE = """
@model(version=1, features=["touch:lean"], label=LABEL, every="5m")
def edge():
    return Ridge(alpha=2.0)
"""


def books(dates=DATES, seed=0, effect=0.5, symbol=SYMBOL):
    """Books come up to a second late, some are missing, and some days are more volatile than others."""
    random, count = np.random.default_rng(seed), DAY // STEP
    steps = np.concatenate([midnight(each) + STEP * np.arange(count) for each in dates])
    sizes = {f"{side}_size_{k}": random.uniform(1, 10, len(steps)) for side in ("bid", "ask") for k in (1, 2)}
    volatility = np.repeat(np.exp(random.normal(0, 0.3, len(dates))), count)
    moves = effect * np.roll(sizes["bid_size_1"] - sizes["ask_size_1"], 2) + random.normal(0, 3 * volatility)
    mid = 10_000 + np.cumsum(moves).round(2)
    prices = {f"{side}_price_{k}": mid + k * sign for side, sign in (("bid", -1), ("ask", 1)) for k in (1, 2)}
    stamps = {"timestamp": steps + random.integers(1, 999, len(steps)) * 1_000, "symbol": symbol}
    return pl.DataFrame(stamps | prices | sizes).filter(
        ~np.isin(np.arange(len(steps)) % 700, range(400, 406))
    )


def with_books(lake, rows):
    path = Path(lake.address).parent / f"{rows['symbol'][0]}.parquet"
    rows.write_parquet(path)
    return give_verdicts(take(lake, path))


def with_models(lake, *sources):
    return declare(lake, _HEADER + "".join(map(textwrap.dedent, sources)))


def build(lake, *views):
    """The keys that were written, by derivation."""
    return derive(Lake(lake.address), "touch", *views, "models")


def model_lake(folder, *sources, rows=None):
    lake = with_models(with_books(Lake.create(folder / "lake"), books() if rows is None else rows), *sources)
    build(lake)
    return lake.latest()
