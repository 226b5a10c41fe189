"""A span of days, which chooses the partitions that lie in it."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date

from depthstore.lake.tables import Key
from depthstore.times import Month


@dataclass(frozen=True)
class Period:
    """Both ends are included."""

    first: date = date.min
    last: date = date.max

    @classmethod
    def of(cls, first: Month | None, last: Month | None) -> Period:
        """Whole months. None leaves that end open."""
        return cls(first.first if first else date.min, last.last if last else date.max)

    def __call__(self, key: Key) -> bool:
        """Whether it overlaps the date or month that ends the key."""
        if isinstance(key[-1], date):
            return self.first <= key[-1] <= self.last
        return self.first.isoformat()[:7] <= key[-1] <= self.last.isoformat()[:7]

    def widened(self, days_before: int, days_after: int) -> Period:
        first = max(self.first.toordinal() - days_before, 1)
        last = min(self.last.toordinal() + days_after, date.max.toordinal())
        return Period(date.fromordinal(first), date.fromordinal(last))

    def joined(self, other: Period) -> Period:
        return Period(min(self.first, other.first), max(self.last, other.last))

    def within(self, month: Month) -> Period:
        return Period(max(self.first, month.first), min(self.last, month.last))


def month_of(key: Key) -> Month:
    """The month of a key that ends in a date or in `YYYY-MM`."""
    return Month.of(key[-1]) if isinstance(key[-1], date) else Month(int(key[-1][:4]), int(key[-1][5:]))


def everything(key: Key) -> bool:
    return True
