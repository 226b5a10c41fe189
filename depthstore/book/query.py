"""The book at any instant, to any depth: from `books` where that is deep enough, else from a checkpoint."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from functools import partial

import numpy as np
import polars as pl

from depthstore.book.messages import Rule, spans
from depthstore.errors import DepthstoreError
from depthstore.lake import Day, Lake, Stored
from depthstore.market.companions import companion
from depthstore.market.feeds import Feeds
from depthstore.market.lookup import Lookup, RowSource
from depthstore.market.schemas import DEEP_LEVELS, LEVEL_FIELDS, books_table, level_columns
from depthstore.market.soundness import is_book
from depthstore.market.stored_stream import StoredStream
from depthstore.market.timeline import SHORTEST_MAX_AGE
from depthstore.market.verdicts import Verdicts
from depthstore.times import DAY, day_of, duration, instant, to_micros

MOST_CELLS = 500_000_000
"""Times by levels by four in one call, which is 4 GB."""
_ABOUT = ["ts", "available_at", "sequence", "update_id", "bid_levels", "ask_levels", "proven_levels"]
Time = datetime | str


def read_book(
    lake: Lake,
    venue: str,
    symbol: str,
    at: Time | Iterable[Time] | None = None,
    *,
    depth: int | None = None,
    start: Time | None = None,
    end: Time | None = None,
    every: timedelta | str | None = None,
    wide: bool = False,
    max_age: timedelta | str | None = None,
) -> pl.DataFrame:
    """The book as it was known at a time, at several, or on the grid `[start, end)` with step `every`.

    A row is one level of both sides, and a time with no trustworthy book has no row. With `wide`, a row is
    one time, in the columns of `books`, and null where there is no book. `depth` None means every level.
    """
    if depth is not None and depth < 1:
        raise DepthstoreError(f"depth must be 1 or more; got {depth}.")
    times = _times(at, start, end, every)
    age = None if max_age is None else duration(max_age, "max_age")
    about, index, top = _find(lake, venue, symbol, times, depth, age, trim=not wide)
    requested = pl.Series("requested_at", times).cast(pl.Datetime("us", "UTC"))
    if wide:
        return _wide(about, index, top).insert_column(0, requested)
    deepest = np.maximum(about["bid_levels"].to_numpy(), about["ask_levels"].to_numpy())
    levels = np.append(np.minimum(deepest, len(top) // 4), 0)[index]
    asked = np.repeat(np.arange(len(times)), levels)
    level = np.arange(len(asked)) - np.repeat(np.cumsum(levels) - levels, levels)
    values = {name: top[4 * level + k, index[asked]] for k, name in enumerate(LEVEL_FIELDS)}
    rungs = pl.DataFrame({"level": level + 1, **values}, nan_to_null=True)
    return (
        pl.DataFrame(requested[asked])
        .hstack(rungs)
        .hstack(about[index[asked]].drop("bid_levels", "ask_levels"))
    )


def books_at(
    lake: Lake, venue: str, symbol: str, times: np.ndarray, depth: int, max_age: int | None = None
) -> pl.DataFrame:
    """One row for each of these microseconds, in the columns of `books`; all null where there is no book."""
    return _wide(*_find(lake, venue, symbol, times, depth, max_age, trim=False))


def _wide(about: pl.DataFrame, index: np.ndarray, top: np.ndarray) -> pl.DataFrame:
    levels = pl.DataFrame(dict(zip(level_columns(len(top) // 4), top, strict=True)), nan_to_null=True)
    return about.hstack(levels.get_columns()).select(pl.all().gather(pl.Series(index).replace(-1, None)))


def _times(
    at: Time | Iterable[Time] | None, start: Time | None, end: Time | None, every: timedelta | str | None
) -> np.ndarray:
    if at is not None and start is end is every is None:
        moments = [at] if isinstance(at, datetime | str) or not isinstance(at, Iterable) else at
        return np.array([to_micros(instant(moment, "at")) for moment in moments], np.int64)
    if at is not None or start is None or end is None or every is None:
        raise DepthstoreError("Give either `at`, or all of `start`, `end` and `every`.")
    first, last, step = (
        to_micros(instant(start, "start")),
        to_micros(instant(end, "end")),
        duration(every, "every"),
    )
    if step <= 0 or last <= first or (last - first) // step * 4 > MOST_CELLS:
        raise DepthstoreError(
            f"A grid needs `start` before `end`, and a positive `every` that gives at most {MOST_CELLS // 4:,} "
            f"times; got {start}, {end} and {every}."
        )
    return np.arange(first, last, step)


def _find(
    lake: Lake, venue: str, symbol: str, times: np.ndarray, depth: int | None, max_age: int | None, trim: bool
) -> tuple[pl.DataFrame, np.ndarray, np.ndarray]:
    """The books found, which of them answers each time (or -1), and their levels as `Replayed.top` has them."""
    shallow = depth is not None and depth <= lake.settings.depth
    columns = [*_ABOUT, *level_columns(depth or 0 if shallow else 0)]
    found = Lookup(lake).find(book_source(lake, venue, symbol, max_age), times, columns)
    rows = pl.DataFrame(found.rows)
    days, sequences = rows["available_at"].cast(pl.Int64).to_numpy() // DAY, rows["sequence"].to_numpy()
    each_day = [
        (Day(venue, symbol, day_of(number * DAY)), np.flatnonzero(days == number))
        for number in np.unique(days)
    ]
    verdicts, sound = Verdicts.of(lake), np.ones(rows.height + 1, np.bool_)
    for day, chosen in each_day:
        sound[chosen] = _is_sound(verdicts, day, sequences[chosen])
    deepest = max(rows["bid_levels"].to_numpy().max(initial=0), rows["ask_levels"].to_numpy().max(initial=0))
    width = int(deepest if depth is None else min(depth, deepest) if trim else depth)
    if 4 * width * len(times) > MOST_CELLS:
        raise DepthstoreError(
            f"{len(times):,} times at {width:,} levels is more than {MOST_CELLS:,} values. Ask for a shorter "
            "span, a longer step or less depth."
        )
    top = np.full((4 * width, rows.height), np.nan)
    if shallow:
        for k, name in enumerate(level_columns(width)):
            top[k] = rows[name].to_numpy()
    else:
        for day, chosen in each_day:
            deep = _replayed if companion(lake, "book_updates", day) else _vendor_levels
            for places, levels in deep(lake, day, sequences[chosen], width):
                top[:, chosen[places]] = levels
    return rows.select(_ABOUT), np.where(sound[found.index], found.index, -1), top


def book_source(lake: Lake, venue: str, symbol: str, max_age: int | None = None) -> RowSource:
    """An instrument's days of `books`, with the rules for reading them."""
    feeds, files = Feeds.of(lake), lake.files("books")
    if not (days := [day for day in files if day[:2] == (venue, symbol)]):
        known = ", ".join(" ".join(each) for each in sorted({day[:2] for day in files})[:20]) or "none"
        raise DepthstoreError(f"The lake has no books of {venue} {symbol}. It has: {known}.")
    return RowSource(
        days,
        files.get,
        books_table(lake.settings.depth).schema,
        SHORTEST_MAX_AGE if max_age is None else max_age,
        partial(feeds.max_ages, "books") if max_age is None else None,
        lambda day, later: feeds.faults("books", later),
    )


def _is_sound(verdicts: Verdicts, day: Day, sequences: np.ndarray) -> np.ndarray:
    """A vendor's snapshot is judged here too, as its day may be unchecked yet, or have too few faults to fail."""
    lake, depth = verdicts.lake, verdicts.lake.settings.depth
    if verdicts.is_accepted(day):
        return np.ones(len(sequences), np.bool_)
    sound = np.full(len(sequences), not verdicts.failed_book_checks(day))
    if sound.any() and not companion(lake, "book_updates", day):
        distinct, back = np.unique(sequences, return_inverse=True)
        for places, rows in _rows_at(lake, lake.files("books")[day], distinct, level_columns(depth)):
            sound[places] = is_book(rows.to_arrow(), depth)
        return np.asarray(sound[back])
    return sound


def _replayed(
    lake: Lake, day: Day, sequences: np.ndarray, depth: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Places in `sequences` with the levels of their books, a stretch at a time."""
    from depthstore.book.order_book import OrderBook
    from depthstore.book.stretches import CodedMessages, stored_stretch

    stream = StoredStream(lake, day)
    stretches = np.searchsorted(stream.first_sequences, sequences, "right") - 1
    for stretch in np.unique(stretches).tolist():
        places = np.flatnonzero(stretches == stretch)
        offsets, back = np.unique(sequences[places] - stream.first_sequences[stretch], return_inverse=True)
        new = stored_stretch(stream, stretch)[0].between(0, offsets[-1] + 1)
        wanted = np.zeros(len(new.messages), np.bool_)
        wanted[offsets] = True
        book = OrderBook(stream.checkpoint(stretch))
        top = book.replay(CodedMessages.of(new), Rule(stream.rule), depth, wanted).top
        if top.shape[1] != len(offsets):
            raise DepthstoreError(
                f"book_updates does not agree with books for {day}. Run `depthstore check`."
            )
        yield places, top[:, back]


def _vendor_levels(
    lake: Lake, day: Day, sequences: np.ndarray, depth: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The same for vendor snapshots, where a row's sequence is its place in `books` and in `deep_levels`."""
    stored = lake.settings.depth
    top = np.full((4 * max(depth, stored), len(sequences)), np.nan)
    for places, rows in _rows_at(lake, lake.files("books")[day], sequences, level_columns(stored)):
        top[: 4 * stored, places] = rows.to_numpy().T
    if depth > stored and (deep := companion(lake, DEEP_LEVELS.name, day)):
        for places, rows in _rows_at(lake, deep, sequences, list(LEVEL_FIELDS)):
            for k, name in enumerate(LEVEL_FIELDS):
                lists = rows[name].list.head(depth - stored)
                counts = lists.list.len().to_numpy().astype(np.int64)
                level = stored + spans(np.zeros_like(counts), counts)
                top[4 * level + k, np.repeat(places, counts)] = lists.to_arrow().flatten().to_numpy(False)
    yield np.arange(len(sequences)), top[: 4 * depth]


def _rows_at(
    lake: Lake, stored: Stored, positions: np.ndarray, columns: list[str]
) -> Iterator[tuple[np.ndarray, pl.DataFrame]]:
    file, start = lake.parquet(stored), 0
    for group in range(file.num_row_groups):
        end = start + file.metadata.row_group(group).num_rows
        places = np.flatnonzero((start <= positions) & (positions < end))
        if len(places):
            yield places, pl.DataFrame(file.read_row_group(group, columns).take(positions[places] - start))
        start = end
