"""The study on many independent markets: each symbol of a simulated one has its own random stream."""

from dataclasses import replace
from datetime import date
from pathlib import Path

import polars as pl

from depthstore.simulate import MinuteMarket
from tests.minute_lake import minute_lake, run_study

NOTHING = MinuteMarket(start=date(2024, 1, 15), days=60, trades_a_minute=1, releases_a_month=500)
"""Two folds."""


def trials(folder: Path, market: MinuteMarket, count: int, shuffles: int) -> pl.DataFrame:
    """The scores of each symbol, horizon and comparison, on the full panel."""
    market = replace(market, symbols=tuple(f"SYNTHETIC{number}" for number in range(count)))
    scores = run_study(minute_lake(folder, market, f"[liquidity]\nshuffles = {shuffles}\n"))
    return scores.filter(pl.col("symbol") != "all", panel="all", regime="all")
