"""Reading the parts of a day's update stream, in the order in which they are spliced."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from depthstore.book.order_book import OrderBook
from depthstore.book.stretches import CodedMessages
from depthstore.ingest.days.choice import Part
from depthstore.ingest.days.corrections import is_after_newer_bytes, is_corrected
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


class PartRun(NamedTuple):
    """Consecutive messages of one part."""

    part: Part
    length: int
    batches: Iterator[CodedMessages]


def spliced(parts: tuple[Part, ...], day_inputs: DayInputs, book: OrderBook) -> Iterator[list[PartRun]]:
    """The runs, in groups that are replayed as one. Each must be replayed into `book` before the next is asked for.

    The book is forgotten where a break before a run would not show, or a correction has changed it.
    """
    spools = [(part, spool) for part in parts if (spool := day_inputs.spool(part)).rows(part.piece)]
    if not spools:
        return
    part, spool = spools[0]
    if len(spools) == 1 and not (part.replaced or part.follows_newer_bytes):
        yield [PartRun(part, spool.rows(part.piece), spool.parts(part.piece))]
        return
    messages = _contested(spools)
    cursors = [_Cursor(spool.parts(part.piece)) for part, spool in spools]
    runs = splice([part for part, _ in spools], messages)
    group: list[PartRun] = []
    reached = 0
    for i, start, stop in runs:
        (part, spool), first = spools[i], messages[i][start]
        later = part._replace(piece=part.piece._replace(opens_with_snapshot=False))
        is_cut_off = group and not first["is_snapshot"] and not continues(group[-1].part, later)
        is_old = not first["is_snapshot"] and is_after_newer_bytes(part, int(first["available_at"]))
        if group and (is_cut_off or is_old or part.treatment != group[-1].part.treatment):
            yield group
            group = []
        if is_cut_off or (is_old and is_corrected(book, part, spool, start, day_inputs.holdings)):
            book.forget()
        # What `splice` was not shown follows its last run.
        is_open = (i, start, stop) == runs[-1] and stop == len(messages[i])
        end = spool.rows(part.piece) if is_open else stop
        group.append(PartRun(part, end - start, cursors[i].between(start, end, reached)))
        reached = max(reached, int(messages[i]["available_at"][stop - 1]))
    if group:
        yield group


def _contested(spools: Sequence[tuple[Part, Spool]]) -> list[np.ndarray]:
    """What places each part's messages, but not those of the last part from some time after all others end.

    They can only follow as they are. That is nearly all of a daily archive, whose day opens with the last
    moments of the one before, and splicing it would take memory in step with its messages.
    """
    messages = [_placing(spool.parts(part.piece)) for part, spool in spools[:-1]]
    last, spool = spools[-1]
    until = np.inf
    if not (last.fills or any(part.replaced for part, _ in spools)):
        until = max((each["available_at"][-1] for each in messages), default=0) + _UNCONTESTED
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
