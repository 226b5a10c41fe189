"""Which instrument-months have windows to measure, and the fingerprints of what they read."""

from collections import defaultdict
from datetime import timedelta
from functools import cached_property
from typing import NamedTuple

from depthstore.features.events.settings import EventSettings
from depthstore.features.events.windows import window_fingerprints
from depthstore.features.settings import feature_settings
from depthstore.lake import Day, Lake, Provenance, fingerprint
from depthstore.market.trade_gaps import TRADE_GAPS
from depthstore.market.verdicts import VERDICT_TABLES, Verdicts
from depthstore.times import Month

DEFINITION = "event_measures@1"
_TABLES = ("books", "trades")


class InstrumentMonth(NamedTuple):
    venue: str
    symbol: str
    month: str


class WindowInputs:
    def __init__(self, lake: Lake) -> None:
        self.lake, self.settings, self.verdicts = lake, EventSettings.of(lake), Verdicts.of(lake)
        self.accepts_unproven = feature_settings(lake).accept_unproven_levels
        # Measures from before the lake had `trade_gaps` stay in service until the build that restates them.
        self._restated = lake.log(TRADE_GAPS.name) is not None

    @classmethod
    def of(cls, lake: Lake) -> "WindowInputs":
        events = ("calendar", "calendar_coverage", "event_windows", "event_controls", "event_matching")
        return lake.cached(cls, *VERDICT_TABLES, *events, "gaps", TRADE_GAPS.name)

    @cached_property
    def windows(self) -> dict[str, str]:
        return window_fingerprints(self.lake)

    @cached_property
    def instruments(self) -> list[tuple[str, str]]:
        return sorted({(key.venue, key.symbol) for key in self._with_books})

    @cached_property
    def partitions(self) -> list[InstrumentMonth]:
        return sorted(key for key in self._with_books if key.month in self.windows)

    def during(self, key: InstrumentMonth) -> str:
        """A month's own windows and days."""
        return fingerprint(self.windows.get(key.month), self._months[key.venue, key.symbol].get(key.month))

    def before(self, key: InstrumentMonth) -> str:
        """The windows and days of all earlier months, and how windows are measured."""
        months = self._months[key.venue, key.symbol]
        earlier = [(self.windows.get(month), days) for month, days in months.items() if month < key.month]
        return fingerprint(DEFINITION, self.settings.measuring, earlier)

    def measures(self, key: InstrumentMonth) -> Provenance:
        """A window may reach into the day on either side of its month."""
        month, day = Month.parse(key.month), timedelta(days=1)
        edges = [
            self._day(Day(key.venue, key.symbol, each)) for each in (month.first - day, month.last + day)
        ]
        inputs = {"month": self.during(key), "edges": fingerprint(edges)}
        return Provenance(DEFINITION, inputs | {"settings": fingerprint(self.settings.measuring)})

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
        marks: list[object] = [
            *(stored and stored.fingerprint for stored in found),
            self.verdicts.is_held_back(day),
        ]
        return [*marks, self.accepts_unproven] if self._restated else marks


def _month_of(day: Day) -> InstrumentMonth:
    return InstrumentMonth(day.venue, day.symbol, day.date.isoformat()[:7])
