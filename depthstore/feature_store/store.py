"""The public way to read a lake."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from depthstore import notebook
from depthstore.feature_store.read.features import FeatureReader, age_limit
from depthstore.feature_store.read.requests import as_frame, batches_of
from depthstore.feature_store.registry.reference import reference
from depthstore.feature_store.training import assemble, saved
from depthstore.feature_store.training.labels import Labels
from depthstore.feature_store.training.rows import Time, asked_rows
from depthstore.feature_store.training.training_set import TrainingSet
from depthstore.features.view import Duration
from depthstore.lake import Lake
from depthstore.market.coverage import by_day, by_instrument
from depthstore.market.schemas import is_synthetic
from depthstore.sampling import Sampler

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from depthstore.feature_store.event_study.study import EventStudy
    from depthstore.feature_store.live.session import Live

_STREAM_KEPT_BYTES = 128 << 20


class FeatureStore:
    """Each call sees the lake as it is then or, with `as_of`, as it stood at that time."""

    def __init__(
        self, lake: str | os.PathLike[str] | None = None, as_of: datetime | str | None = None
    ) -> None:
        opened = Lake(os.environ.get("DEPTHSTORE_LAKE", "lake") if lake is None else lake, as_of)
        self.address, self.as_of = opened.address, opened.as_of
        self._threads = threading.local()

    def __repr__(self) -> str:
        return f"FeatureStore({self.address!r}, as_of={self.as_of and self.as_of.isoformat()!r})"

    def _repr_html_(self) -> str:
        reader = self._reader()
        views = [each for each in reader.versions.all() if each.table_name not in reader.versions.unserved]
        facts = {
            "As of": self.as_of,
            "Features": ", ".join(str(each) for each in views if not each.is_label)
            or "none: run `depthstore build`",
            "Labels": ", ".join(str(each) for each in views if each.is_label),
            "Saved training sets": ", ".join(saved.names(reader.lake)),
        }
        instruments = notebook.table("Instruments", by_instrument(by_day(reader.lake)))
        return notebook.card(f"FeatureStore at {self.address}", is_synthetic(reader.lake), facts, instruments)

    def __reduce__(self) -> tuple[type, tuple[str, datetime | None]]:
        return type(self), (self.address, self.as_of)

    def get_features(
        self,
        requests: Any,
        features: Sequence[str],
        *,
        max_age: Duration | None = None,
        with_age: bool = False,
    ) -> pl.DataFrame:
        """The requests, each with the values that were available at its `ts`.

        requests: a Polars, pandas or Arrow table with `venue`, `symbol` and a `ts` that has a time zone.
        features: `view:feature`, or `view` for all of its features; `view@2` pins a version.
        max_age: replaces each view's own limit on how old a value may be.
        with_age: adds `<feature>__age`, the time since the value became available.
        """
        return _joined(self._reader(), as_frame(requests), features, max_age, with_age)

    def iter_features(
        self,
        requests: Any,
        features: Sequence[str],
        *,
        batch_rows: int = 500_000,
        max_age: Duration | None = None,
        with_age: bool = False,
    ) -> Iterator[pl.DataFrame]:
        """`get_features` in batches, for requests larger than memory. It is quickest on requests in time order.

        requests: also a lazy frame, the path of a Parquet file, an Arrow reader or any iterable of tables.
        """
        reader = FeatureReader(self._open(), _STREAM_KEPT_BYTES)
        for batch in batches_of(requests, batch_rows):
            yield _joined(reader, batch, features, max_age, with_age)

    def training_set(
        self,
        features: Sequence[str],
        labels: Labels,
        *,
        requests: Any = None,
        every: Duration | Sampler | None = None,
        start: Time | None = None,
        end: Time | None = None,
        instruments: Sequence[tuple[str, str]] | None = None,
        max_age: Duration | None = None,
        keep_unlabelled: bool = False,
        history: int | None = None,
    ) -> TrainingSet:
        """Features and labels at the given `requests`, or at the times that `every` gives.

        features: as in `get_features`, or the name of a column of the requests.
        labels: those of `depthstore.labels`, or of label views, as `view:label`.
        every: the step of a grid, or one of `depthstore.sampling`.
        start, end: the half-open span of those times; by default all that the lake has.
        instruments: their pairs of venue and symbol; by default all.
        keep_unlabelled: keep the rows that lack a label, which no model can be fitted to.
        history: makes each row of `X` a sequence of so many steps, which ends at the row's own.
        """
        return assemble.training_set(
            FeatureReader(self._open()),
            features,
            labels,
            requests=requests,
            every=every,
            start=start,
            end=end,
            instruments=instruments,
            max_age=max_age,
            keep_unlabelled=keep_unlabelled,
            history=history,
        )

    def iter_training_set(
        self,
        features: Sequence[str],
        labels: Labels,
        *,
        requests: Any = None,
        every: Duration | Sampler | None = None,
        start: Time | None = None,
        end: Time | None = None,
        instruments: Sequence[tuple[str, str]] | None = None,
        max_age: Duration | None = None,
        keep_unlabelled: bool = False,
        history: int | None = None,
        batch_rows: int = 500_000,
    ) -> Iterator[TrainingSet]:
        """`training_set` in batches, for a set larger than memory. Together they have its rows and its histories.

        requests: as in `iter_features`. With a `history`, they must be in time order.
        """
        reader = FeatureReader(self._open(), _STREAM_KEPT_BYTES)
        contents = assemble.Contents(features, labels, max_age, keep_unlabelled, history)
        rows = asked_rows(reader, requests, every, start, end, instruments)
        return assemble.in_batches(reader, contents, rows, batch_rows)

    def load_training_set(self, name: str) -> TrainingSet:
        """The rows that were saved under a name, whatever has been restated since."""
        return saved.load(self._open(), name)

    def saved_training_sets(self) -> list[str]:
        return saved.names(self._open())

    def delete_training_set(self, name: str) -> None:
        """Delete a saved set's rows and manifest."""
        saved.delete(self._open(), name)

    def event_study(
        self,
        events: Any,
        features: Sequence[str],
        *,
        window: tuple[Duration, Duration] = ("-30m", "30m"),
        every: Duration = "1m",
        country: str | Sequence[str] | None = None,
        importance: str | Sequence[str] | None = None,
        start: Time | None = None,
        end: Time | None = None,
        instruments: Sequence[tuple[str, str]] | None = None,
        controls: int | None = None,
        avoid: str | Sequence[str] | None = None,
        level: float = 0.95,
        max_age: Duration | None = None,
    ) -> EventStudy:
        """The mean of features around events, around the same times in nearby weeks, and the difference.

        events: the name of a calendar release, several names, None for all releases, or your own times.
        window, every: the offsets from each event at which features are read, both ends included.
        country, importance: keep only the releases that have one of these.
        start, end: keep only the events in this half-open span.
        controls: the most for each event; by default `controls` under [events].
        avoid: the importances of the releases that a control must be clear of; by default all.
        level: that of the intervals.
        """
        from depthstore.feature_store.event_study.study import event_study
        from depthstore.feature_store.event_study.windows import Choice

        choice = Choice(events, country, importance, start, end, controls, avoid)
        reader = FeatureReader(self._open(), _STREAM_KEPT_BYTES)
        return event_study(reader, choice, features, window, every, instruments, level, age_limit(max_age))

    def live(
        self,
        features: Sequence[str],
        *,
        venue: str | None = None,
        symbol: str | None = None,
        log: str | os.PathLike[str] | None = None,
        keep: Duration = "5m",
        latency: Duration | None = None,
    ) -> Live:
        """A session that serves these features from frames as they arrive, with the values that a backfill gives.

        venue, symbol: for frames that do not say.
        log: a folder in which to keep what is served, for `compare_live`.
        keep: how far before the last frame a read may go.
        latency: added to each frame's time; by default that of the settings, as in an ingest.
        """
        from depthstore.feature_store.live.session import Live

        return Live(self._open(), features, venue=venue, symbol=symbol, log=log, keep=keep, latency=latency)

    def compare_live(self, log: str | os.PathLike[str]) -> pl.DataFrame:
        """For each instrument and feature of a live session's log, how its reads compare with the lake's.

        `equal` counts those with one value or two nulls, `withheld` those that are null only in the lake, `unserved`
        those that were null only live, and `different` the rest.
        """
        from depthstore.feature_store.live.log import compare

        return compare(FeatureReader(self._open(), _STREAM_KEPT_BYTES), Path(log))

    def reference(self) -> str:
        """What each built view holds, in Markdown."""
        return reference(self._reader().versions.all())

    def sql(self, query: str, parameters: Any = None, **frames: Any) -> pl.DataFrame:
        """Run DuckDB SQL. `parameters` fill its `?` or `$name`, and each other keyword is a frame that it can read."""
        import duckdb

        from depthstore.feature_store.read.sql import as_polars, connect, explained

        lake = self._reader().lake
        try:
            with connect(lake, query) as connection:
                for name, frame in frames.items():
                    connection.register(name, frame)
                rows = connection.sql(query, params=parameters)
                return pl.DataFrame() if rows is None else as_polars(rows)
        except duckdb.Error as error:
            raise explained(error, lake, query) from None

    def book(
        self,
        venue: str,
        symbol: str,
        at: Time | Iterable[Time] | None = None,
        *,
        depth: int | None = None,
        start: Time | None = None,
        end: Time | None = None,
        every: Duration | None = None,
        wide: bool = False,
        max_age: Duration | None = None,
    ) -> pl.DataFrame:
        """The book as it was known at a time, at several, or on the grid `[start, end)` with step `every`.

        A row is one level of both sides or, with `wide`, one time. `depth` None means every level.
        """
        from depthstore.book.query import read_book

        lake = self._reader().lake
        return read_book(
            lake,
            venue,
            symbol,
            at,
            depth=depth,
            start=start,
            end=end,
            every=every,
            wide=wide,
            max_age=max_age,
        )

    def plot(
        self,
        venue: str,
        symbol: str,
        start: Time | None = None,
        end: Time | None = None,
        *,
        at: Time | None = None,
        features: Sequence[str] = (),
        depth: int | None = None,
        centred: bool | None = None,
        max_age: Duration | None = None,
        path: str | os.PathLike[str] | None = None,
    ) -> Figure:
        """A Matplotlib figure of the book over time, with the mid, trades, gaps, unproven levels and releases.

        start, end: the half-open span; by default the instrument's last 24 hours of books.
        at: draw the ladder at this instant, alone or beside the span.
        features: as in `get_features`. Each is drawn below, on the same time axis.
        depth: levels a side; by default 500, and 20 in a ladder.
        centred: draw levels by their distance from the mid; by default, where the price travels far beyond them.
        max_age: how old a book may be, as in `book`.
        path: save it there too, as .png, .svg or .pdf.
        """
        from depthstore.plots.picture import plot

        return plot(self._reader(), venue, symbol, start, end, at, features, depth, centred, max_age, path)

    def _open(self) -> Lake:
        return Lake(self.address, self.as_of).served()

    def _reader(self) -> FeatureReader:
        """Opening the logs of a large lake takes longer than a small read, so they are kept until one changes."""
        reader: FeatureReader | None = getattr(self._threads, "reader", None)
        lake = reader.lake.served() if reader else self._open()
        if reader is None or lake is not reader.lake:
            reader = self._threads.reader = FeatureReader(lake)
        return reader


def _joined(
    reader: FeatureReader,
    requests: pl.DataFrame,
    features: Sequence[str],
    max_age: Duration | None,
    with_age: bool,
) -> pl.DataFrame:
    columns = reader.resolve(features, requests.columns)
    return requests.hstack(reader.features(requests, columns, age_limit(max_age), with_age))


def books_at(reader: FeatureReader, venue: str, symbol: str, times: np.ndarray, depth: int) -> pl.DataFrame:
    """`FeatureStore.book(wide=True)` on one snapshot of a lake, at times in microseconds."""
    from depthstore.book import query

    return query.books_at(reader.lake, venue, symbol, times, depth)
