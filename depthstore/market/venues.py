"""What is known of each venue."""

import re

_IN_CONTRACTS = re.compile(
    r"bitmex|deribit|cryptofacilities|phemex|delta|huobi-dm.*|.*-(coinm|inverse|swap|futures|options)"
)


def size_unit(venue: str, symbol: str) -> str:
    """`contracts` where a venue counts in a unit of its own, else `base`."""
    deribit_in_coins = venue == "deribit" and "_" in symbol
    return "contracts" if _IN_CONTRACTS.fullmatch(venue) and not deribit_in_coins else "base"


def skipped_ids_allowed(venue: str) -> int | None:
    """How many ids of single trades in a row may be missing with no trade lost. None where ids are not known to run on.

    Binance's futures feeds leave out insurance-fund and auto-deleveraging fills, which have ids too. No id of an
    aggregate may be missing.
    """
    return {"binance-spot": 0, "binance-usdm": 10, "binance-coinm": 10}.get(venue)


def has_partial_snapshots(venue: str) -> bool:
    """Whether its snapshots cover only the levels near the touch, while its deltas reach the whole book."""
    return venue.startswith(("binance", "aster", "mexc", "kucoin"))
