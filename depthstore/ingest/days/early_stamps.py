"""Correcting stored Binance spot books that had no time, when their file is gone.

The first release gave such a line the exchange time of the line before it, when the book did not yet exist.
It noted nothing of this, so the lines are told by their stamps: an exchange time is a whole millisecond.
"""

import logging
from collections.abc import Iterable, Iterator

import numpy as np

from depthstore.book.messages import Messages, Rule
from depthstore.ingest.days.choice import Part
from depthstore.ingest.days.holdings import Holding
from depthstore.ingest.parsing.late_snapshots import LateSnapshots
from depthstore.ingest.parsing.untimed_snapshots import UntimedSnapshots
from depthstore.ingest.sources.registry import TRADES, UPDATES
from depthstore.times import MILLISECOND


def may_be_early(part: Part, holding: Holding) -> bool:
    is_spot_recording = (part.source.format, part.piece.day.venue) == ("binance_stream", "binance-spot")
    return is_spot_recording and holding.build.provenance.definition in ("updates@1", "snapshots@1")


def dated_stream(part: Part, stretches: Iterable[Messages]) -> Iterator[Messages]:
    """The stream with each such snapshot where the reader puts it today."""
    untimed, late, is_empty = UntimedSnapshots(), LateSnapshots(Rule.BINANCE_SPOT), True
    for stretch in stretches:
        messages = stretch.messages
        # With no receive times, nothing but the latency lies between a diff's two stamps, as for a snapshot.
        delays = messages["available_at"] - messages["ts"]
        is_early = messages["is_snapshot"] & (messages["ts"] % MILLISECOND == 0)
        is_early &= delays == np.median(delays)
        yield late.push(untimed.push(stretch, is_early))
        is_empty = False
    if not is_empty:
        yield late.rest()
    _warn(part, len(untimed.waiting.messages))


def delays_of_books(part: Part, ts: np.ndarray) -> np.ndarray:
    """For partial depth, the time from each stamp to the file's next known one, or -1 where there is none."""
    timed = [each.last_at for each in part.source.pieces if each.kind in (UPDATES, TRADES)]
    if not timed or (ts % MILLISECOND).any():
        return np.zeros_like(ts)
    latency = part.source.timing.latency if part.source.timing else 0
    known = np.unique(np.append(ts, max(timed) - latency))
    following = np.append(known, -1)[np.searchsorted(known, ts, "right")]
    _warn(part, int((following < 0).sum()))
    return np.where(following < 0, -1, following - ts)


def _warn(part: Part, count: int) -> None:
    if count:
        logging.getLogger(__name__).warning(
            "%s: %d books of %s are left out, as they have no time and no later line gives one.",
            *(part.source.path, count, part.piece.day),
        )
