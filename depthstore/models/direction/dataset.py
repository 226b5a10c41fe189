"""Reading an instrument-month's rows from the lake."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from depthstore.book.query import books_at
from depthstore.lake import Day, Lake
from depthstore.market.feeds import Feeds
from depthstore.models.direction.inputs import Grid, input_reach
from depthstore.models.direction.labels import Outcome, Touch
from depthstore.models.direction.plan import dates
from depthstore.models.direction.sampling import (
    PARTS,
    STEP,
    Books,
    Reach,
    covering_times,
    ordered_stamps,
    split_times,
    steps_in,
    usable_spans,
)
from depthstore.models.direction.settings import FEATURE_DEPTH, DirectionSettings
from depthstore.times import DAY, MILLISECOND, MINUTE, midnight

FEWEST_STEPS = MINUTE // STEP
_LEVELS_A_READ = 2_000_000


class Dataset(NamedTuple):
    """Rows in time order, so the training rows come first."""

    grid: Grid
    steps: np.ndarray
    """Each row's index in the grid."""
    parts: np.ndarray
    """Each row's index in `PARTS`."""
    outcomes: dict[int, Outcome]
    """By horizon in milliseconds."""
    reach: Reach

    @property
    def times(self) -> np.ndarray:
        return np.asarray(self.grid.times[self.steps])

    @property
    def training_rows(self) -> int:
        return int(np.count_nonzero(self.parts == 0))


def read_dataset(
    lake: Lake, days: Sequence[Day], settings: DirectionSettings, notes: list[str]
) -> Dataset | None:
    """Read the rows that all arms share. Skipped days are explained in `notes`."""
    latency = round(settings.entry_latency_ms * MILLISECOND)
    inputs = input_reach(settings.histories[-1], centred=True)
    reach = Reach(inputs.back, max(inputs.ahead, settings.horizons_ms[-1] * MILLISECOND + latency))
    spans = _usable_days(lake, days, reach, notes)
    if not spans:
        notes.append("Too little data: no day has a minute of unbroken books from a 100 ms feed.")
        return None
    split = split_times(list(spans.values()), settings.rows_a_month, reach.embargo)
    times = np.concatenate([split[part] for part in PARTS])
    parts = np.repeat(np.arange(len(PARTS)), [len(split[part]) for part in PARTS])
    depth = max(design.depth for design in settings.cells())
    grid = read_grid(lake, days[0].venue, days[0].symbol, covering_times(times, inputs), depth)
    steps = np.searchsorted(grid.times, times)
    kept = grid.has_books(steps, inputs)
    times, outcomes = times[kept], []
    for day in spans:
        touch, today = Touch(_read_books(lake, day)), times[times // DAY == midnight(day.date) // DAY]
        outcomes.append([touch.outcome(today, each * MILLISECOND, latency) for each in settings.horizons_ms])
    joined = (Outcome(*np.concatenate(each, axis=1)) for each in zip(*outcomes, strict=True))
    return Dataset(
        grid, steps[kept], parts[kept], dict(zip(settings.horizons_ms, joined, strict=True)), reach
    )


def read_grid(lake: Lake, venue: str, symbol: str, times: np.ndarray, depth: int) -> Grid:
    depth = max(depth, FEATURE_DEPTH)
    pieces = np.array_split(times, 1 + len(times) * depth // _LEVELS_A_READ)
    return Grid.join([Grid.of(each, books_at(lake, venue, symbol, each, depth), depth) for each in pieces])


def _usable_days(lake: Lake, days: Sequence[Day], reach: Reach, notes: list[str]) -> dict[Day, np.ndarray]:
    spans, slow, short = {}, [], []
    for day in days:
        books = _read_books(lake, day)
        if books.too_slow:
            slow.append(day)
        elif steps_in(found := usable_spans(books, reach)) < FEWEST_STEPS:
            short.append(day)
        else:
            spans[day] = found
    if slow:
        notes.append(f"Left out, as books come too seldom for a 100 ms clock: {dates(slow)}.")
    if short:
        notes.append(f"Left out, with under a minute of unbroken books: {dates(short)}.")
    return spans


def _read_books(lake: Lake, day: Day) -> Books:
    stamps = pl.col("ts", "available_at").cast(pl.Int64)
    columns = lake.scan("books", [day]).select(stamps, "bid_price_1", "ask_price_1").collect()
    ts, times, bid, ask = (column.to_numpy() for column in columns)
    unbroken = (
        Feeds.of(lake).timeline("books", [day], ahead=False).unbroken(np.append(times[:1], times[:-1]), times)
    )
    return Books(ordered_stamps(ts), times, ~unbroken, bid, ask)
