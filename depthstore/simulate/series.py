"""The tick market's funding, open interest, liquidations and best quotes, as Tardis, Binance and OKX write them."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

from depthstore.simulate.files import Pieces, write_days
from depthstore.simulate.tardis import TRANSIT, write_tardis
from depthstore.simulate.ticks import TickMarket
from depthstore.times import DAY, HOUR, MILLISECOND, MINUTE, SECOND, day_of, duration, instant, to_micros

_INTERVAL = 8 * HOUR
_LIQUIDATED = 0.01
"""The share of trades that are forced."""
_RECEIVED = {"timestamp": pl.col("ts"), "local_timestamp": pl.col("published_at") + TRANSIT}


def write_tardis_ticker(market: TickMarket, folder: Path, exchange: str = "bybit") -> list[Path]:
    """`derivative_ticker`: a row about every second, at the mid. A day's first rows have no open interest yet."""
    return write_tardis(_tickers(market), folder, exchange, "derivative_ticker", market.symbol)


def write_tardis_liquidations(market: TickMarket, folder: Path, exchange: str = "bybit") -> list[Path]:
    """`liquidations`: about one in a hundred of the market's trades, with no ids."""
    side = pl.when("buys").then(pl.lit("buy")).otherwise(pl.lit("sell"))
    columns = {
        "id": pl.lit(None, pl.String),
        "side": side,
        "price": pl.col("price"),
        "amount": pl.col("size"),
    }
    rng = np.random.default_rng([market.seed, 1])
    forced = (
        (run.day, run.trades.filter(rng.random(run.trades.height) < _LIQUIDATED)) for run in market.runs()
    )
    pieces = (
        (day, rows.with_columns(published_at="ts").select(**_RECEIVED, **columns)) for day, rows in forced
    )
    return write_tardis(pieces, folder, exchange, "liquidations", market.symbol)


def write_tardis_quotes(market: TickMarket, folder: Path, exchange: str = "bybit") -> list[Path]:
    """`quotes`, with a row for every message."""
    sides = {"ask_amount": "ask_size_1", "ask_price": "ask_price_1"}
    sides |= {"bid_price": "bid_price_1", "bid_amount": "bid_size_1"}
    pieces = ((day, rows.select(**_RECEIVED, **sides)) for day, rows in _touch(market))
    return write_tardis(pieces, folder, exchange, "quotes", market.symbol)


def write_binance_book_ticker(market: TickMarket, folder: Path) -> list[Path]:
    """Daily `bookTicker` archives. Two halves of each run are interleaved out of order, as since January 2024."""
    columns = {"update_id": pl.col("seq")} | {
        f"best_{side}_{theirs}": pl.col(f"{side}_{ours}_1")
        for side in ("bid", "ask")
        for ours, theirs in (("price", "price"), ("size", "qty"))
    }
    columns |= {
        "transaction_time": pl.col("ts") // MILLISECOND,
        "event_time": pl.col("published_at") // MILLISECOND,
    }
    interleaved = pl.int_range(pl.len()) % (pl.len() // 2 + 1)
    pieces = (
        (day, rows.select(**columns).sort(interleaved, maintain_order=True)) for day, rows in _touch(market)
    )
    return write_days(pieces, lambda day: folder / f"{market.symbol}-bookTicker-{day}.zip", header=True)


def write_binance_funding(market: TickMarket, folder: Path) -> list[Path]:
    """Monthly `fundingRate` archives: a settlement every eight hours, stamped a few milliseconds late."""
    times = _grid(market, _INTERVAL)
    rows = pl.DataFrame(
        {
            "calc_time": times // MILLISECOND
            + np.random.default_rng([market.seed, 2]).integers(0, 9, len(times)),
            "funding_interval_hours": np.full(len(times), _INTERVAL // HOUR),
            "last_funding_rate": _rate(market, times),
        }
    )
    months = ((day.replace(day=1), part) for day, part in _by_day(rows, times))
    return write_days(
        months, lambda day: folder / f"{market.symbol}-fundingRate-{day:%Y-%m}.zip", header=True
    )


def write_okx_funding(market: TickMarket, folder: Path) -> list[Path]:
    """OKX's funding archives, one for each UTC+8 day, in a folder of the symbol's own."""
    times = _grid(market, _INTERVAL)
    rows = pl.DataFrame({"funding_rate": _rate(market, times), "funding_time": times // MILLISECOND})
    rows = rows.select(pl.lit(market.symbol).alias("instrument_name"), pl.all())
    pieces = _by_day(rows, times + 8 * HOUR)
    return write_days(
        pieces, lambda day: folder / market.symbol / f"allswap-fundingrates-{day}.zip", header=True
    )


def write_binance_metrics(market: TickMarket, folder: Path) -> list[Path]:
    """Daily `metrics` archives. A row describes the time five minutes after its stamp, and some are repeated."""
    times = _grid(market, 5 * MINUTE)
    times = np.repeat(times, 1 + (np.random.default_rng([market.seed, 3]).random(len(times)) < 0.05))
    interest = _open_interest(market, times + 5 * MINUTE)
    ratios = (
        "count_toptrader_long_short",
        "sum_toptrader_long_short",
        "count_long_short",
        "sum_taker_long_short_vol",
    )
    rows = pl.DataFrame({"at": times, "sum_open_interest": interest}).select(
        create_time=pl.from_epoch("at", "us").dt.strftime("%Y-%m-%d %H:%M:%S"),
        symbol=pl.lit(market.symbol),
        sum_open_interest="sum_open_interest",
        sum_open_interest_value=(pl.col("sum_open_interest") * market.price).round(2),
        **{f"{name}_ratio": pl.lit(1.0) for name in ratios},
    )
    return write_days(
        _by_day(rows, times), lambda day: folder / f"{market.symbol}-metrics-{day}.zip", header=True
    )


def _touch(market: TickMarket) -> Pieces:
    return ((run.day, run.messages.hstack(market.top_levels(run, 1))) for run in market.runs())


def _tickers(market: TickMarket) -> Pieces:
    last_second, last_day = -1, None
    for day, touch in _touch(market):
        seconds = touch["ts"].to_numpy() // SECOND
        rows, last_second = touch.filter(np.diff(seconds, prepend=last_second) > 0), seconds[-1]
        times, mid = rows["ts"].to_numpy(), (pl.col("bid_price_1") + pl.col("ask_price_1")) / 2
        rate = _rate(market, times)
        yield (
            day,
            rows.select(
                **_RECEIVED,
                funding_timestamp=(times // _INTERVAL + 1) * _INTERVAL,
                funding_rate=rate,
                predicted_funding_rate=None,
                open_interest=pl.when(day == last_day).then(pl.Series(_open_interest(market, times))),
                last_price="bid_price_1",
                index_price=(mid / (1 + pl.Series(rate))).round(8),
                mark_price=mid.round(8),
            ),
        )
        last_day = day


def _rate(market: TickMarket, times: np.ndarray) -> np.ndarray:
    """The predicted rate at each time, and so the settled one at a settlement."""
    return np.asarray((1e-4 * (1 + _wander(market, 4, times))).round(8))


def _open_interest(market: TickMarket, times: np.ndarray) -> np.ndarray:
    return np.asarray((80_000 * np.exp(0.02 * _wander(market, 5, times))).round(3))


def _wander(market: TickMarket, stream: int, times: np.ndarray) -> np.ndarray:
    """A smooth function of time alone, so that every format has the same values. It says nothing of the price."""
    periods = np.geomspace(2 * MINUTE, 20 * DAY, 12)
    phases = np.random.default_rng([market.seed, stream]).random(len(periods))
    return np.asarray(
        np.sin(2 * np.pi * (times[:, None] / periods + phases)) @ (periods / periods[-1]) ** 0.3
    )


def _grid(market: TickMarket, step: int) -> np.ndarray:
    """From the last multiple of `step` at or before the market's start."""
    start = to_micros(instant(market.start))
    return np.arange(start // step * step, start + duration(market.length), step)


def _by_day(rows: pl.DataFrame, times: np.ndarray) -> Iterator[tuple[date, pl.DataFrame]]:
    return ((day_of(number * DAY), rows.filter(times // DAY == number)) for number in np.unique(times // DAY))
