"""A lake with each kind of book, and the export command."""

import random
from datetime import date

import numpy as np
import polars as pl
from typer.testing import CliRunner

from depthstore.cli import make_app
from depthstore.lake import Lake
from tests.deriving import give_verdicts
from tests.quality.days import VENUE, add, changed, day, minute_books, minute_trades, take
from tests.streams import MIDNIGHT, random_bybit, write

START = MIDNIGHT - 30_000
LOST = (150, 420)
"""Messages that the recording lacks."""
DATES = [date(2025, 1, 29), date(2025, 1, 30), date(2025, 1, 31)]


def recording():
    """Across midnight, with a recorder's clock."""
    rng = random.Random(2)
    messages = random_bybit(3, 600, START)
    return [(each["ts"] + rng.randrange(3, 40), each) for i, each in enumerate(messages) if i not in LOST]


def write_lake(folder):
    """ABCUSDT is a stream with two gaps. POLLED has 30 levels, a crossed book, and its second day held back."""
    lake, rng = Lake.create(folder / "lake"), np.random.default_rng(1)
    times = 1000 * START + np.sort(rng.integers(0, 59_000_000, 300))
    trades = minute_trades()[:300].with_columns(
        timestamp=times, local_timestamp=times + rng.integers(1, 300_000, 300), price=47.25, size=0.125
    )
    files = [
        write(folder / "stream.jsonl", recording()),
        add(lake, "trades", "ABCUSDT", trades.sort("local_timestamp")),
    ]
    for on in DATES:
        books = changed(minute_books(on, depth=30, rows=1440)[::20], [9], bid_price_1=pl.lit(2000.0))
        files.append(add(lake, f"books{on}", "POLLED", books))
    return give_verdicts(take(lake, *files), hold=[day("POLLED", DATES[1])])


def export(lake, symbol, form, output, *options, venue=VENUE):
    arguments = [
        "export",
        venue,
        symbol,
        "--format",
        form,
        "--output",
        output,
        "--lake",
        lake.address,
        *options,
    ]
    return CliRunner().invoke(make_app(), list(map(str, arguments)), catch_exceptions=False).output
