"""What a table is: a name, one schema and partition columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Any, NamedTuple

import pyarrow as pa

TIME = pa.timestamp("us", "UTC")

Key = tuple[Any, ...]
"""A partition's values, in the order of its table's `partition_by`."""


class Day(NamedTuple):
    """An instrument-day: the key of every market table."""

    venue: str
    symbol: str
    date: date

    def __str__(self) -> str:
        return f"{self.venue} {self.symbol} {self.date}"

    def shifted(self, days: int) -> "Day":
        return Day(self.venue, self.symbol, date.fromordinal(self.date.toordinal() + days))


@dataclass(frozen=True)
class Table:
    """A partition is one Parquet file with the columns of `schema`.

    Partition columns are in the path alone. They are text, but for `date`.
    """

    name: str
    description: str
    schema: pa.Schema
    partition_by: tuple[str, ...] = Day._fields
    parquet: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """Options of `pyarrow.parquet.ParquetWriter` that replace the lake's defaults."""
    added: tuple[str, ...] = field(default=(), compare=False)
    """The last columns, in order, if they came after a release. They are null in the files that it wrote."""

    @property
    def full_schema(self) -> pa.Schema:
        keys = [pa.field(name, pa.date32() if name == "date" else pa.string()) for name in self.partition_by]
        return pa.schema([*keys, *self.schema])
