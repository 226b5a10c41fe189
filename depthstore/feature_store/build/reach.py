"""Which feeds, and which of their days, a view's day is made from."""

from typing import NamedTuple

from depthstore.features.inputs import Input, Instrument
from depthstore.features.view import Definition
from depthstore.lake import Day
from depthstore.market.series import is_series
from depthstore.times import DAY


class InstrumentFeed(NamedTuple):
    """One instrument's books, trades or series."""

    table: str
    instrument: Instrument

    def on(self, day: Day) -> Day:
        """The feed's day with the same date."""
        return Day(*self.instrument, day.date)


def instrument_of(day: Day) -> Instrument:
    return Instrument(day.venue, day.symbol)


def days_in_reach(view: Definition, day: Day, read: Input) -> list[Day]:
    """The days of an input, which may be another instrument's, that a view's day is made from."""
    first, end = view.reach(0, DAY, read)
    day = day if read.is_own else Day(*read.instrument(instrument_of(day)), day.date)
    return [day.shifted(offset) if offset else day for offset in range(first // DAY, (end - 1) // DAY + 1)]


def looks_ahead(view: Definition) -> bool:
    """Whether the next day's books are evidence for it. A view with a row for each book needs only earlier ones."""
    combines = view.joins or not all(
        each.is_own and not is_series(each.source) for each in view.inputs.values()
    )
    return view.cadence is not None or view.is_label or combines
