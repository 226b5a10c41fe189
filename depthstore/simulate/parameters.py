"""Checks that both simulated markets make of their parameters."""

import re

from depthstore.errors import DepthstoreError
from depthstore.market.schemas import SYNTHETIC_PREFIX


def check_symbol(symbol: str) -> None:
    if not re.fullmatch(f"{SYNTHETIC_PREFIX}[A-Z0-9]{{0,40}}", symbol):
        raise DepthstoreError(
            f"A simulated symbol is {SYNTHETIC_PREFIX} and then capital letters or digits, such as "
            f"{SYNTHETIC_PREFIX}BTC, so that its rows say what they are; got {symbol!r}."
        )


def check_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise DepthstoreError(f"{name} must be from {low:g} to {high:g}; got {value!r}.")
