"""Recognise unsupported formats that resemble market data, so that the error can name the format."""

import re
from collections.abc import Sequence

from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.parsing.tabular import find_headless_table, find_table

_BINANCE = "Ingest a recording of Binance's depth stream, or Tardis or Crypto Lake books."
_TARDIS = "Ingest `incremental_book_L2`, `book_snapshot_25`, `book_snapshot_5`, `trades` or a series (docs/series.md)."
_CONVERT = "Ingest the same market from Tardis, or convert it to a table of snapshots (docs/files.md)."
_CANDLES = "candles (klines), which have neither levels nor trades. Ingest `trades` or `aggTrades`."
_UPDATES = f"a table of changes to a book, which is read only as Tardis `incremental_book_L2`. {_CONVERT}"

_BY_BYTES = {
    rb"\A(\xff\xfe|\xfe\xff)": "UTF-16 text. Save it as CSV UTF-8.",
    rb"\A(PK\x03\x04|\xd0\xcf\x11\xe0)": "a workbook with no calendar in it. Save market data as CSV.",
    rb"\A(BZh\d|\xfd7zXZ|\x04\x22\x4d\x18|\x1f\x8b|\x28\xb5\x2f\xfd)": "packed twice. Unpack it once.",
    rb"\A(7z\xbc\xaf|Rar!)": "a 7z or RAR archive. Unpack it first.",
    rb"\A(ARROW1|FEA1)": "an Arrow (Feather) file. Save it as Parquet.",
    rb"\A\s*<(?i:\?xml|!doctype|html)": "a web page or a server's error, saved as data. Download it again.",
    rb"\Aversion https://git-lfs": "a Git LFS pointer. Run `git lfs pull`.",
    rb'orderBookL2_25\.|orderBook_200\.|"timestamp_e6"|stream\.bybit\.com/realtime': (
        "Bybit's retired v2 protocol. Ingest a v5 archive (`*_ob200.data.zip`), or Tardis for older days."
    ),
}
_BY_COLUMNS = {
    "percentage depth notional": (
        f"Binance `bookDepth`, which has totals within percentage bands and no prices. {_BINANCE}"
    ),
    "first_update_id last_update_id update_type": f"Binance `T_DEPTH`, which is not supported. {_BINANCE}",
    "original_quantity order_status": "Binance `liquidationSnapshot`, which lists orders. Ingest `trades`.",
    "open high low close": _CANDLES,
    "local_timestamp strike_price": f"Tardis `options_chain`. {_TARDIS}",
    "side_is_bid": "Crypto Lake `book_delta_v2`, which has no snapshot to start from. Ingest `book`.",
    "entry_px entry_sx": "CoinAPI `limitbook_full`, which is not supported. Ingest `limitbook_snapshot`.",
    "rtype publisher_id": "Databento data, of which only MBP-10 is read. Request that schema.",
    "timestamp type asks bids": f"Kaiko's tick-level book or another list of changes, not whole books. {_CONVERT}",
    "date type price amount": (
        'a Kaiko snapshot file, whose stamps come before their books were seen. Map it with kind = "books", '
        'side = "type" and a bucket as long as a request can take, such as bucket = "2s" (docs/files.md).'
    ),
    "is_snapshot price": _UPDATES,
    "is_snapshot bids": _UPDATES,
    "delta side price": _UPDATES,
    "delta bids": _UPDATES,
    "update_type price": _UPDATES,
    "action price": _UPDATES,
    "first_update_id bids": _UPDATES,
    "first_update_id price": _UPDATES,
    "pu bids": _UPDATES,
}


def refuse_near_miss(file: SourceFile) -> None:
    for pattern, what in _BY_BYTES.items():
        if not file.head.startswith(b"PAR1") and re.search(pattern, file.head):
            raise file.error(f"this is {what}")
    if table := find_table(file, _by_columns):
        raise file.error(f"this is {_by_columns(table.names)}")
    if find_headless_table(file, _kline):
        raise file.error(f"this is Binance {_CANDLES}")


def _by_columns(names: Sequence[str]) -> str | None:
    return next((what for needed, what in _BY_COLUMNS.items() if set(needed.split()) <= set(names)), None)


def _kline(cells: Sequence[str]) -> Sequence[str] | None:
    """Match a Binance kline row: twelve numbers, of which the seventh is the closing time."""
    return (
        cells if len(cells) == 12 and cells[0].isdigit() and re.fullmatch(r"\d{10,13}999", cells[6]) else None
    )
