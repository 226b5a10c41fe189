"""The inputs of `depthstore demo`."""

import zipfile
from dataclasses import replace
from datetime import date
from pathlib import Path

import polars as pl

from depthstore.ingest.sources.options import Options
from depthstore.simulate.bybit import write_bybit, write_bybit_trades
from depthstore.simulate.minute_files import write_crypto_lake_books, write_crypto_lake_trades
from depthstore.simulate.minutes import MinuteMarket
from depthstore.simulate.releases import write_calendar
from depthstore.simulate.ticks import TickMarket

TICKS = TickMarket(start="2025-01-30T23:00:00Z", length="80m", imbalance_signal=0.6)
SMALL_TICKS = replace(TICKS, start="2025-01-30T23:45:00Z", length="20m", depth=50, changes=20)
MINUTES = MinuteMarket(
    start=date(2024, 8, 1),
    months=6,
    persistence=0.95,
    nonlinear_effect=0.45,
    flow_effects={"SYNTHETICETH": 0.6},
    price_drift=0.05,
    releases_a_month=400,
    phase="200ms",
    jitter="300ms",
)
SMALL_MINUTES = replace(MINUTES, start=date(2024, 12, 16), days=28, releases_a_month=600, trades_a_minute=2)


def write_demo(folder: Path, small: bool = False) -> list[tuple[Path, Options]]:
    """Write the files, and return each with the options that ingest needs for it.

    They are two short consecutive Bybit days with a planted imbalance signal, months of minute books with
    planted liquidity effects, the trades of both, and a calendar. `small` is just enough for both studies.
    """
    ticks, minutes = (SMALL_TICKS, SMALL_MINUTES) if small else (TICKS, MINUTES)
    bybit = write_bybit(ticks, folder / "bybit") + write_bybit_trades(ticks, folder / "bybit")
    others = [
        *write_crypto_lake_books(minutes, folder / "crypto-lake"),
        *write_crypto_lake_trades(minutes, folder / "crypto-lake"),
        *write_calendar(minutes, folder),
    ]
    return [(path, Options(venue="bybit-linear")) for path in bybit] + [(path, Options()) for path in others]


def write_faulty_files(folder: Path) -> list[Path]:
    """Bybit files of the minutes around a midnight, with two faults that real ones have.

    SYNTHETICBTC's books lack the message of 23:59:00, and all of SYNTHETICETH's trades are marked as buys.
    """
    market = replace(SMALL_TICKS, start="2025-01-30T23:57:00Z", length="6m")
    before, after = write_bybit(market, folder)
    with zipfile.ZipFile(before) as archive:
        lines = archive.read(name := archive.namelist()[0]).splitlines(keepends=True)
    del lines[1_200]
    with zipfile.ZipFile(before, "w") as archive:
        archive.writestr(name, b"".join(lines))
    other = replace(market, symbol="SYNTHETICETH", seed=1, length="3m", move_chance=0.3)
    (trades,) = write_bybit_trades(other, folder)
    all_buys = pl.read_csv(trades, infer_schema=False).with_columns(side=pl.lit("Buy"))
    all_buys.write_csv(trades, compression="gzip")
    return [before, after, *write_bybit_trades(market, folder), *write_bybit(other, folder), trades]
