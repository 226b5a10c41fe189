"""Where Bybit and Binance publish each day's files, and the `[fetch]` settings."""

import re
from datetime import date
from pathlib import Path
from typing import Annotated, NamedTuple
from urllib.parse import quote

from pydantic import Field

from depthstore.errors import DepthstoreError
from depthstore.lake.settings import Section

BOOKS, TRADES = "books", "trades"
_BYBIT = {"bybit-linear": "linear", "bybit-inverse": "inverse", "bybit-spot": "spot"}
_BINANCE = {"binance-spot": "spot", "binance-usdm": "futures/um", "binance-coinm": "futures/cm"}
Address = Annotated[str, Field(pattern=r"^https?://[^\s/]+\S*$")]


class FetchSettings(Section):
    folder: Path | None = None
    bybit_books_url: Address = "https://quote-saver.bycsi.com"
    bybit_trades_url: Address = "https://public.bybit.com"
    binance_url: Address = "https://data.binance.vision"
    retries: int = Field(5, ge=0, le=100)
    retry_seconds: float = Field(1.0, ge=0, le=600)
    timeout_seconds: float = Field(30.0, gt=0, le=3600)


class Archive(NamedTuple):
    """One day's books or trades. It has one of `names`, under `address`."""

    kind: str
    day: date
    address: str
    names: tuple[str, ...]
    has_checksum: bool = False

    def url(self, name: str) -> str:
        return f"{self.address}/{quote(name)}"


class ArchivedMarket(NamedTuple):
    venue: str
    symbol: str

    @classmethod
    def named(cls, venue: str, symbol: str) -> "ArchivedMarket":
        market = cls(venue.strip().lower(), symbol.strip().upper())
        if market.venue not in _BYBIT | _BINANCE:
            raise DepthstoreError(
                f"There are no archives to fetch for {venue!r}. Choose from: {', '.join(_BYBIT | _BINANCE)}."
            )
        if not re.fullmatch(r"\w[\w-]{0,63}", market.symbol):
            raise DepthstoreError(f"{symbol!r} is not a symbol. Give the exchange's own, such as BTCUSDT.")
        return market

    @property
    def kinds(self) -> tuple[str, ...]:
        return (BOOKS, TRADES) if self.venue in _BYBIT else (TRADES,)

    def archive(self, kind: str, day: date, settings: FetchSettings, raw: bool) -> Archive:
        """`raw` chooses Binance's single trades over its aggregates."""
        symbol = self.symbol

        def under(base: str, folder: str) -> str:
            return f"{base.rstrip('/')}/{folder}/{quote(symbol)}"

        if self.venue in _BINANCE:
            series = "trades" if raw else "aggTrades"
            address = under(settings.binance_url, f"data/{_BINANCE[self.venue]}/daily/{series}")
            return Archive(kind, day, address, (f"{symbol}-{series}-{day}.zip",), has_checksum=True)
        if kind == BOOKS:
            # The depth changed from 500 to 200 levels, on a day that differs between markets.
            names = tuple(f"{day}_{symbol}_ob{depth}.data.zip" for depth in (200, 500))
            return Archive(
                kind, day, under(settings.bybit_books_url, f"orderbook/{_BYBIT[self.venue]}"), names
            )
        folder, joint = ("spot", "_") if self.venue == "bybit-spot" else ("trading", "")
        return Archive(kind, day, under(settings.bybit_trades_url, folder), (f"{symbol}{joint}{day}.csv.gz",))
