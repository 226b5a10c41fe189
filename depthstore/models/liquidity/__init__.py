"""The liquidity-state study: does the book's state before a release say what it will be after it?"""

from depthstore.models.liquidity.forecast import forecast

__all__ = ["forecast"]
