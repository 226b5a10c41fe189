"""The measures of one day's trades, alone and against its books."""

import numpy as np
import polars as pl
import pyarrow as pa

from depthstore.lake import Stored
from depthstore.market.lookup import Lookup, micros
from depthstore.market.soundness import comparable, positive
from depthstore.market.thresholds import QualitySettings
from depthstore.quality.measures.books import BookMeasures
from depthstore.quality.measures.figures import (
    FEW_BOOKS,
    Columns,
    clocks,
    joined,
    offenders,
    row_groups,
    share,
    starts_of_runs,
)
from depthstore.quality.outcomes import Row
from depthstore.quality.suites import DUST, FINEST_LOT
from depthstore.times import DAY

_FEW_QUOTES = 30
"""Wrong sides are a share of at least this many quotes, so that chance cannot hold back a thin day."""
_CONFIRMED = 0.1
"""With at most this share of wrong sides, the book confirms a day's sides."""
_READ = ["ts", "available_at", "trade_id", "side", "price", "size"]


class TradeMeasures:
    def __init__(self, lookup: Lookup, stored: Stored, limits: QualitySettings) -> None:
        self._limits = limits
        self._columns = joined(map(_columns, row_groups(lookup, stored, _READ)), stored.rows)
        self._times, self._price, self._side = (
            self._columns[name] for name in ("available_at", "price", "side")
        )

    def measures(self, books: BookMeasures | None) -> Row:
        times, ts, size, side = self._times, self._columns["ts"], self._columns["size"], self._side
        sized = ~np.isnan(size)
        rank = int((np.count_nonzero(sized) - 1) * 0.99 + 0.5)
        large = np.partition(size, rank)[rank]
        faulty = ~(positive(self._price) & positive(size))
        tiny, dust = ((size > 0) & (size < bound) for bound in (FINEST_LOT, DUST * large))
        found = (self._far_trades(books) | self._wrong_sides(books)) if books else {}
        is_one_sided = (side > 0).any() != (side < 0).any() and not found.get("confirmed")
        return found | {
            **clocks(ts.copy(), times),
            **offenders("positive_trades", faulty, times, share(faulty)),
            **offenders("tiny_sizes", tiny, times, share(tiny, sized)),
            **offenders("dust_sizes", dust, times, share(dust, sized)),
            # An order that sweeps the book counts once.
            "one_sided_trades": np.count_nonzero(side[starts_of_runs(ts)]) if is_one_sided else 0,
            "identical_trades": self._identical(),
            "coverage": (times[-1] - times[0]) / DAY,
        }

    def early_stamps(self, books: BookMeasures) -> float | None:
        """Resampled books are often stamped with the start of their bucket, though they were seen at its end.

        An honest snapshot lies nearer to the first trade after its stamp than to the last before the next snapshot.
        """
        if not len(snapshots := np.flatnonzero(~books.flags["replayed"])):
            return None
        first = np.searchsorted(self._times, books.times[snapshots])
        last = np.append(first[1:], len(self._times)) - 1
        traded = first <= last
        bid, ask = books.touch(snapshots[traded])
        to_first, to_last = (np.abs(self._price[each[traded]] - (bid + ask) / 2) for each in (first, last))
        tells = np.abs(to_first - to_last) > ask - bid
        return np.sum(to_first[tells] > to_last[tells]) / max(tells.sum(), FEW_BOOKS) if tells.any() else None

    def _identical(self) -> float | None:
        if not (unnamed := self._columns["unnamed"]).any():
            return None
        # Only trades that share a time can be alike, and few do.
        ts = np.sort(self._columns["ts"][unnamed])
        if not len(shared := ts[1:][ts[1:] == ts[:-1]]):
            return 0
        rows = unnamed & np.isin(self._columns["ts"], shared)
        alike = pl.DataFrame({name: self._columns[name][rows] for name in ("ts", "side", "price", "size")})
        return (alike.height - alike.n_unique()) / len(unnamed)

    def _far_trades(self, books: BookMeasures) -> Row:
        book = np.searchsorted(books.times, self._times, "right") - 1
        bid, ask = books.touch(book)
        outside = np.fmax(1 - self._price / bid, self._price / ask - 1)
        known = (book >= 0) & (self._times - books.times[book] <= books.max_wait) & ~np.isnan(outside)
        far = known & (outside > self._limits.far_trade_bps / 10_000)
        return offenders("far_trades", far, self._times, share(far, known))

    def _wrong_sides(self, books: BookMeasures) -> Row:
        """A taker buys at the ask and sells at the bid.

        A trade counts only if the books before and after it agree on which that was, since either may be stale. The
        trades between two books share one vote.
        """
        after = np.searchsorted(books.times, self._times, "right")
        rows = np.flatnonzero(~np.append(books.is_break, True)[after] & (self._side != 0))
        bids, asks = books.touch(np.stack([after[rows] - 1, after[rows]]))
        at_ask, at_bid = self._price[rows] >= asks.max(axis=0), self._price[rows] <= bids.min(axis=0)
        counts = (bids < asks).all(axis=0) & (at_ask | at_bid)
        if not len(rows := rows[counts]):
            return {}
        firsts = starts_of_runs(after[rows])
        wrong = np.add.reduceat((self._side[rows] > 0) != at_ask[counts], firsts, dtype=np.int64)
        votes = wrong / np.diff(firsts, append=len(rows))
        observed = votes.sum() / max(len(votes), _FEW_QUOTES)
        return {
            **offenders("wrong_sides", votes > 0.5, self._times[rows[firsts]], observed),
            "confirmed": len(votes) >= _FEW_QUOTES and votes.mean() <= _CONFIRMED,
        }


def _columns(rows: pa.RecordBatch) -> Columns:
    """`side` is 1 for a buy, -1 for a sale and 0 where it is not known."""
    sides = rows["side"].dictionary_encode(null_encoding="encode")
    signs = np.array([{"buy": 1, "sell": -1}.get(each, 0) for each in sides.dictionary.to_pylist()], np.int8)
    return {
        **{name: micros(rows[name]) for name in ("ts", "available_at")},
        **{name: comparable(rows[name]) for name in ("price", "size")},
        "side": signs[sides.indices.to_numpy()],
        "unnamed": np.asarray(rows["trade_id"].is_null()),
    }
