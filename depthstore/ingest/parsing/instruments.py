"""One market has one name, whichever vendor supplied it."""

import re
import unicodedata

from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.sources.options import Options

MAX_NAME_BYTES = 64

_ALIASES = {
    "binance-futures": "binance-usdm",
    "binanceusdm": "binance-usdm",
    "binance-delivery": "binance-coinm",
    "binancecoinm": "binance-coinm",
    "okex": "okx",
    "okex-swap": "okx-swap",
    "okex-futures": "okx-futures",
    "okex-options": "okx-options",
    "gateio": "gate-io",
}
_MARKETS = {
    "binance": ("binance-spot", "binance-usdm", "binance-coinm"),
    "bybit": ("bybit-spot", "bybit-linear", "bybit-inverse"),
    "okx": ("okx-spot", "okx-swap", "okx-futures"),
}
"""Exchanges whose name alone does not say the market."""
_INVERSE = re.compile(r".*USD([-_]PERP|_\d{6}|[FGHJKMNQUVXZ]\d\d|:\w+)?")
_PAIR = re.compile(r"([A-Z0-9]+)[-/_](?!PERP)([A-Z]{2,5})(-PERP|:[A-Z]+)?")


def instrument(
    file: SourceFile, options: Options, venue: str | None, symbol: str | None, derivative: bool | None = None
) -> tuple[str, str]:
    """The lake's venue and symbol, from what a file states and what the user gave.

    `derivative` tells the markets of one exchange apart, where the file names only the exchange.
    """
    venue, given = spelling("venue", venue), spelling("venue", options.venue)
    if not (venue or given or symbol or options.symbol):
        raise file.error("the file does not say its venue or symbol. Pass --venue and --symbol.")
    ticker = settle(file, "symbol", None, symbol or options.symbol)
    if venue == "okx" and derivative and okx_market(ticker) == "okx-options":
        venue = "okx-options"
    elif venue in _MARKETS and derivative is not None:
        venue = _MARKETS[venue][1 + _is_third_market(venue, ticker) if derivative else 0]
    elif venue == "binance-usdm" and _is_third_market("binance", ticker):
        venue = "binance-coinm"
    if venue in _MARKETS and given in _MARKETS[venue]:
        venue = given
    name = settle(file, "venue", venue, None if given and venue in _MARKETS.get(given, ()) else given)
    if name in _MARKETS:
        choices = " or ".join(f"--venue {each}" for each in _MARKETS[name])
        raise file.error(f"{name!r} has several markets, and the file does not say which. Pass {choices}.")
    return name, settle(file, "symbol", _native(name, symbol), _native(name, options.symbol))


def settle(file: SourceFile, what: str, stated: str | None, given: str | None, remedy: str = "") -> str:
    """The `venue` or `symbol`, from what the file states and what the user gave, which must agree."""
    stated, given = (spelling(what, name) for name in (stated, given))
    if stated and given and stated != given:
        raise file.error(f"the file says that its {what} is {stated!r}, not {given!r}. Leave out --{what}.")
    name = stated or given
    if not name:
        raise file.error(remedy or f"the file does not say its {what}. Pass --{what}.")
    # DuckDB and Spark read these two folder names as a missing value.
    unusable = name.upper() in ("NULL", "__HIVE_DEFAULT_PARTITION__") or name[-1] in ".,;:!?"
    if unusable or len(name.encode(errors="replace")) > MAX_NAME_BYTES or not name.isprintable():
        raise file.error(
            f"{name[:80]!r} cannot be a {what}: it must be printable text of at most {MAX_NAME_BYTES} bytes, and "
            "not NULL or ending in punctuation. Correct the file."
        )
    return name


def okx_market(symbol: str) -> str:
    """OKX's symbols show it: `BTC-USDT`, `BTC-USDT-SWAP`, `BTC-USD-250328` and `BTC-USD-250328-90000-C`."""
    parts = symbol.upper().split("-")
    if len(parts) <= 2:
        return "okx-spot"
    return {"SWAP": "okx-swap", "C": "okx-options", "P": "okx-options"}.get(parts[-1], "okx-futures")


def spelling(what: str, name: str | None) -> str | None:
    if name is None:
        return None
    name = unicodedata.normalize("NFKC", name).strip()
    if what != "venue":
        return name.upper()
    name = re.sub(r"[ _]+", "-", name.lower())
    return _ALIASES.get(name, name)


def _is_third_market(exchange: str, symbol: str) -> bool:
    """Coin-margined on Binance and Bybit, which leaves out quotes such as BUSD; dated on OKX."""
    if exchange == "okx":
        return bool(re.search(r"-\d{6}$", symbol))
    if exchange == "binance":
        return bool(re.search(r"USD_(PERP|\d{6})$|[-/]USD(-PERP|:\w+)?$", symbol))
    return bool(_INVERSE.fullmatch(symbol))


def _native(venue: str, symbol: str | None) -> str | None:
    """The exchange's own ticker for a vendor's `BASE-QUOTE` or `BASE-QUOTE-PERP`."""
    pair = _PAIR.fullmatch(spelling("symbol", symbol) or "")
    if pair is None:
        return symbol and (symbol.upper().removesuffix("-PERP") if venue == "binance-usdm" else symbol)
    base, quote, _ = pair.groups()
    if venue == "binance-coinm":
        return f"{base}{quote}_PERP"
    if venue == "bybit-linear" and quote == "USDC":
        return f"{base}PERP"
    if venue.startswith(("binance-", "bybit-")) or venue == "huobi":
        return base + quote
    spellings = {"okx-spot": "{}-{}", "okx-swap": "{}-{}-SWAP", "gate-io": "{}_{}"}
    return spellings[venue].format(base, quote) if venue in spellings else symbol
