"""The tick market as a recording of the books and trades of OKX, Hyperliquid, Kraken or Coinbase."""

import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from depthstore.simulate.files import Pieces, write_days
from depthstore.simulate.ticks import TickMarket, TickRun
from depthstore.times import MILLISECOND

_DELAY = 2_345
"""From publication to receipt, in microseconds."""


class _Venue(NamedTuple):
    """Templates in which `<name>` stands for a column, and `$1` and `$2` for a level's price and size."""

    level: str
    snapshot: str
    update: str | None
    """None if every frame is a whole book."""
    trade: str
    sides: tuple[str, str]
    """The words for a taker's buy and sell."""
    checksums: Callable[[TickMarket, np.ndarray], np.ndarray] | None = None


def _crcs(parts: pl.DataFrame, separator: str) -> np.ndarray:
    texts = parts.select(pl.concat_str(pl.all(), separator=separator).cast(pl.Binary)).to_series()
    return np.array([zlib.crc32(text) for text in texts], np.uint32)


def _okx_checksums(market: TickMarket, top: np.ndarray) -> np.ndarray:
    units = pl.DataFrame(top.transpose(0, 2, 1, 3).reshape(len(top), -1), orient="row")
    texts = (_decimal(pl.col(name), market.decimals[i % 2]) for i, name in enumerate(units.columns))
    return _crcs(units.select(texts), ":").view(np.int32)


def _kraken_checksums(market: TickMarket, top: np.ndarray) -> np.ndarray:
    return _crcs(pl.DataFrame(top[:, ::-1, :10].reshape(len(top), -1), orient="row"), "")


def _decimal(units: pl.Expr, places: int) -> pl.Expr:
    digits = units.cast(pl.String).str.zfill(places + 1)
    return digits.str.head(-places) + "." + digits.str.tail(places) if places else digits


_OKX = '{"arg":{"channel":"%s","instId":"<symbol>-USDT-SWAP"},%s}'
_OKX_BOOK = (
    '"action":"%s","data":[{"asks":[<a>],"bids":[<b>],"ts":"<ms>",'
    '"checksum":<crc>,"prevSeqId":%s,"seqId":<id>}]'
)
_KRAKEN_BOOK = (
    '{"channel":"book","type":"%s",'
    '"data":[{"symbol":"<symbol>/USD","bids":[<b>],"asks":[<a>],"checksum":<crc>%s}]}'
)
_COINBASE = '{"channel":"%s","timestamp":"<published>","sequence_num":#,"events":[{"type":"%s",%s}]}'
_COINBASE_BOOK = '"product_id":"<symbol>-USD","updates":[<both>]'
VENUES = {
    "okx": _Venue(
        '["$1","$2","0","1"]',
        _OKX % ("books", _OKX_BOOK % ("snapshot", "-1")),
        _OKX % ("books", _OKX_BOOK % ("update", "<previous_id>")),
        _OKX
        % (
            "trades",
            '"data":[{"tradeId":"<trade_id>","px":"<price>","sz":"<size>","side":"<side>","ts":"<ms>"}]',
        ),
        ("buy", "sell"),
        _okx_checksums,
    ),
    "hyperliquid": _Venue(
        '{"px":"$1","sz":"$2","n":1}',
        '{"channel":"l2Book","data":{"coin":"<symbol>","time":<ms>,"levels":[[<b>],[<a>]]}}',
        None,
        '{"channel":"trades","data":[{"coin":"<symbol>","side":"<side>","px":"<price>","sz":"<size>","time":<ms>,'
        '"tid":<trade_id>}]}',
        ("B", "A"),
    ),
    "kraken-v1": _Venue(
        '["$1","$2","@seconds"]',
        '[1,{"as":[<a>],"bs":[<b>]},"book-<depth>","<symbol>/USD"]',
        '[1,{"a":[<a>]},{"b":[<b>],"c":"<crc>"},"book-<depth>","<symbol>/USD"]',
        '[2,[["<price>","<size>","<seconds>","<side>","l",""]],"trade","<symbol>/USD"]',
        ("b", "s"),
        _kraken_checksums,
    ),
    "kraken-v2": _Venue(
        '{"price":$1,"qty":$2}',
        _KRAKEN_BOOK % ("snapshot", ""),
        _KRAKEN_BOOK % ("update", ',"timestamp":"<iso>"'),
        '{"channel":"trade","type":"update","data":[{"symbol":"<symbol>/USD","side":"<side>","price":<price>,'
        '"qty":<size>,"trade_id":<trade_id>,"timestamp":"<iso>"}]}',
        ("buy", "sell"),
        _kraken_checksums,
    ),
    "coinbase": _Venue(
        '{"side":"@side","event_time":"@iso","price_level":"$1","new_quantity":"$2"}',
        _COINBASE % ("l2_data", "snapshot", _COINBASE_BOOK),
        _COINBASE % ("l2_data", "update", _COINBASE_BOOK),
        _COINBASE
        % (
            "market_trades",
            "update",
            '"trades":[{"product_id":"<symbol>-USD","trade_id":"<trade_id>","price":"<price>","size":"<size>",'
            '"time":"<iso>","side":"<side>"}]',
        ),
        ("SELL", "BUY"),
    ),
}


def write_recording(market: TickMarket, folder: Path, venue: str) -> list[Path]:
    """One gzip file a day of `<receive time in ns> <frame>` lines, with one snapshot. `venue` is one of `VENUES`."""
    pieces = _lines(market, VENUES[venue])
    return write_days(pieces, lambda day: folder / f"{venue}_{market.symbol}_{day}.jsonl.gz", header=False)


def _lines(market: TickMarket, venue: _Venue) -> Pieces:
    sent = 0
    for run in market.runs(top=25 if venue.update else 20):
        books = _books(market, venue, run, is_snapshot=not (sent and venue.update))
        side = pl.when("buys").then(pl.lit(venue.sides[0])).otherwise(pl.lit(venue.sides[1]))
        trades = _filled(market, venue.trade, run.trades.with_columns(published_at="ts", side=side))
        frames = (
            pl.concat([books, trades]).sort("published_at", maintain_order=True).with_row_index(offset=sent)
        )
        around = pl.col("frame").str.splitn("#", 2).struct
        number = pl.when(around[1].is_not_null()).then("index")
        received = (pl.col("published_at") + _DELAY) * 1000
        yield (
            run.day,
            frames.select(
                pl.concat_str(received, pl.lit(" "), around[0], number, around[1], ignore_nulls=True)
            ),
        )
        sent += frames.height


def _books(market: TickMarket, venue: _Venue, run: TickRun, is_snapshot: bool) -> pl.DataFrame:
    if is_snapshot:
        top = run.top if venue.update else run.top[:, :, :20]
        counts = {side: pl.lit(top.shape[2], pl.Int64) for side in ("bids", "asks")}
        run = run._replace(messages=run.messages.with_columns(**counts), levels=top.reshape(-1, 2))
    rows = market.with_json_levels(run, bare_zero=False).with_columns(
        pl.col(column).str.replace_all(r'\["([^"]*)","([^"]*)"\]', venue.level.replace("@side", side))
        for column, side in (("b", "bid"), ("a", "offer"))
    )
    if stamp := re.search(r"@(iso|seconds)", venue.level):
        rows = rows.with_columns(pl.col("a", "b").str.split(stamp[0]).list.join(_columns(market)[stamp[1]]))
    if venue.checksums:
        rows = rows.with_columns(crc=venue.checksums(market, run.top[:, :, :25]))
    return _filled(market, venue.snapshot if is_snapshot else venue.update or "", rows)


def _columns(market: TickMarket) -> dict[str, pl.Expr]:
    def iso(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Datetime("us")).dt.strftime("%Y-%m-%dT%H:%M:%S%.6fZ")

    return {
        "symbol": pl.lit(market.symbol),
        "depth": pl.lit(market.depth),
        "ms": pl.col("ts") // MILLISECOND,
        "seconds": _decimal(pl.col("ts"), 6),
        "iso": iso("ts"),
        "published": iso("published_at"),
        "id": pl.col("update_id"),
        "previous_id": pl.col("update_id") - 1,
        "both": (pl.col("b") + "," + pl.col("a")).str.strip_chars(","),
    }


def _filled(market: TickMarket, template: str, rows: pl.DataFrame) -> pl.DataFrame:
    columns, parts = _columns(market), re.split(r"<(\w+)>", template)
    frame = pl.concat_str(
        columns.get(part, pl.col(part)) if i % 2 else pl.lit(part) for i, part in enumerate(parts)
    )
    return rows.select("published_at", frame=frame)
