"""Reading an instrument-day's update stream back from `book_messages`, `book_updates` and `book_checkpoints`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from depthstore.errors import DepthstoreError
from depthstore.lake.delta_log import Stored
from depthstore.lake.lake import Lake
from depthstore.lake.tables import Day
from depthstore.market.companions import companion
from depthstore.market.schemas import BOOK_CHECKPOINTS, BOOK_MESSAGES, BOOK_UPDATES

SNAPSHOT_REACH = "snapshot reach"
PARTIAL, UNKNOWN = "partial", "unknown"
"""The values of that input of a day's provenance. It has none if a snapshot proves all that the feed carries."""


def snapshot_reach(lake: Lake, day: Day) -> str:
    books = lake.files("books").get(day)
    return lake.provenance(books).inputs.get(SNAPSHOT_REACH, "") if books else ""


class StoredStream:
    """The stream is in stretches. Each has a row group of messages, one of levels, and a checkpoint before it."""

    def __init__(self, lake: Lake, day: Day, files: Sequence[Stored | None] = ()) -> None:
        """`files` are those of the three tables, if they are not the ones written with the day's `books`."""
        files = files or [
            companion(lake, table.name, day) for table in (BOOK_MESSAGES, BOOK_UPDATES, BOOK_CHECKPOINTS)
        ]
        if None in files:
            raise DepthstoreError(f"The lake has no update stream for {day}.")
        self._messages, self._updates, self._checkpoints = (lake.parquet(each) for each in files if each)
        index = self._checkpoints.read(["sequence", "level_offset", "rule"], use_threads=False)
        self.first_sequences: np.ndarray = index["sequence"].to_numpy()
        self.rule: int = index["rule"][0].as_py()
        self._has_levels = np.diff(index["level_offset"].to_numpy()) > 0

    def __len__(self) -> int:
        return len(self.first_sequences) - 1

    def checkpoint(self, stretch: int) -> dict[str, Any]:
        """The book before a stretch. That of `len(self)` is the day's closing book."""
        row = self._checkpoints.read_row_group(stretch, use_threads=False)
        return {
            each.name: row[each.name][0].values.to_numpy()
            for each in row.schema
            if pa.types.is_list(each.type)
        }

    def messages(self, stretch: int) -> pa.Table:
        return self._messages.read_row_group(stretch, use_threads=False)

    def levels(self, stretch: int) -> tuple[np.ndarray, np.ndarray]:
        if not self._has_levels[stretch]:
            return np.empty(0), np.empty(0)
        table = self._updates.read_row_group(int(self._has_levels[:stretch].sum()), ["price", "size"])
        return table["price"].to_numpy(), table["size"].to_numpy()
