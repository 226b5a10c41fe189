"""`depthstore simulate`"""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from depthstore.errors import DepthstoreError


class VendorFormat(StrEnum):
    BYBIT = "bybit"
    BYBIT_TRADES = "bybit-trades"
    TARDIS_UPDATES = "tardis-updates"
    TARDIS_SNAPSHOTS = "tardis-snapshots"
    BINANCE_USDM = "binance-usdm"
    BINANCE_SPOT = "binance-spot"
    BINANCE_TRADES = "binance-trades"
    TARDIS_TICKER = "tardis-ticker"
    TARDIS_LIQUIDATIONS = "tardis-liquidations"
    TARDIS_QUOTES = "tardis-quotes"
    BINANCE_FUNDING = "binance-funding"
    BINANCE_METRICS = "binance-metrics"
    BINANCE_BOOK_TICKER = "binance-book-ticker"
    OKX = "okx"
    OKX_TRADES = "okx-trades"
    OKX_FUNDING = "okx-funding"
    MINUTE_BOOKS = "minute-books"
    MINUTE_TRADES = "minute-trades"
    MINUTE_TARDIS = "minute-tardis"
    MINUTE_AGG_TRADES = "minute-agg-trades"
    CALENDAR = "calendar"


def simulate(
    folder: Annotated[Path, typer.Argument(help="Where to write the files.")],
    formats: Annotated[
        list[VendorFormat] | None,
        typer.Option("--format", help="What to write; may be repeated. [default: bybit]"),
    ] = None,
    symbols: Annotated[
        list[str] | None, typer.Option("--symbol", help="Starts with SYNTHETIC; may be repeated.")
    ] = None,
    seed: int = 0,
    start: Annotated[str, typer.Option(metavar="TIME", help="A UTC date or time.")] = "2025-01-30",
    length: Annotated[
        str | None, typer.Option(help="Such as 10m or 2d. [default: 1m of ticks, 3 months of minutes]")
    ] = None,
    depth: Annotated[int, typer.Option(help="Ticks: levels a side.")] = 200,
    price: Annotated[float, typer.Option(help="Ticks: the opening price.")] = 65_000,
    tick: Annotated[str, typer.Option(help="Ticks: the price step, with the decimals to write.")] = "0.10",
    lot: Annotated[str, typer.Option(help="Ticks: the size step, with the decimals to write.")] = "0.001",
    typical_lots: Annotated[float, typer.Option(help="Ticks: a typical order, in lots.")] = 400,
    changes: Annotated[float, typer.Option(help="Ticks: level changes a message.")] = 60,
    activity: Annotated[float, typer.Option(help="Ticks: the share of steps that send a message.")] = 1,
    imbalance_signal: Annotated[float, typer.Option(help="Ticks: 0 is a random walk, 1 the most.")] = 0,
    persistence: Annotated[float, typer.Option(help="Minutes: correlation from one to the next.")] = 0,
    nonlinear_effect: Annotated[float, typer.Option(help="Minutes: of the book on later liquidity.")] = 0,
    flow_effect: Annotated[float, typer.Option(help="Minutes: of trades, on the last symbol only.")] = 0,
    price_drift: Annotated[float, typer.Option(help="Minutes: a month's volatility.")] = 0,
    phase: Annotated[str, typer.Option(help="Minutes: how long after the minute a book is taken.")] = "0s",
    jitter: Annotated[str, typer.Option(help="Minutes: the most that it is later still, at random.")] = "0s",
    releases_a_month: Annotated[int, typer.Option(help="Calendar: how many releases.")] = 240,
) -> None:
    """Write a seeded synthetic market in real vendor formats, and list the files.

    The minute-* formats and the calendar come from a once-a-minute market, the others from a 100 ms one.
    """
    from depthstore import simulate as sim
    from depthstore.times import DAY, duration, instant

    tick_writers: dict[VendorFormat, Any] = {
        VendorFormat.BYBIT: sim.write_bybit,
        VendorFormat.BYBIT_TRADES: sim.write_bybit_trades,
        VendorFormat.TARDIS_UPDATES: sim.write_tardis_updates,
        VendorFormat.TARDIS_SNAPSHOTS: sim.write_tardis_snapshots,
        VendorFormat.BINANCE_USDM: sim.write_binance,
        VendorFormat.BINANCE_SPOT: partial(sim.write_binance, spot=True),
        VendorFormat.BINANCE_TRADES: sim.write_binance_trades,
        VendorFormat.TARDIS_TICKER: sim.write_tardis_ticker,
        VendorFormat.TARDIS_LIQUIDATIONS: sim.write_tardis_liquidations,
        VendorFormat.TARDIS_QUOTES: sim.write_tardis_quotes,
        VendorFormat.BINANCE_FUNDING: sim.write_binance_funding,
        VendorFormat.BINANCE_METRICS: sim.write_binance_metrics,
        VendorFormat.BINANCE_BOOK_TICKER: sim.write_binance_book_ticker,
        VendorFormat.OKX: sim.write_okx,
        VendorFormat.OKX_TRADES: sim.write_okx_trades,
        VendorFormat.OKX_FUNDING: sim.write_okx_funding,
    }
    minute_writers = {
        VendorFormat.MINUTE_BOOKS: sim.write_crypto_lake_books,
        VendorFormat.MINUTE_TRADES: sim.write_crypto_lake_trades,
        VendorFormat.MINUTE_TARDIS: sim.write_minute_tardis,
        VendorFormat.MINUTE_AGG_TRADES: sim.write_minute_agg_trades,
        VendorFormat.CALENDAR: sim.write_calendar,
    }
    names = tuple(dict.fromkeys(symbols or [sim.TickMarket.symbol]))
    jobs = []
    for kind in dict.fromkeys(formats or [VendorFormat.BYBIT]):
        if kind in minute_writers:
            days, rest = divmod(duration(length, "--length"), DAY) if length else (None, 0)
            if rest:
                raise DepthstoreError(f"--length must be whole days for {kind}, such as 90d; got {length!r}.")
            minutes = sim.MinuteMarket(
                symbols=names,
                seed=seed,
                start=instant(start, "--start").date(),
                days=days,
                persistence=persistence,
                nonlinear_effect=nonlinear_effect,
                flow_effects={names[-1]: flow_effect},
                price_drift=price_drift,
                releases_a_month=releases_a_month,
                phase=phase,
                jitter=jitter,
            )
            jobs.append(partial(minute_writers[kind], minutes))
            continue
        for index, name in enumerate(names):
            ticks = sim.TickMarket(
                symbol=name,
                seed=seed + index,
                start=start,
                length=length or sim.TickMarket.length,
                depth=depth,
                price=price,
                tick=tick,
                lot=lot,
                typical_lots=typical_lots,
                changes=changes,
                activity=activity,
                imbalance_signal=imbalance_signal,
            )
            jobs.append(partial(tick_writers[kind], ticks))
    typer.echo("Writing synthetic data.", err=True)
    for job in jobs:
        print(*job(folder), sep="\n")
