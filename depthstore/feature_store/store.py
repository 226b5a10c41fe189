"""The public way to read a lake."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

import polars as pl

from depthstore.errors import DepthstoreError
from depthstore.feature_store.read.features import FeatureReader
from depthstore.feature_store.read.requests import as_frame, batches_of
from depthstore.feature_store.registry.reference import reference
from depthstore.feature_store.training import saved
from depthstore.feature_store.training.training_set import RequestGrid, TrainingSet, training_set
from depthstore.features.view import Duration
from depthstore.lake import Lake
from depthstore.times import duration, instant, to_micros

Time = datetime | str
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
        labels: Sequence[str],
        *,
        requests: Any = None,
        every: Duration | None = None,
        start: Time | None = None,
        end: Time | None = None,
        instruments: Sequence[tuple[str, str]] | None = None,
        max_age: Duration | None = None,
        keep_unlabelled: bool = False,
    ) -> TrainingSet:
        """Features and labels at the given `requests`, or on a grid with the step `every`.

        start, end: the half-open span of the grid; by default all that the lake has.
        instruments: its pairs of venue and symbol; by default all.
        keep_unlabelled: keep the rows that lack a label, which no model can be fitted to.
        """
        if requests is not None and (every, start, end, instruments) == (None,) * 4:
            asked: pl.DataFrame | RequestGrid = as_frame(requests)
        elif requests is None and every is not None and (step := duration(every, "every")) > 0:
            first, last = (
                None if each is None else to_micros(instant(each, "start and end")) for each in (start, end)
            )
            if any(isinstance(each, str) or len(each) != 2 for each in instruments or ()):
                raise DepthstoreError(f"instruments must be a list of (venue, symbol); got {instruments!r}.")
            asked = RequestGrid(step, first, last, instruments and [list(each) for each in instruments])
        else:
            raise DepthstoreError(
                'Give either requests, or a grid such as every="1m" with its start, end and instruments.'
            )
        return training_set(
            FeatureReader(self._open()), features, labels, asked, _limit(max_age), keep_unlabelled
        )

    def load_training_set(self, name: str) -> TrainingSet:
        """The rows that were saved under a name, whatever has been restated since."""
        return saved.load(self._open(), name)

    def saved_training_sets(self) -> list[str]:
        return saved.names(self._open())

    def delete_training_set(self, name: str) -> None:
        """Delete a saved set's rows and manifest."""
        saved.delete(self._open(), name)

    def reference(self) -> str:
        """What each built view holds, in Markdown."""
        return reference(self._reader().versions.all())

    def sql(self, query: str, parameters: Any = None, **frames: Any) -> pl.DataFrame:
        """Run DuckDB SQL. `parameters` fill its `?` or `$name`, and each other keyword is a frame that it can read."""
        import duckdb

        from depthstore.feature_store.read.sql import connect, explained

        lake = self._reader().lake
        try:
            with connect(lake, query) as connection:
                for name, frame in frames.items():
                    connection.register(name, frame)
                rows = connection.sql(query, params=parameters)
                return pl.DataFrame() if rows is None else rows.pl()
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

    def _open(self) -> Lake:
        return Lake(self.address, self.as_of)

    def _reader(self) -> FeatureReader:
        """Opening the logs of a large lake takes longer than a small read, so they are kept until one changes."""
        reader: FeatureReader | None = getattr(self._threads, "reader", None)
        lake = reader.lake.latest() if reader else self._open()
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
    return requests.hstack(reader.features(requests, columns, _limit(max_age), with_age))


def _limit(max_age: Duration | None) -> int | None:
    limit = None if max_age is None else duration(max_age, "max_age")
    if limit is not None and limit < 0:
        raise DepthstoreError(f"max_age must not be negative; got {max_age!r}.")
    return limit
