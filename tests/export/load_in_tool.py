"""Load an export in its tool, and print the last book and the count of trades. It runs where the tool is installed."""

import json
import sys
from pathlib import Path


def hftbacktest(folder, tick):
    import hftbacktest as hft
    import numpy as np
    from hftbacktest.data import validate_event_order

    files = sorted(map(str, Path(folder).glob("*.npz")))
    events = np.concatenate([np.load(path)["data"] for path in files])
    validate_event_order(events)
    asset = hft.BacktestAsset().data(files).linear_asset(1.0).constant_order_latency(0, 0)
    asset = asset.tick_size(tick).lot_size(1e-9).last_trades_capacity(100_000)
    backtest = hft.HashMapMarketDepthBacktest([asset])
    while backtest.elapse(10**12) == 0:
        pass
    depth, ticks = backtest.depth(0), np.unique(np.round(events["px"][events["px"] > 0] / tick)).astype(int)
    bids = [(n * tick, depth.bid_qty_at_tick(n)) for n in ticks[::-1] if n <= depth.best_bid_tick]
    asks = [(n * tick, depth.ask_qty_at_tick(n)) for n in ticks if n >= depth.best_ask_tick]
    return *([each for each in side if each[1]] for side in (bids, asks)), len(backtest.last_trades(0))


def nautilus_trader(folder, tick):
    from nautilus_trader.model.book import OrderBook
    from nautilus_trader.model.enums import BookType
    from nautilus_trader.persistence.catalog import ParquetDataCatalog

    catalog = ParquetDataCatalog(folder)
    messages = catalog.order_book_deltas(batched=True)
    book = OrderBook(messages[0].instrument_id, BookType.L2_MBP)
    for each in messages:
        book.apply_deltas(each)
        book.check_integrity()
    sides = ([(float(level.price), level.size()) for level in side] for side in (book.bids(), book.asks()))
    return *sides, len(catalog.trade_ticks())


print(json.dumps(globals()[sys.argv[1]](sys.argv[2], float(sys.argv[3]))))
