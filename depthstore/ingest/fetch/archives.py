"""Where Bybit, Binance and OKX publish each day's files, and the `[fetch]` settings."""

import re
from datetime import date, timedelta
from pathlib import Path
from typing import Annotated, NamedTuple
from urllib.parse import quote

from pydantic import Field

from depthstore.errors import DepthstoreError
from depthstore.ingest.parsing.instruments import okx_market
from depthstore.lake.settings import Section

BOOKS, TRADES = "books", "trades"
_BYBIT = {"bybit-linear": "linear", "bybit-inverse": "inverse", "bybit-spot": "spot"}
_BINANCE = {"binance-spot": "spot", "binance-usdm": "futures/um", "binance-coinm": "futures/cm"}
_OKX = ("okx-spot", "okx-swap", "okx-futures")
_VENUES = (*_BYBIT, *_BINANCE, *_OKX)
Address = Annotated[str, Field(pattern=r"^https?://[^\s/]+\S*$")]


class FetchSettings(Section):
    folder: Path | None = None
    bybit_books_url: Address = "https://quote-saver.bycsi.com"
    bybit_trades_url: Address = "https://public.bybit.com"
    binance_url: Address = "https://data.binance.vision"
    okx_url: Address = "https://static.okx.com"
    retries: int = Field(5, ge=0, le=100)
    retry_seconds: float = Field(1.0, ge=0, le=600)
    timeout_seconds: float = Field(30.0, gt=0, le=3600)


class Archive(NamedTuple):
    """One day's books or trades. It is at one of `urls`."""

    kind: str
    day: date
    urls: tuple[str, ...]
    has_checksum: bool = False


class ArchivedMarket(NamedTuple):
    venue: str
    symbol: str

    @classmethod
    def named(cls, venue: str, symbol: str) -> "ArchivedMarket":
        market = cls(venue.strip().lower(), symbol.strip().upper())
        if market.venue not in _VENUES:
            raise DepthstoreError(
                f"There are no archives to fetch for {venue!r}. Choose from: {', '.join(_VENUES)}."
            )
        if not re.fullmatch(r"\w[\w-]{0,63}", market.symbol):
            raise DepthstoreError(f"{symbol!r} is not a symbol. Give the exchange's own, such as BTCUSDT.")
        if market.venue in _OKX and (own := okx_market(market.symbol)) != market.venue:
            raise DepthstoreError(
                f"{market.symbol} is not a symbol of {market.venue}, but reads as one of {own}. OKX's symbols are "
                "such as BTC-USDT, BTC-USDT-SWAP and BTC-USD-250328."
            )
        return market

    @property
    def kinds(self) -> tuple[str, ...]:
        return (TRADES,) if self.venue in _BINANCE else (BOOKS, TRADES)

    def days_of(self, kind: str, days: list[date]) -> list[date]:
        """The files that cover these UTC days. OKX's trade files end at 16:00 UTC, so the next one is needed too."""
        return [*days, days[-1] + timedelta(days=1)] if self.venue in _OKX and kind == TRADES else days

    def archive(self, kind: str, day: date, settings: FetchSettings, raw: bool) -> Archive:
        """`raw` chooses Binance's single trades over its aggregates."""
        symbol = self.symbol

        def at(base: str, *paths: str) -> Archive:
            urls = tuple(f"{base.rstrip('/')}/{quote(path)}" for path in paths)
            return Archive(kind, day, urls, has_checksum=self.venue in _BINANCE)

        if self.venue in _BINANCE:
            series = "trades" if raw else "aggTrades"
            folder = f"data/{_BINANCE[self.venue]}/daily/{series}/{symbol}"
            return at(settings.binance_url, f"{folder}/{symbol}-{series}-{day}.zip")
        if self.venue in _OKX and kind == BOOKS:
            # The files moved under pro/ in the middle of 2026.
            path = f"L2/400lv/daily/{day:%Y%m%d}/{symbol}-L2orderbook-400lv-{day}.tar.gz"
            return at(settings.okx_url, *(f"cdn/okx/match/orderbook/{tier}{path}" for tier in ("", "pro/")))
        if self.venue in _OKX:
            return at(
                settings.okx_url, f"cdn/okex/traderecords/trades/daily/{day:%Y%m%d}/{symbol}-trades-{day}.zip"
            )
        if kind == BOOKS:
            # The depth changed from 500 to 200 levels, on a day that differs between markets.
            start = f"orderbook/{_BYBIT[self.venue]}/{symbol}/{day}_{symbol}"
            return at(settings.bybit_books_url, *(f"{start}_ob{depth}.data.zip" for depth in (200, 500)))
        folder, joint = ("spot", "_") if self.venue == "bybit-spot" else ("trading", "")
        return at(settings.bybit_trades_url, f"{folder}/{symbol}/{symbol}{joint}{day}.csv.gz")
