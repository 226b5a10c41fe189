"""One source's rows, split by instrument-day, between reading the file and writing the lake.

A file is read to its end before any of it is written, so a bad one changes nothing. Rows beyond `MEMORY_BYTES`
spill to an unlinked temporary file, which disappears even if the process is killed.
"""

from __future__ import annotations

import pickle
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from depthstore.book.messages import Rule
from depthstore.ingest.batches import Batch, Feed, Releases, Series, Snapshots, Trades, Updates
from depthstore.ingest.sources.registry import SNAPSHOTS, TRADES, UPDATES, Piece
from depthstore.lake import Day
from depthstore.times import DAY, MINUTE, day_of, from_micros

if TYPE_CHECKING:
    import polars as pl

MEMORY_BYTES = 128 << 20
MOST_STEP_BACK = 10 * MINUTE
_Key = tuple[str, Day, Feed]


class OutOfOrder(Exception):
    """An update stream's times go back too far. It cannot be sorted, because replay depends on its order."""


class Spool:
    def __init__(self, folder: Path, latency: int = 0) -> None:
        self.bytes = 0
        self.releases: Releases | None = None
        self.merged_with: frozenset[str] = frozenset()
        """For rows that come from the lake, the sources that they were merged with already."""
        self._folder, self._latency = folder, latency
        self._file: IO[bytes] | None = None
        self._pieces: dict[_Key, Piece] = {}
        self._parts: dict[_Key, list[Any]] = defaultdict(list)
        self._times: dict[_Key, list[Any]] = defaultdict(list)
        self._jumbled: set[_Key] = set()
        self._last: dict[tuple[str, str, Feed], tuple[int, int]] = {}

    @property
    def pieces(self) -> tuple[Piece, ...]:
        return tuple(
            sorted(self._pieces.values(), key=lambda piece: (piece.day, piece.kind, str(piece.feed)))
        )

    def add(self, batch: Batch) -> None:
        if isinstance(batch, Releases):
            self.releases = batch
        elif isinstance(batch, Updates):
            if len(batch.messages):
                self._add_updates(batch)
        elif batch.frame.height:
            self._add_rows(batch)

    def parts(self, piece: Piece) -> Iterator[Any]:
        """`CodedMessages` for updates, and frames for the rest, in file order."""
        return map(self._fetch, self._parts[_key(piece)])

    def times(self, piece: Piece) -> np.ndarray:
        """`available_at` of each row of a piece that is not of updates, in file order."""
        parts = self._times[_key(piece)]
        return np.concatenate([*map(self._fetch, parts)]) if parts else np.empty(0, np.int64)

    def rows(self, piece: Piece) -> int:
        """Fewer than the piece says, or none, where the lake kept only some."""
        found = self._pieces.get(_key(piece))
        return found.rows if found else 0

    def is_in_order(self, piece: Piece) -> bool:
        """Whether the piece's times never decrease."""
        return _key(piece) not in self._jumbled

    def close(self) -> None:
        self._parts.clear()
        self._times.clear()
        if self._file is not None:
            self._file.close()

    def _add_updates(self, batch: Updates) -> None:
        from depthstore.book.stretches import CodedMessages

        stream, whole = batch[:3], CodedMessages(*batch[3:])
        last_at, last_id = self._last.get(stream, (0, -1))
        times, ids = whole.messages["available_at"], whole.messages["update_id"]
        raised = np.maximum(np.maximum.accumulate(times + self._latency), last_at)
        if len(late := np.flatnonzero(raised - self._latency - times > MOST_STEP_BACK)):
            i = late[0]
            raise OutOfOrder(
                f"a book message of {from_micros(times[i]).isoformat()} comes after one of "
                f"{from_micros(raised[i] - self._latency).isoformat()}. If files were joined, ingest them one by "
                "one; if a time is garbled, delete its line."
            )
        times[:] = raised
        self._last[stream] = int(times[-1]), int(ids[-1])
        anchors = whole.messages["is_snapshot"]
        if batch.feed.rule in (Rule.BINANCE_SPOT, Rule.BINANCE_FUTURES):
            anchors = anchors & (np.diff(ids, prepend=last_id) >= 0)
        edges = [0, *(np.flatnonzero(np.diff(times // DAY)) + 1), len(times)]
        for start, stop in zip(edges, edges[1:], strict=False):  # noqa: RUF007
            part = whole if len(edges) == 2 else whole.at(slice(start, stop))
            first, depth = part.messages[0], batch.feed.depth
            if depth is None and batch.feed.rule == Rule.NO_IDS:
                depth = _widest_snapshot(part.messages)
            opening = int(first["update_id"]), bool(first["is_snapshot"]), bool(anchors[start:stop].any())
            key = self._count(UPDATES, batch, times[start:stop], depth, opening)
            size = sum(each.nbytes for each in (part.messages, *part.price, *part.size))
            self._parts[key].append(self._keep(part, size))

    def _add_rows(self, batch: Snapshots | Trades | Series) -> None:
        times = batch.frame["available_at"].to_numpy() + self._latency
        frame = batch.frame.with_columns(available_at=times)
        days = times // DAY
        if (np.diff(days) < 0).any():
            order = np.argsort(days, kind="stable")
            frame, times, days = frame[order], times[order], days[order]
        edges = [0, *(np.flatnonzero(np.diff(days)) + 1), len(times)]
        for start, stop in zip(edges, edges[1:], strict=False):  # noqa: RUF007
            part = frame.slice(start, stop - start)
            if isinstance(batch, Snapshots):
                key = self._count(SNAPSHOTS, batch, times[start:stop], batch.feed.depth or _deepest(part))
            else:
                kind = batch.name if isinstance(batch, Series) else TRADES
                key = self._count(kind, batch, times[start:stop], None)
            self._parts[key].append(self._keep(part, int(part.estimated_size())))
            self._times[key].append(self._keep(times[start:stop], 8 * part.height))

    def _count(
        self,
        kind: str,
        batch: Updates | Snapshots | Trades | Series,
        times: np.ndarray,
        depth: int | None,
        opening: tuple[int, bool, bool] = (-1, False, False),
    ) -> _Key:
        day = Day(batch.venue, batch.symbol, day_of(times[0]))
        new = Piece(kind, day, batch.feed, int(times.min()), int(times.max()), len(times), depth, *opening)
        key = _key(new)
        old = self._pieces.get(key, new._replace(rows=0))
        if (old.rows and new.first_at < old.last_at) or (times[1:] < times[:-1]).any():
            self._jumbled.add(key)
        self._pieces[key] = old._replace(
            first_at=min(old.first_at, new.first_at),
            last_at=max(old.last_at, new.last_at),
            rows=old.rows + new.rows,
            depth=None if depth is None else max(old.depth or 0, depth),
            anchored=old.anchored or new.anchored,
        )
        return key

    def _keep(self, part: Any, size: int) -> Any:
        """Return the part itself or, over the memory budget, spill it and return its offset in the file."""
        self.bytes += size
        if self.bytes <= MEMORY_BYTES:
            return part
        if self._file is None:
            self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        position = self._file.seek(0, 2)
        if hasattr(part, "to_arrow"):
            import polars as pl

            # Arrow pickles its buffers without copying; Polars would copy the frame first.
            part = part.to_arrow(compat_level=pl.CompatLevel.newest())
        pickle.dump(part, self._file, protocol=5)
        return position

    def _fetch(self, kept: Any) -> Any:
        if not isinstance(kept, int):
            return kept
        assert self._file is not None
        self._file.seek(kept)
        part = pickle.load(self._file)
        if isinstance(part, pa.Table):
            import polars as pl

            return pl.from_arrow(part, rechunk=False)
        return part


def _key(piece: Piece) -> _Key:
    return piece.kind, piece.day, piece.feed.identity


def _widest_snapshot(messages: np.ndarray) -> int:
    return int(np.maximum(messages["bids"], messages["asks"]).max(initial=0, where=messages["is_snapshot"]))


def level_counts(columns: list[str], side: str) -> pl.Expr:
    """How many levels a side has in each row of a `Snapshots` frame."""
    import polars as pl

    if f"{side}_price" in columns:
        return pl.col(f"{side}_price").list.len().fill_null(0).cast(pl.Int32)
    prices = [name for name in columns if name.startswith(f"{side}_price_")]
    return pl.sum_horizontal(pl.col(prices).is_not_null()).cast(pl.Int32)


def _deepest(frame: pl.DataFrame) -> int:
    deepest = frame.select(**{side: level_counts(frame.columns, side).max() for side in ("bid", "ask")})
    return int(max(deepest.row(0)))
