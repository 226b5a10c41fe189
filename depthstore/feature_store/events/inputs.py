"""Which instrument-months have windows to measure, and the fingerprints of what they read."""

from collections import defaultdict
from functools import cached_property

from depthstore.feature_store.events.reader import VIEWS, is_held_back
from depthstore.feature_store.events.tables import InstrumentMonth
from depthstore.feature_store.holds import Holds, hold_tables
from depthstore.feature_store.registry.tables import VIEW_DEFINITIONS
from depthstore.feature_store.registry.versions import Versions
from depthstore.features.events.settings import EventSettings
from depthstore.features.events.windows import window_fingerprints
from depthstore.lake import Day, Lake, Provenance, fingerprint
from depthstore.market.verdicts import VERDICT_TABLES, Verdicts
from depthstore.times import Month

DEFINITION = "event_measures@1"
_TABLES = ("books", "trades")


class WindowInputs:
    def __init__(self, lake: Lake) -> None:
        self.lake, self.settings, self.verdicts = lake, EventSettings.of(lake), Verdicts.of(lake)
        self._holds = Holds.of(lake)

    @classmethod
    def of(cls, lake: Lake) -> "WindowInputs":
        events = ("calendar", "calendar_coverage", "event_windows", "event_controls", "event_matching")
        return lake.cached(cls, *VERDICT_TABLES, *events, VIEW_DEFINITIONS.name, *hold_tables(lake))

    @cached_property
    def windows(self) -> dict[str, str]:
        return window_fingerprints(self.lake)

    @cached_property
    def instruments(self) -> list[tuple[str, str]]:
        return sorted({(key.venue, key.symbol) for key in self._with_books})

    @cached_property
    def partitions(self) -> list[InstrumentMonth]:
        return sorted(key for key in self._with_books if key.month in self.windows)

    @cached_property
    def views(self) -> str | None:
        """Of the window views and `book_state`, as the lake has them. None before they are first built."""
        versions = Versions(self.lake)
        if not all(view.definition.table_name in versions.tables.values() for view in VIEWS):
            return None
        names = [name for view in VIEWS for name in (str(view), *view.definition.upstream)]
        return fingerprint(
            [(str(each), each.revision, each.accepts_unproven) for each in map(versions.get, names)]
        )

    def during(self, key: InstrumentMonth) -> str:
        """A month's own windows and days."""
        return fingerprint(self.windows.get(key.month), self._months[key.venue, key.symbol].get(key.month))

    def before(self, key: InstrumentMonth) -> str:
        """The windows and days of all earlier months, and how windows are measured."""
        months = self._months[key.venue, key.symbol]
        earlier = [(self.windows.get(month), days) for month, days in months.items() if month < key.month]
        return fingerprint(DEFINITION, self.settings.measuring, earlier)

    def measures(self, key: InstrumentMonth) -> Provenance:
        """A window may reach into the day on either side of its month, and its context into one more."""
        month = Month.parse(key.month)
        first, last = (Day(key.venue, key.symbol, each) for each in (month.first, month.last))
        inputs = {
            "month": self.during(key),
            "edges": fingerprint([self._day(first.shifted(-1)), self._day(last.shifted(1))]),
            "settings": fingerprint(self.settings.measuring),
        }
        # The first release's measures stay in service until the build that makes the views.
        if self.views:
            inputs["views"] = fingerprint(self.views, self._day(first.shifted(-2)))
        return Provenance(DEFINITION, inputs)

    @cached_property
    def _with_books(self) -> set[InstrumentMonth]:
        return {_month_of(day) for day, stored in self.lake.files("books").items() if stored.rows}

    @cached_property
    def _months(self) -> dict[tuple[str, str], dict[str, str]]:
        days = defaultdict(list)
        for day in self.verdicts.days():
            days[_month_of(day)].append((day.date.toordinal(), self._day(day)))
        months: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        for key, marks in days.items():
            months[key.venue, key.symbol][key.month] = fingerprint(marks)
        return months

    def _day(self, day: Day) -> list[object]:
        found = (self.lake.files(name).get(day) for name in _TABLES)
        return [
            *(stored and stored.fingerprint for stored in found),
            is_held_back(self.verdicts, self._holds, day),
        ]


def _month_of(day: Day) -> InstrumentMonth:
    return InstrumentMonth(day.venue, day.symbol, day.date.isoformat()[:7])
