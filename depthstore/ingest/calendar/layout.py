"""Detect a calendar's vendor and the role of each column."""

import re
from collections.abc import Sequence
from typing import NamedTuple

FOREX_FACTORY, FXSTREET, INVESTING, PLAIN = "forexfactory", "fxstreet", "investing", "plain"
INVESTING_PAGE = "investing-page"
"""A vendor of its own, since its releases lack the ids by which those of investpy are matched."""
_ZONE = r"(_?(utc|gmt|local|[ce]t|[ce][sd]t|cest|bst|jst))?"
_SPELLINGS = {
    "date": [f"(release_|event_)?date{_ZONE}"],
    "time": [f"(release_|event_)?time{_ZONE}"],
    "stamp": [f"(combined_|release_|event_)?date_?time{_ZONE}", f"(start|release_at|timestamp|ts){_ZONE}"],
    "day": ["day"],
    "month": ["month"],
    "tz": ["time_?zone|tz"],
    "year": ["year"],
    "name": ["name|title", "(event|release)(_?name)?", "indicator", "text"],
    # Investing.com's `zone` is a country's name.
    "country": ["country(_?code)?", "zone|region", "currency(_?code)?|cur|ccy"],
    "importance": ["importance|impact|imp|volatility"],
    "actual": ["actual"],
    "forecast": ["forecast", "consensus"],
    "previous": ["previous|prior"],
    "potency": ["potency"],
    "id": ["id"],
    "timed": ["timed"],
    "all_day": ["(is_?)?all_?day"],
    "tentative": ["(is_?)?tentative|date_?span"],
}
ROLES = tuple(_SPELLINGS)
_CHOICES = [(role, pattern) for role, patterns in _SPELLINGS.items() for pattern in patterns]
_ANY = re.compile("|".join(f"(?P<_{number}>{pattern})" for number, (_, pattern) in enumerate(_CHOICES)))


class CalendarLayout(NamedTuple):
    columns: dict[str, str]
    """The column key for each of `ROLES` that the file has."""
    vendor: str
    """Release names are comparable only between files of the same vendor."""
    weekly: bool
    """Whether it is ForexFactory's feed, which lists a whole week from Sunday."""

    @property
    def is_page(self) -> bool:
        """Whether it is ForexFactory's page, which gives a date or a time only where it changes."""
        has_both = "time" in self.columns and bool(self.columns.keys() & {"date", "day"})
        return self.vendor == FOREX_FACTORY and not self.weekly and has_both

    @property
    def hides_untimed(self) -> bool:
        """Whether the format writes untimed releases as midnight, with no flag."""
        return self.weekly or (self.vendor == FXSTREET and "all_day" not in self.columns)

    def says_utc(self, role: str) -> bool:
        return self.columns.get(role, "").endswith(("utc", "gmt"))

    def on_investing_page(self) -> "CalendarLayout":
        """The layout, once the cells show it to be of Investing.com. Its scrapes may have any header."""
        return self._replace(vendor=INVESTING_PAGE) if self.vendor in (FOREX_FACTORY, PLAIN) else self


def is_calendar(keys: Sequence[str]) -> bool:
    if re.search("price|bid|ask", " ".join(keys)):
        return False
    roles = _columns(keys).keys()
    return bool(roles & {"date", "time", "stamp"}) and len(roles & {"name", "country", "importance"}) >= 2


def layout_of(keys: Sequence[str]) -> CalendarLayout:
    present, columns = set(keys), _columns(keys)
    weekly = {"title", "country", "date", "impact", "forecast", "previous"} <= present
    if {"start", "impact", "currency"} <= present or {"dateutc", "volatility"} <= present:
        vendor = FXSTREET
    elif {"zone", "currency", "event"} <= present:
        vendor = INVESTING
    elif {"cur", "imp", "event"} <= present:
        vendor = INVESTING_PAGE
    elif weekly or {"currency", "event", "impact"} <= present or {"cur", "text", "impact"} <= present:
        vendor = FOREX_FACTORY
    else:
        vendor = PLAIN
    if vendor not in (FXSTREET, INVESTING):
        columns.pop("id", None)  # It may be no more than a row number.
    if "time" not in columns and "stamp" in columns:
        columns["time"] = columns.pop("stamp")
    return CalendarLayout(columns, vendor, weekly and "actual" not in present)


def _columns(keys: Sequence[str]) -> dict[str, str]:
    """For each role, the column with the earliest of its spellings."""
    found = sorted(
        (int(match.lastgroup[1:]), place)
        for place, key in enumerate(keys)
        if (match := _ANY.fullmatch(key)) and match.lastgroup
    )
    return {_CHOICES[choice][0]: keys[place] for choice, place in reversed(found)}
