"""Point-in-time reads of the views that a lake holds."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from depthstore.errors import DepthstoreError
from depthstore.feature_store.build.plan import ViewPlan
from depthstore.feature_store.holds import Holds, ServingPlan
from depthstore.feature_store.read.requests import instruments_of, times_of
from depthstore.feature_store.registry.declared import built_in_views
from depthstore.feature_store.registry.versions import Versions
from depthstore.features.view import LABEL_START, STAMPS, Definition, Duration, View
from depthstore.lake import Day, Lake
from depthstore.market.lookup import Found, Lookup, RowSource
from depthstore.market.series import stored_series
from depthstore.market.timeline import default_max_age
from depthstore.times import DAY, SECOND, duration, midnight


class Column(NamedTuple):
    """A feature or label that was asked for, and what the result calls it."""

    view: Definition
    name: str
    alias: str

    @property
    def reference(self) -> str:
        return f"{self.view}:{self.name}"


def by_view(columns: Sequence[Column]) -> list[tuple[Definition, list[Column]]]:
    groups = defaultdict(list)
    for column in columns:
        groups[str(column.view)].append(column)
    return [(group[0].view, group) for group in groups.values()]


def age_limit(max_age: Duration | None) -> int | None:
    limit = None if max_age is None else duration(max_age, "max_age")
    if limit is not None and limit < 0:
        raise DepthstoreError(f"max_age must not be negative; got {max_age!r}.")
    return limit


class FeatureReader:
    def __init__(self, lake: Lake, keep_bytes: int = 0) -> None:
        self.lake, self.versions = lake, Versions(lake)
        self.plan: ViewPlan = ServingPlan(lake, self.versions.get, Lookup(lake, keep_bytes))

    def resolve(
        self, references: Sequence[str] | str, taken: Sequence[str] = (), labels: bool = False
    ) -> list[Column]:
        """The columns meant by `view`, `view@2` or `view:feature`. Names that clash get their view in front."""
        found: dict[str, tuple[Definition, str]] = {}
        for reference in [references] if isinstance(references, str) else references:
            view, names = self._columns(reference, labels)
            found |= {f"{view}:{name}": (view, name) for name in names}
        if not found:
            raise DepthstoreError(
                f'Name at least one {"label" if labels else "feature"}, as "view:name" or "view".'
            )
        plain = Counter([*taken, *(name for _, name in found.values())])
        prefixed = Counter((view.name, name) for view, name in found.values())
        columns = []
        for view, name in found.values():
            prefix = view.name if prefixed[view.name, name] == 1 else f"{view.name}_v{view.version}"
            columns.append(Column(view, name, name if plain[name] == 1 else f"{prefix}__{name}"))
            if columns[-1].alias in taken:
                raise DepthstoreError(
                    f"requests already have {name} and {columns[-1].alias}. Rename one of them."
                )
        return columns

    def features(
        self,
        requests: pl.DataFrame,
        columns: Sequence[Column],
        max_age: int | None = None,
        with_age: bool = False,
    ) -> list[pl.Series]:
        return self.at(times_of(requests), self.instruments(requests), columns, max_age, with_age)

    def at(
        self,
        times: np.ndarray,
        instruments: list[tuple[str, str, np.ndarray]],
        columns: Sequence[Column],
        max_age: int | None,
        with_age: bool,
    ) -> list[pl.Series]:
        """`features`, for requests that have been taken apart."""
        values = {}
        for view, group in by_view(columns):
            rows = self._rows(view, [column.name for column in group], times, instruments, max_age)
            found = {each.name: each for each in rows.get_columns()}
            if with_age or view.per_second:
                age = pl.Series(times) - found["available_at"].to_physical()
            for column in group:
                value, rate = found[column.name], view.per_second.get(column.name)
                values[column.alias] = value + age / SECOND * rate if rate else value
                if with_age:
                    values[f"{column.alias}__age"] = age.cast(pl.Duration("us"))
        names = [column.alias + suffix for suffix in ["", "__age"][: 1 + with_age] for column in columns]
        return [values[name] if values[name].name == name else values[name].alias(name) for name in names]

    def instruments(self, requests: pl.DataFrame) -> list[tuple[str, str, np.ndarray]]:
        groups = instruments_of(requests)
        for venue, symbol, _ in groups:
            if (venue, symbol) not in self.known and (venue, symbol) not in self.seen:
                names = [" ".join(each) for each in self.seen]
                near = difflib.get_close_matches(f"{venue.lower()} {symbol.upper()}", names, 10, 0)
                raise DepthstoreError(
                    f"The lake has never seen the venue {venue!r} with the symbol {symbol!r}. "
                    f"Nearest: {', '.join(near) or 'none, as it is empty'}."
                )
        return groups

    @cached_property
    def known(self) -> list[tuple[str, str]]:
        """The instruments that have books or trades."""
        return sorted({day[:2] for name in ("books", "trades") for day in self.lake.files(name)})

    @cached_property
    def seen(self) -> list[tuple[str, str]]:
        """Those, and the instruments that have only series."""
        with_series = (day[:2] for name in stored_series(self.lake) for day in self.lake.files(name))
        return sorted({*self.known, *with_series})

    def row_source(self, view: Definition, days: Sequence[Day], max_age: int | None) -> RowSource:
        """The rules by which a view's rows are served."""
        max_age = view.max_age if max_age is None else max_age
        return RowSource(
            days,
            partial(self.plan.served, view),
            self.versions.table(view).schema,
            default_max_age(view.cadence or 0) if max_age is None else max_age,
            partial(self.source_ages, view) if max_age is None else None,
            partial(self.gaps, view),
        )

    def source_ages(self, view: Definition, day: Day, times: np.ndarray) -> np.ndarray:
        """How long the pace of its source keeps rows of these times good."""
        table = self.plan.paced_by(view)
        return self.plan.feeds.max_ages(table, day, times) if table else np.zeros_like(times)

    def gaps(self, view: Definition, day: Day, later: Day) -> np.ndarray:
        return self.plan.faults(view, later)

    def reads_own_books(self, view: Definition) -> bool:
        """Whether all that it reads, directly or through other views, is the books of the instrument that it is for."""
        return bool(view.inputs) and all(
            read.is_own
            and (
                self.reads_own_books(self.versions.get(read.source)) if read.is_view else read.feed == "books"
            )
            for read in view.inputs.values()
        )

    def built_in_label(self, view: Definition) -> View | None:
        """Today's code for it, even where the lake's rows have not been restated yet."""
        found = built_in_views().get(str(view))
        return found and replace(
            found, definition=replace(found.definition, accepts_unproven=view.accepts_unproven)
        )

    def _columns(self, reference: str, labels: bool) -> tuple[Definition, list[str]]:
        name, _, column = str(reference).partition(":")
        view = self.versions.servable(name)
        if view.is_label != labels:
            raise DepthstoreError(
                f"{reference} is a label: it sees the future, so it is never served as a feature. Pass it in the "
                "labels of `training_set`."
                if view.is_label
                else f"{reference} is a feature, not a label. Declare labels with @label_view."
            )
        names = [
            each for each in self.versions.table(view).schema.names if each not in (*STAMPS, LABEL_START)
        ]
        if column and column not in names:
            raise DepthstoreError(f"{view} has no column {column!r}. It has: {', '.join(names)}.")
        return view, [column] if column else names

    def _rows(
        self,
        view: Definition,
        names: list[str],
        times: np.ndarray,
        instruments: list[tuple[str, str, np.ndarray]],
        max_age: int | None,
    ) -> pl.DataFrame:
        schema = self.versions.table(view).schema
        index, parts, count, held = np.full(len(times), -1), [], 0, self.withheld(view)
        for venue, symbol, rows in instruments:
            days = [day for day in self.plan.candidates(view) if day.symbol == symbol and day.venue == venue]
            source = self.row_source(view, days, max_age)
            held_back = [midnight(day.date) // DAY for day in held if day[:2] == (venue, symbol)]
            rows = rows[~np.isin(times[rows] // DAY, held_back)] if held_back else rows
            found = self.plan.lookup.find(source, times[rows], names)
            index[rows] = np.where(found.index < 0, -1, found.index + count)
            parts.append(found.rows)
            count += found.rows.num_rows
        together = pa.concat_tables(parts or [schema.empty_table().select(["available_at", *names])])
        return pl.DataFrame(Found(together, index).aligned().to_reader())

    def withheld(self, view: Definition) -> list[Day]:
        """The days that are held back: from every view, or by an expectation on this one or one that it reads."""
        return sorted({*self.held_back, *Holds.of(self.lake).held_days(view)})

    @cached_property
    def held_back(self) -> list[Day]:
        verdicts = self.plan.verdicts
        held = [day for day in self.lake.files("held_back") if verdicts.is_held_back(day)]
        return sorted({*held} - {*verdicts.unjudged(held)})
