"""What is known of each venue."""

import re

_IN_CONTRACTS = re.compile(
    r"bitmex|deribit|cryptofacilities|phemex|delta|huobi-dm.*|.*-(coinm|inverse|swap|futures|options)"
)


def size_unit(venue: str, symbol: str) -> str:
    """`contracts` where a venue counts in a unit of its own, else `base`."""
    deribit_in_coins = venue == "deribit" and "_" in symbol
    return "contracts" if _IN_CONTRACTS.fullmatch(venue) and not deribit_in_coins else "base"
