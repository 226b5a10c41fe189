"""Reading some columns of a view's file."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from depthstore.lake import Lake, Stored
from depthstore.market.lookup import Lookup


def row_groups(lake: Lake, stored: Stored, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
    lookup = Lookup(lake)
    for group in range(lookup.file(stored).num_row_groups if stored.rows else 0):
        yield lookup.read(stored, group, columns)
