"""The tick market as a recording of Binance's streams, and trades as its aggTrades archives."""

from pathlib import Path

import polars as pl

from depthstore.simulate.files import Pieces, write_days
from depthstore.simulate.ticks import TickMarket, TickRun
from depthstore.times import MILLISECOND

TRANSIT = 1_500
"""Microseconds from a message's publication to its receipt."""
_DIFF = '"e":"depthUpdate","E":<E>,"T":<T>,"s":"<s>","U":<U>,"u":<seq>,"pu":<pu>,"b":[<b>],"a":[<a>]'
_SPOT_DIFF = '"e":"depthUpdate","E":<E>,"s":"<s>","U":<U>,"u":<seq>,"b":[<b>],"a":[<a>]'
_SNAPSHOT = '"lastUpdateId":<seq>,"E":<E>,"T":<T>,"bids":[<b>],"asks":[<a>]'
_SPOT_SNAPSHOT = '"lastUpdateId":<seq>,"bids":[<b>],"asks":[<a>]'
_SPOT_TICKER = (
    '"u":<seq>,"s":"<s>","b":"<bid_price_1>","B":"<bid_size_1>","a":"<ask_price_1>","A":"<ask_size_1>"'
)
_TICKER = f'"e":"bookTicker",{_SPOT_TICKER},"T":<T>,"E":<E>'
_TRADE = (
    '"e":"trade","E":<E>,"T":<T>,"s":"<s>","t":<trade_id>,"p":"<price>","q":"<size>","X":"MARKET","m":<m>'
)
_SPOT_TRADE = (
    '"e":"trade","E":<E>,"s":"<s>","t":<trade_id>,"p":"<price>","q":"<size>","T":<T>,"m":<m>,"M":true'
)


def write_binance(market: TickMarket, folder: Path, spot: bool = False) -> list[Path]:
    """One recording a day: diffs, trades and bookTicker. Only the first file has a REST snapshot."""
    name = f"{'spot' if spot else 'usdm'}_{market.symbol.lower()}"
    return write_days(_recording(market, spot), lambda day: folder / f"{name}_{day:%Y%m%d}.gz", header=False)


def write_binance_trades(market: TickMarket, folder: Path) -> list[Path]:
    """USD-M aggTrades archives, one a day."""
    return write_agg_trades(((run.day, run.trades) for run in market.runs()), folder, market.symbol)


def write_agg_trades(trades: Pieces, folder: Path, symbol: str) -> list[Path]:
    """Frames of `ts, trade_id, buys, price, size`, as USD-M aggTrades archives."""
    columns = {
        "agg_trade_id": pl.col("trade_id"),
        "price": pl.col("price"),
        "quantity": pl.col("size"),
        "first_trade_id": pl.col("trade_id"),
        "last_trade_id": pl.col("trade_id"),
        "transact_time": pl.col("ts") // MILLISECOND,
        "is_buyer_maker": ~pl.col("buys"),
    }
    pieces = ((day, frame.select(**columns)) for day, frame in trades)
    return write_days(pieces, lambda day: folder / f"{symbol}-aggTrades-{day}.zip", header=True)


def _recording(market: TickMarket, spot: bool) -> Pieces:
    last_id = None
    for run in market.runs():
        if last_id is None:
            snapshot = market.with_json_levels(run.as_snapshot(), bare_zero=False)
            depth = _lines(market, snapshot, _SPOT_SNAPSHOT if spot else _SNAPSHOT, None)
        else:
            diffs = market.with_json_levels(run, bare_zero=False)
            diffs = diffs.with_columns(pu=pl.col("seq").shift(fill_value=last_id))
            # Futures ids are shared between symbols, so they have holes.
            first_id = pl.col("pu") + 1 if spot else pl.col("seq") - pl.col("bids") - pl.col("asks") + 1
            depth = _lines(
                market, diffs.with_columns(U=first_id), _SPOT_DIFF if spot else _DIFF, "depth@100ms"
            )
        last_id = run.messages["seq"][-1]
        lines = pl.concat([_trades(market, run, spot), depth, _tickers(market, run, spot)])
        yield run.day, lines.sort("published_at", maintain_order=True).select("line")


def _trades(market: TickMarket, run: TickRun, spot: bool) -> pl.DataFrame:
    trades = run.trades.with_columns(*_as_text(market), published_at="ts", m=~pl.col("buys"))
    return _lines(market, trades, _SPOT_TRADE if spot else _TRADE, "trade")


def _tickers(market: TickMarket, run: TickRun, spot: bool) -> pl.DataFrame:
    touch = run.messages.hstack(market.top_levels(run, 1)).with_columns(_as_text(market))
    return _lines(market, touch, _SPOT_TICKER if spot else _TICKER, "bookTicker")


def _as_text(market: TickMarket) -> list[pl.Expr]:
    return [
        pl.col(f"^.*{name}.*$").cast(pl.Decimal(38, decimals)).cast(pl.String)
        for name, decimals in zip(("price", "size"), market.decimals, strict=True)
    ]


def _lines(market: TickMarket, rows: pl.DataFrame, fields: str, stream: str | None) -> pl.DataFrame:
    """A line for each row: the receive time in nanoseconds, and `fields` with each <column> filled in."""
    text = "{" + fields.replace("<s>", market.symbol) + "}"
    if stream:
        text = f'{{"stream":"{market.symbol.lower()}@{stream}","data":{text}}}'
    parts = f"<received> {text}".replace(">", "<").split("<")
    line = pl.concat_str(pl.col(part) if index % 2 else pl.lit(part) for index, part in enumerate(parts))
    published = pl.col("published_at")
    stamps = {
        "E": published // MILLISECOND,
        "T": pl.col("ts") // MILLISECOND,
        "received": (published + TRANSIT) * 1000,
    }
    return rows.with_columns(**stamps).select(published, line=line)
