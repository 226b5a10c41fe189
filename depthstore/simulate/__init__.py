"""Seeded synthetic markets, written in real vendor formats."""

from depthstore.simulate.binance import write_binance, write_binance_trades
from depthstore.simulate.bybit import write_bybit, write_bybit_trades
from depthstore.simulate.demo import write_demo
from depthstore.simulate.minute_files import (
    write_crypto_lake_books,
    write_crypto_lake_trades,
    write_minute_agg_trades,
    write_minute_tardis,
)
from depthstore.simulate.minutes import MinuteMarket
from depthstore.simulate.okx import write_okx, write_okx_trades
from depthstore.simulate.recordings import write_recording
from depthstore.simulate.releases import true_releases, write_calendar
from depthstore.simulate.series import (
    write_binance_book_ticker,
    write_binance_funding,
    write_binance_metrics,
    write_okx_funding,
    write_tardis_liquidations,
    write_tardis_quotes,
    write_tardis_ticker,
)
from depthstore.simulate.tardis import write_tardis_snapshots, write_tardis_updates
from depthstore.simulate.ticks import TickMarket

__all__ = [
    "MinuteMarket",
    "TickMarket",
    "true_releases",
    "write_binance",
    "write_binance_book_ticker",
    "write_binance_funding",
    "write_binance_metrics",
    "write_binance_trades",
    "write_bybit",
    "write_bybit_trades",
    "write_calendar",
    "write_crypto_lake_books",
    "write_crypto_lake_trades",
    "write_demo",
    "write_minute_agg_trades",
    "write_minute_tardis",
    "write_okx",
    "write_okx_funding",
    "write_okx_trades",
    "write_recording",
    "write_tardis_liquidations",
    "write_tardis_quotes",
    "write_tardis_snapshots",
    "write_tardis_ticker",
    "write_tardis_updates",
]
