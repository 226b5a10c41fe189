"""Each kind of input of a view, on a full synthetic Bybit day."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import Figure, process
from depthstore.ingest.pipeline import ingest
from depthstore.lake import Lake, Provenance
from depthstore.market.series import QUOTES
from depthstore.simulate import TickMarket, write_bybit, write_bybit_trades
from tests.deriving import derive, give_verdicts

ROOT = Path(__file__).parents[1]
VIEWS = """
import polars as pl
from depthstore import Input, feature_view

CHANGES = {"book_updates": ["is_snapshot", "side", "size", "previous_size", "level"]}
PERPETUAL = ["bybit-linear *"]


@feature_view(version=1, inputs=CHANGES, lookback="1s", cadence="1s", instruments=PERPETUAL)
def net_change(book_updates):
    change = (pl.col("size") - pl.col("previous_size")) / pl.col("level")
    signed = book_updates.select("available_at", net=pl.when(pl.col("side") == "bid").then(change).otherwise(-change))
    return signed.group_by_dynamic("available_at", every="1s", label="right").agg(pl.col("net").sum())


@feature_view(version=1, inputs={"book_state": ["mid"], "series.quotes": ["bid_price"]}, lookback="10s")
def quote_lead(book_state, quotes, as_of):
    return as_of(book_state, "quotes").select("available_at", lead=pl.col("quotes_bid_price") - pl.col("mid"))


@feature_view(
    version=1,
    inputs={"book_state": ["mid"], "spot": Input("book_state", ["mid"], venue="bybit-spot")},
    lookback="10s",
    instruments=PERPETUAL,
)
def spot_lead(book_state, spot, as_of):
    return as_of(book_state, "spot").select("available_at", lead=pl.col("spot_mid") - pl.col("mid"))
"""
WORK = {
    "net_change": "A user's view that sums every one of {changes:,} level changes",
    "level_flow": "`level_flow`, on those and {spot_changes:,} of the spot market",
    "spot_lead": "A user's view that joins another venue as of {books:,} books",
    "basis": "`basis`",
    "quote_lead": "A user's view that joins {quotes:,} quotes as of those books",
    "ewm": "`ewm`",
    "zscore": "`zscore`",
}


def run(work: Path, quick: bool) -> Iterator[Figure]:
    lake, market = Lake.create(work / "lake"), TickMarket(length="1m" if quick else "1d")
    for venue, each in {"bybit-linear": market, "bybit-spot": replace(market, seed=1, changes=3)}.items():
        files = write_bybit(each, work / venue)
        files += write_bybit_trades(each, work / venue) if venue == "bybit-linear" else []
        assert not ingest(lake.latest(), files, venue=venue).failed
    counts = _add_quotes(lake.latest())
    Path(lake.address, "views.py").write_text(VIEWS)
    with Path(lake.address, "depthstore.toml").open("a") as settings:
        settings.write('[features]\nmodules = ["views.py"]\ninclude = ["level_flow"]\n')
    derive(give_verdicts(Lake(lake.address)), "trade_gaps", "book_state", "bars_1m")
    for name, what in WORK.items():
        cost = process(sys.executable, "-m", "benchmarks.views", lake.address, name, cwd=ROOT)
        yield Figure(what.format(**counts), cost.seconds, cost.peak_mb, "whole process, with the audit")


def _add_quotes(lake: Lake) -> dict[str, int]:
    """Five for each of the perpetual's books. Gives the sizes of the day's tables."""
    day, updates = min(lake.files("books")), lake.files("book_updates")
    books = lake.scan("books", [day]).select("ts", "available_at", bid_price="bid_price_1").collect()
    quotes = books[np.arange(books.height).repeat(5)].with_row_index("sequence")
    schema = pl.DataFrame(QUOTES.schema.empty_table())
    rows = pl.concat([schema, quotes], how="diagonal_relaxed")
    lake.commit(QUOTES, [lake.stage(QUOTES, day, Provenance("benchmark@1", {}), rows)])
    return {
        "changes": updates[day].rows,
        "spot_changes": updates[day._replace(venue="bybit-spot")].rows,
        "books": books.height,
        "quotes": rows.height,
    }
