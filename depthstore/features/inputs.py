"""What a view can read: a table or another view, of its own instrument or of another."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import timedelta
from functools import cache
from typing import Any, NamedTuple

from depthstore.errors import DepthstoreError
from depthstore.market.series import is_series
from depthstore.times import HOUR, MINUTE, duration

COVERAGE_INPUTS = {"book_coverage": "books", "trade_coverage": "trades"}
MARKET_INPUTS = {
    "books": "books",
    "book_updates": "books",
    "gaps": "books",
    "trades": "trades",
    **COVERAGE_INPUTS,
}
"""Each input that is kept by instrument-day, with the table whose partitions it comes from. Series are so too."""
CALENDAR_INPUTS = ("calendar", "calendar_coverage")
_SERIES_COVERAGE = ".coverage"
_SLOW_SERIES = {"series.funding": 9 * HOUR, "series.open_interest": 15 * MINUTE}
"""The least lookback that holds the latest row of each, unless the input has its own."""


class Instrument(NamedTuple):
    venue: str
    symbol: str

    def __str__(self) -> str:
        return f"{self.venue} {self.symbol}"


@dataclass(frozen=True, init=False)
class Input:
    """One input of a view.

    source: a table such as `books` or `series.funding`, or a view such as `book_state` or `trade_flow@1`.
    columns: those wanted; by default all. `ts` and `available_at` always come.
    venue, symbol: whose rows. One that is left out is that of the instrument being computed. A mapping, such as
        `{"bybit-linear": "bybit-spot"}`, goes from that instrument's to the input's, and leaves others as they are.
    lookback: how far back this input reaches, in place of the view's lookback.
    max_age: how long `as_of` serves a row, in place of the store's default.
    """

    source: str
    columns: list[str] | None
    venue: str | dict[str, str] | None
    symbol: str | dict[str, str] | None
    lookback: int | None
    max_age: int | None

    def __init__(
        self,
        source: str,
        columns: Sequence[str] | None = None,
        *,
        venue: str | Mapping[str, str] | None = None,
        symbol: str | Mapping[str, str] | None = None,
        lookback: timedelta | str | None = None,
        max_age: timedelta | str | None = None,
    ) -> None:
        if not isinstance(source, str):
            raise DepthstoreError(f"An Input's source must be the name of a table or view; got {source!r}.")
        if source in CALENDAR_INPUTS and (venue or symbol):
            raise DepthstoreError(f"{source} is the same for all instruments. Leave out venue and symbol.")
        vars(self).update(
            source=source,
            columns=None if columns is None else [columns] if isinstance(columns, str) else list(columns),
            venue=_place(venue, "venue"),
            symbol=_place(symbol, "symbol"),
            lookback=None if lookback is None else duration(lookback, "An Input's lookback"),
            max_age=None if max_age is None else duration(max_age, "An Input's max_age"),
        )

    def __str__(self) -> str:
        places = (each for each in (self.venue, self.symbol) if each)
        names = [each if isinstance(each, str) else " or ".join(sorted({*each.values()})) for each in places]
        return " ".join([self.source, *(["of", *names] if names else [])])

    @property
    def feed(self) -> str | None:
        """The table whose partitions and timeline it has. None for a view or the calendar."""
        return _feed_of(self.source)

    @property
    def is_view(self) -> bool:
        return self.feed is None and self.source not in CALENDAR_INPUTS

    @property
    def is_coverage(self) -> bool:
        """Whether its rows are the spans in which its feed lost no data."""
        return self.source in COVERAGE_INPUTS or self.source == f"{self.feed}{_SERIES_COVERAGE}"

    @property
    def has_spans(self) -> bool:
        """Whether its rows are spans of time."""
        return self.is_coverage or self.source in ("gaps", "calendar_coverage")

    @property
    def has_stamps(self) -> bool:
        """Whether its rows have a `ts` and come in order of `available_at`."""
        return not self.has_spans and self.source != "calendar"

    @property
    def is_own(self) -> bool:
        """Whether it is always of the instrument being computed."""
        return self.venue is None and self.symbol is None

    def instrument(self, own: Instrument) -> Instrument:
        """Whose rows it has when `own` is computed."""
        return Instrument(_chosen(self.venue, own.venue), _chosen(self.symbol, own.symbol))

    def changed(self, **fields: Any) -> Input:
        """A copy with other values for these fields. Durations are microseconds."""
        copy = Input(self.source)
        vars(copy).update(vars(self) | fields)
        return copy

    def for_lookback(self, lookback: int) -> Input:
        """As an input of a view with this lookback. It reaches far enough back to hold a row that is still good."""
        least = max(_SLOW_SERIES.get(self.source, 0), self.max_age or 0)
        return self.changed(lookback=least) if self.lookback is None and least > lookback else self

    def as_json(self, name: str) -> list[str] | dict[str, Any] | None:
        """Just its columns if it is no more than the table or view `name`."""
        if self == Input(name, self.columns):
            return self.columns
        return {key: value for key, value in asdict(self).items() if value is not None}

    @classmethod
    def from_json(cls, name: str, stored: list[str] | dict[str, Any] | None) -> Input:
        return cls(name).changed(**stored) if isinstance(stored, dict) else cls(name, stored)


def parameter_of(name: str) -> str:
    """The parameter that takes an input: `trade_flow` for `trade_flow@1`, and `funding` for `series.funding`."""
    return name.partition("@")[0].removeprefix("series.").replace(".", "_")


@cache
def _feed_of(source: str) -> str | None:
    return source.removesuffix(_SERIES_COVERAGE) if is_series(source) else MARKET_INPUTS.get(source)


def _place(value: object, name: str) -> str | dict[str, str] | None:
    texts = [*value, *value.values()] if isinstance(value, Mapping) else [value]
    if value is not None and not (texts and all(isinstance(each, str) and each for each in texts)):
        raise DepthstoreError(f"An Input's {name} must be a name, or a mapping of names; got {value!r}.")
    return dict(value) if isinstance(value, Mapping) else None if value is None else str(value)


def _chosen(place: str | dict[str, str] | None, own: str) -> str:
    return place.get(own, own) if isinstance(place, dict) else place or own
