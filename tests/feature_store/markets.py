"""An untidy market across a midnight, for labels, samplers and histories. Its files' rows are kept for references."""

from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import polars as pl

from depthstore import FeatureStore
from depthstore.lake import Lake
from depthstore.times import MILLISECOND, MINUTE, SECOND, to_micros
from tests.feature_store.lakes import build_views, take

VENUE, SYMBOLS = "binance-usdm", ("ABCUSDT", "XYZUSDT")
ONE = [(VENUE, SYMBOLS[0])]
MIDNIGHT = to_micros(datetime(2025, 2, 1, tzinfo=UTC))
FIRST, LAST = MIDNIGHT - 3 * MINUTE, MIDNIGHT + 2 * MINUTE
HOLE = (MIDNIGHT - 100 * SECOND, MIDNIGHT - 70 * SECOND)
"""Neither books nor trades were recorded in it."""
LATENCY = MILLISECOND


class Market(NamedTuple):
    store: FeatureStore
    books: pl.DataFrame
    """Of the first symbol, as are the trades."""
    trades: pl.DataFrame


def requests_at(times, symbol=SYMBOLS[0]):
    stamps = pl.Series(times, dtype=pl.Int64).cast(pl.Datetime("us", "UTC"))
    return pl.DataFrame({"venue": VENUE, "symbol": symbol, "ts": stamps})


def stamps(frame, name="ts"):
    return frame[name].to_physical().to_list()


def untidy_market(folder):
    files = {}
    for seed, symbol in enumerate(SYMBOLS):
        random = np.random.default_rng(seed)
        files[symbol] = _books(random, symbol), _trades(random, symbol)
        for kind, rows in zip(("books", "trades"), files[symbol], strict=True):
            rows.write_parquet(folder / f"{symbol}-{kind}.parquet")
    lake = take(Lake.create(folder / "lake"), *sorted(folder.glob("*.parquet")), venue=VENUE)
    build_views(lake, "book_state", "trade_flow_1s", "forward_1s", "bars_1s")
    return Market(FeatureStore(lake.address), *files[SYMBOLS[0]])


def _books(random, symbol):
    """About five a second, off any grid. Two are crossed."""
    times = FIRST + np.cumsum(random.integers(60, 340, 2_000)) * MILLISECOND
    times = times[(times < LAST) & ((times < HOLE[0]) | (times > HOLE[1]))]
    bid = 10_000 + np.cumsum(random.choice([-2, -1, 0, 0, 0, 1, 2], len(times)))
    ask = bid + random.choice([1, 1, 1, 3], len(times))
    ask[[200, 900]] = bid[[200, 900]] - 1
    columns = {"timestamp": times, "symbol": symbol}
    for k in range(5):
        for side, ticks in (("bid", bid - k), ("ask", ask + k)):
            columns[f"{side}_price_{k + 1}"] = ticks / 100
            columns[f"{side}_size_{k + 1}"] = random.integers(1, 99, len(times)) / 10
    return pl.DataFrame(columns)


def _trades(random, symbol):
    """Some share a time. Their ids skip over the hole."""
    times = FIRST + np.cumsum(random.choice([0, 3, 170, 410], 3_000)) * MILLISECOND
    columns = {"timestamp": times, "symbol": symbol, "id": np.arange(len(times)) + 500}
    columns["side"] = random.choice(["buy", "sell"], len(times))
    columns["price"] = 100 + random.integers(-20, 20, len(times)) / 100
    columns["size"] = random.choice([0.1, 0.1, 0.2, 0.7, 12.5], len(times), p=[0.4, 0.3, 0.2, 0.09, 0.01])
    return pl.DataFrame(columns).filter((times < LAST) & ((times < HOLE[0]) | (times > HOLE[1])))
