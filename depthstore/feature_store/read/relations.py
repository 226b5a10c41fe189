"""Which tables SQL has, and which of their partitions it serves."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from depthstore.errors import DepthstoreError
from depthstore.feature_store.holds import hold_tables
from depthstore.feature_store.read.sql_macro import PARAMETERS, join_macro
from depthstore.feature_store.registry.tables import LEAKY_VIEWS, VIEW_DEFINITIONS
from depthstore.feature_store.registry.versions import STORED_VIEW, Versions
from depthstore.lake import Day, Key, Lake, Stored, Table, fingerprint
from depthstore.lake.declared import declared_tables
from depthstore.lake.pending import pending
from depthstore.lake.period import month_of
from depthstore.lake.sql import Relation, Stale, qualified
from depthstore.market.schemas import books_table
from depthstore.market.series import is_series
from depthstore.market.verdicts import JUDGED_TABLES, VERDICT_TABLES
from depthstore.times import DAY, HOUR, midnight

if TYPE_CHECKING:
    from depthstore.feature_store.read.features import FeatureReader

_SQL_VERSION = 4
"""Raise it when the SQL of a view changes, so that existing catalogs are written again."""
_DECIDE_WHAT_IS_SERVED = (
    *VERDICT_TABLES,
    *(
        "book_messages",
        "calendar",
        "calendar_coverage",
        "event_windows",
        "event_matching",
        "gaps",
        "trade_gaps",
    ),
    *(LEAKY_VIEWS.name, VIEW_DEFINITIONS.name),
)
"""Tables that decide which feature and label rows are served."""


def _only_adds_to(table: Table, stored: Table) -> bool:
    """Whether the two differ at most in columns that came after a release."""
    return set(table.schema.names).symmetric_difference(stored.schema.names) <= set(table.added)


class Relations:
    def __init__(self, lake: Lake) -> None:
        self.lake, self._versions = lake, Versions(lake)
        self._always = declared_tables() | {"books": books_table(lake.settings.depth)}
        self._found: dict[str, Relation] = {}
        self._first_stamps: dict[Day, int] = {}
        stored = lake.table_names()
        self.tables = {name: name for name in [*self._always, *stored]}
        """Each SQL name with the table behind it. `features.x` is the highest version `features.x_v<n>`."""
        for match in sorted(
            filter(None, map(STORED_VIEW.fullmatch, stored)), key=lambda match: int(match[2])
        ):
            self.tables[match[0].rpartition("_v")[0]] = match[0]

    def get(self, name: str) -> Relation:
        table_name = self.tables[name]
        if table_name not in self._found:
            log = self.lake.log(table_name)
            table = log.table if log else self._always[table_name]
            if (today := self._always.get(table_name)) and _only_adds_to(today, table):
                table = today
            if STORED_VIEW.fullmatch(table_name):
                self._found[table_name] = self._view(table)
            elif log and "." in table_name and not is_series(table_name):
                self._found[table_name] = self._event_measures(table)
            else:
                self._found[table_name] = Relation(table, self.lake.files(table_name))
        return self._found[table_name]

    def macro(self, name: str, rows_of: Callable[[Relation], str]) -> str | None:
        """For a view of features, the statement that gives its name the point-in-time join as a macro."""
        table = self.tables[name]
        if not (STORED_VIEW.fullmatch(table) and table.startswith("features.")):
            return None
        relation = self.get(name)
        if relation.problem:
            query = f"select * from query_table(requests) where (select count(*) from {qualified(table)}) > 0"
        elif name != table:
            query = f"from {qualified(table)}(requests, max_age := max_age)"
        else:
            rows = f"({rows_of(relation._replace(stale=()))})" if relation.stale else qualified(table)
            query = join_macro(self._reader, self._versions.get(table), relation.table, rows)
        return f"create or replace macro {qualified(name)}({PARAMETERS}) as table {query}"

    def stamp(self, name: str) -> str:
        """A fingerprint of all that `get(name)` depends on. It opens no log."""
        table = self.tables[name]
        is_served = "." in name and not is_series(name)
        deciding = (
            [*_DECIDE_WHAT_IS_SERVED, *filter(is_series, self.tables), *hold_tables(self.lake)]
            if is_served
            else []
        )
        state = self.lake.state(table, *deciding)
        return fingerprint(_SQL_VERSION, self.lake.address, table, state)

    @cached_property
    def _reader(self) -> FeatureReader:
        from depthstore.feature_store.read.features import FeatureReader

        return FeatureReader(self.lake)

    def _view(self, table: Table) -> Relation:
        """Serve the partitions that `get_features` serves, and raise for the stored ones that it refuses."""
        stored = self.lake.files(table.name)
        if problem := self._versions.unserved.get(table.name):
            return Relation(table, {}, problem=problem)
        try:
            view = self._versions.get(table.name)
        except DepthstoreError as error:
            return Relation(table, {}, problem=str(error))
        files: dict[Key, Stored] = {}
        stale = []
        for day in stored:
            try:
                if served := self._reader.plan.served(view, day):
                    files[day] = served
            except DepthstoreError:
                start, end = midnight(day.date), midnight(day.date) + DAY - 1
                first = start if view.is_label or view.cadence else self._first_stamp(day)
                last = view.reach(start, end)[1]
                stale.append(Stale(day, (("ts", first, end), ("available_at", start, last))))
        return Relation(table, files, stale)

    def _event_measures(self, table: Table) -> Relation:
        from depthstore.feature_store.events.measures import EVENT_MEASURES

        files = dict(self.lake.files(table.name))
        # Their provenance has the settings, and those of an earlier time are not known.
        keys = [] if self.lake.as_of else pending(EVENT_MEASURES, self.lake).stale
        stale = []
        for key in keys:
            files.pop(key, None)
            start, end = midnight(month_of(key).first), midnight(month_of(key).last) + DAY - 1
            stale.append(Stale(key, (("ts", start, end), ("available_at", start, end + HOUR))))
        return Relation(table, files, stale)

    def _first_stamp(self, day: Day) -> int:
        """A day is that of `available_at`, so its first rows can have a `ts` of the day before."""
        if day not in self._first_stamps:
            stamps = [midnight(day.date)]
            for stored in (self.lake.files(name).get(day) for name in JUDGED_TABLES):
                with suppress(DepthstoreError):
                    if stored and stored.rows:
                        stamps.append(int(self._reader.plan.lookup.minima(stored, "ts").min()))
            self._first_stamps[day] = min(stamps)
        return self._first_stamps[day]
