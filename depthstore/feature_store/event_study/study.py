"""An event study: its result, and reading the features that it is made from."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from depthstore import notebook
from depthstore.errors import DepthstoreError
from depthstore.feature_store.event_study.estimates import EventMeans
from depthstore.feature_store.event_study.windows import WEEK, Choice, Windows, offsets_of
from depthstore.feature_store.read.features import Column, FeatureReader, by_view
from depthstore.feature_store.read.numeric import numeric_columns
from depthstore.features.arrays import TIME, rows_at
from depthstore.features.view import Duration
from depthstore.intervals import FEWEST_BLOCKS
from depthstore.market.schemas import is_synthetic

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_VALUES = 100_000_000
_READ_ROWS = 500_000
_MOST_SHOWN_CURVES = 6


@dataclass(frozen=True, repr=False, eq=False)
class EventStudy:
    """`frame` has a row for each instrument, feature and `offset` from the event.

    Its `event`, `control` and `difference` are means over `events` events, each with a `_low` and a `_high`.
    `summary` has the same for the whole of the window's `part` before the event, and for that after it.
    `windows` lists the events and their controls, and `notes` says what was left out.
    """

    frame: pl.DataFrame
    summary: pl.DataFrame
    windows: pl.DataFrame
    notes: list[str]
    level: float
    synthetic: bool

    def __repr__(self) -> str:
        return "\n".join([f"EventStudy({self._size('synthetic ' * self.synthetic)})", *self.notes])

    def _repr_html_(self) -> str:
        from depthstore.charts import data_uri

        facts = {"Intervals": f"{self.level * 100:g}%", "Notes": " ".join(self.notes)}
        shown = ["venue", "symbol", "feature", "part", "events", "event", "control", "^difference.*$"]
        parts = [notebook.table("Means before and after the event", self.summary.select(shown))]
        if self.frame.n_unique(["venue", "symbol", "feature"]) <= _MOST_SHOWN_CURVES:
            parts.append(notebook.image(data_uri(self.plot(), "png"), "The features around the events"))
        return notebook.card(f"EventStudy of {self._size()}", self.synthetic, facts, *parts)

    def _size(self, kind_of_events: str = "") -> str:
        events, controls = (self.windows.filter(kind=kind)["at"].n_unique() for kind in ("event", "control"))
        return (
            f"{events:,} {kind_of_events}events, {controls:,} controls, "
            f"{self.frame['feature'].n_unique()} features, {self.frame['offset'].n_unique():,} offsets"
        )

    def plot(self, path: str | os.PathLike[str] | None = None) -> Figure:
        """A Matplotlib figure with a row for each instrument and feature. It is saved too, if `path` is given."""
        from depthstore.feature_store.event_study.plot import plot

        return plot(self, path)


class _Instrument(NamedTuple):
    """Reads the study's features for one instrument."""

    reader: FeatureReader
    venue: str
    symbol: str
    columns: list[Column]
    offsets: np.ndarray
    max_age: int | None

    def has_data(self, times: np.ndarray) -> np.ndarray:
        """Whether any view has a row at the start, the middle or the end of each window."""
        probes = times[:, None] + self.offsets[[0, len(self.offsets) // 2, -1]]
        firsts = [group[0] for _, group in by_view(self.columns)]
        ages = self.reader.features(self._requests(probes), firsts, self.max_age, with_age=True)[1::2]
        return np.any([age.is_not_null().to_numpy().reshape(probes.shape) for age in ages], axis=(0, 2))

    def values(self, times: np.ndarray) -> np.ndarray:
        """By [feature, window, offset]. Windows are read in time order, so that each file is opened about once."""
        values, order = np.empty((len(self.columns), len(times), len(self.offsets))), np.argsort(times)
        for part in np.array_split(order, 1 + len(times) * len(self.offsets) // _READ_ROWS):
            requests = self._requests(times[part, None] + self.offsets)
            for place, column in enumerate(self.reader.features(requests, self.columns, self.max_age)):
                values[place, part] = column.cast(pl.Float64).to_numpy().reshape(-1, len(self.offsets))
        return values

    def named(self, rows: pl.DataFrame, **names: str) -> pl.DataFrame:
        names = {"venue": self.venue, "symbol": self.symbol, **names}
        return rows.select(*(pl.lit(value).alias(name) for name, value in names.items()), pl.all())

    def _requests(self, times: np.ndarray) -> pl.DataFrame:
        return self.named(rows_at(times.ravel(), {}, "ts"))


def event_study(
    reader: FeatureReader,
    choice: Choice,
    features: Sequence[str],
    window: Sequence[Duration],
    every: Duration,
    instruments: Sequence[tuple[str, str]] | None,
    level: float,
    max_age: int | None,
) -> EventStudy:
    if not isinstance(level, float) or not 0 < level < 1:
        raise DepthstoreError(f"level must be between 0 and 1, such as 0.95; got {level!r}.")
    if any(isinstance(each, str) or len(each) != 2 for each in instruments or ()):
        raise DepthstoreError(f"instruments must be a list of (venue, symbol); got {instruments!r}.")
    offsets, columns = offsets_of(window, every), numeric_columns(reader, features)
    windows = Windows(reader.lake, choice, offsets)
    frames, summaries, listed, notes = [], [], [], []
    for venue, symbol in dict.fromkeys(map(tuple, instruments or reader.known)):
        instrument = _Instrument(reader, venue, symbol, columns, offsets, max_age)
        times = windows.times[instrument.has_data(windows.times)]
        absent = len(windows.times) - len(times)
        found = [f"{absent:,} of {len(windows.times):,} events have no data."] if absent else []
        if len(times):
            _check_size(len(times) * (1 + windows.count), len(offsets), len(columns))
            owners, controls = windows.controls(times, instrument.has_data)
            frame, summary = _estimates(instrument, times, owners, controls, level)
            frames.append(frame)
            summaries.append(summary)
            listed.append(instrument.named(_listing(times, owners, controls)))
            found += _notes(windows, len(times), owners, controls, frame)
        notes += [f"{venue} {symbol}: {note}" for note in found]
    if not frames:
        raise DepthstoreError(
            f"The lake has none of those features around any of the {len(windows.times):,} events. "
            "`depthstore status` lists its days."
        )
    return EventStudy(
        pl.concat(frames), pl.concat(summaries), pl.concat(listed), notes, level, is_synthetic(reader.lake)
    )


def _check_size(windows: int, offsets: int, features: int) -> None:
    if windows * offsets * (features + 8) > _MOST_VALUES:
        raise DepthstoreError(
            f"{windows:,} windows of {offsets:,} offsets and {features} features are more than a study holds. "
            "Give a longer `every`, a shorter `window`, or fewer events or features."
        )


def _estimates(
    instrument: _Instrument, times: np.ndarray, owners: np.ndarray, controls: np.ndarray, level: float
) -> tuple[pl.DataFrame, pl.DataFrame]:
    offsets, frames, summaries = instrument.offsets, [], []
    estimator = EventMeans(times, owners, controls, offsets, level)
    # A row stamped at the event is not available until after it, so offset zero is still before.
    parts = {
        name: part for name, part in {"before": offsets <= 0, "after": offsets > 0}.items() if part.any()
    }
    for column, values in zip(instrument.columns, instrument.values(np.append(times, controls)), strict=True):
        samples = estimator.samples(values[: len(times)], values[len(times) :])
        by_offset = estimator.means(samples).insert_column(0, pl.Series("offset", offsets, pl.Duration("us")))
        by_part = estimator.means({kind: each.pooled([*parts.values()]) for kind, each in samples.items()})
        frames.append(instrument.named(by_offset, feature=column.alias))
        summaries.append(
            instrument.named(by_part.insert_column(0, pl.Series("part", list(parts))), feature=column.alias)
        )
    return pl.concat(frames), pl.concat(summaries)


def _listing(times: np.ndarray, owners: np.ndarray, controls: np.ndarray) -> pl.DataFrame:
    at, event_at = np.append(times, controls), np.append(times, times[owners])
    columns = {
        "kind": np.where(at == event_at, "event", "control"),
        "at": pl.Series(at).cast(TIME),
        "week_shift": (at - event_at) // WEEK,
    }
    return rows_at(event_at, columns, "event_at").sort("event_at", pl.col("week_shift") != 0, "week_shift")


def _notes(
    windows: Windows, events: int, owners: np.ndarray, controls: np.ndarray, frame: pl.DataFrame
) -> Iterator[str]:
    remedy = "A shorter window finds more, as does avoiding only releases of high importance."
    if windows.count and not len(owners):
        yield f"no event has a clean control with data, so there is no difference. {remedy}"
    elif windows.count and (unmatched := events - len(np.unique(owners))):
        yield f"{unmatched:,} of {events:,} events have no clean control, and are left out. {remedy}"
    if unlisted := windows.unlisted(np.unique(controls)):
        yield f"{unlisted:,} controls may fall on a release, as no calendar lists all releases of their time."
    kind = "difference" if len(owners) else "event"
    if frame[f"{kind}_low"].is_null().all():
        yield f"there is no interval, which needs at least {FEWEST_BLOCKS} events that share no window."
