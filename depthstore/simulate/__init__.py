"""Seeded synthetic markets, written in real vendor formats."""

from depthstore.simulate.binance import write_binance, write_binance_trades
from depthstore.simulate.bybit import write_bybit, write_bybit_trades
from depthstore.simulate.tardis import write_tardis_snapshots, write_tardis_updates
from depthstore.simulate.ticks import TickMarket

__all__ = [
    "TickMarket",
    "write_binance",
    "write_binance_trades",
    "write_bybit",
    "write_bybit_trades",
    "write_tardis_snapshots",
    "write_tardis_updates",
]
