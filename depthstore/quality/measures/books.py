"""The measures of one day's books. Their levels are read a row group at a time, and leave only flags."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa

from depthstore.ingest.ahead import ahead
from depthstore.lake import Stored
from depthstore.market.lookup import Lookup, micros
from depthstore.market.schemas import LEVEL_FIELDS
from depthstore.market.soundness import comparable, crossed, disordered, level_arrays, malformed
from depthstore.market.thresholds import QualitySettings
from depthstore.quality.measures.figures import (
    FEW_BOOKS,
    Columns,
    clocks,
    joined,
    offenders,
    row_groups,
    share,
)
from depthstore.quality.outcomes import Row
from depthstore.quality.suites import LEVELS
from depthstore.times import DAY, HOUR, MINUTE, SECOND

_FACTS = ["bid_levels", "ask_levels", "proven_levels", "source_depth", "replayed", "after_gap"]
_LEVELS_AT_ONCE = 20


class BookMeasures:
    def __init__(self, lookup: Lookup, stored: Stored, limits: QualitySettings) -> None:
        self._lookup, self._stored, self._limits = lookup, stored, limits
        self.flags = joined(_flags(lookup, stored), stored.rows)
        self.times = self._column("available_at", micros)
        self._cadence = int(np.median(np.diff(self.times), overwrite_input=True)) if stored.rows > 1 else 0
        waits = np.diff(self.times)
        self.max_wait = max(1.5 * self._cadence, limits.max_gap_seconds * SECOND)
        # This decides checks that can hold a day back, so it does not use `max_gap_seconds`, which only warns.
        self.is_break = self.flags["after_gap"] | np.append(True, waits > max(1.5 * self._cadence, MINUTE))
        """Whether a book comes first, or after a gap or a silence."""
        after_gap = self.flags["after_gap"][1:]
        self._missed = np.append(
            waits[after_gap], waits[~after_gap & (waits > self.max_wait)] - self._cadence
        )

    def touch(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The best bid and ask of these books."""
        return self._column("bid_price_1", comparable)[rows], self._column("ask_price_1", comparable)[rows]

    def measures(self) -> Row:
        flags, times, crosses = self.flags, self.times, self.flags["crossed"]
        # A replayed book is malformed only by a price of zero or less, which a spread can have.
        faulty = flags["malformed"] & ~flags["replayed"]
        shares = self._level_shares(slice(None))
        # A source is not faulted for levels that it never carries.
        carried = max(LEVELS) if shares["source_depth"] is None else shares["source_depth"]
        return {
            **clocks(self._column("ts", micros), times),
            **offenders("level_order", flags["disordered"], times, share(flags["disordered"])),
            **offenders("positive_levels", faulty, times, share(faulty)),
            **offenders("crossed_books", crosses, times, int(crosses.sum())),
            **offenders("crossed_share", crosses, times, crosses.sum() / max(len(times), FEW_BOOKS)),
            **shares,
            **{f"levels_{k}": None for k in LEVELS if k > carried},
            **self._standstills(),
            "levels_proven": share(flags["proven"]),
            "coverage": self._covered() / DAY,
            "longest_gap": self._missed.max(initial=0) / SECOND,
        }

    def hours(self) -> list[Row]:
        edges = np.searchsorted(self.times, self.times[0] // DAY * DAY + HOUR * np.arange(25)).tolist()
        return [
            {"hour": hour, "books": end - start, **self._level_shares(slice(start, end))}
            for hour, (start, end) in enumerate(pairwise(edges))
            if start < end
        ]

    def _column(self, name: str, convert: Callable[[pa.Array], np.ndarray]) -> np.ndarray:
        groups = ({name: convert(each[name])} for each in row_groups(self._lookup, self._stored, [name]))
        return joined(groups, self._stored.rows)[name]

    def _level_shares(self, rows: slice) -> Row:
        levels, carried = self.flags["levels"][rows], self.flags["source_depth"][rows]
        known = carried >= 0
        return {
            "source_depth": int(carried.max()) if known.any() else None,
            **{f"levels_{k}": share(levels >= k) for k in LEVELS},
            "levels_full": share(self.flags["full"][rows], known),
        }

    def _covered(self) -> int:
        """The day, less known gaps and waits that are far longer than usual."""
        edges = int(self.times[0]) % DAY, DAY - int(self.times[-1]) % DAY
        before, after = (edge if edge > self.max_wait else 0 for edge in edges)
        return DAY - int(self._missed.sum()) - before - max(after - self._cadence, 0)

    def _standstills(self) -> Row:
        """Measure runs of consecutive books in which a non-empty side does not change at any level."""
        longest, long_runs = 0, []
        bound = self._limits.max_still_seconds * SECOND
        for side, other in (("bid", "ask"), ("ask", "bid")):
            still = self.flags[f"has_{side}"] & ~self.flags[f"{side}_moved"] & ~self.is_break
            # The book before each run, and its last.
            before, last = np.flatnonzero(np.diff(still, append=False)).reshape(-1, 2).T
            lengths = self.times[last]
            lengths -= self.times[before]
            longest = max(longest, int(lengths.max(initial=0)))
            long = lengths > bound
            # In a replayed book an unchanged side is what the feed sent. In snapshots the recorder has hung.
            long_runs += [
                (self.times[a], 0 if self.flags["replayed"][a] else self.flags[f"{other}_moved"][a:b].sum())
                for a, b in zip(before[long] + 1, last[long] + 1, strict=True)
            ]
        times, changes = np.array(sorted(long_runs), np.int64).reshape(-1, 2).T
        frozen = changes > self._limits.max_frozen_changes
        return {
            **offenders("still_side", np.ones(len(times), np.bool_), times, longest / SECOND),
            **offenders("frozen_side", frozen, times, int(changes.max(initial=0))),
        }


def _flags(lookup: Lookup, stored: Stored) -> Iterator[Columns]:
    """What the measures need of each row group. This is the only pass over the levels."""
    depth = lookup.lake.settings.depth
    # Blocks overlap by a level, so that each level is compared with the next.
    blocks = [
        range(first, min(first + _LEVELS_AT_ONCE, depth) + 1) for first in range(1, depth, _LEVELS_AT_ONCE)
    ]
    last_book: dict[tuple[range, str], np.ndarray] = {}
    groups = range(lookup.file(stored).num_row_groups)
    wanted = [_FACTS, *([f"{name}_{k}" for k in block for name in LEVEL_FIELDS] for block in blocks)]
    reads = (lookup.read(stored, group, names) for group in groups for names in wanted)
    batches = ahead(reads) if len(groups) > 1 else reads
    for facts in batches:
        flags = _flags_of_facts(facts, depth)
        for block in blocks:
            levels = level_arrays(next(batches), block)
            flags["disordered"] |= disordered(levels)
            flags["malformed"] |= malformed(levels)
            if block[0] == 1:
                flags["crossed"] = crossed(levels)
            for name, values in levels.items():
                bits, moved = values.view(np.int64), flags[f"{name[:3]}_moved"]
                moved[1:] |= (bits[:, 1:] != bits[:, :-1]).any(axis=0)
                moved[0] |= not np.array_equal(bits[:, 0], last_book.get((block, name), ()))
                last_book[block, name] = bits[:, -1].copy()
        yield flags


def _flags_of_facts(facts: pa.RecordBatch, depth: int) -> Columns:
    bids, asks, proven = (facts[name].to_numpy() for name in _FACTS[:3])
    levels, carried = np.minimum(bids, asks), facts["source_depth"].fill_null(-1).to_numpy()
    return {
        **{
            name: np.zeros(len(levels), np.bool_)
            for name in ("disordered", "malformed", "bid_moved", "ask_moved")
        },
        **{name: np.asarray(facts[name]) for name in ("replayed", "after_gap")},
        "levels": levels.clip(max=max(LEVELS)).astype(np.int8),
        "full": (carried >= 0) & (levels >= carried),
        "has_bid": bids > 0,
        "has_ask": asks > 0,
        "proven": proven >= np.minimum(levels, depth),
        "source_depth": carried,
    }
