"""The part of the calendar that a span of time can see, so that a new week's file leaves other days current."""

from functools import cached_property

import numpy as np
import polars as pl
import xxhash

from depthstore.features.arrays import micros
from depthstore.lake import Lake, Table
from depthstore.market.schemas import CALENDAR, CALENDAR_COVERAGE
from depthstore.market.timeline import merged


class CalendarReach:
    """Its methods take the reach of a partition, in microseconds."""

    def __init__(self, lake: Lake) -> None:
        self._rows = _whole(lake, CALENDAR).sort("release_at", "country", "name", maintain_order=True)
        self._at = micros(self._rows, "release_at")
        self._known = np.minimum.accumulate(micros(self._rows, "known_at")[::-1])[::-1]
        coverage = _whole(lake, CALENDAR_COVERAGE)
        self._covered = merged(
            np.column_stack([micros(coverage, "start_at"), micros(coverage, "end_at")])
        ).tolist()

    def rows(self, start: int, end: int) -> pl.DataFrame:
        first, last = self._bounds(start, end)
        return self._rows[first:last]

    def coverage(self, start: int, end: int) -> list[list[int]]:
        """Up to the last release that is known by the end."""
        first, last = self._bounds(start, end)
        end = max(end, int(self._at[last - 1]) + 1) if last > first else end
        return [[max(a, start), min(b, end)] for a, b in self._covered if a < end and b > start]

    def fingerprint(self, start: int, end: int) -> str:
        first, last = self._bounds(start, end)
        return f"{xxhash.xxh3_64_hexdigest(self._hashes[first:last].tobytes())} {self.coverage(start, end)}"

    def _bounds(self, start: int, end: int) -> tuple[int, int]:
        return int(self._at.searchsorted(start)), int(self._known.searchsorted(end))

    @cached_property
    def _hashes(self) -> np.ndarray:
        # Polars' own hashes change between its versions.
        cells = (each.to_physical().cast(pl.String).fill_null("") for each in self._rows.drop("source_id"))
        lines = pl.DataFrame(list(cells)).select(pl.concat_str(pl.all(), separator="|").cast(pl.Binary))
        return np.array([xxhash.xxh3_64_intdigest(line) for line in lines.to_series()], "<u8")


def _whole(lake: Lake, table: Table) -> pl.DataFrame:
    stored = lake.files(table.name).get(())
    return pl.DataFrame(lake.parquet(stored).read() if stored else table.schema.empty_table())
