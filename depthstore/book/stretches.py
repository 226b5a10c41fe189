"""Messages in stretches of a fixed size, so that stored tables do not depend on how a file was read."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from depthstore.book.messages import MESSAGE, NO_ID, Messages, level_offsets, new_messages
from depthstore.lake.updates import StoredStream

MOST_MESSAGES = 32_768
MOST_LEVELS = 1_000_000
"""With these, replaying from a checkpoint takes some tens of milliseconds."""


def stretches(parts: Iterable[Messages]) -> Iterator[Messages]:
    held: list[Messages] = []
    for part in parts:
        held.append(part)
        while True:
            room = MOST_MESSAGES - sum(len(each.messages) for each in held[:-1])
            level_room = MOST_LEVELS - sum(len(each.price) for each in held[:-1])
            last = held[-1]
            if len(last.messages) < room and len(last.price) < level_room:
                break
            cut = min(
                room, int(np.searchsorted(level_offsets(last.messages), level_room)), len(last.messages)
            )
            yield Messages.join([*held[:-1], last.between(0, cut)])
            held = [last.between(cut, len(last.messages))]
    if any(len(each.messages) for each in held):
        yield Messages.join(held)


def stored_stretch(stream: StoredStream, stretch: int) -> tuple[Messages, pa.Table]:
    """A stored stretch, and its rows of `book_messages`."""
    table = stream.messages(stretch)
    messages = new_messages(table.num_rows)
    for name in MESSAGE.names or ():
        column = table[name]
        if pa.types.is_timestamp(column.type):
            column = column.cast(pa.int64())
        messages[name] = (column.fill_null(NO_ID) if column.null_count else column).to_numpy()
    return Messages(messages, *stream.levels(stretch)), table
