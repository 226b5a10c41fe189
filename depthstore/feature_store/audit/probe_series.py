"""The probe's rows of a series. As in the rest of the probe, their numbers must never change."""

import zlib

import numpy as np
import polars as pl
import pyarrow as pa

from depthstore.features.arrays import TIME
from depthstore.times import MILLISECOND

_TYPICAL = {"price": 20_000.0, "rate": 1e-4, "open_interest": 50_000.0}
"""The size of a number, by a part of its name."""
_TEXTS = {"side": ["buy", "sell"], "size_unit": ["base"], "contract_unit": ["base"], "source_id": ["probe"]}


def series_rows(
    table: str, schema: pa.Schema, step: int, first: int, length: int, market: int
) -> pl.DataFrame:
    """A row every third step or so. Each column has a seed of its own, so that a new one changes no other."""

    def seeded(name: str) -> np.random.RandomState:
        return np.random.RandomState(zlib.crc32(f"{table} {name} {step} {market}".encode()))

    count, kinds = length // 3, pl.DataFrame(schema.empty_table()).schema
    ts = first + np.sort(seeded("ts").randint(0, step * length, count, np.int64))
    columns = {name: _values(name, kind, ts, seeded(name)) for name, kind in kinds.items()}
    columns |= {"ts": ts, "available_at": ts + 3 * MILLISECOND, "sequence": np.arange(count)}
    if table == "series.funding":
        period = 300 * step
        settles = np.diff(ts // period, prepend=0) > 0
        columns |= {
            "funding_at": (ts // period + ~settles) * period,
            "settled_rate": np.where(settles, columns["settled_rate"], np.nan),
            "predicted_rate": np.where(settles, np.nan, columns["predicted_rate"]),
            "interval_hours": np.full(count, 8.0),
        }
    if table == "series.quotes":
        columns["ask_price"] = columns["bid_price"] + seeded("spread").randint(1, 4, count) / 10
    return pl.DataFrame(columns, nan_to_null=True).cast(kinds)


def _values(name: str, kind: pl.DataType, ts: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    if kind == TIME:
        return ts + 2 * MILLISECOND
    if kind == pl.String:
        return random.choice(_TEXTS.get(name, ["a", "b", "c"]), len(ts))
    if kind == pl.Boolean:
        return random.rand(len(ts)) < 0.5
    if typical := next((size for part, size in _TYPICAL.items() if part in name and kind.is_float()), None):
        return typical * (1 + np.cumsum(random.randint(-9, 10, len(ts))) / 10_000)
    return random.randint(1, 1_000, len(ts)) / (100 if kind.is_float() else 1)
