"""Which column of a calendar holds what, and whose calendar it is."""

import re
from collections.abc import Sequence
from typing import NamedTuple

FOREX_FACTORY, FXSTREET, INVESTING, PLAIN = "forexfactory", "fxstreet", "investing", "plain"
VALUES = ("actual", "forecast", "previous")
_ZONE = r"(_(utc|gmt|local|[ce]t|[ce][sd]t|cest|bst|jst))?"
_SPELLINGS = {
    "date": [f"(release_|event_)?date{_ZONE}"],
    "time": [
        f"(release_|event_)?time{_ZONE}",
        f"(combined_)?date_?time{_ZONE}",
        f"(start|release_at|timestamp|ts){_ZONE}",
    ],
    "tz": ["time_?zone|tz"],
    "year": ["year"],
    "name": ["name|title", "(event|release)(_?name)?", "indicator"],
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


class Layout(NamedTuple):
    columns: dict[str, str]
    """The column key for each of `ROLES` that the file has."""
    vendor: str
    """Files of one vendor call a release by one name."""
    weekly: bool
    """ForexFactory's feed, which lists a whole week from Sunday."""

    @property
    def is_page(self) -> bool:
        """ForexFactory's page, which gives a date or a time only where it changes."""
        return self.vendor == FOREX_FACTORY and not self.weekly and {"date", "time"} <= self.columns.keys()

    @property
    def hides_untimed(self) -> bool:
        """Whether it has no way to mark a row as untimed, and puts it at midnight."""
        return self.weekly or (self.vendor == FXSTREET and "all_day" not in self.columns)

    @property
    def says_utc(self) -> bool:
        key = self.columns.get("time") or self.columns["date"]
        return key.endswith(("utc", "gmt"))


def is_calendar(keys: Sequence[str]) -> bool:
    roles = _columns(keys).keys()
    market_data = any(re.search("price|bid|ask", key) for key in keys)
    placed = roles & {"date", "time"} and roles & {"country", "importance"}
    return bool("name" in roles and placed and not market_data)


def layout_of(keys: Sequence[str]) -> Layout:
    present, columns = set(keys), _columns(keys)
    weekly = {"title", "country", "date", "impact", "forecast", "previous"} <= present
    if {"start", "impact", "currency"} <= present or {"dateutc", "volatility"} <= present:
        vendor = FXSTREET
    elif {"zone", "currency", "event"} <= present:
        vendor = INVESTING
    elif weekly or {"currency", "event", "impact"} <= present:
        vendor = FOREX_FACTORY
    else:
        vendor = PLAIN
    if vendor not in (FXSTREET, INVESTING):
        columns.pop("id", None)  # It may be no more than a row number.
    return Layout(columns, vendor, weekly and "actual" not in present)


def _columns(keys: Sequence[str]) -> dict[str, str]:
    columns = {}
    for role, patterns in _SPELLINGS.items():
        # The FXStreet API runs its words together, as in `dateUtc`.
        found = (
            key
            for each in patterns
            for key in keys
            if re.fullmatch(each, re.sub("(?<=[a-z])utc$", "_utc", key))
        )
        if key := next(found, None):
            columns[role] = key
    return columns
