"""UTC instants in microseconds, days, months and durations."""

from __future__ import annotations

import re
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from depthstore.errors import DepthstoreError

MILLISECOND = 1_000
SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNITS = {"us": 1, "ms": MILLISECOND, "s": SECOND, "m": MINUTE, "min": MINUTE, "h": HOUR, "d": DAY}


class Month(NamedTuple):
    year: int
    month: int

    @classmethod
    def of(cls, day: date) -> Month:
        return cls(day.year, day.month)

    @classmethod
    def parse(cls, text: str) -> Month:
        try:
            return cls.of(datetime.strptime(text, "%Y-%m"))
        except ValueError:
            raise DepthstoreError(f"A month is written YYYY-MM, such as 2025-01; got {text!r}.") from None

    @property
    def first(self) -> date:
        return date(self.year, self.month, 1)

    @property
    def last(self) -> date:
        return self.shift(1).first - timedelta(days=1)

    def shift(self, months: int) -> Month:
        year, month = divmod(self.year * 12 + self.month - 1 + months, 12)
        return Month(year, month + 1)

    def __str__(self) -> str:
        return f"{self.year:04}-{self.month:02}"


def instant(value: datetime | str, name: str = "time") -> datetime:
    """A user's time in UTC. Text with no offset is UTC; a naive datetime is refused, as it may be local."""
    if isinstance(value, str):
        try:
            parsed = datetime.fromisoformat(value.strip().removesuffix("UTC").rstrip())
        except ValueError:
            raise DepthstoreError(
                f"{name} must be an ISO time such as 2025-01-30T12:30:00Z; got {value!r}."
            ) from None
        return parsed.astimezone(UTC) if parsed.tzinfo else parsed.replace(tzinfo=UTC)
    if not isinstance(value, datetime) or value.tzinfo is None:
        raise DepthstoreError(
            f"{name} must be a datetime with a time zone, such as tzinfo=datetime.UTC; got {value!r}."
        )
    return value.astimezone(UTC)


def duration(value: timedelta | str, name: str = "duration") -> int:
    """Microseconds in a timedelta, or in text such as `100ms`, `5s`, `1m`, `2h` or `1d`."""
    if isinstance(value, timedelta):
        return value // timedelta(microseconds=1)
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(us|ms|s|min|m|h|d)\s*", str(value))
    if match is None:
        raise DepthstoreError(f"{name} must be a duration such as 100ms, 5s, 1m, 2h or 1d; got {value!r}.")
    return round(float(match[1]) * _UNITS[match[2]])


def duration_text(micros: int) -> str:
    """In the largest unit that divides it, as `duration` reads it."""
    unit = next(unit for unit in ("d", "h", "m", "s", "ms", "us") if micros % _UNITS[unit] == 0)
    return f"{micros // _UNITS[unit]}{unit}" if micros else "0s"


def to_micros(moment: datetime) -> int:
    return (moment - EPOCH) // timedelta(microseconds=1)


def from_micros(micros: int) -> datetime:
    return EPOCH + timedelta(microseconds=int(micros))


def day_of(micros: int) -> date:
    return from_micros(micros).date()


def midnight(day: date) -> int:
    """The first microsecond of a UTC day."""
    return (day - EPOCH.date()).days * DAY
