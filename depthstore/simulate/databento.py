"""The tick market as Databento's MBP-10. Sizes are whole lots, and each trade comes with the book after it."""

from datetime import timedelta
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl

from depthstore.simulate.files import created, write_days
from depthstore.simulate.ticks import TickMarket, TickRun
from depthstore.times import midnight

_NASDAQ, _INSTRUMENT, _MBP_10, _ENDS_EVENT = 2, 38, 10, 128
_LEVEL = (("px", "<i8"), ("sz", "<u4"), ("ct", "<u4"))
_RECORD = np.dtype(
    [
        *[("length", "u1"), ("rtype", "u1"), ("publisher_id", "<u2"), ("instrument_id", "<u4")],
        *[("ts_event", "<u8"), ("price", "<i8"), ("size", "<u4"), ("action", "S1"), ("side", "S1")],
        *[("flags", "u1"), ("depth", "u1"), ("ts_recv", "<u8"), ("ts_in_delta", "<i4"), ("sequence", "<u4")],
        *[
            (f"{side}_{name}_{k:02}", kind)
            for k in range(10)
            for name, kind in _LEVEL
            for side in ("bid", "ask")
        ],
    ]
)


def write_databento(market: TickMarket, folder: Path) -> list[Path]:
    """CSV with raw prices and times, one file a day. The market needs a depth of 10 or more."""
    pieces = ((run.day, _as_frame(_records(market, run), market.symbol)) for run in market.runs(10))
    return write_days(pieces, lambda day: folder / f"xnas-itch-{day:%Y%m%d}.mbp-10.csv.gz", header=True)


def write_databento_dbn(market: TickMarket, folder: Path) -> list[Path]:
    """The same as DBN."""
    from databento_dbn import Metadata, Schema, SType

    paths = []
    for day, runs in groupby(market.runs(10), lambda run: run.day):
        span = SimpleNamespace(start_date=day, end_date=day + timedelta(2), symbol=str(_INSTRUMENT))
        mapping = SimpleNamespace(raw_symbol=market.symbol, intervals=[span])
        kinds = SType("raw_symbol"), SType("instrument_id"), Schema("mbp-10")
        paths.append(folder / f"xnas-itch-{day:%Y%m%d}.mbp-10.dbn")
        with created(paths[-1]) as file:
            file.write(bytes(Metadata("XNAS.ITCH", midnight(day) * 1000, *kinds, mappings=[mapping])))
            for run in runs:
                file.write(_records(market, run).tobytes())
    return paths


def _records(market: TickMarket, run: TickRun) -> np.ndarray:
    """A record for each message, after one for each trade of the same event."""
    times = run.messages["ts"].to_numpy()
    of_trades = np.searchsorted(times, run.trades["ts"].to_numpy()).clip(max=len(times) - 1)
    owner = np.concatenate([of_trades, np.arange(len(times))])
    records, scale = np.zeros(len(owner), _RECORD), 10 ** (9 - market.decimals[0])
    records["length"], records["rtype"] = _RECORD.itemsize // 4, _MBP_10
    records["publisher_id"], records["instrument_id"] = _NASDAQ, _INSTRUMENT
    records["ts_event"], records["ts_recv"] = (
        times[owner] * 1000,
        run.messages["published_at"].to_numpy()[owner] * 1000,
    )
    records["sequence"] = run.messages["update_id"].to_numpy()[owner]
    for k in range(10):
        for index, side in enumerate(("bid", "ask")):
            records[f"{side}_px_{k:02}"] = run.top[owner, index, k, 0] * scale
            records[f"{side}_sz_{k:02}"], records[f"{side}_ct_{k:02}"] = run.top[owner, index, k, 1], 1
    trades, changes = records[: len(of_trades)], records[len(of_trades) :]
    changes["action"], changes["side"], changes["flags"] = "M", "B", _ENDS_EVENT
    changes["price"], changes["size"] = changes["bid_px_00"], changes["bid_sz_00"]
    trades["action"], trades["side"] = "T", np.where(run.trades["buys"], "B", "A")
    trades["price"] = np.rint(run.trades["price"].to_numpy() * 1e9)
    trades["size"] = np.rint(run.trades["size"].to_numpy() * 10 ** market.decimals[1])
    return records[np.argsort(owner, kind="stable")]


def _as_frame(records: np.ndarray, symbol: str) -> pl.DataFrame:
    frame = pl.DataFrame({name: records[name] for name in (_RECORD.names or ())[1:]})
    return frame.cast({pl.Binary: pl.String}).with_columns(symbol=pl.lit(symbol))
