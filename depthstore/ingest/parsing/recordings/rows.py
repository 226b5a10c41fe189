"""The parts of batches that every venue builds alike."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from depthstore.book.messages import level_offsets

if TYPE_CHECKING:
    import polars as pl

    from depthstore.ingest.parsing.recordings.lines import Lines


def book_frame(
    lines: Lines, rows: np.ndarray, ts: np.ndarray, available_at: np.ndarray, update_id: np.ndarray
) -> pl.DataFrame:
    """Frames that are each a whole book, as the frame of a batch of `Snapshots`. An id of -1 is none."""
    import polars as pl
    import pyarrow as pa

    messages, price, size = lines.messages(rows)
    starts = level_offsets(messages)
    edges = np.append(np.column_stack([starts[:-1], starts[:-1] + messages["bids"]]), starts[-1])
    ids = pl.Series(update_id).replace(-1, None)
    frame = pl.DataFrame({"ts": ts, "available_at": available_at, "update_id": ids})
    for name, values in (("price", price), ("size", size)):
        sides = pl.Series(pa.LargeListArray.from_arrays(edges, values))
        frame = frame.with_columns(**{f"bid_{name}": sides[::2], f"ask_{name}": sides[1::2]})
    return frame.with_columns(received_at=lines.received(rows))
