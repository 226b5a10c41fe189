"""A seeded macro calendar for the minute market."""

from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from depthstore.market.schemas import SYNTHETIC_PREFIX
from depthstore.simulate.files import created
from depthstore.simulate.minutes import MinuteMarket
from depthstore.times import Month

COUNTRIES = {
    "US": ("America/New_York", 0.48),
    "EU": ("Europe/Brussels", 0.14),
    "DE": ("Europe/Berlin", 0.08),
    "GB": ("Europe/London", 0.12),
    "JP": ("Asia/Tokyo", 0.1),
    "CA": ("America/Toronto", 0.08),
}
WEEKLY_SHARE = 0.25
Slot = tuple[str, timedelta, str]
"""A country, a local time of day, and an importance."""


def true_releases(market: MinuteMarket) -> pl.DataFrame:
    """`time, country, name, importance`, with exactly `releases_a_month` rows in each whole month.

    About a quarter recur every week at one local time, and the rest fall on random weekdays. A longer market has
    the same releases in the months that it shares with a shorter one.
    """
    weekly = _slots(np.random.default_rng(market.seed), int(market.releases_a_month * WEEKLY_SHARE / 4.35))
    dates = market.dates
    rows = [row for month in sorted(set(map(Month.of, dates))) for row in _month(market, month, weekly)]
    releases = pl.DataFrame(rows, ["time", "country", "name", "importance"], orient="row")
    return releases.filter(pl.col("time").dt.date().is_between(dates[0], dates[-1])).sort("time", "name")


def write_calendar(market: MinuteMarket, folder: Path) -> list[Path]:
    path = folder / "synthetic_calendar.csv"
    with created(path) as file:
        true_releases(market).write_csv(file, datetime_format="%Y-%m-%dT%H:%M:%SZ")
    return [path]


def _month(market: MinuteMarket, month: Month, weekly: list[Slot]) -> list[tuple[datetime, str, str, str]]:
    rng = np.random.default_rng([market.seed, *month])
    days = [day for n in range(month.last.day) if (day := month.first + timedelta(days=n)).weekday() < 5]
    rows = [
        _release(day, slot, f"weekly report {number + 1}")
        for number, slot in enumerate(weekly)
        for day in days
        if day.weekday() == number % 5
    ]
    for number, slot in enumerate(_slots(rng, market.releases_a_month - len(rows))):
        rows.append(_release(days[rng.integers(len(days))], slot, f"indicator {number + 1}"))
    return rows


def _slots(rng: np.random.Generator, count: int) -> list[Slot]:
    """Times from 09:00 to 17:00, most on the hour or half hour, and a third of those in the US at 08:30."""
    countries = rng.choice(list(COUNTRIES), count, p=[share for _, share in COUNTRIES.values()])
    grid = rng.choice([30, 15, 5], count, p=[0.5, 0.2, 0.3])
    minutes = rng.integers(9 * 60, 17 * 60, count) // grid * grid
    minutes[(countries == "US") & (rng.random(count) < 1 / 3)] = 8 * 60 + 30
    importances = rng.choice(["low", "medium", "high"], count)
    return [
        (str(country), timedelta(minutes=int(minute)), str(importance))
        for country, minute, importance in zip(countries, minutes, importances, strict=True)
    ]


def _release(day: date, slot: Slot, name: str) -> tuple[datetime, str, str, str]:
    country, time_of_day, importance = slot
    local = datetime.combine(day, time(), ZoneInfo(COUNTRIES[country][0])) + time_of_day
    return local.astimezone(UTC), country, f"{SYNTHETIC_PREFIX.title()} {name}", importance
