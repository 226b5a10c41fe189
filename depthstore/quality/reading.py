"""Reading some columns of a view's file."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from depthstore.errors import DepthstoreError
from depthstore.lake import Lake, Stored


def row_groups(lake: Lake, stored: Stored, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
    file = lake.parquet(stored)
    try:
        for group in range(file.num_row_groups):
            yield from file.read_row_group(group, columns, use_threads=False).to_batches()
    except (pa.ArrowInvalid, OSError) as error:
        raise DepthstoreError(
            f"{lake.storage.uri(stored.path)} is damaged ({error}). Run `depthstore check`, then `depthstore build`."
        ) from None
