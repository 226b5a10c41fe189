"""Which rows each part gives to a day of trades or snapshots, where the parts overlap."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from depthstore.ingest.days.choice import Part
from depthstore.times import SECOND

_SHARE_REPEATED = 0.1


class Stamps(NamedTuple):
    """A part's rows, in the order of its spool."""

    available_at: np.ndarray
    ts: np.ndarray
    identity: np.ndarray
    """A hash of the row's id or, where it has none, of its values."""
    has_id: np.ndarray
    """True where the row is matched to its repeats by id, and so need not be judged by time."""
    merged_with: frozenset[str]
    """For rows that come from the lake, the sources that they were merged with already."""


def overlap(parts: Sequence[Part]) -> bool:
    return any(part.fills or part.replaced for part in parts) or any(
        later.piece.first_at <= earlier.piece.last_at
        for earlier, later in zip(parts, parts[1:], strict=False)  # noqa: RUF007
    )


def kept_rows(parts: Sequence[Part], stamps: Sequence[Stamps]) -> list[np.ndarray]:
    """A mask for each part. The later file takes over at its first row, and the others fill what it lacks."""
    kept: dict[int, np.ndarray] = {}
    for i in by_priority(parts):
        own = stamps[i]
        keep = outside_replaced(parts[i], own.available_at, own.identity, _rows(stamps, kept, "identity"))
        if not own.has_id.all():
            rivals = {k: mask for k, mask in kept.items() if not _replaced_by(parts[i], parts[k])}
            # Rows that were merged with a rival's before are known to be no repeats on another clock.
            unmet = {
                k: mask for k, mask in rivals.items() if parts[k].source.source_id not in own.merged_with
            }
            keep &= own.has_id | ~(_repeated(own, stamps, rivals) | _taken(own, stamps, unmet))
        kept[i] = keep
    return [kept[i] for i in range(len(parts))]


def by_priority(parts: Sequence[Part]) -> list[int]:
    """The chain from its end, then the files inside it, then replaced bytes from the newest."""

    def key(i: int) -> tuple[bool, int, int]:
        part = parts[i]
        return part.fills, bool(part.replaced), -part.source.registered_at if part.replaced else -i

    return sorted(range(len(parts)), key=key)


def outside_replaced(part: Part, times: np.ndarray, identity: np.ndarray, newer: np.ndarray) -> np.ndarray:
    """A file can be cut between two rows of one time, so at the edge of a span only the repeats go."""
    keep = np.ones(len(times), np.bool_)
    for start, end in part.replaced:
        inside = (start <= times) & (times <= end)
        edge = np.isin(times, list(part.cuts & {start, end}))
        edge[edge] = ~np.isin(identity[edge], newer)
        keep &= ~inside | edge
    return keep


def _replaced_by(part: Part, other: Part) -> bool:
    return (other.piece.first_at, other.piece.last_at) in part.replaced


def _rows(stamps: Sequence[Stamps], masks: dict[int, np.ndarray], column: str) -> np.ndarray:
    chosen = [getattr(stamps[i], column)[mask] for i, mask in masks.items()]
    return np.concatenate(chosen) if chosen else np.empty(0, np.int64)


def _within(own: Stamps, stamps: Sequence[Stamps], rivals: dict[int, np.ndarray], margin: int) -> np.ndarray:
    """The rows that lie at least `margin` inside the span of a rival."""
    within = np.zeros(len(own.ts), np.bool_)
    for times in (stamps[i].available_at[mask] for i, mask in rivals.items() if mask.any()):
        within |= (times.min() + margin <= own.available_at) & (own.available_at <= times.max() - margin)
    return within


def _repeated(own: Stamps, stamps: Sequence[Stamps], rivals: dict[int, np.ndarray]) -> np.ndarray:
    repeated = _within(own, stamps, rivals, 0)
    if repeated.any():
        repeated[repeated] = np.isin(own.identity[repeated], _rows(stamps, rivals, "identity"))
    return repeated


def _taken(own: Stamps, stamps: Sequence[Stamps], rivals: dict[int, np.ndarray]) -> np.ndarray:
    """The rows inside a rival's span that are in no hole of it. A file can be cut between two rows of one time."""
    inside = _within(own, stamps, rivals, 1)
    if not inside.any():
        return inside
    taken = np.unique(_rows(stamps, rivals, "ts"))
    after = np.searchsorted(taken, own.ts)
    distance = np.minimum(
        abs(own.ts - taken[(after - 1).clip(0)]), abs(taken[after.clip(max=len(taken) - 1)] - own.ts)
    )
    near = inside & (distance <= max(SECOND, np.median(np.diff(taken)) if len(taken) > 1 else 0))
    # Two recorders with clocks of their own repeat hardly a row exactly. Only rows well clear of the rivals' are new.
    interleaved = ((own.ts.min() < taken) & (taken < own.ts.max())).any()
    few_repeats = np.count_nonzero(_repeated(own, stamps, rivals)) < _SHARE_REPEATED * np.count_nonzero(near)
    return np.asarray(near if interleaved and few_repeats else inside & (distance == 0))
