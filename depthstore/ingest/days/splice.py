"""Joining the parts of a day's update stream into one, with holes filled from the files that have them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from depthstore.book.messages import NO_ID
from depthstore.ingest.days.choice import Part
from depthstore.ingest.days.overlap import by_priority, outside_replaced
from depthstore.times import MINUTE, SECOND

_CLOCKS_DIFFER = MINUTE
"""Within this, ids say which of two recorders' messages came first. Beyond it, ids may have restarted."""
_SILENCE = 5 * SECOND
"""In a stream with no ids, this long a wait for a snapshot is a hole."""
_PLACE = np.dtype(
    [(name, np.int64) for name in ("part", "row", "available_at", "update_id", "previous_id")]
    + [("is_snapshot", np.bool_)]
)


class Run(NamedTuple):
    """Consecutive messages of one part."""

    part: int
    start: int
    stop: int


def splice(parts: Sequence[Part], messages: Sequence[np.ndarray]) -> list[Run]:
    """Where two files overlap, the later one takes over at its first message. The rest fill holes."""
    spare = [_places(i, each) for i, each in enumerate(messages)]
    chain = [i for i, part in enumerate(parts) if not (part.fills or part.replaced)]
    taken = [np.empty(0, _PLACE)]
    for i, later in zip(chain, [*chain[1:], None], strict=False):
        stop = len(spare[i]) if later is None else _takeover(spare[i], spare[later][0])
        taken.append(spare[i][:stop])
        spare[i] = spare[i][stop:]
    stream = np.concatenate(taken)
    for i in by_priority(parts):
        if parts[i].replaced:
            times, ids = spare[i]["available_at"], spare[i]["update_id"]
            outside = outside_replaced(parts[i], times, ids, stream["update_id"])
            spare[i] = spare[i][outside & ~_is_restated(spare[i], stream)]
        if len(spare[i]):
            stream = _filled(stream, spare[i], bool(parts[i].replaced)) if len(stream) else spare[i]
    for places in spare:
        snapshots = places[places["is_snapshot"] & (places["update_id"] != NO_ID)]
        stream = _with_snapshots(stream, snapshots) if len(snapshots) and len(stream) else stream
    return list(_runs(stream))


def _places(part: int, messages: np.ndarray) -> np.ndarray:
    places = np.empty(len(messages), _PLACE)
    places["part"], places["row"] = part, np.arange(len(messages))
    for name in ("available_at", "update_id", "previous_id", "is_snapshot"):
        places[name] = messages[name]
    return places


def _precedes(places: np.ndarray, other: np.void) -> np.ndarray:
    """By id. A snapshot follows the delta that has its id."""
    ids = places["update_id"]
    leads_to_it = (ids == other["update_id"]) & other["is_snapshot"] & ~places["is_snapshot"]
    return np.asarray((ids != NO_ID) & ((ids < other["update_id"]) | leads_to_it))


def _is_restated(places: np.ndarray, stream: np.ndarray) -> np.ndarray:
    """Whether the stream has each message under the same id, though a correction has moved its time a little."""
    restated = np.zeros(len(places), np.bool_)
    for is_snapshot in (False, True):
        own = stream[(stream["is_snapshot"] == is_snapshot) & (stream["update_id"] != NO_ID)]
        if len(own):
            own = own[np.argsort(own["update_id"], kind="stable")]
            same = own[np.searchsorted(own["update_id"], places["update_id"]).clip(max=len(own) - 1)]
            is_near = abs(same["available_at"] - places["available_at"]) < _CLOCKS_DIFFER
            restated |= (
                is_near & (same["update_id"] == places["update_id"]) & (places["is_snapshot"] == is_snapshot)
            )
    return restated


def _takeover(places: np.ndarray, first: np.void) -> int:
    times, at = places["available_at"], first["available_at"]
    overlap = np.flatnonzero((times >= at) & ~(_precedes(places, first) & (times < at + _CLOCKS_DIFFER)))
    return int(overlap[0]) if len(overlap) else len(places)


def _filled(stream: np.ndarray, spare: np.ndarray, same_recording: bool) -> np.ndarray:
    """`same_recording` says that `spare` is what new bytes left of the old, and so repeats none of them."""
    ids, times = stream["update_id"], stream["available_at"]
    if ids[0] == NO_ID:
        broken = stream["is_snapshot"][1:] & (np.diff(times) > _SILENCE)
    else:
        broken = stream["previous_id"][1:] != ids[:-1]
    if same_recording:
        broken |= np.diff(stream["part"]) != 0
    slots, spare_times = np.full(len(spare), -1), spare["available_at"]
    for slot in (0, *(np.flatnonzero(broken) + 1), len(stream)):
        before, after = stream[slot - 1] if slot else None, stream[slot] if slot < len(stream) else None
        start = 0 if before is None else np.searchsorted(spare_times, times[slot - 1] - _CLOCKS_DIFFER)
        stop = None if after is None else np.searchsorted(spare_times, times[slot] + _CLOCKS_DIFFER)
        own = slots[start:stop]
        own[(own < 0) & _between(spare[start:stop], before, after, same_recording)] = slot
    # A part is read forward only.
    given = np.flatnonzero(stream["part"] == spare[0]["part"]).max(initial=-1)
    slots[(slots <= given) | (slots < np.maximum.accumulate(slots))] = -1
    return np.insert(stream, slots[slots >= 0], spare[slots >= 0])


def _with_snapshots(stream: np.ndarray, snapshots: np.ndarray) -> np.ndarray:
    """After a break that no file can mend, another file's snapshot brings the book back."""
    ids, anchors = stream["update_id"], np.append(np.flatnonzero(stream["is_snapshot"]), len(stream))
    breaks = np.flatnonzero(np.append(True, stream["previous_id"][1:] > ids[:-1]) & ~stream["is_snapshot"])
    own = np.flatnonzero(stream["part"] == snapshots[0]["part"])
    chosen: dict[int, np.void] = {}
    for start, stop in zip(breaks, anchors[np.searchsorted(anchors, breaks)], strict=True):
        deltas = stream[start:stop]
        for snapshot in snapshots[
            (ids[start] <= snapshots["update_id"]) & (snapshots["update_id"] < ids[stop - 1])
        ]:
            slot = int(start + np.argmax(deltas["update_id"] > snapshot["update_id"]))
            is_near = abs(stream[slot]["available_at"] - snapshot["available_at"]) < _CLOCKS_DIFFER
            in_order = (np.sign(stream["row"][own] - snapshot["row"]) == np.where(own < slot, -1, 1)).all()
            if (
                is_near
                and in_order
                and all(slot > k and snapshot["row"] > each["row"] for k, each in chosen.items())
            ):
                chosen[slot] = snapshot
                break
    return np.insert(stream, list(chosen), np.array(list(chosen.values()), _PLACE)) if chosen else stream


def _between(
    places: np.ndarray, before: np.void | None, after: np.void | None, same_recording: bool
) -> np.ndarray:
    times, ids = places["available_at"], places["update_id"]
    by_time, by_id = np.ones(len(places), np.bool_), ids != NO_ID
    if before is not None:
        by_time &= times > before["available_at"]
        by_id &= (ids > before["update_id"]) | (times > before["available_at"] + _CLOCKS_DIFFER)
    if after is not None:
        by_time &= times < after["available_at"]
        by_id &= _precedes(places, after) | (times < after["available_at"] - _CLOCKS_DIFFER)
    restarted = before is not None and after is not None and after["update_id"] < before["update_id"]
    return np.asarray(by_id | (by_time & (same_recording | restarted | (ids == NO_ID))))


def _runs(stream: np.ndarray) -> Iterator[Run]:
    edges = np.flatnonzero((np.diff(stream["part"]) != 0) | (np.diff(stream["row"]) != 1)) + 1
    for run in np.split(stream, edges) if len(stream) else ():
        yield Run(int(run[0]["part"]), int(run[0]["row"]), int(run[-1]["row"]) + 1)
