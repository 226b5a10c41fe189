"""Reading a study's rows from the feature store."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from depthstore.feature_store.read.features import FeatureReader
from depthstore.feature_store.store import books_at
from depthstore.feature_store.training.assemble import training_set
from depthstore.feature_store.training.labels import AVAILABLE_AT
from depthstore.features.arrays import micros, rows_at
from depthstore.lake import Day
from depthstore.market.soundness import without_unproven
from depthstore.market.stored_stream import snapshot_reach
from depthstore.models.direction.inputs import BookGrid, input_reach
from depthstore.models.direction.labels import Outcome, outcome_labels
from depthstore.models.direction.plan import dates
from depthstore.models.direction.sampling import (
    STEP,
    Reach,
    covering_times,
    sample_days,
    steps_in,
    usable_spans,
)
from depthstore.models.direction.settings import FEATURE_DEPTH, DirectionSettings
from depthstore.models.direction.tables import STATE
from depthstore.times import DAY, MILLISECOND, MINUTE, day_of

FEWEST_STEPS = MINUTE // STEP
SLOWEST_FEED = 250 * MILLISECOND
_FEATURES = [f"{STATE}:{name}" for name in ("mid", "imbalance_1", "imbalance_5")]
_LEVELS_A_READ = 2_000_000


class Dataset(NamedTuple):
    """The rows that all arms share, in time order."""

    grid: BookGrid
    times: np.ndarray
    known_at: np.ndarray
    """When each row's last label became known, or the last book that a centred smoother reads."""
    outcomes: dict[int, Outcome]
    """By horizon in milliseconds."""
    reach: Reach


def read_dataset(
    reader: FeatureReader,
    earlier: Sequence[Day],
    days: Sequence[Day],
    settings: DirectionSettings,
    notes: list[str],
) -> Dataset | None:
    """The rows of a month's `days`, after those of the `earlier` month's. Skipped days are explained in `notes`."""
    labels = {each: outcome_labels(each, settings.entry_latency_ms) for each in settings.horizons_ms}
    wanted = [label for each in labels.values() for label in each]
    inputs = input_reach(settings.histories[-1], centred=True)
    reach = Reach(inputs.back, max(inputs.ahead, *(label.reach for label in wanted)))
    before, spans = _usable_days(reader, earlier, reach, []), _usable_days(reader, days, reach, notes)
    if not spans:
        notes.append("Too little data: no day has a minute of unbroken books from a 100 ms feed.")
        return None
    times = np.concatenate([sample_days(each, settings.rows_a_month) for each in (before, spans) if each])
    instrument, depth = days[0][:2], max(design.depth for design in settings.cells())
    grid = read_grid(reader, *instrument, covering_times(times, inputs), depth)
    times = times[grid.has_books(np.searchsorted(grid.times, times), inputs)]
    # Naming the features has the store check that they may go with a label from the last book.
    rows = training_set(reader, _FEATURES, wanted, requests=_requests(*instrument, times)).frame
    outcomes = {
        horizon: Outcome(*(rows[label.column].to_numpy() for label in each))
        for horizon, each in labels.items()
    }
    times = micros(rows, "ts")
    return Dataset(grid, times, np.maximum(micros(rows, AVAILABLE_AT), times + reach.ahead), outcomes, reach)


def read_grid(reader: FeatureReader, venue: str, symbol: str, times: np.ndarray, depth: int) -> BookGrid:
    """The levels come from the store's books: a view has only those that `books` holds, and would copy them all."""
    depth, columns, parts = max(depth, FEATURE_DEPTH), reader.resolve(_FEATURES), []
    days = (Day(venue, symbol, day_of(each * DAY)) for each in np.unique(times // DAY))
    is_open_ended = any(snapshot_reach(reader.lake, day) for day in days)
    for each in np.array_split(times, 1 + len(times) * depth // _LEVELS_A_READ):
        state = reader.features(_requests(venue, symbol, each), columns)
        # Taking every book for a replayed one can only withhold more levels.
        books = books_at(reader, venue, symbol, each, depth).with_columns(replayed=True)
        books = without_unproven(books, is_open_ended)
        parts.append(BookGrid.of(each, books.hstack(state), depth))
    return BookGrid.join(parts)


def _requests(venue: str, symbol: str, times: np.ndarray) -> pl.DataFrame:
    return rows_at(times, {}, "ts").with_columns(venue=pl.lit(venue), symbol=pl.lit(symbol))


def _usable_days(
    reader: FeatureReader, days: Sequence[Day], reach: Reach, notes: list[str]
) -> list[np.ndarray]:
    spans, slow, short = [], [], []
    for day in days:
        found = usable_spans(reader.plan.feeds.timeline("books", [day], ahead=False).spans, reach)
        if _is_slow(reader, day):
            slow.append(day)
        elif steps_in(found) < FEWEST_STEPS:
            short.append(day)
        else:
            spans.append(found)
    if slow:
        notes.append(f"Left out, as books come too seldom for a 100 ms clock: {dates(slow)}.")
    if short:
        notes.append(f"Left out, with under a minute of unbroken books: {dates(short)}.")
    return spans


def _is_slow(reader: FeatureReader, day: Day) -> bool:
    """Goes by the short intervals, so that a quiet market on a fast feed passes."""
    stored = reader.plan.served(reader.versions.servable(STATE), day)
    assert stored is not None
    intervals = np.diff(micros(pl.DataFrame(reader.lake.parquet(stored).read(["available_at"]))))
    intervals = intervals[intervals > 0]
    return not len(intervals) or bool(np.quantile(intervals, 0.1) > SLOWEST_FEED)
