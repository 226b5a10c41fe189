"""Times that are counted since 1970, in seconds, milliseconds, microseconds or nanoseconds."""

from datetime import date

import polars as pl

from depthstore.times import midnight

EARLIEST, LATEST = midnight(date(2001, 1, 1)), midnight(date(2100, 1, 1))
"""Less than a factor of 1,000 apart, so that a timestamp's magnitude determines its unit."""
NANOS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def unit_of(counts: pl.Series) -> str | None:
    """The unit that puts the typical count between `EARLIEST` and `LATEST`, if there is one."""
    typical = counts.filter(counts > 0).cast(pl.Float64).median()
    if not isinstance(typical, float):
        return None
    return next((unit for unit, nanos in NANOS.items() if EARLIEST <= typical * nanos / 1000 < LATEST), None)


def parse_counts(text: pl.Series) -> pl.Series:
    """Integers where all are whole, since a double cannot hold nanoseconds."""
    text = text.str.replace(",", ".", literal=True).str.replace(r"\.0*$", "")
    whole = text.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == text.null_count() else text.cast(pl.Float64)


def to_micros(counts: pl.Series, unit: str) -> pl.Series:
    """A count too large to convert gives a time at or after `LATEST`."""
    if unit == "ns":
        return counts.clip(None, 9 * 10**18).cast(pl.Int64, strict=False) // 1000
    scale = NANOS[unit] // 1000
    if counts.dtype.is_integer():
        return counts.cast(pl.Int64, strict=False).clip(-LATEST // scale, LATEST // scale) * scale
    # Until 2106 a double holds seconds to a quarter of a microsecond, so rounding gives the text's digits.
    return (counts * scale).clip(-LATEST, LATEST).round().cast(pl.Int64)
