"""The liquidity-state study: does the book's state before a release say what it will be after it?"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from depthstore.models.liquidity.serving import forecast

__all__ = ["forecast"]


def __getattr__(name: str) -> Any:
    # SQL imports this package to list its tables, and must not wait for Polars.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from depthstore.models.liquidity import serving

    return getattr(serving, name)
