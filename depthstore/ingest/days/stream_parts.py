"""Reading the parts of a day's update stream, in the order in which they are spliced."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from depthstore.book.order_book import OrderBook
from depthstore.book.stretches import CodedMessages
from depthstore.ingest.days.choice import Part
from depthstore.ingest.days.inputs import DayInputs
from depthstore.ingest.days.plan import continues
from depthstore.ingest.days.splice import splice
from depthstore.ingest.days.spool import Spool
from depthstore.times import MINUTE

_UNCONTESTED = 10 * MINUTE
"""Well beyond what `splice` allows for two recorders' clocks."""
_PLACING = np.dtype(
    [
        ("available_at", np.int64),
        ("update_id", np.int64),
        ("previous_id", np.int64),
        ("is_snapshot", np.bool_),
    ]
)


def spliced(
    parts: tuple[Part, ...], day_inputs: DayInputs, book: OrderBook
) -> Iterator[tuple[Part, Iterator[CodedMessages]]]:
    """Each run of one part's messages. The book is forgotten where a break before a run would not show."""
    spools = [(part, spool) for part in parts if (spool := day_inputs.spool(part)).rows(part.piece)]
    if not spools:
        return
    if len(spools) == 1 and not spools[0][0].replaced:
        yield spools[0][0], spools[0][1].parts(spools[0][0].piece)
        return
    present = [part for part, _ in spools]
    messages = _contested(spools)
    cursors = [_Cursor(spool.parts(part.piece)) for part, spool in spools]
    earlier, reached = None, 0
    runs = splice(present, messages)
    for i, start, stop in runs:
        part = present[i]._replace(piece=present[i].piece._replace(opens_with_snapshot=False))
        if earlier and not messages[i]["is_snapshot"][start] and not continues(earlier, part):
            book.forget()
        # What `splice` was not shown follows its last run.
        is_open = (i, start, stop) == runs[-1] and stop == len(messages[i])
        end = spools[i][1].rows(part.piece) if is_open else stop
        yield part, cursors[i].between(start, end, reached)
        earlier, reached = part, max(reached, int(messages[i]["available_at"][stop - 1]))


def _contested(spools: Sequence[tuple[Part, Spool]]) -> list[np.ndarray]:
    """What places each part's messages, but not those of the last part from some time after all others end.

    They can only follow as they are. That is nearly all of a daily archive, whose day opens with the last
    moments of the one before, and splicing it would take memory in step with its messages.
    """
    messages = [_placing(spool.parts(part.piece)) for part, spool in spools[:-1]]
    last, spool = spools[-1]
    until = np.inf
    if not (last.fills or any(part.replaced for part, _ in spools)):
        until = max(each["available_at"][-1] for each in messages) + _UNCONTESTED
    return [*messages, _placing(spool.parts(last.piece), until)]


def _placing(batches: Iterable[CodedMessages], until: float = np.inf) -> np.ndarray:
    """Up to the first batch that goes past `until`."""
    taken = []
    for batch in batches:
        taken.append(batch.messages[list(_PLACING.names or ())].astype(_PLACING))
        if taken[-1]["available_at"][-1] > until:
            break
    return np.concatenate(taken)


class _Cursor:
    """Reads a part's messages forward, a run at a time."""

    def __init__(self, batches: Iterable[CodedMessages]) -> None:
        self._batches = iter(batches)
        self._batch, self._offset = next(self._batches), 0

    def between(self, start: int, stop: int, not_before: int) -> Iterator[CodedMessages]:
        """No message is available before the one that it follows, whatever the two recorders' clocks say."""
        while True:
            end = self._offset + len(self._batch.messages)
            if start < end:
                rows = self._batch
                if start > self._offset or stop < end:
                    rows = rows.at(slice(max(0, start - self._offset), stop - self._offset))
                if rows.messages["available_at"][0] < not_before:
                    rows = rows._replace(messages=rows.messages.copy())
                    rows.messages["available_at"] = rows.messages["available_at"].clip(not_before)
                yield rows
            if stop <= end:
                return
            self._batch, self._offset = next(self._batches), end
