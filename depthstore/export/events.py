"""A span of one instrument as the events that a backtester replays, with no book where the lake has none."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from depthstore.book.query import read_book
from depthstore.errors import DepthstoreError
from depthstore.lake import Day, Lake
from depthstore.market.companions import companion
from depthstore.market.feeds import Feeds
from depthstore.market.schemas import TRADES, books_table
from depthstore.market.stored_stream import StoredStream
from depthstore.market.timeline import NEVER, Timeline
from depthstore.market.verdicts import Verdicts
from depthstore.times import DAY, from_micros, midnight

CLEAR, SNAPSHOT, UPDATE = range(3)
"""The `kind` of a book event. A whole book is a CLEAR and then a SNAPSHOT for each level."""
_BOOKS_AT_ONCE = 2_000
_LOCAL = pl.max_horizontal(pl.coalesce("received_at", "available_at"), "ts")
"""A recorder whose clock is behind the exchange's would let a strategy see an event before it happened."""
_STAMPS = (
    pl.col("ts", "available_at").to_physical(),
    _LOCAL.to_physical().alias("local"),
    pl.col("sequence"),
)


@dataclass
class Events:
    """Times are microseconds: `ts` on the exchange and `local` at the recorder. Neither falls within a feed."""

    lake: Lake
    venue: str
    symbol: str
    start: int = 0
    end: int = NEVER

    @cached_property
    def days(self) -> list[Day]:
        """Those in the span that are not held back."""
        verdicts = Verdicts.of(self.lake)
        own = [day for day in verdicts.days() if day[:2] == (self.venue, self.symbol)]
        days = [day for day in own if self.start < midnight(day.date) + DAY and midnight(day.date) < self.end]
        verdicts.require_judged(days)
        if served := [day for day in days if not verdicts.is_held_back(day)]:
            return served
        known = ", ".join(sorted({" ".join(day[:2]) for day in verdicts.days()})[:20]) or "none"
        remedy = f"It has days from {own[0].date} to {own[-1].date}." if own else f"It has: {known}."
        raise DepthstoreError(
            f"The lake has no day of {self.venue} {self.symbol} in that span that is not held back. {remedy}"
        )

    def trades(self, day: Day) -> pl.DataFrame:
        """`ts`, `local`, `is_buy`, `price`, `size` and `trade_id`, in the order of `local`. Here `ts` may fall."""
        rows = self.lake.scan(TRADES, [day]).select(
            *_STAMPS, "price", "size", "trade_id", is_buy=pl.col("side") == "buy"
        )
        in_span = pl.col("available_at").is_between(self.start, self.end, "left")
        return rows.filter(in_span).sort("local", maintain_order=True).collect()

    def books(self, day: Day) -> Iterator[pl.DataFrame]:
        """Batches of `kind`, `ts`, `local`, `sequence`, `is_buy`, `price` and `size`. A day opens with a whole book."""
        reached = {"ts": 0, "local": 0}
        for rows in self._book_events(day):
            if rows.height:
                rows = rows.with_columns(
                    pl.col(name).cum_max().clip(least) for name, least in reached.items()
                )
                reached = {name: rows[name][-1] for name in reached}
                yield rows

    def breaks(self, day: Day) -> np.ndarray:
        """The times from which the book is not known, but for the end of the data."""
        ends = self._timeline.spans[:, 1]
        first = max(self.start, midnight(day.date))
        return np.asarray(
            ends[(first < ends) & (ends <= midnight(day.date) + DAY) & (ends < self._end_of_data)]
        )

    @cached_property
    def _timeline(self) -> Timeline:
        return Feeds.of(self.lake).timeline("books", self.days)

    @cached_property
    def _end_of_data(self) -> int:
        tables = (books_table(self.lake.settings.depth), TRADES)
        last = (self.lake.scan(each, self.days[-1:]).select(pl.col("available_at").max()) for each in tables)
        return min(self.end, pl.concat(last).max().cast(pl.Int64).collect().item() + 1)

    def _book_events(self, day: Day) -> Iterator[pl.DataFrame]:
        books = self.lake.scan(books_table(self.lake.settings.depth), [day]).select(*_STAMPS).collect()
        books = books.filter(pl.col("available_at") < self.end).unique(
            "available_at", keep="last", maintain_order=True
        )
        times = books["available_at"].to_numpy()
        # The span begins with the book that was in force at its start.
        is_wanted = np.append(times, NEVER)[1:] > self.start
        is_wanted &= self._timeline.unbroken(times, np.maximum(times, self.start) + 1)
        books = books.with_columns(stretch=self._timeline.stretch(times)).filter(is_wanted)
        ends = pl.Series(self.breaks(day))
        clears = pl.DataFrame({"available_at": ends, "ts": ends, "local": ends}).with_columns(
            kind=pl.lit(CLEAR)
        )
        if companion(self.lake, "book_updates", day):
            batches = self._stream(day, books.unique("stretch", keep="first", maintain_order=True))
        else:
            batches = map(self._whole_books, books.iter_slices(_BOOKS_AT_ONCE))
        for rows in filter(len, batches):
            due = pl.col("available_at") <= rows["available_at"][-1]
            yield _in_order(clears.filter(due), rows)
            clears = clears.filter(~due)
        yield _in_order(clears)

    def _stream(self, day: Day, openings: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """Each unbroken stretch as its first book, and then its messages."""
        stream, opened_at = StoredStream(self.lake, day), openings["available_at"].to_numpy()
        ends = np.append(self._timeline.spans[openings["stretch"].to_numpy(), 1].clip(max=self.end), -1)
        for number in range(len(stream)):
            table = pl.DataFrame(stream.messages(number))
            table = table if "received_at" in table.columns else table.with_columns(received_at=None)
            messages = table.select(*_STAMPS, "is_snapshot", "bids", "asks")
            times = messages["available_at"].to_numpy()
            is_kept = times < ends[np.searchsorted(opened_at, times) - 1]
            is_kept &= ~np.isin(times, opened_at)
            here = openings.filter(pl.col("sequence").is_between(*messages["sequence"][[0, -1]]))
            whole = [self._whole_books(each) for each in here.iter_slices(_BOOKS_AT_ONCE)]
            if is_kept.any():
                yield _in_order(*whole, *_changes(messages, *stream.levels(number), is_kept))
            elif whole:
                yield _in_order(*whole)

    def _whole_books(self, books: pl.DataFrame) -> pl.DataFrame:
        """A snapshot that is no book, such as a crossed one, only clears the last."""
        stamps = books.drop("stretch")
        levels = read_book(self.lake, self.venue, self.symbol, map(from_micros, books["available_at"]))
        sides = (
            levels.select("sequence", is_buy=side == "bid", price=f"{side}_price", size=f"{side}_size")
            .drop_nulls()
            .join(stamps, "sequence", maintain_order="left")
            .with_columns(kind=pl.lit(SNAPSHOT))
            for side in ("bid", "ask")
        )
        return _in_order(stamps.with_columns(kind=pl.lit(CLEAR)), *sides)


def _changes(
    messages: pl.DataFrame, price: np.ndarray, size: np.ndarray, is_kept: np.ndarray
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The clears and the levels of the kept messages."""
    counts = messages.select("bids", "asks").to_numpy()
    owner = np.repeat(np.arange(messages.height), counts.sum(axis=1))
    is_buy = np.repeat(np.tile([True, False], messages.height), counts.ravel())
    stamps = messages.drop("bids", "asks", "is_snapshot")
    kinds = np.where(messages["is_snapshot"], SNAPSHOT, UPDATE).astype(np.int32)
    levels = stamps[owner].with_columns(kind=kinds[owner], is_buy=is_buy, price=price, size=size)
    clears = stamps.filter(is_kept & (kinds == SNAPSHOT)).with_columns(kind=pl.lit(CLEAR))
    return clears, levels.filter(is_kept[owner])


def _in_order(*parts: pl.DataFrame) -> pl.DataFrame:
    """The parts' order decides among the events of one message."""
    blank = pl.DataFrame(schema={"sequence": pl.Int64, "is_buy": pl.Boolean, "price": float, "size": float})
    rows = pl.concat([blank, *parts], how="diagonal")
    return (
        rows.sort("available_at", "sequence", maintain_order=True)
        if sum(map(bool, map(len, parts))) > 1
        else rows
    )
