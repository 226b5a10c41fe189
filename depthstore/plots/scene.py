"""What a picture shows, read by the same rules as any other read. Its size does not grow with the span."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from depthstore.book.query import book_source, books_at
from depthstore.errors import DepthstoreError
from depthstore.feature_store.events.releases import timed_releases
from depthstore.lake import Day, Lake
from depthstore.market.feeds import Feeds
from depthstore.market.lookup import micros
from depthstore.market.schemas import TRADES, level_columns
from depthstore.market.soundness import positive, without_unproven
from depthstore.market.stored_stream import snapshot_reach
from depthstore.market.timeline import NEVER, NO_SPANS, in_gap, merged
from depthstore.market.verdicts import Verdicts
from depthstore.times import DAY, SECOND, day_of, from_micros, midnight

_TRADE_SLOTS = 160


class Subject(NamedTuple):
    """Whose books are drawn, to how many levels a side, and how old one may be."""

    lake: Lake
    venue: str
    symbol: str
    depth: int
    max_age: int | None = None

    def __str__(self) -> str:
        return f"{self.venue} {self.symbol}"

    @property
    def days(self) -> Sequence[Day]:
        return book_source(self.lake, self.venue, self.symbol).days


class DrawnBooks(NamedTuple):
    """Books by [time, level, side], with bids first. Prices and sizes are NaN where there is no level."""

    price: np.ndarray
    size: np.ndarray
    unproven: np.ndarray
    found: np.ndarray
    """Whether each time has a book."""

    @property
    def mid(self) -> np.ndarray:
        return np.asarray(self.price[:, 0].mean(axis=1))


@dataclass(frozen=True)
class Scene:
    """Times are microseconds. Column k runs from `edges[k]` to `edges[k + 1]`, and shows the book at `times[k]`."""

    edges: np.ndarray
    times: np.ndarray
    books: DrawnBooks
    gaps: np.ndarray
    held_back: np.ndarray
    """Both have a start and an end in each row."""
    trades: pl.DataFrame
    """Each `side`'s `volume` in equal slots of time, at its volume-weighted `time` and `price`."""
    releases: pl.DataFrame


def read_scene(subject: Subject, start: int, end: int, columns: int, trades: bool = True) -> Scene:
    lake = subject.lake
    edges = start + np.unique(np.linspace(0, end - start, columns + 1).astype(np.int64))
    times = (edges[:-1] + edges[1:]) // 2
    # A gap is on record for the day on which it was detected, which can be the next.
    near = [
        day
        for day in Verdicts.of(lake).days()
        if day[:2] == (subject.venue, subject.symbol) and start - DAY < midnight(day.date) < end + DAY
    ]
    gaps = _within([Feeds.of(lake).faults("books", day) for day in near], start, end)
    held = [day for day in near if is_held_back(lake, day)]
    held_back = _within([midnight(day.date) + np.array([[0, DAY]]) for day in held], start, end)
    served = [day for day in near if trades and day not in held and midnight(day.date) < end]
    return Scene(
        edges,
        times,
        read_books(subject, times),
        gaps,
        held_back,
        _read_trades(lake, served, start, end, gaps),
        timed_releases(lake).filter(
            pl.col("release_at").is_between(from_micros(start), from_micros(end), "left")
        ),
    )


def extent(lake: Lake, days: Sequence[Day], start: int = 0, end: int = NEVER) -> tuple[int, int]:
    """The part of a span that runs from the first book of these days in it to just after the last."""
    files = lake.files("books")
    inside = [files[day] for day in days if files[day].rows and start - DAY < midnight(day.date) < end]
    outer = (
        lake.parquet(stored).read(["available_at"])["available_at"] for stored in inside[:1] + inside[-1:]
    )
    times = np.concatenate([np.empty(0, np.int64), *map(micros, outer)])
    times = times[(start <= times) & (times < end)]
    if not len(times) and end == NEVER:
        raise DepthstoreError(f"{' '.join(days[0][:2])} never has a whole book. The table `gaps` says why.")
    return (
        (
            int(times.min()),
            min(int(times.max()) // SECOND * SECOND + SECOND, end),
        )
        if len(times)
        else (start, end)
    )


def is_held_back(lake: Lake, day: Day) -> bool:
    """For any check. `store.book` asks only of those on books, but a picture has trades and features too."""
    verdicts = Verdicts.of(lake)
    return verdicts.is_held_back(day) and not verdicts.is_accepted(day)


def read_books(subject: Subject, times: np.ndarray) -> DrawnBooks:
    lake, venue, symbol, depth, max_age = subject
    asked = {day_of(number * DAY) for number in np.unique(times // DAY)}
    days = [day for day in subject.days if day.date in asked]
    held = np.isin(times // DAY, [midnight(day.date) // DAY for day in days if is_held_back(lake, day)])
    rows = books_at(lake, venue, symbol, times, depth, max_age)
    levels = rows.select(level_columns(depth)).to_numpy(writable=True).reshape(len(times), depth, 2, 2)
    levels[held] = np.nan
    # Only a day that began from a partial snapshot is open-ended, and such a day is always replayed.
    open_ended = np.isin(
        times // DAY, [midnight(day.date) // DAY for day in days if snapshot_reach(lake, day)]
    )
    marks = rows.select("^.*_levels$", "^bid_size_.*$", replayed=open_ended).fill_null(0)
    unproven = np.isnan(without_unproven(marks, True).select("^bid_size_.*$").to_numpy())
    price, size = levels[..., 0], levels[..., 1]
    return DrawnBooks(price, size, unproven[..., None] & ~np.isnan(price), ~np.isnan(price[:, 0]).all(axis=1))


def _within(spans: Sequence[np.ndarray], start: int, end: int) -> np.ndarray:
    clipped = merged(np.concatenate([NO_SPANS, *spans])).clip(start, end)
    return np.asarray(clipped[clipped[:, 0] < clipped[:, 1]])


def _read_trades(lake: Lake, days: Sequence[Day], start: int, end: int, gaps: np.ndarray) -> pl.DataFrame:
    names, size = ["available_at", "side", "price", "size"], pl.col("size")
    since = pl.col("available_at").to_physical() - start
    slot = (since * _TRADE_SLOTS // (end - start)).alias("slot")

    def summed(batch: pa.Table | pa.RecordBatch) -> pl.DataFrame:
        at = micros(batch["available_at"])
        shown = pl.Series((start <= at) & (at < end) & ~in_gap(gaps, at, at))
        rows = pl.DataFrame(batch).filter(shown, positive(size), positive(pl.col("price")))
        return rows.group_by("side", slot).agg(
            time=(since * size).sum(), price=(pl.col("price") * size).sum(), volume=size.sum()
        )

    files = (lake.parquet(stored) for stored in map(lake.files(TRADES.name).get, days) if stored)
    parts = [summed(batch) for file in files for batch in file.iter_batches(columns=names)]
    sums = (
        pl.concat([summed(TRADES.schema.empty_table().select(names)), *parts]).group_by("side", "slot").sum()
    )
    time, price = (pl.col(name) / pl.col("volume") for name in ("time", "price"))
    return sums.sort("slot", "side").select("side", time.cast(pl.Int64) + start, price, "volume")
