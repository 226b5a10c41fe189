"""Declaring a view: a function from frames to a frame, and what the store must know to run it."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass, field
from datetime import timedelta
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from depthstore.errors import DepthstoreError
from depthstore.features.inputs import Input, Instrument, parameter_of
from depthstore.times import DAY, HOUR, MINUTE, duration

if TYPE_CHECKING:
    import polars as pl

STAMPS = ("ts", "available_at", "sequence")
LABEL_START = "label_start_at"
"""A label's own start, where that is not its `ts`."""
REVISION = 1
"""Raise it when the store gives every view other inputs, or treats their rows differently."""
LONGEST_REACH = 92 * DAY

Duration = timedelta | str
Inputs = Sequence[str] | Mapping[str, Input | Sequence[str] | None]
_LATER_FIELDS = ("instruments", "joins", "takes_size_unit", "training")
"""Stored only where they are used, so that adding them changed no stored definition."""


class Span(NamedTuple):
    """The rows wanted of one call: those from `start` to before `end`, in microseconds."""

    venue: str
    symbol: str
    start: int
    end: int
    size_unit: str | None = "base"
    """That of its books. A function gets it by that parameter, so that its rows are restated when it changes."""

    @property
    def instrument(self) -> Instrument:
        return Instrument(self.venue, self.symbol)

    def grid(self, every: int) -> np.ndarray:
        return np.arange(-(-self.start // every) * every, self.end, every)


class AsOf(Protocol):
    """What a function gets if it has the parameter `as_of`."""

    def __call__(self, rows: pl.DataFrame, name: str, values: pl.DataFrame | None = None) -> pl.DataFrame:
        """`rows`, with each column x of the input `name` as `<name>_x`, as it stood at each row's `available_at`.

        It is null where `get_features` would be: the last row is too old, data was lost since, or the day is held
        back. `values` are rows computed from that input, to join in its place.
        """


@dataclass(frozen=True)
class Definition:
    """All of a view but its code, which is what the lake keeps and a reader needs. Durations are microseconds."""

    name: str
    version: int
    description: str
    inputs: Mapping[str, Input]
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
    instruments: Sequence[str] = ()
    """Patterns such as `bybit-linear *` for the instruments that it is built for. With none, it is built for all."""
    joins: bool = False
    """Whether its function takes `as_of`, so that its rows depend on its inputs' ages and gaps."""
    takes_size_unit: bool = False
    training: Mapping[str, Any] | None = None
    """For the predictions of a `@model`: how its folds are fitted. See `build/folds.py`."""

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Definition:
        inputs = {name: Input.from_json(name, each) for name, each in stored["inputs"].items()}
        return cls(**{**stored, "inputs": inputs})

    def as_json(self) -> dict[str, Any]:
        fields = {name: value for name, value in asdict(self).items() if value or name not in _LATER_FIELDS}
        return fields | {"inputs": {name: each.as_json(name) for name, each in self.inputs.items()}}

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
        reaches = (
            self.is_label or self.longest_lookback or not all(each.is_own for each in self.inputs.values())
        )
        return bool(self.warm_up or (reaches and not self.handles_gaps))

    @property
    def upstream(self) -> list[str]:
        """The views that it reads."""
        return list(dict.fromkeys(each.source for each in self.inputs.values() if each.is_view))

    @property
    def streamed(self) -> list[Input]:
        """Its inputs of `book_updates`, of which a day does not fit in memory."""
        return [each for each in self.inputs.values() if each.source == "book_updates"]

    @property
    def longest_lookback(self) -> int:
        return max(map(self.lookback_of, self.inputs.values()), default=self.lookback)

    def lookback_of(self, read: Input) -> int:
        return self.lookback if read.lookback is None else read.lookback

    def is_for(self, instrument: Instrument) -> bool:
        return not self.instruments or any(fnmatchcase(str(instrument), each) for each in self.instruments)

    def reach(self, start: int, end: int, read: Input | None = None) -> tuple[int, int]:
        """The half-open span of `available_at` of an input, or of all, that makes the rows from `start` to `end`."""
        first = start // DAY * DAY if self.restarts_daily else start
        lookback = self.longest_lookback if read is None else self.lookback_of(read)
        return first - lookback, end if self.horizon is None else end + self.horizon + lookback


@dataclass(frozen=True, eq=False)
class View:
    definition: Definition
    function: Callable[..., Any]
    on_request: bool = False
    """It is built only if the settings name it, or a view that is built reads it."""
    rates: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """The `per_second` of each input that is a view, by which `as_of` advances its features."""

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


def collect(view: View) -> None:
    """Add a view to those of the enclosing `collecting` block."""
    _collected.get([]).append(view)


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
    instruments: Sequence[str] | None = None,
    on_request: bool = False,
) -> Callable[[Callable[..., Any]], View]:
    """Declare a function as a view. It takes a Polars frame for each input.

    It gets `span` and `as_of` if it has those parameters. It returns `available_at` and its features, and may return
    `ts` and `sequence`.

    name: by default the function's.
    inputs: tables or other views, such as `["books", "trade_flow@1"]`, or a mapping from each to the columns wanted,
        or from a parameter's name to an `Input`.
    lookback: how far before its `available_at` a row may look.
    cadence: the spacing of its rows, if they are on a grid.
    max_age: how long a row is served; by default twice the cadence, or the source's, and at least 5 s.
    streams_only: build it only from books that were replayed from an update stream.
    restarts_daily: it is recursive and starts anew at UTC midnight, so it always gets its inputs from there.
    per_second: features that a read advances by so much for each second of the row's age, as a countdown.
    warm_up: it is null until it has this much unbroken history, and again after each loss. It extends `lookback`.
    handles_gaps: by default a row is null if data was lost within its lookback. True leaves that to the function.
    instruments: those that it is built for, such as `["bybit-linear ETHUSDT", "binance-usdm *"]`; by default all.
    on_request: build it only if `include` under `[features]` names it, or a view that is built reads it.
    """
    options: dict[str, Any] = {
        "streams_only": streams_only,
        "restarts_daily": restarts_daily,
        "per_second": per_second or {},
    }
    options |= {"warm_up": duration(warm_up, "warm_up"), "handles_gaps": handles_gaps}
    return _declare(name, version, inputs, lookback, cadence, max_age, instruments, on_request, options)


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
    instruments: Sequence[str] | None = None,
    on_request: bool = False,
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
        instruments,
        on_request,
        {"horizon": duration(horizon, "horizon"), "handles_gaps": handles_gaps},
    )


def _declare(
    name: str | None,
    version: int,
    inputs: Inputs,
    lookback: Duration,
    cadence: Duration | None,
    max_age: Duration | None,
    instruments: Sequence[str] | None,
    on_request: bool,
    options: dict[str, Any],
) -> Callable[[Callable[..., Any]], View]:
    wanted = inputs if isinstance(inputs, Mapping) else dict.fromkeys(_names(inputs))
    reach = max(duration(lookback, "lookback"), options.get("warm_up") or -DAY)
    reads = {
        key: (each if isinstance(each, Input) else Input(key, each)).for_lookback(reach)
        for key, each in wanted.items()
    }

    if any(each.source == "book_updates" and each.is_own for each in reads.values()):
        options = options | {"streams_only": True}

    def declare(function: Callable[..., Any]) -> View:
        definition = Definition(
            name or function.__name__,
            version,
            inspect.getdoc(function) or "",
            reads,
            reach,
            None if cadence is None else duration(cadence, "cadence"),
            None if max_age is None else duration(max_age, "max_age"),
            revision=REVISION,
            instruments=() if instruments is None else _patterns(instruments),
            takes_size_unit="size_unit" in inspect.signature(function).parameters
            and "size_unit" not in reads,
            joins="as_of" in inspect.signature(function).parameters and "as_of" not in reads,
            **options,
        )
        _validate(definition)
        view = View(definition, function, on_request)
        collect(view)
        return view

    return declare


def _names(inputs: Sequence[str]) -> list[str]:
    names = [inputs] if isinstance(inputs, str | Input) else list(inputs)
    if unnamed := [each for each in names if not isinstance(each, str)]:
        raise DepthstoreError(f'The input {unnamed[0]} needs a name, as in inputs={{"spot": Input(...)}}.')
    return names


def _patterns(instruments: Sequence[str]) -> list[str]:
    patterns = [instruments] if isinstance(instruments, str) else list(instruments)
    if not patterns or not all(
        isinstance(each, str) and re.fullmatch(r"\S+ \S.*", each) for each in patterns
    ):
        raise DepthstoreError(
            'instruments must each be a venue and a symbol, such as "bybit-linear BTCUSDT" or "* BTCUSDT"; '
            f"got {instruments!r}."
        )
    return patterns


def _validate(view: Definition) -> None:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,62}", view.name) or re.search(r"_v\d+$|__", view.name):
        raise DepthstoreError(
            "A view's name must be lower-case letters, digits and single underscores, and not end as _v2 does; "
            f"got {view.name!r}. Give the version as version=2."
        )
    reads, parameters = view.inputs.values(), {*map(parameter_of, view.inputs)}
    rules = {
        f"version must be a whole number from 1; got {view.version!r}": type(view.version) is int
        and view.version >= 1,
        "inputs must name at least one table or view": bool(view.inputs),
        "lookback must be from 0s to 92d": all(
            0 <= each <= LONGEST_REACH for each in (view.lookback, *map(view.lookback_of, reads))
        ),
        "an input's max_age must be from 0s to its lookback": all(
            0 <= (each.max_age or 0) <= view.lookback_of(each) for each in reads
        ),
        "book_updates is streamed, so it can reach at most 1h and cannot restart daily. Sum it into bars in one "
        "view, and read those in another": all(
            view.lookback_of(each) + (view.horizon or 0) <= HOUR and not view.restarts_daily
            for each in view.streamed
        ),
        "two inputs have one name, and as_of cannot tell them apart": not view.joins
        or len(parameters) == len(reads),
        "warm_up must not be negative": view.warm_up >= 0,
        "horizon must be above 0s and at most 92d": view.horizon is None or 0 < view.horizon <= LONGEST_REACH,
        "cadence must be above 0s": view.cadence is None or view.cadence > 0,
        "max_age must not be negative": view.max_age is None or view.max_age >= 0,
    }
    for rule, holds in rules.items():
        if not holds:
            raise DepthstoreError(f"The view {view.name}: {rule}.")
