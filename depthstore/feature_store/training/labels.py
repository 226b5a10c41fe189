"""Labels at the times of requests. A label never starts before its features end."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count

import numpy as np
import polars as pl

from depthstore.errors import DepthstoreError
from depthstore.feature_store.build.compute import compute
from depthstore.feature_store.build.inputs import Inputs
from depthstore.feature_store.build.sparse import SparseDays
from depthstore.feature_store.read.features import Column, FeatureReader, by_view
from depthstore.feature_store.read.requests import times_of
from depthstore.features.arrays import TIME, micros
from depthstore.features.touch import Touch
from depthstore.features.view import LABEL_START, Definition, Span
from depthstore.labels import Label
from depthstore.lake import Day
from depthstore.market.timeline import NEVER, default_max_age
from depthstore.times import DAY, day_of, midnight

AVAILABLE_AT = "label_available_at"
Labels = Sequence[str | Label] | str | Label
_TIMES_A_PIECE = 200_000

_Rows = tuple[pl.DataFrame | None, int]
"""Label rows in order of `ts`, and how long after a request one may start."""


def labels_at(reader: FeatureReader, requests: pl.DataFrame, labels: Labels) -> pl.DataFrame:
    """Labels alone, with a row for each request. It is for the caller to keep `start="last_book"` from a leak."""
    return label_columns(reader, requests, resolve_labels(reader, labels, requests.columns))


def resolve_labels(reader: FeatureReader, labels: Labels, taken: Sequence[str]) -> dict[str, Column | Label]:
    """By name in the frame, in the order asked for. A default name that is taken gets a number."""
    labels = [labels] if isinstance(labels, str | Label) else list(labels)
    references = [each for each in labels if not isinstance(each, Label)]
    stored = reader.resolve(references, taken, labels=True) if references or not labels else []
    named = {column.reference: column for column in stored}
    used = {*taken, AVAILABLE_AT, *(column.alias for column in stored)}
    found: dict[str, Column | Label] = {}
    for label in dict.fromkeys(labels):
        if not isinstance(label, Label):
            columns = (named[each.reference] for each in reader.resolve([label], labels=True))
            found |= {column.alias: column for column in columns}
        elif label.name in used:
            raise DepthstoreError(f"Another column is called {label.name}. Give the label another name.")
        else:
            numbered = (f"{label.column}_{number}" if number > 1 else label.column for number in count(1))
            used.add(name := next(each for each in numbered if each not in used))
            found[name] = label
    return found


def label_columns(
    reader: FeatureReader, requests: pl.DataFrame, labels: Mapping[str, Column | Label]
) -> pl.DataFrame:
    """A row for each request: its labels, when the first of them starts, and when the last became known."""
    pieces, parts = list(_pieces(reader, requests)), []
    for view, group in by_view([each for each in labels.values() if isinstance(each, Column)]):
        types = pl.DataFrame(reader.versions.table(view).schema.empty_table()).schema
        stored = (_of_view(reader, view, day, times) for day, _, times in pieces)
        rows = _matched(stored, {each.name: types[each.name] for each in group}, pieces)
        parts.append(rows.rename({column.name: column.alias for column in group}))
    ordered = {name: label for name, label in labels.items() if isinstance(label, Label)}
    found = [_to_order(reader, ordered, day, times) for day, _, times in pieces] if ordered else []
    for name in ordered:
        parts.append(_matched((each.pop(name) for each in found), {name: pl.Float64()}, pieces))

    def stamps(name: str) -> pl.DataFrame:
        return pl.DataFrame({str(number): part[name] for number, part in enumerate(parts)})

    values = {column.name: column for part in parts for column in part}
    times = {
        LABEL_START: stamps(LABEL_START).min_horizontal(),
        AVAILABLE_AT: stamps("available_at").max_horizontal(),
    }
    return pl.DataFrame({name: values[name] for name in labels} | times)


def _pieces(reader: FeatureReader, requests: pl.DataFrame) -> Iterator[tuple[Day, np.ndarray, np.ndarray]]:
    """The requests of one instrument-day, or some of many: their row numbers and their times, in time order."""
    times = times_of(requests)
    for venue, symbol, own in reader.instruments(requests):
        own = own[np.argsort(times[own], kind="stable")]
        for day in np.split(own, np.flatnonzero(np.diff(times[own] // DAY)) + 1):
            for asked in np.array_split(day, 1 + len(day) // _TIMES_A_PIECE):
                yield Day(venue, symbol, day_of(times[asked[0]])), asked, times[asked]


def _matched(
    of_pieces: Iterable[_Rows],
    types: Mapping[str, pl.DataType],
    pieces: Sequence[tuple[Day, np.ndarray, np.ndarray]],
) -> pl.DataFrame:
    """For each request, the first row at or after it."""
    parts = [pl.DataFrame(schema={"available_at": TIME, LABEL_START: TIME, **types})]
    index, found = np.full(sum(len(asked) for _, asked, _ in pieces), -1), 0
    for (_, asked, times), (rows, max_wait) in zip(pieces, of_pieces, strict=True):
        if rows is not None:
            starts = np.append(micros(rows, "ts"), NEVER)
            first = np.searchsorted(starts, times)
            near = starts[first] - max_wait <= times
            rows = rows if LABEL_START in rows.columns else rows.with_columns(pl.col("ts").alias(LABEL_START))
            # Of several rows with one ts, the last describes the market after all of them.
            parts.append(
                rows.select(parts[0].columns)[np.searchsorted(starts, starts[first[near]], "right") - 1]
            )
            index[asked[near]] = np.arange(found, found := found + parts[-1].height)
    return pl.concat(parts).select(pl.all().gather(pl.Series(index).replace(-1, None)))


def _to_order(
    reader: FeatureReader, labels: Mapping[str, Label], day: Day, times: np.ndarray
) -> dict[str, _Rows]:
    """The books are read once for all the labels."""
    for label in labels.values():
        if label.view().definition.sub_minute and day in reader.lake.cached(
            SparseDays, "books", "book_messages"
        ):
            raise DepthstoreError(
                f"{label.column} is shorter than the time between the books of {day}, which are a minute or more "
                "apart. Give it a minute or more, or leave that instrument out with `instruments`."
            )
    longest = max(labels.values(), key=lambda label: label.reach).view().definition
    frames = Inputs(reader.plan).load(longest, Span(day.venue, day.symbol, int(times[0]), int(times[-1]) + 1))
    if not frames["books"].height:
        return dict.fromkeys(labels, (None, 0))
    touch, times = Touch(**frames), np.unique(times)
    return {
        name: (label.rows(touch, times).rename({label.column: name}), 0) for name, label in labels.items()
    }


def _of_view(reader: FeatureReader, view: Definition, day: Day, times: np.ndarray) -> _Rows:
    """A built-in label is evaluated at the very times. A user's code is not at hand, so its stored rows are used."""
    stored, built_in = reader.plan.served(view, day), reader.built_in_label(view)
    if stored is None:
        return None, 0
    if built_in is not None:
        inputs = Inputs(reader.plan)
        span = inputs.whole_day(day)
        return compute(built_in, inputs.load(built_in.definition, span), span, np.unique(times)), 0
    max_wait, files = view.max_age, [stored]
    if max_wait is None:
        max_wait = max(default_max_age(view.cadence or 0), int(reader.source_ages(view, day, times).max()))
    if times[-1] + max_wait >= midnight(day.date) + DAY and (
        later := reader.plan.served(view, day.shifted(1))
    ):
        files.append(later)
    return pl.concat(pl.DataFrame(reader.lake.parquet(each).read()) for each in files), max_wait
