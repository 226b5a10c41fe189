"""Declaring a view: a function from frames to a frame, and what the store must know to run it."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np

from depthstore.errors import DepthstoreError
from depthstore.times import DAY, MINUTE, duration

COVERAGE_INPUTS = {"book_coverage": "books", "trade_coverage": "trades"}
MARKET_INPUTS = {"books": "books", "gaps": "books", "trades": "trades", **COVERAGE_INPUTS}
"""Each input that is kept by instrument-day, with the table whose partitions it comes from."""
CALENDAR_INPUTS = ("calendar", "calendar_coverage")
STAMPS = ("ts", "available_at", "sequence")
LABEL_START = "label_start_at"
"""A label's own start, where that is not its `ts`."""
REVISION = 1
"""Raise it when the store gives every view other inputs, or treats their rows differently."""
LONGEST_REACH = 92 * DAY

Duration = timedelta | str
Inputs = Sequence[str] | Mapping[str, Sequence[str] | None]


class Span(NamedTuple):
    """The rows wanted of one call: those from `start` to before `end`, in microseconds."""

    venue: str
    symbol: str
    start: int
    end: int

    def grid(self, every: int) -> np.ndarray:
        return np.arange(-(-self.start // every) * every, self.end, every)


@dataclass(frozen=True)
class Definition:
    """All of a view but its code, which is what the lake keeps and a reader needs. Durations are microseconds."""

    name: str
    version: int
    description: str
    inputs: Mapping[str, Sequence[str] | None]
    lookback: int
    cadence: int | None
    max_age: int | None
    horizon: int | None = None
    streams_only: bool = False
    restarts_daily: bool = False
    per_second: Mapping[str, float] = field(default_factory=dict)
    warm_up: int = 0
    handles_gaps: bool = False
    accepts_unproven: bool = False
    revision: int = 0
    """Counts corrections that keep the version. A new one restates the stored rows."""

    def __str__(self) -> str:
        return f"{self.name}@{self.version}"

    @property
    def is_label(self) -> bool:
        return self.horizon is not None

    @property
    def table_name(self) -> str:
        return f"{'labels' if self.is_label else 'features'}.{self.name}_v{self.version}"

    @property
    def sub_minute(self) -> bool:
        return self.cadence is not None and self.cadence < MINUTE

    @property
    def is_guarded(self) -> bool:
        """Whether the store makes some of its rows null: those that lost data, or are not warmed up."""
        return bool(self.warm_up or (not self.handles_gaps and (self.lookback or self.is_label)))

    @property
    def upstream(self) -> list[str]:
        return [name for name in self.inputs if name not in MARKET_INPUTS and name not in CALENDAR_INPUTS]

    def reach(self, start: int, end: int) -> tuple[int, int]:
        """The half-open span of `available_at` whose inputs make the rows from `start` to before `end`."""
        first = start // DAY * DAY if self.restarts_daily else start
        return first - self.lookback, end if self.horizon is None else end + self.horizon + self.lookback


@dataclass(frozen=True, eq=False)
class View:
    definition: Definition
    function: Callable[..., Any]

    def __str__(self) -> str:
        return str(self.definition)

    @property
    def built_in(self) -> bool:
        return getattr(self.function, "__module__", "").startswith("depthstore.features.library.")


_collected: ContextVar[list[View]] = ContextVar("collected")


@contextmanager
def collecting() -> Iterator[list[View]]:
    """Gives a list of the views that are declared inside the block. Two versions can share a function's name."""
    token = _collected.set([])
    try:
        yield _collected.get()
    finally:
        _collected.reset(token)


def feature_view(
    name: str | None = None,
    *,
    version: int,
    inputs: Inputs,
    lookback: Duration = "0s",
    cadence: Duration | None = None,
    max_age: Duration | None = None,
    streams_only: bool = False,
    restarts_daily: bool = False,
    per_second: Mapping[str, float] | None = None,
    warm_up: Duration = "0s",
    handles_gaps: bool = False,
) -> Callable[[Callable[..., Any]], View]:
    """Declare a function as a view. It takes a Polars frame for each input, and `span` if it has that parameter.

    It returns `available_at` and its features, and may return `ts` and `sequence`.

    name: by default the function's.
    inputs: tables or other views, such as `["books", "trade_flow@1"]`, or a mapping to the columns wanted.
    lookback: how far before its `available_at` a row may look.
    cadence: the spacing of its rows, if they are on a grid.
    max_age: how long a row is served; by default twice the cadence, or the source's, and at least 5 s.
    streams_only: build it only from books that were replayed from an update stream.
    restarts_daily: it is recursive and starts anew at UTC midnight, so it always gets its inputs from there.
    per_second: features that a read advances by so much for each second of the row's age, as a countdown.
    warm_up: it is null until it has this much unbroken history, and again after each loss. It extends `lookback`.
    handles_gaps: by default a row is null if data was lost within its lookback. True leaves that to the function.
    """
    options: dict[str, Any] = {
        "streams_only": streams_only,
        "restarts_daily": restarts_daily,
        "per_second": per_second or {},
    }
    options |= {"warm_up": duration(warm_up, "warm_up"), "handles_gaps": handles_gaps}
    return _declare(name, version, inputs, lookback, cadence, max_age, options)


def label_view(
    name: str | None = None,
    *,
    version: int,
    inputs: Inputs,
    horizon: Duration,
    lookback: Duration = "1m",
    cadence: Duration | None = None,
    max_age: Duration | None = None,
    handles_gaps: bool = False,
) -> Callable[[Callable[..., Any]], View]:
    """Declare a function as labels, which look up to `horizon` past their `ts` and are never served as features.

    It returns `ts` and its labels. Its inputs reach `lookback` before the first row and past the last horizon.
    A label is null if data was lost within its horizon, unless `handles_gaps` leaves that to the function.
    """
    return _declare(
        name,
        version,
        inputs,
        lookback,
        cadence,
        max_age,
        {"horizon": duration(horizon, "horizon"), "handles_gaps": handles_gaps},
    )


def _declare(
    name: str | None,
    version: int,
    inputs: Inputs,
    lookback: Duration,
    cadence: Duration | None,
    max_age: Duration | None,
    options: dict[str, Any],
) -> Callable[[Callable[..., Any]], View]:
    wanted = (
        inputs
        if isinstance(inputs, Mapping)
        else dict.fromkeys([inputs] if isinstance(inputs, str) else inputs)
    )

    def declare(function: Callable[..., Any]) -> View:
        definition = Definition(
            name or function.__name__,
            version,
            inspect.getdoc(function) or "",
            {each: None if columns is None else list(columns) for each, columns in wanted.items()},
            max(duration(lookback, "lookback"), options.get("warm_up") or -DAY),
            None if cadence is None else duration(cadence, "cadence"),
            None if max_age is None else duration(max_age, "max_age"),
            revision=REVISION,
            **options,
        )
        _validate(definition)
        view = View(definition, function)
        _collected.get([]).append(view)
        return view

    return declare


def _validate(view: Definition) -> None:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,62}", view.name) or re.search(r"_v\d+$|__", view.name):
        raise DepthstoreError(
            "A view's name must be lower-case letters, digits and single underscores, and not end as _v2 does; "
            f"got {view.name!r}. Give the version as version=2."
        )
    rules = {
        f"version must be a whole number from 1; got {view.version!r}": type(view.version) is int
        and view.version >= 1,
        "inputs must name at least one table or view": bool(view.inputs),
        "lookback must be from 0s to 92d": 0 <= view.lookback <= LONGEST_REACH,
        "warm_up must not be negative": view.warm_up >= 0,
        "horizon must be above 0s and at most 92d": view.horizon is None or 0 < view.horizon <= LONGEST_REACH,
        "cadence must be above 0s": view.cadence is None or view.cadence > 0,
        "max_age must not be negative": view.max_age is None or view.max_age >= 0,
    }
    for rule, holds in rules.items():
        if not holds:
            raise DepthstoreError(f"The view {view.name}: {rule}.")
